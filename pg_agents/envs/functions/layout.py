"""The results of a reset or a step as one row of numbers, and what each number may be."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pg_agents.errors import LARGEST_INPUT
from pg_agents.policies.actions import categories, count_values, is_categorical
from pg_agents.policies.trees import ARRAY_SPACES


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


def arrays_in(space: Any) -> list[Any]:
    """The spaces that a Tuple or a Dict is made of, in its order; for any other, itself."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [array for part in parts for array in arrays_in(part)]
    if not isinstance(space, ARRAY_SPACES):
        raise ValueError(
            "observation_space should be a Box, Discrete, MultiDiscrete or MultiBinary, "
            f"or a Tuple or Dict of them, not {space!r:.200}"
        )
    return [space]


def assemble(space: Any, values: np.ndarray) -> Any:
    """A new member of `space`, from its numbers in the order of `arrays_in`."""
    used = 0

    def take(part: Any) -> Any:
        nonlocal used
        if isinstance(part, spaces.Dict):
            return {key: take(one) for key, one in part.items()}
        if isinstance(part, spaces.Tuple):
            return tuple(map(take, part))
        start, used = used, used + math.prod(part.shape)
        return values[start:used].astype(part.dtype).reshape(part.shape)[()]

    return values.astype(space.dtype) if space.shape == values.shape else take(space)


def mask_size(space: Any) -> int:
    """As in sb3-contrib: a flag for each option, and a bit has two options."""
    if isinstance(space, spaces.Box):
        raise ValueError(f"action_masks needs discrete actions, but the action space is {space}")
    return count_values(space) * (2 if isinstance(space, spaces.MultiBinary) else 1)


def limits_of(space: Any) -> np.ndarray:
    """Three rows with a column for each number: the least, the most, and whether it is whole.

    As in Gymnasium, nothing holds a value to a Box's bounds. It only has to fit the dtype.
    """
    return np.array([column for part in arrays_in(space) for column in _columns(part)]).T.copy()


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
