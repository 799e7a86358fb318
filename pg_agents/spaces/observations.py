"""Checked conversion between observations and rows of numbers."""

import functools
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pg_agents.nn.features import FeatureLayout, Image
from pg_agents.spaces.actions import MAX_VALUES, categories, count_values, is_categorical
from pg_agents.spaces.checking import ObservationCheck, RichCheck
from pg_agents.spaces.trees import ARRAY_SPACES, Path, leaves_of, nest, parts_of

_NUMBERS = (numbers.Number, np.bool_)


class Leaf(NamedTuple):
    """One array within an observation."""

    path: Path
    space: Any
    columns: slice

    @property
    def name(self) -> str:
        return "the observation" + "".join(f"[{key!r}]" for key in self.path)

    def read(self, observation: Any) -> np.ndarray:
        part = observation
        try:
            for key in self.path:
                part = part[key]
            value = np.asarray(part)
            if value.dtype == object and all(isinstance(x, _NUMBERS) for x in value.flat):
                value = value.astype(np.float64)  # Such as a row of a table with mixed columns.
            if value.dtype.kind not in "biuf":
                raise TypeError
        except (LookupError, OverflowError, TypeError, ValueError):
            pair = isinstance(observation, tuple) and list(map(type, observation[1:])) == [dict]
            hint = ". reset() returns (obs, info): pass only obs" if pair else ""
            raise ValueError(
                f"{self.name} should be in {self.space}, but got {part!r:.200}{hint}"
            ) from None
        return value


class Observations:
    """Writes observations as raw rows, laid out as `layout` says.

    Args:
        images: The order and the factor of each part that goes through convolutions.
        options: Where actions are masked, the size of each of their choices.
        memory: How many numbers recurrent layers carry.
        actions: How many numbers of an action a critic reads.
    """

    def __init__(
        self,
        space: spaces.Space,
        images: Mapping[Path, tuple[np.ndarray, float]] = {},
        options: Sequence[int] = (),
        memory: int = 0,
        actions: int = 0,
    ) -> None:
        self.space, arrays = space, list(leaves_of(space, "observation"))
        count = sum(count_values(part) for _, part in arrays)
        if not 0 < count <= MAX_VALUES:
            raise ValueError(
                f"the observation space {space} has {count:,} features; "
                f"it must have from 1 to {MAX_VALUES:,}"
            )
        kinds = ["image" if path in images else is_categorical(part) for path, part in arrays]
        widths = np.array([math.prod(part.shape) for _, part in arrays])
        dense, hot = (int(widths[[one is kind for one in kinds]].sum()) for kind in (False, True))
        used: dict[Any, int] = {False: 0, True: dense, "image": dense + hot}
        self.leaves: list[Leaf] = []
        sizes: list[int] = []
        starts: list[int] = []
        order, found = [np.zeros(0, np.int64)], []
        for (path, part), kind, width in zip(arrays, kinds, widths.tolist(), strict=True):
            first, used[kind] = used[kind], used[kind] + width
            self.leaves.append(Leaf(path, part, slice(first, first + width)))
            if kind == "image":
                found.append(Image(path, *images[path], sum(map(len, order))))
            elif kind:
                part_sizes, part_starts = categories(part)
                order.append(dense + sum(sizes) + np.arange(sum(part_sizes)))
                sizes, starts = sizes + part_sizes, starts + part_starts
            else:
                order.append(np.arange(first, first + width))
        self.options = options
        self.mask_columns = slice(used["image"], used["image"] + sum(options))
        self.width = self.mask_columns.stop + memory
        self.memory_columns = slice(self.mask_columns.stop, self.width)
        self.starts = np.array(starts, np.int64)
        in_bytes = all(_fits_in_bytes(part) for path, part in arrays if path in images)
        features = dense, np.array(sizes, np.int64), np.concatenate(order), tuple(found)
        self.layout = layout = FeatureLayout(*features, in_bytes, sum(options), memory, actions)
        self.checker = ObservationCheck(layout, self.starts)
        if not layout.plain:
            self.checker = RichCheck(layout, self.starts, list(options))

    def columns_where(self, test: Callable[[Leaf], bool]) -> np.ndarray:
        """A mask over the dense features: those from a Box that passes `test`."""
        mask = np.zeros(self.layout.dense, np.bool_)
        for leaf in self.leaves:
            if isinstance(leaf.space, spaces.Box) and leaf.columns.start < len(mask):
                mask[leaf.columns] = test(leaf)
        return mask

    def places(self, leaf: Leaf) -> np.ndarray:
        """Where a leaf's features are in `layout.order`. Unless they are one-hot, in its shape."""
        images = [image.path for image in self.layout.images]
        before = self.leaves[: self.leaves.index(leaf)]
        first = sum(count_values(one.space) for one in before if one.path not in images)
        places = self.layout.order[first : first + count_values(leaf.space)]
        return places if is_categorical(leaf.space) else places.reshape(leaf.space.shape or 1)

    def count(self, observation: Any) -> int | None:
        """The size of a batch, or None for one observation."""
        leaf = self.leaves[0]
        shape = leaf.read(observation).shape
        return shape[0] if shape != leaf.space.shape and shape[1:] == leaf.space.shape else None

    def arrays(
        self, observation: Any, count: int | None, from_env: bool = False
    ) -> list[tuple[slice, np.ndarray]]:
        """The columns and the checked values of each leaf, with a row per observation.

        Args:
            from_env: The count is certain, so axes of length one may be added or left out.
        """
        found = []
        for leaf, value in [(leaf, leaf.read(observation)) for leaf in self.leaves]:
            shape = leaf.space.shape if count is None else (count, *leaf.space.shape)
            if value.shape != shape and not (
                from_env and _squeezed(value.shape) == _squeezed(shape)
            ):
                raise ValueError(
                    f"{leaf.name} has shape {value.shape}, but should have shape {shape} "
                    f"for the space {leaf.space}"
                )
            width = leaf.columns.stop - leaf.columns.start
            found.append((leaf.columns, value.reshape(1 if count is None else count, width)))
        if self.leaves[0].path:
            _check_tuples(self.space, observation)
        return found

    def write(self, observation: Any, rows: np.ndarray, count: int | None) -> None:
        for columns, values in self.arrays(observation, count, from_env=True):
            rows[: len(values), columns] = values

    def writer(self, rows: np.ndarray) -> Callable[[Any], bool]:
        """A quick way to put one observation in ``rows[0]``.

        It returns False, having checked nothing, for all but the usual form of an observation.
        """
        leaves = {leaf.path: leaf for leaf in self.leaves}
        return _writer(self.space, (), leaves, rows[0])

    def read(self, rows: np.ndarray) -> Any:
        """A new batch of observations, as a vector env would return it."""
        n = len(rows)
        return self._assemble(lambda leaf: rows[:, leaf.columns].reshape(n, *leaf.space.shape))

    def batch_reader(self, rows: np.ndarray) -> Callable[[], Any]:
        """A quick way to `read` all of `rows`, again and again."""
        leaf = self.leaves[0]
        if leaf.path or leaf.space.dtype.kind != "f":
            return functools.partial(self.read, rows)
        view = rows[:, leaf.columns].reshape(len(rows), *leaf.space.shape)
        return functools.partial(view.astype, leaf.space.dtype)

    def read_one(self, row: np.ndarray) -> Any:
        return self._assemble(lambda leaf: row[leaf.columns].reshape(leaf.space.shape)[()])

    def _assemble(self, values_of: Callable[[Leaf], np.ndarray]) -> Any:
        arrays = [_in_dtype(values_of(leaf), leaf.space) for leaf in self.leaves]
        return nest(self.space, iter(arrays)) if self.leaves[0].path else arrays[0]


