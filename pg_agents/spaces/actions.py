"""An action space as rows of numbers."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from pg_agents.spaces.action_scaler import ActionScaler
from pg_agents.spaces.trees import Path, leaves_of, nest

MAX_VALUES = 10_000_000
UNBOUNDED = 1e18  # Bounds this far out only stand in for infinity.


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
    """Converts between actions and rows of numbers: first the `reals`, then the choices.

    Attributes:
        leaves: The path, the space and the columns of each array in an action.
        sizes: The number of options in each choice; None if there is none.
    """

    def __init__(self, space: spaces.Space, may_be_empty: bool = False) -> None:
        arrays = list(leaves_of(space, "action"))
        counts = [count_values(part) for _, part in arrays]
        if not (may_be_empty or (counts and all(counts) and sum(counts) <= MAX_VALUES)):
            raise ValueError(f"the action space {space} must have 1 to {MAX_VALUES:,} values")
        self.space: Any = space
        self.nested = isinstance(space, spaces.Dict | spaces.Tuple)
        self.boxes = [part for _, part in arrays if isinstance(part, spaces.Box)]
        self.reals = sum(map(count_values, self.boxes))
        self.width = sum(math.prod(part.shape) for _, part in arrays)
        self.low, self.high = np.zeros((2, self.width))
        self.leaves: list[tuple[Path, Any, slice]] = []
        sizes, used = [], {True: 0, False: self.reals}
        for path, part in arrays:
            real, width = isinstance(part, spaces.Box), math.prod(part.shape)
            columns = slice(used[real], used[real] + width)
            used[real] += width
            self.leaves.append((path, part, columns))
            if real:
                self.low[columns], self.high[columns] = part.low.ravel(), _highest(part)
            else:
                options, starts = categories(part) if is_categorical(part) else ([2] * width, 0)
                self.low[columns], self.high[columns] = starts, np.add(starts, options) - 1
                sizes += options
        self.sizes = sizes or None

    def part(self, real: bool) -> "Actions":
        """Just the real parts, or just the choices."""
        parts = [part for _, part, _ in self.leaves if isinstance(part, spaces.Box) == real]
        return Actions(spaces.Tuple(parts), may_be_empty=True)

    def bounded(self) -> np.ndarray:
        """Which values are reals with two true bounds.

        In a Box of whole numbers, infinity becomes the end of the dtype's range.
        """
        flags = [(box.bounded_below & box.bounded_above).ravel() for box in self.boxes]
        declared = np.concatenate([*flags, np.zeros(self.width - self.reals, np.bool_)])
        return declared & (np.abs(self.low) < UNBOUNDED) & (np.abs(self.high) < UNBOUNDED)

    def scaler(self, normalize: bool) -> ActionScaler:
        """With `normalize`, [-1, 1] maps onto a Box's bounds, or starts from its only bound."""
        centre, radius = np.zeros(self.width), np.ones(self.width)
        if normalize:
            bounded = self.bounded()
            radius[bounded] = (self.high[bounded] - self.low[bounded]) / 2
            centre = np.minimum(np.maximum(centre, self.low + radius), self.high - radius)
        centre[self.reals :] = self.low[self.reals :]
        return ActionScaler(centre, radius, self.low, self.high, self.reals)

    def read(self, rows: np.ndarray, as_drawn: bool = False) -> Any:
        """A new batch of actions. With `as_drawn`, reals are neither rounded nor narrowed."""
        if not self.nested:
            return _cast(rows, self.space, as_drawn)
        arrays = (_cast(rows[:, columns], part, as_drawn) for _, part, columns in self.leaves)
        return nest(self.space, arrays)

    def read_one(self, row: np.ndarray) -> Any:
        """A Discrete part is a scalar, and any other is an array, even with no axes."""
        arrays = [(_cast(row[None, at], part, False), part) for _, part, at in self.leaves]
        ones = (x[0] if isinstance(part, spaces.Discrete) else x[0, ...] for x, part in arrays)
        return nest(self.space, ones)

    def reader(self, rows: np.ndarray) -> Callable[[], Any]:
        """A quick way to get a new action from ``rows[0]``."""
        if self.nested or _is_rounded(self.space):
            return functools.partial(self.read_one, rows[0])
        dtype, cell, first = self.space.dtype, rows[0].data, rows[0].reshape(self.space.shape)
        if isinstance(self.space, spaces.Discrete):
            scalar = dtype.type
            return lambda: scalar(cell[0])
        return lambda: first.astype(dtype)

    def rows(self, actions: Any, count: int | None) -> np.ndarray:
        """One action, or a batch of `count`, checked. A real may lie outside its bounds."""
        rows = np.empty((1 if count is None else count, self.width))
        for path, part, columns in self.leaves:
            shape = part.shape if count is None else (count, *part.shape)
            try:
                values = np.asarray(functools.reduce(operator.getitem, path, actions), np.float64)
            except (LookupError, TypeError, ValueError):
                raise ValueError(
                    f"actions should be in {self.space}, not {actions!r:.200}"
                ) from None
            if values.squeeze().shape != tuple(length for length in shape if length != 1):
                raise ValueError(f"the actions have shape {values.shape}, but should have {shape}")
            rows[:, columns] = values.reshape(rows[:, columns].shape)
        choices, low, high = (one[..., self.reals :] for one in (rows, self.low, self.high))
        if not (np.isfinite(rows).all() and (choices == choices.clip(low, high).round()).all()):
            raise ValueError(f"an action is outside the action space {self.space}")
        return rows


def _is_rounded(space: Any) -> bool:
    return isinstance(space, spaces.Box) and np.dtype(space.dtype).kind != "f"


def _highest(box: spaces.Box) -> np.ndarray:
    """The largest int64 rounds up to a float that would wrap around."""
    high = np.array(box.high, np.float64).ravel()
    return np.where(high < 2.0**63, high, np.nextafter(high, 0)) if _is_rounded(box) else high


def _cast(rows: np.ndarray, space: Any, as_drawn: bool) -> np.ndarray:
    if as_drawn and isinstance(space, spaces.Box):
        rows = rows.copy()
    else:
        rows = (rows.round() if _is_rounded(space) else rows).astype(space.dtype)
    return rows.reshape(len(rows), *space.shape)
