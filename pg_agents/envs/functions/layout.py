"""The results of a reset or a step as one row of numbers, and what each number may be."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pg_agents.errors import LARGEST_INPUT
from pg_agents.spaces.actions import categories, is_categorical
from pg_agents.spaces.trees import leaves_of, nest


class Layout(NamedTuple):
    """Where each result ends in the row. Each starts where the one before it ends."""

    state: int
    reward: int
    terminated: int
    observation: int
    mask: int

    def columns(self, name: str) -> slice:
        index = self._fields.index(name)
        return slice(self[index - 1] if index else 0, self[index])


def assemble(space: Any, values: np.ndarray) -> Any:
    """A new observation, from the numbers of its parts in the space's order."""
    if space.shape == values.shape:
        return values.astype(space.dtype)
    arrays, used = [], 0
    for _, part in leaves_of(space, "observation"):
        start, used = used, used + math.prod(part.shape)
        arrays.append(values[start:used].astype(part.dtype).reshape(part.shape)[()])
    return nest(space, iter(arrays))


def limits_of(space: Any) -> np.ndarray:
    """Three rows with a column for each number: the least, the most, and whether it is whole.

    As in Gymnasium, nothing holds a value to a Box's bounds. It only has to fit the dtype.
    """
    parts = [part for _, part in leaves_of(space, "observation")]
    return np.array([column for part in parts for column in _columns(part)]).T


def _columns(space: Any) -> Iterator[tuple[float, float, float]]:
    if is_categorical(space):
        for size, start in zip(*categories(space), strict=True):
            yield start, start + size - 1, 1.0
        return
    if isinstance(space, spaces.MultiBinary) or space.dtype.kind == "b":
        column = 0.0, 1.0, 1.0
    elif space.dtype.kind == "f":
        largest = min(float(np.finfo(space.dtype).max), LARGEST_INPUT)
        column = -largest, largest, 0.0
    else:
        column = np.iinfo(space.dtype).min, np.iinfo(space.dtype).max, 1.0
    yield from [column] * math.prod(space.shape)


def within(values: np.ndarray, limits: np.ndarray) -> bool:
    low, high, whole = limits
    valid = (low <= values) & (values <= high) & ((whole == 0) | (values == np.floor(values)))
    return bool(valid.all())
