"""A network: forward and backward over a few rows at a time, and a step along a gradient."""

import math
from collections.abc import Iterator

import numpy as np

from pg_agents.core.activations import activate, multiply_by_slope
from pg_agents.core.architecture import Architecture, Storage
from pg_agents.core.compiler import answer_signals, kernel
from pg_agents.core.errors import DivergenceError
from pg_agents.core.features import Features
from pg_agents.core.gradient import Gradient
from pg_agents.core.lanes import lanes, padded, spread, total, zeros
from pg_agents.core.products import add_dot_products, add_product, add_product_with_transpose
from pg_agents.core.step_rules import PlainAscent
from pg_agents.core.struct import Struct

CHUNK = 64  # The most rows in one pass. Larger batches go in chunks, which stay in the cache.
SMALL_TABLE = 4096  # Up to this many weights, a table is updated whole.
LARGEST_SQUARED_NORM = 1e30
WORK_BETWEEN_SIGNALS = 50_000_000  # In weights times rows: some milliseconds.


class Layer(Struct):
    """Views of one layer's weights, and its values for the rows of the last pass."""

    matrix: np.ndarray
    bias: np.ndarray
    d_matrix: np.ndarray
    d_bias: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray
    d_outputs: np.ndarray


class Network(Struct):
    """Call `forward`, fill `d_outputs`, call `backward`; repeat at will; then `step`.

    Attributes:
        outputs: A row for each row given to `forward`.
        d_outputs: The objective's derivative by each output. `forward` zeroes it.
        previous: Each weight as it was before its last step, for when training diverges.
        version: Changes whenever the weights do.
    """

    weights: np.ndarray
    previous: np.ndarray
    version: np.ndarray
    gradient: Gradient
    rule: PlainAscent
    layers: tuple[Layer, ...]
    activation: int
    table: np.ndarray
    d_table: np.ndarray
    free: np.ndarray
    d_free: np.ndarray
    input: Features
    one_row: np.ndarray
    rows: int
    outputs: np.ndarray
    d_outputs: np.ndarray
    panel: np.ndarray
    work: int
    diverged: bool

    def __init__(
        self, architecture: Architecture, rule: PlainAscent, shares: "Network | None" = None
    ) -> None:
        """With `shares`, this is a second workspace on that network's weights."""
        self.architecture = architecture
        size, dtype = architecture.size, architecture.dtype
        self.weights = shares.weights if shares else zeros(size, dtype)
        self.version = shares.version if shares else np.ones(1, np.int64)
        self.previous = zeros(size, dtype)
        self.rule = rule
        rule.allocate(size, dtype)
        stored = architecture.split(self.weights)
        sparse = architecture.sparse and stored.table.size > SMALL_TABLE
        self.gradient = Gradient(size, len(stored.table) * sparse, stored.table.shape[1], dtype)
        d_stored = architecture.split(self.gradient.values)
        self.table, self.d_table = stored.table, d_stored.table
        self.free, self.d_free = stored.free, d_stored.free
        self.activation = architecture.activation
        self.input = Features(architecture.inputs, CHUNK, dtype)
        self.one_row = np.zeros(1, np.int64)
        self.layers = tuple(_layers(architecture, stored, d_stored, self.input.dense))
        self.outputs, self.d_outputs = self.layers[-1].outputs, self.layers[-1].d_outputs
        depth = max(CHUNK, architecture.inputs.dense, *architecture.widths)
        self.panel = zeros(padded(depth, dtype) * padded(1, dtype), dtype)

    def read(self) -> np.ndarray:
        """A copy of the weights, in public order."""
        return self.weights[self.architecture.order]

    def write(self, values: np.ndarray) -> None:
        self.weights[self.architecture.order] = values
        self.weights_changed()

    def weights_changed(self) -> None:
        self.previous[:] = self.weights
        self.version[0] += 1

    def undo_step(self) -> None:
        """Go back one step, and forget the step rule's averages, which that step spoilt."""
        self.weights[:] = self.previous
        self.weights_changed()
        self.rule.allocate(len(self.weights), self.weights.dtype)
        self.rule.steps, self.diverged = 0, False

    def forward(self, features: Features, rows: np.ndarray) -> None:
        """Compute `outputs` for at most `CHUNK` of the rows of `features`."""
        n = self.rows = len(rows)
        self.work += n * len(self.weights)
        if self.work > WORK_BETWEEN_SIGNALS:
            self.work = 0
            answer_signals()
        for i in range(n):
            self.input.copy_row(i, features, rows[i])
        last = len(self.layers) - 1
        for index in range(last + 1):
            layer = self.layers[index]
            outputs, bias = lanes(layer.outputs), lanes(layer.bias)
            for i in range(n):
                for j in range(outputs.shape[1]):
                    outputs[i, j] = bias[j] if len(bias) > 0 else spread(self.weights, 0.0)
                if index == 0:
                    for k in range(self.input.indices.shape[1]):
                        _add_row(layer.outputs, i, self.table, self.input.indices[i, k])
            if index == last:
                add_dot_products(layer.outputs, layer.inputs, layer.matrix, n)
            else:
                depth = len(layer.matrix)
                add_product(layer.outputs, layer.inputs, layer.matrix, n, depth, self.panel)
                activate(self.activation, layer.outputs, n)
        _zero_rows(self.d_outputs, n)

    def forward_one(self, features: Features, row: int) -> None:
        self.one_row[0] = row
        self.forward(features, self.one_row)

    def backward(self) -> None:
        """Add to `gradient` what `d_outputs` implies, summed over the rows of the last pass."""
        n, last = self.rows, len(self.layers) - 1
        for index in range(last, -1, -1):
            layer = self.layers[index]
            d_bias, d_outputs = lanes(layer.d_bias), lanes(layer.d_outputs)
            for j in range(len(d_bias)):
                column_sum = d_bias[j]
                for i in range(n):
                    column_sum += d_outputs[i, j]
                d_bias[j] = column_sum
            left, right = layer.inputs, layer.d_outputs
            if index == last:
                left, right = right, left
            add_product(layer.d_matrix, left.T, right, len(layer.d_matrix), n, self.panel)
            if index > 0:
                d_inputs, matrix = self.layers[index - 1].d_outputs, layer.matrix
                _zero_rows(d_inputs, n)
                if index == last:
                    add_product(d_inputs, layer.d_outputs, matrix, n, len(matrix), self.panel)
                else:
                    add_product_with_transpose(d_inputs, layer.d_outputs, matrix, n, self.panel)
                multiply_by_slope(self.activation, layer.inputs, d_inputs, n)
        for k in range(self.input.indices.shape[1]):
            for i in range(n):
                _add_row(self.d_table, self.input.indices[i, k], self.layers[0].d_outputs, i)
                self.gradient.mark(self.input.indices[i, k])

    def step(self, rate: float, scale: float) -> None:
        """Ascend `scale` times the gradient, which is then cleared."""
        self.ascend(self.gradient, rate, scale)
        self.gradient.clear()

    def clipped_step(self, rate: float, scale: float, max_norm: float) -> None:
        """`step`, with the scaled gradient cut to a length of `max_norm`."""
        if max_norm < math.inf:
            scale *= clip_factor(scale * scale * self.gradient.squared_norm(), max_norm)
        self.step(rate, scale)

    def ascend(self, direction: Gradient, rate: float, scale: float) -> None:
        """One step of the rule, with ``scale * direction`` as the gradient."""
        weights, previous = lanes(self.weights), lanes(self.previous)
        values, squares = lanes(direction.values), spread(self.weights, 0.0)
        rate, epsilon = self.rule.begin(rate)
        for span in range(direction.n_spans):
            for i in range(direction.spans[span, 0], direction.spans[span, 1]):
                gradient = scale * values[i]
                previous[i] = weight = weights[i]
                weights[i] = weight = weight + rate * self.rule.direction(i, gradient, epsilon)
                squares += weight * weight + gradient * gradient
        self.version[0] += 1
        if not total(squares) < LARGEST_SQUARED_NORM:
            self.diverged = True
            raise DivergenceError("weights or their gradient passed 1e15")


