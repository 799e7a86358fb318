"""What a network takes in: rows of numbers, with one-hot parts kept as indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pg_agents.jit.compiler import vectorised
from pg_agents.jit.lanes import lanes, padded, zeros
from pg_agents.jit.struct import Struct


@dataclass(frozen=True)
class Image:
    """One that goes through convolutions.

    Attributes:
        path: Its keys within the observation.
        order: By row, column and channel: where each value is in the flattened image.
        factor: What the network multiplies its values by.
        place: How many other features come before it.
    """

    path: tuple[Any, ...]
    order: np.ndarray
    factor: float
    place: int


@dataclass(frozen=True)
class FeatureLayout:
    """How an observation is stored. A raw row has its parts in the order of these attributes.

    Attributes:
        dense: How many features are stored as numbers.
        sizes: The length of each one-hot part.
        images: Those are stored as bytes if `bytes_suffice`.
        masks: How many flags say which actions are allowed.
        memory: How many numbers the recurrent layers carry from step to step.
        actions: How many numbers follow the dense features, for a critic that reads the action.
        order: For each feature outside the images, in Gymnasium's ``flatten`` order, its place
            in the dense features followed by the one-hot parts.
    """

    dense: int
    sizes: np.ndarray
    order: np.ndarray
    images: tuple[Image, ...] = ()
    bytes_suffice: bool = True
    masks: int = 0
    memory: int = 0
    actions: int = 0

    @property
    def categories(self) -> int:
        return int(self.sizes.sum())

    @property
    def pixels(self) -> int:
        return sum(image.order.size for image in self.images)

    @property
    def plain(self) -> bool:
        return not (self.images or self.masks or self.memory)

    def features(self, rows: int, dtype: Any) -> "Features":
        return (Features if self.plain else RichFeatures)(self, rows, dtype)


class Features(Struct):
    """Rows of feature vectors. `indices` says which of all the categories are hot.

    The methods that do nothing here keep plain agents from compiling what only others need.

    Attributes:
        outputs: With `grid`, `width` and `d_outputs`, what a first layer sees below it.
        training: Not 0 while the rows are those of an update. It is then a seed for any dropout.
    """

    dense: np.ndarray
    width: int
    used: int
    indices: np.ndarray
    training: int

    def __init__(self, layout: FeatureLayout, rows: int, dtype: Any) -> None:
        self.layout, self.width, self.used = layout, layout.dense, layout.dense + layout.actions
        self.outputs = self.dense = zeros((rows, padded(self.used, dtype)), dtype)
        self.grid, self.d_outputs = (), self.dense[:0]
        self.indices = np.zeros((rows, len(layout.sizes)), np.int64)

    def columns(self) -> dict[str, np.ndarray]:
        """Each by name, without its padding."""
        return {"dense": self.dense[:, : self.width], "indices": self.indices}

    def copy_row(self, row: int, source: "Features", source_row: int) -> None:
        self._copy_vector(row, source, source_row)

    def _copy_vector(self, row: int, source: "Features", source_row: int) -> None:
        dense, source_dense = lanes(self.dense), lanes(source.dense)
        for k in range(dense.shape[1]):
            dense[row, k] = source_dense[source_row, k]
        for k in range(self.indices.shape[1]):
            self.indices[row, k] = source.indices[source_row, k]

    def _same_vector(self, row: int, other: "Features", other_row: int) -> bool:
        for k in range(self.used):
            if self.dense[row, k] != other.dense[other_row, k]:
                return False
        for k in range(self.indices.shape[1]):
            if self.indices[row, k] != other.indices[other_row, k]:
                return False
        return True

    def gather(self, source: "Features", rows: np.ndarray) -> None:
        for i in range(len(rows)):
            self._copy_vector(i, source, rows[i])

    def holds(self, source: "Features", rows: np.ndarray) -> bool:
        """Whether `gather` would change nothing."""
        same = 0
        while same < len(rows) and self._same_vector(same, source, rows[same]):
            same += 1
        return same == len(rows)

    def take_rest(self, raw: np.ndarray, row: int) -> None:
        """Take the images, the mask and the memory from a raw row."""

    def note_sequence(self, row: int, follows: bool) -> None:
        """Say whether this row is the step after the one in the row before."""

    def allows(self, row: int, option: int) -> bool:
        return True


class RichFeatures(Features):
    """With images, masks or memory.

    Attributes:
        pixels: Each image in turn, by row, column and channel.
        leaves_pixels: `gather` copies no images, but notes its rows in `sources`.
        memory: The state of the recurrent layers before they read this row.
    """

    pixels: np.ndarray
    pixel_columns: np.ndarray
    in_order: bool
    leaves_pixels: bool
    sources: np.ndarray
    masks: np.ndarray
    memory: np.ndarray
    follows: np.ndarray

    def __init__(self, layout: FeatureLayout, rows: int, dtype: Any) -> None:
        super().__init__(layout, rows, dtype)
        kind = np.uint8 if layout.bytes_suffice else dtype
        self.pixels = zeros((rows, padded(layout.pixels, kind)), kind)
        self.masks = zeros((rows, padded(layout.masks, np.uint8)), np.uint8)
        self.memory, self.follows = zeros((rows, layout.memory), dtype), np.zeros(rows, np.bool_)
        columns, first = [np.zeros(0, np.int64)], layout.dense + len(layout.sizes)
        for image in layout.images:
            columns.append(first + image.order.ravel())
            first += image.order.size
        self.pixel_columns, self.sources = np.concatenate(columns), np.zeros(rows, np.int64)
        self.in_order = bool((np.diff(self.pixel_columns) == 1).all())

    def columns(self) -> dict[str, np.ndarray]:
        pixels, masks = self.pixels[:, : self.layout.pixels], self.masks[:, : self.layout.masks]
        rest = {"pixels": pixels, "masks": masks, "memory": self.memory, "follows": self.follows}
        return super().columns() | rest

    def copy_row(self, row: int, source: Any, source_row: int) -> None:
        self._copy_vector(row, source, source_row)
        self.sources[row] = source_row
        if not self.leaves_pixels:
            self._copy_lanes(lanes(self.pixels), row, lanes(source.pixels), source_row)
        self._copy_lanes(lanes(self.masks), row, lanes(source.masks), source_row)
        self._copy_lanes(lanes(self.memory), row, lanes(source.memory), source_row)
        self.follows[row] = source.follows[source_row]

    def _copy_lanes(
        self, target: np.ndarray, row: int, source: np.ndarray, source_row: int
    ) -> None:
        for k in range(target.shape[1]):
            target[row, k] = source[source_row, k]

    def gather(self, source: Any, rows: np.ndarray) -> None:
        for i in range(len(rows)):
            self.copy_row(i, source, rows[i])
            self.follows[i] = self._follows(source, rows, i)

    def _follows(self, source: Any, rows: np.ndarray, i: int) -> bool:
        return i > 0 and rows[i] == rows[i - 1] + 1 and source.follows[rows[i]]

    def holds(self, source: Any, rows: np.ndarray) -> bool:
        for i in range(len(rows)):
            same = (
                self._same_vector(i, source, rows[i])
                and self.follows[i] == self._follows(source, rows, i)
                and self._same_row(self.masks, i, source.masks, rows[i])
                and self._same_row(self.memory, i, source.memory, rows[i])
                and (
                    self.sources[i] == rows[i]
                    if self.leaves_pixels
                    else self._same_row(self.pixels, i, source.pixels, rows[i])
                )
            )
            if not same:
                return False
        return True

    @vectorised
    def _same_row(self, own: np.ndarray, row: int, other: np.ndarray, other_row: int) -> bool:
        differs = False
        for k in range(own.shape[1]):
            differs |= own[row, k] != other[other_row, k]
        return not differs

    @vectorised
    def take_rest(self, raw: np.ndarray, row: int) -> None:
        first, pixels, columns = self.width + self.indices.shape[1], self.pixels, self.pixel_columns
        for k in range(len(columns) if self.in_order else 0):  # Several times quicker.
            pixels[row, k] = raw[row, first + k]
        for k in range(0 if self.in_order else len(columns)):
            pixels[row, k] = raw[row, columns[k]]
        first_mask = first + len(columns)
        first_memory = raw.shape[1] - self.memory.shape[1]
        for k in range(first_memory - first_mask):
            self.masks[row, k] = raw[row, first_mask + k] != 0.0
        for k in range(self.memory.shape[1]):
            self.memory[row, k] = raw[row, first_memory + k]

    def note_sequence(self, row: int, follows: bool) -> None:
        self.follows[row] = follows

    def allows(self, row: int, option: int) -> bool:
        return self.masks.shape[1] == 0 or self.masks[row, option] != 0