def _fits_in_bytes(space: Any) -> bool:
    if isinstance(space, spaces.MultiBinary):
        return True
    return space.dtype.kind != "f" and space.low.min() >= 0 and space.high.max() <= 255


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _in_dtype(values: np.ndarray, space: Any) -> np.ndarray:
    """In the space's dtype, or in float32 where a wrapper gives fractions for whole numbers."""
    if space.dtype.kind == "f" or not isinstance(space, spaces.Box):
        return values.astype(space.dtype)
    with np.errstate(invalid="ignore"):
        whole = values.astype(space.dtype)
    return whole if (whole == values).all() else values.astype(np.float32)


def _check_tuples(space: Any, observation: Any) -> None:
    """Refuse a tuple with too many parts, which reading the leaves would not notice."""
    if isinstance(space, spaces.Tuple) and len(observation) != len(space):
        raise ValueError(
            f"the observation should have {len(space)} parts for the space {space}, "
            f"but got {observation!r:.200}"
        )
    for key, part in parts_of(space).items():
        if not isinstance(part, ARRAY_SPACES):
            _check_tuples(part, observation[key])


def _writer(space: Any, path: Path, leaves: dict[Path, Leaf], row: Any) -> Callable[[Any], bool]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        kind: Any = dict if isinstance(space, spaces.Dict) else tuple
        parts = [(k, _writer(one, (*path, k), leaves, row)) for k, one in parts_of(space).items()]

        def write_parts(observation: Any) -> bool:
            if not isinstance(observation, kind) or len(observation) != len(parts):
                return False
            try:
                for key, write in parts:
                    if not write(observation[key]):
                        return False
            except KeyError:
                return False
            return True

        return write_parts
    shape, target = space.shape, row[leaves[path].columns].reshape(space.shape)
    cell: Any = row[leaves[path].columns].data

    def write_number(observation: Any) -> bool:
        if not isinstance(observation, int | np.integer):
            return False
        try:
            cell[0] = observation
        except ValueError:  # Too large for a float.
            return False
        return True

    def write_array(observation: Any) -> bool:
        usual = type(observation) is np.ndarray and observation.shape == shape
        if not usual or observation.dtype.kind not in "fiub":
            return False
        target[...] = observation
        return True

    return write_number if isinstance(space, spaces.Discrete) else write_array
