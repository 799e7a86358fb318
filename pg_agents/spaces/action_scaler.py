"""Between a policy's actions and an env's."""

import numpy as np

from pg_agents.jit.numbers import clip
from pg_agents.jit.struct import Struct


class ActionScaler(Struct):
    """The env gets ``clip(centre + radius * action, low, high)``."""

    centre: np.ndarray
    radius: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __init__(
        self, centre: np.ndarray, radius: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> None:
        self.centre, self.radius, self.low, self.high = centre, radius, low, high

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
