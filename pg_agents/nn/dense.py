"""Fully connected layers."""

from typing import Any

import numpy as np

from pg_agents.jit.lanes import padded, zeros
from pg_agents.jit.views import same_place
from pg_agents.nn.activations import activate, multiply_by_slope
from pg_agents.nn.features import Features
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import BACKWARD, FORWARD, Layer, Named, Shape
from pg_agents.nn.products import WHOLE, dot_products, panel_of, product, product_with_transpose
from pg_agents.nn.rows import add_row, add_rows

LARGE = 2**15  # A matrix of this size takes long enough to be shared among threads.


class Affine(Layer):
    """``start + inputs @ weight.T``, where `start` is the bias unless someone supplies another."""

    matrix: np.ndarray
    bias: np.ndarray
    has_bias: bool
    start: np.ndarray
    zero_row: np.ndarray
    panel: np.ndarray

    def __init__(self, fan_in: int, width: int, bias: bool, matrix: Shape, dtype: Any) -> None:
        public: dict[str, Shape] = {"weight": (width, fan_in)}
        if bias:
            public["bias"] = (width,)
        super().__init__(width, [matrix, (int(bias), padded(width, dtype))], public)
        self.fan_in, self.has_bias = fan_in, bias

    def attach(self, stored: list[np.ndarray], below: Layer | Features, panel: Any) -> None:
        super().attach(stored, below, panel)
        self.matrix, self.panel = stored[0], panel
        self.zero_row = zeros((1, max(self.d_inputs.shape[1], self.outputs.shape[1])), panel.dtype)
        self.start = self.bias = stored[1] if self.has_bias else self.zero_row

    def views(self, stored: list[np.ndarray]) -> Named:
        weight = {"weight": self.as_public(stored[0])[: self.width, : self.fan_in]}
        return weight | ({"bias": stored[1][0, : self.width]} if self.has_bias else {})

    def as_public(self, matrix: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def bias_jvp(self, rows: int, direction: Gradient) -> None:
        for i in range(rows if self.has_bias else 0):
            add_row(self.d_outputs, i, same_place(self.bias, self.weights, direction.values), 0)


class Dense(Affine):
    """A hidden layer, with its activation. Its matrix is stored as (inputs, outputs)."""

    activation: int

    def __init__(
        self, fan_in: int, width: int, bias: bool, activation: int, dtype: Any, first: bool
    ) -> None:
        rows = fan_in if first else padded(fan_in, dtype)  # Only `d_inputs` needs them padded.
        super().__init__(fan_in, width, bias, (rows, padded(width, dtype)), dtype)
        self.activation = activation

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
        activate(self.activation, self.outputs, rows)

    def backward(self, rows: int, gradient: Gradient) -> None:
        multiply_by_slope(self.activation, self.outputs, self.d_outputs, rows)
        if self.has_bias:
            add_rows(same_place(self.bias, self.weights, gradient.values), self.d_outputs, rows)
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
        matrix = self.matrix
        product(self.outputs, self.start, self.inputs, matrix, rows, len(matrix), panel, share)

    def _multiply_back(self, rows: int, values: np.ndarray, panel: np.ndarray, share: Any) -> None:
        matrix, d_out = self.matrix, self.d_outputs
        d_matrix = same_place(matrix, self.weights, values)
        product(d_matrix, d_matrix, self.inputs.T, d_out, len(matrix), rows, panel, share)
        if len(self.d_inputs) > 0:
            product_with_transpose(self.d_inputs, self.zero_row, d_out, matrix, rows, panel, share)

    def jvp(self, rows: int, direction: Gradient) -> None:
        matrix, change, panel = self.matrix, self.d_outputs, self.panel
        self.bias_jvp(rows, direction)
        d_matrix = same_place(matrix, self.weights, direction.values)
        product(change, change, self.inputs, d_matrix, rows, len(matrix), panel, WHOLE)
        if len(self.d_inputs) > 0:
            product(change, change, self.d_inputs, matrix, rows, len(matrix), panel, WHOLE)
        multiply_by_slope(self.activation, self.outputs, change, rows)


class Head(Affine):
    """The last layer. It has few outputs, so its matrix is stored as (outputs, inputs)."""

    def __init__(self, fan_in: int, width: int, bias: bool, dtype: Any) -> None:
        super().__init__(fan_in, width, bias, (width, padded(fan_in, dtype)), dtype)

    def as_public(self, matrix: np.ndarray) -> np.ndarray:
        return matrix

    def forward(self, rows: int) -> None:
        dot_products(self.outputs, self.start, self.inputs, self.matrix, rows)

    def backward(self, rows: int, gradient: Gradient) -> None:
        matrix, d_outputs, panel = self.matrix, self.d_outputs, self.panel
        if self.has_bias:
            add_rows(same_place(self.bias, self.weights, gradient.values), d_outputs, rows)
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
