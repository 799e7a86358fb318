"""Layers without weights, which bring an observation's parts into one vector."""

from typing import Any

import numpy as np

from pg_agents.jit.lanes import zeros
from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import Layer
from pg_agents.nn.rows import zero_rows


class Passive(Layer):
    """Has no weights, and passes no gradient down."""

    def forward(self, rows: int) -> None:
        pass

    def backward(self, rows: int, gradient: Gradient) -> None:
        pass

    def jvp(self, rows: int, direction: Gradient) -> None:
        pass


class Flatten(Passive):
    """The features in Gymnasium's order, with a gap of `image_width` for each image.

    Attributes:
        columns: Where each dense feature goes, and then each category.
        d_tapped: What a critic that shares this vector adds to `d_outputs`.
    """

    columns: np.ndarray
    indices: np.ndarray
    n_dense: int
    d_tapped: np.ndarray

    def __init__(self, layout: FeatureLayout, image_width: int) -> None:
        super().__init__(len(layout.order) + image_width * len(layout.images))
        places = np.array([image.place for image in layout.images], np.int64)
        self.gaps = (places + image_width * np.arange(len(places))).tolist()
        position = np.argsort(layout.order)
        self.columns = position + image_width * np.searchsorted(places, position, side="right")
        self.n_dense = layout.dense

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        self.indices = self.features.indices
        self.d_outputs = self.d_outputs if self.gaps else self.d_outputs[:0]
        self.d_tapped = zeros(self.d_outputs.shape, panel.dtype)

    def forward(self, rows: int) -> None:
        zero_rows(self.outputs, rows)
        for i in range(rows):
            for k in range(self.n_dense):
                self.outputs[i, self.columns[k]] = self.inputs[i, k]
            for k in range(self.indices.shape[1]):
                self.outputs[i, self.columns[self.n_dense + self.indices[i, k]]] = 1.0


class Insert(Layer):
    """Puts an image's features into a gap of a `Flatten`, whose outputs are also its own."""

    first: int
    count: int
    d_tapped: np.ndarray

    def __init__(self, flatten: Flatten, first: int, count: int) -> None:
        super().__init__(flatten.width)
        self.flatten, self.first, self.count = flatten, first, count

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        self.inputs, self.d_inputs, flatten = below.outputs, below.d_outputs, self.flatten
        self.outputs, self.d_outputs = flatten.outputs, flatten.d_outputs
        self.d_tapped = flatten.d_tapped

    def forward(self, rows: int) -> None:
        self._add(self.outputs, self.inputs, rows)

    def jvp(self, rows: int, direction: Gradient) -> None:
        self._add(self.d_outputs, self.d_inputs, rows)

    def _add(self, whole: np.ndarray, part: np.ndarray, rows: int) -> None:
        for i in range(rows):
            for k in range(self.count):
                whole[i, self.first + k] += part[i, k]

    def backward(self, rows: int, gradient: Gradient) -> None:
        for i in range(rows):
            for k in range(self.count):
                column = self.first + k
                self.d_inputs[i, k] = self.d_outputs[i, column] + self.d_tapped[i, column]
                self.d_tapped[i, column] = 0.0


class Tap(Passive):
    """The outputs of a layer of another network. With `trains`, the gradient goes back there."""

    def __init__(self, source: Any, trains: bool) -> None:
        super().__init__(source.width)
        self.source, self.trains = source, trains

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        self.inputs = self.outputs = self.source.outputs
        self.d_inputs = self.outputs[:0]
        self.d_outputs = self.source.d_tapped if self.trains else self.d_inputs
