"""Fully connected layers."""

from typing import Any

import numpy as np

from pg_agents.jit.lanes import padded, zeros
from pg_agents.jit.views import same_place
from pg_agents.nn.features import Features
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import BACKWARD, FORWARD, Layer, Named, Shape
from pg_agents.nn.products import WHOLE, dot_products, panel_of, product, product_with_transpose
from pg_agents.nn.rows import add_row, add_rows

LARGE = 2**15  # A matrix of this size takes long enough to be shared among threads.


class Affine(Layer):
    """``start + inputs @ weight.T``, where `start` is the bias unless someone supplies another."""

    NEEDS_OUTPUTS = False

    matrix: np.ndarray
    bias: np.ndarray
    has_bias: bool
    fan_in: int
    start: np.ndarray
    zero_row: np.ndarray
    panel: np.ndarray

    def __init__(self, width: int, name: str = "", bias: bool = True) -> None:
        super().__init__(width, name)
        self.has_bias = bias

    def fit(self, below: Any, dtype: Any) -> None:
        self.fan_in, bias = below.width, (int(self.has_bias), padded(self.width, dtype))
        self.stored_shapes = [self.matrix_shape(below, dtype), bias]
        self.public_shapes = {"weight": (self.width, self.fan_in)}
        self.public_shapes |= {"bias": (self.width,)} if self.has_bias else {}

    def matrix_shape(self, below: Any, dtype: Any) -> Shape:
        raise NotImplementedError

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        self.matrix, self.panel = stored[0], panel
        self.zero_row = zeros((1, max(self.d_inputs.shape[1], self.outputs.shape[1])), panel.dtype)
        self.start = self.bias = stored[1] if self.has_bias else self.zero_row

    def views(self, stored: list[np.ndarray]) -> Named:
        weight = {"weight": self.as_public(stored[0])[: self.width, : self.fan_in]}
        return weight | ({"bias": stored[1][0, : self.width]} if self.has_bias else {})

    def as_public(self, matrix: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def add_bias_gradient(self, rows: int, gradient: Gradient) -> None:
        if self.has_bias and not gradient.unwanted:
            add_rows(same_place(self.bias, self.weights, gradient.values), self.d_outputs, rows)

    def bias_jvp(self, rows: int, direction: Gradient) -> None:
        for i in range(rows if self.has_bias else 0):
            add_row(self.d_outputs, i, same_place(self.bias, self.weights, direction.values), 0)


class Dense(Affine):
    """A hidden layer, before its activation. Its matrix is stored as (inputs, outputs)."""

    depth_learnt: int

    def matrix_shape(self, below: Any, dtype: Any) -> Shape:
        first = isinstance(below, Features)  # Only `d_inputs` needs the inputs padded.
        return below.width if first else padded(below.width, dtype), padded(self.width, dtype)

    def as_public(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.T

    @property
    def is_large(self) -> bool:
        return self.matrix.size >= LARGE

    def _shares(self, rows: int) -> bool:
        return self.pool.size > 1 and rows * len(self.matrix) * self.matrix.shape[1] >= 16 * LARGE

    def forward(self, rows: int) -> None:
        if self._shares(rows):
            self.pool.share(self, FORWARD, rows)
        else:
            self._multiply(rows, self.panel, WHOLE)

    def backward(self, rows: int, gradient: Gradient) -> None:
        self.depth_learnt = 0 if gradient.unwanted else self.fan_in
        self.add_bias_gradient(rows, gradient)
        if self._shares(rows):
            self.pool.share(self, BACKWARD, rows)
        else:
            self._multiply_back(rows, gradient.values, self.panel, WHOLE)

    def work(self, task: int, rows: int, part: int, parts: int) -> None:
        if task == FORWARD:
            self._multiply(rows, panel_of(self.panel, part), (part, parts))
        else:
            self._multiply_back(
                rows, self.shared_gradient, panel_of(self.panel, part), (part, parts)
            )

    def _multiply(self, rows: int, panel: np.ndarray, share: Any) -> None:
        product(self.outputs, self.start, self.inputs, self.matrix, rows, self.fan_in, panel, share)

    def _multiply_back(self, rows: int, values: np.ndarray, panel: np.ndarray, share: Any) -> None:
        matrix, d_out = self.matrix, self.d_outputs
        d_matrix = same_place(matrix, self.weights, values)
        product(d_matrix, d_matrix, self.inputs.T, d_out, self.depth_learnt, rows, panel, share)
        if len(self.d_inputs) > 0:
            product_with_transpose(self.d_inputs, self.zero_row, d_out, matrix, rows, panel, share)

    def jvp(self, rows: int, direction: Gradient) -> None:
        matrix, change, panel = self.matrix, self.d_outputs, self.panel
        self.bias_jvp(rows, direction)
        d_matrix = same_place(matrix, self.weights, direction.values)
        product(change, change, self.inputs, d_matrix, rows, len(matrix), panel, WHOLE)
        if len(self.d_inputs) > 0:
            product(change, change, self.d_inputs, matrix, rows, len(matrix), panel, WHOLE)


class Head(Affine):
    """The last layer. It has few outputs, so its matrix is stored as (outputs, inputs)."""

    def matrix_shape(self, below: Any, dtype: Any) -> Shape:
        return self.width, padded(below.width, dtype)

    def as_public(self, matrix: np.ndarray) -> np.ndarray:
        return matrix

    def forward(self, rows: int) -> None:
        dot_products(self.outputs, self.start, self.inputs, self.matrix, rows)

    def backward(self, rows: int, gradient: Gradient) -> None:
        matrix, d_outputs, panel = self.matrix, self.d_outputs, self.panel
        self.add_bias_gradient(rows, gradient)
        d_matrix = same_place(matrix, self.weights, gradient.values)
        product(d_matrix, d_matrix, d_outputs.T, self.inputs, len(matrix), rows, panel, WHOLE)
        if len(self.d_inputs) > 0:
            product(
                self.d_inputs, self.zero_row, d_outputs, matrix, rows, len(matrix), panel, WHOLE
            )

    def jvp(self, rows: int, direction: Gradient) -> None:
        matrix, change = self.matrix, self.d_outputs
        self.bias_jvp(rows, direction)
        d_matrix = same_place(matrix, self.weights, direction.values)
        dot_products(change, change, self.inputs, d_matrix, rows)
        if len(self.d_inputs) > 0:
            dot_products(change, change, self.d_inputs, matrix, rows)
