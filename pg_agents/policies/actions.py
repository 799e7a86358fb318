"""An action space as rows of numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from pg_agents.policies.scaling import ActionScaler

MAX_VALUES = 10_000_000
UNBOUNDED = 1e18  # Bounds this far out only stand in for infinity.
ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def is_categorical(space: Any) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def categories(space: Any) -> tuple[list[int], list[int]]:
    """The size and the first value of each choice in a Discrete or MultiDiscrete."""
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(sizes).tolist(), np.ravel(space.start).tolist()


def count_values(space: Any) -> int:
    """The length of one of its members, with choices made one-hot."""
    return sum(categories(space)[0]) if is_categorical(space) else math.prod(space.shape)


class Actions:
    """Reads rows of numbers as actions that the env accepts.

    Attributes:
        sizes: The number of options in each choice; None for a Box.
    """

    def __init__(self, space: spaces.Space) -> None:
        if not isinstance(space, ARRAY_SPACES):
            raise ValueError(
                f"the action space {space} is not supported. Use Discrete, MultiDiscrete, "
                "MultiBinary or Box: gymnasium.wrappers.TransformAction can map one to yours"
            )
        if not 0 < count_values(space) <= MAX_VALUES:
            raise ValueError(f"the action space {space} must have 1 to {MAX_VALUES:,} values")
        self.space: Any = space
        self.width = math.prod(space.shape or ())
        self.sizes: list[int] | None = None
        if isinstance(space, spaces.Box):
            self.low, self.high = (np.array(b, np.float64).ravel() for b in (space.low, space.high))
        else:
            bits = [2] * self.width, [0] * self.width
            self.sizes, starts = categories(space) if is_categorical(space) else bits
            self.low = np.array(starts, np.float64)
            self.high = self.low + self.sizes - 1
        self.rounded = isinstance(space, spaces.Box) and self.space.dtype.kind != "f"
        if self.rounded:  # The largest int64 rounds up to a float that would wrap around.
            self.high = np.where(self.high < 2.0**63, self.high, np.nextafter(self.high, 0))

    def bounded(self) -> np.ndarray:
        """Which values of a Box have two true bounds.

        In a Box of whole numbers, infinity becomes the end of the dtype's range.
        """
        bounded = (np.abs(self.low) < UNBOUNDED) & (np.abs(self.high) < UNBOUNDED)
        return bounded & self.space.bounded_below.ravel() & self.space.bounded_above.ravel()

    def scaler(self, normalize: bool) -> ActionScaler:
        """With `normalize`, [-1, 1] maps onto a Box's bounds, or starts from its only bound."""
        centre, radius = np.zeros(self.width), np.ones(self.width)
        if self.sizes is not None:
            centre = self.low.copy()
        elif normalize:
            bounded = self.bounded()
            radius[bounded] = (self.high[bounded] - self.low[bounded]) / 2
            centre = np.minimum(np.maximum(centre, self.low + radius), self.high - radius)
        return ActionScaler(centre, radius, self.low, self.high)

    def read(self, rows: np.ndarray) -> np.ndarray:
        """A new batch of actions."""
        rows = rows.round() if self.rounded else rows
        return rows.astype(self.space.dtype).reshape(len(rows), *self.space.shape)

    def reader(self, rows: np.ndarray) -> Callable[[], Any]:
        """A quick way to get a new action from ``rows[0]``."""
        dtype, cell, first = self.space.dtype, rows[0].data, rows[0].reshape(self.space.shape)
        if isinstance(self.space, spaces.Discrete):
            scalar = dtype.type
            return lambda: scalar(cell[0])
        if self.rounded:
            return lambda: np.array(first.round(), dtype)
        return lambda: first.astype(dtype)
