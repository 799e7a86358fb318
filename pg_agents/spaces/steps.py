"""The columns of a step. Storing, moving and saving steps all go by this one class."""

from typing import Any

import numpy as np

from pg_agents.jit.struct import Struct
from pg_agents.nn.features import FeatureLayout


class Steps(Struct):
    """Rows of steps.

    Attributes:
        actions: As drawn, before any scaling or clipping.
        log_probs: Of those actions, when they were drawn.
        rewards: In the env's units.
        discounts: gamma^t, with t counted from the episode's start; 1 if that is not wanted.
    """

    features: Any  # `Features`, or `RichFeatures` for an observation with images, masks or memory.
    actions: np.ndarray
    log_probs: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray

    def __init__(self, layout: FeatureLayout, action_size: int, dtype: Any, rows: int) -> None:
        self.layout, self.action_size, self.dtype = layout, action_size, dtype
        self.allocate(rows)

    def allocate(self, rows: int) -> None:
        self.features = self.layout.features(rows, self.dtype)
        self.actions = np.zeros((rows, self.action_size))
        self.log_probs, self.rewards, self.discounts = np.zeros((3, rows))

    def copy_row(self, row: int, source: "Steps", source_row: int) -> None:
        self.features.copy_row(row, source.features, source_row)
        for k in range(self.actions.shape[1]):
            self.actions[row, k] = source.actions[source_row, k]
        self.log_probs[row] = source.log_probs[source_row]
        self.rewards[row] = source.rewards[source_row]
        self.discounts[row] = source.discounts[source_row]

    def columns(self) -> dict[str, np.ndarray]:
        """Each column by name, without its padding."""
        columns = {name: getattr(self, name) for name in Steps._fields if name != "features"}
        return columns | self.features.columns()
