"""The layers that read a network's `Features`. Each starts a branch of the list of layers."""

from typing import Any

import numpy as np

from pg_agents.jit.compiler import vectorised
from pg_agents.nn.features import Image
from pg_agents.nn.joining import Passive
from pg_agents.nn.rows import zero_rows

GAP = -1


class Input(Passive):
    """Its outputs have the shape that it was made with, and `flat` has them by observation."""

    flat: np.ndarray

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape[-1])
        self.axes, self.reads_features = shape[:-1], True

    def fit(self, below: Any, dtype: Any) -> None:
        self.grid, self.layout = self.axes, below.layout

    def pack(self) -> None:
        self.depth = self.depth if self.learns else self.width

    @property
    def learns(self) -> bool:
        return False

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        self.flat = self.outputs[: len(below.dense) * self.positions].reshape(len(below.dense), -1)


class Gather(Input):
    """Features in any arrangement.

    Args:
        places: For each output: its place among the dense features, the categories and the
            action, in that order. A `GAP` is left for an `Insert` to fill.

    Attributes:
        numbers: For each number that is read: its column in `Features.dense`, and then in `flat`.
        hot: Each category's column in `flat`, or -1. It is empty if none has one.
    """

    numbers: np.ndarray
    hot: np.ndarray
    indices: np.ndarray

    def __init__(self, places: np.ndarray) -> None:
        super().__init__(places.shape)
        self.places = places

    @property
    def learns(self) -> bool:
        return bool((self.places == GAP).any() or self.reads_action)

    @property
    def reads_action(self) -> bool:
        return bool(self.places.max() >= len(self.layout.order))

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        places, dense, categories = self.places.ravel(), below.width, self.layout.categories
        cells = (self.depth * np.c_[: self.positions] + np.arange(self.width)).ravel()
        is_hot = (dense <= places) & (places < dense + categories)
        columns = np.where(places < dense, places, places - categories)
        self.numbers = np.c_[columns, cells][(places != GAP) & ~is_hot].copy()
        self.hot, self.indices = np.full(categories * is_hot.any(), -1), below.indices
        self.hot[places[is_hot] - dense] = cells[is_hot]

    def forward(self, rows: int) -> None:
        flat, numbers, hot, n = self.flat, self.numbers, self.hot, rows // self.positions
        if len(hot) > 0:
            zero_rows(self.outputs, rows)
        for i in range(n):
            for k in range(len(numbers)):
                flat[i, numbers[k, 1]] = self.inputs[i, numbers[k, 0]]
            for k in range(self.indices.shape[1] if len(hot) > 0 else 0):
                if hot[self.indices[i, k]] >= 0:
                    flat[i, hot[self.indices[i, k]]] = 1.0


class Pixels(Input):
    """An image's stored values as scaled floats.

    Attributes:
        zero_points: With `factors`, one for each value. Their owner may change them.
        run: How many values lie side by side in `flat`. The next run starts `step` further on.
    """

    pixels: np.ndarray
    first: int
    zero_points: np.ndarray
    factors: np.ndarray
    run: int
    step: int

    def __init__(self, image: Image, first: int, zero_points: Any, factors: Any) -> None:
        super().__init__(image.order.shape)
        self.image, self.first, self.zero_points, self.factors = image, first, zero_points, factors

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        self.pixels, self.step = below.pixels, self.depth
        self.run = len(self.factors) if self.depth == self.width else self.width

    @vectorised
    def forward(self, rows: int) -> None:
        flat, pixels, first, run = self.flat, self.pixels, self.first, self.run
        zero_points, factors = self.zero_points, self.factors
        for i in range(rows // self.positions):
            for start in range(0, len(factors), run):
                shift = start // run * self.step - start
                for k in range(start, start + run):
                    flat[i, shift + k] = factors[k] * (pixels[i, first + k] - zero_points[k])
