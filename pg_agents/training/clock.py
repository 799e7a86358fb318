"""Telling when the observation holds a clock that has run out."""

import numpy as np

from pg_agents.errors import LARGEST_INPUT
from pg_agents.jit.compiler import vectorised
from pg_agents.jit.part import Part


class Clock(Part):
    """A clock has the same value at each time limit, beyond any at which an action was taken.

    No critic can learn the value of such a state, so nothing follows it.
    Otherwise it passes for the state before, and the last reward seems to come for ever.
    """

    SAVED = "lowest", "highest", "at_limit"

    lowest: np.ndarray
    highest: np.ndarray
    at_limit: np.ndarray

    def __init__(self, width: int) -> None:
        self.lowest, self.highest, self.at_limit = np.outer([1, -1, 1], [LARGEST_INPUT] * width)

    @vectorised
    def note(self, obs: np.ndarray, env: int) -> None:
        for k in range(len(self.lowest)):
            self.lowest[k] = obs[env, k] if obs[env, k] < self.lowest[k] else self.lowest[k]
            self.highest[k] = obs[env, k] if obs[env, k] > self.highest[k] else self.highest[k]

    def has_run_out(self, last_obs: np.ndarray, env: int) -> bool:
        """For the last observation of an episode that was truncated."""
        found = False
        for k in range(len(self.lowest)):
            x = last_obs[env, k]
            found |= x == self.at_limit[k] and not self.lowest[k] <= x <= self.highest[k]
            self.at_limit[k] = x
        return found
