"""Between a policy's actions and an env's."""

from typing import Any

import numpy as np

from pg_agents.jit.numbers import clip
from pg_agents.jit.part import Part


class ActionScaler(Part):
    """The env gets ``clip(centre + radius * action, low, high)``.

    Attributes:
        shares: Each real's radius over the one that its Box gives it. `shifts` moves its centre,
            in units of that one.
    """

    SAVED, NOT_NEGATIVE = ("shares", "shifts"), ("shares",)

    centre: np.ndarray
    radius: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __init__(self, centre: Any, radius: Any, low: Any, high: Any, reals: int) -> None:
        self.centre, self.radius, self.low, self.high = centre, radius, low, high
        self.middles, self.widest = centre[:reals].copy(), radius[:reals].copy()
        self.shares, self.shifts = np.ones(reals), np.zeros(reals)

    def restored(self) -> None:
        self.radius[: len(self.shares)] = self.shares * self.widest
        self.centre[: len(self.shares)] = self.middles + self.shifts * self.widest

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """Without clipping. `from_env` is the way back."""
        return self.centre + self.radius * actions

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        return (actions - self.centre) / self._widths()

    def log_stretch(self) -> float:
        """What an entropy gains, and a log-density loses, in the env's units."""
        return float(np.log(self._widths()).sum())

    def _widths(self) -> np.ndarray:
        return np.where(self.radius > 0, self.radius, 1.0)

    def transform(self, actions: np.ndarray, row: int, env_actions: np.ndarray) -> None:
        for k in range(len(self.centre)):
            action = self.centre[k] + self.radius[k] * actions[row, k]
            env_actions[row, k] = clip(action, self.low[k], self.high[k])
