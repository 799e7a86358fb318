"""The finished training episodes."""

from array import array

import numpy as np


class History:
    """Arrays over the finished training episodes, in order. Each episode takes 24 bytes."""

    def __init__(self) -> None:
        self._values = array("d")

    def extend(self, episodes: np.ndarray) -> None:
        """Add rows of (return, length, timestep)."""
        self._values.frombytes(np.asarray(episodes, np.float64).ravel().view(np.uint8).data)

    def table(self, last: int | None = None) -> np.ndarray:
        """Rows of (return, length, timestep), for all the episodes or for the `last` few."""
        values = self._values if last is None else self._values[-3 * last :]
        return np.array(values).reshape(-1, 3)

    def _column(self, index: int, dtype: type) -> np.ndarray:
        return np.frombuffer(self._values)[index::3].astype(dtype)

    @property
    def returns(self) -> np.ndarray:
        """Undiscounted sums of raw rewards."""
        return self._column(0, np.float64)

    @property
    def lengths(self) -> np.ndarray:
        return self._column(1, np.int64)

    @property
    def timesteps(self) -> np.ndarray:
        """The agent's `num_timesteps` as each episode ended."""
        return self._column(2, np.int64)

    def __len__(self) -> int:
        return len(self._values) // 3

    def __repr__(self) -> str:
        return f"History({len(self):,} episodes)"