def _layers(
    architecture: Architecture, stored: Storage, d_stored: Storage, inputs: np.ndarray
) -> Iterator[Layer]:
    for index, width in enumerate(architecture.widths):
        layer = Layer()
        layer.matrix, layer.d_matrix = stored.matrices[index], d_stored.matrices[index]
        layer.bias, layer.d_bias = stored.biases[index], d_stored.biases[index]
        layer.inputs = inputs
        layer.outputs = inputs = zeros((CHUNK, padded(width, inputs.dtype)), inputs.dtype)
        layer.d_outputs = zeros(inputs.shape, inputs.dtype)
        yield layer


@kernel
def clip_factor(squared_norm: float, max_norm: float) -> float:
    """What cuts a gradient to `max_norm`, as torch's ``clip_grad_norm_`` computes it."""
    factor = max_norm / (math.sqrt(squared_norm) + 1e-6)
    return factor if factor < 1.0 else 1.0


@kernel
def _add_row(target: np.ndarray, target_row: int, source: np.ndarray, source_row: int) -> None:
    target_lanes, source_lanes = lanes(target), lanes(source)
    for j in range(target_lanes.shape[1]):
        target_lanes[target_row, j] += source_lanes[source_row, j]


@kernel
def _zero_rows(values: np.ndarray, rows: int) -> None:
    groups = lanes(values)
    for i in range(rows):
        for j in range(groups.shape[1]):
            groups[i, j] = spread(values, 0.0)
