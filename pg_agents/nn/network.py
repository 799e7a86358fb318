"""A network: forward and backward over a few rows at a time, and a step along a gradient."""

import math
from collections.abc import Iterator

import numpy as np

from pg_agents.errors import DivergenceError
from pg_agents.jit.compiler import answer_signals, kernel
from pg_agents.jit.lanes import WIDE_BYTES, flush_tiny, lanes, padded, spread, total, zeros
from pg_agents.jit.struct import Struct
from pg_agents.jit.views import same_place
from pg_agents.nn.activations import activate, multiply_by_slope
from pg_agents.nn.architecture import Architecture, Storage
from pg_agents.nn.features import Features
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.products import PANEL_DEPTH, dot_products, product, product_with_transpose
from pg_agents.nn.step_rules import PlainAscent

CHUNK = 64  # The most rows in one pass. Larger batches go in chunks, which stay in the cache.
SMALL_TABLE = 4096  # Up to this many weights, a table is updated whole.
LARGEST_SQUARED_NORM = 1e30
WORK_BETWEEN_SIGNALS = 50_000_000  # In weights times rows: some milliseconds.


class Layer(Struct):
    """Views of one layer's weights, and its values for the rows of the last pass."""

    matrix: np.ndarray
    bias: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray
    d_outputs: np.ndarray


class Network(Struct):
    """Call `forward`, fill `d_outputs`, call `backward`; repeat at will; then `step`.

    Attributes:
        outputs: A row for each row given to `forward`.
        d_outputs: The objective's derivative by each output. `forward` zeroes it.
        d_free: The same for the free parameters. `backward` zeroes it.
        std_rate_factor: How many times further a step moves them than it moves a weight.
        previous: Each weight as it was before its last step, for when training diverges.
        version: Changes whenever the weights do.
        passes: Changes whenever the outputs do.
    """

    weights: np.ndarray
    previous: np.ndarray
    version: np.ndarray
    gradient: Gradient
    rule: PlainAscent
    layers: tuple[Layer, ...]
    activation: int
    has_bias: bool
    table: np.ndarray
    free: np.ndarray
    d_free: np.ndarray
    std_rate_factor: float
    input: Features
    one_row: np.ndarray
    rows: int
    computed_version: int
    passes: int
    outputs: np.ndarray
    d_outputs: np.ndarray
    panel: np.ndarray
    zero_row: np.ndarray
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
        self.table, self.has_bias = stored.table, architecture.bias
        self.free, self.d_free = stored.free, zeros(stored.free.shape, dtype)
        self.activation, self.std_rate_factor = architecture.activation, 1.0
        self.input = Features(architecture.inputs, CHUNK, dtype)
        self.one_row = np.zeros(1, np.int64)
        self.layers = tuple(_layers(architecture, stored, self.input.dense))
        self.outputs, self.d_outputs = self.layers[-1].outputs, self.layers[-1].d_outputs
        self.panel = zeros(PANEL_DEPTH * WIDE_BYTES // dtype.itemsize, dtype)
        self.zero_row = zeros((1, padded(max(architecture.widths), dtype)), dtype)

    def read(self) -> np.ndarray:
        """A copy of the weights, in public order."""
        return self.weights[self.architecture.order]

    def write(self, values: np.ndarray) -> None:
        self.weights[self.architecture.order] = values
        self.weights_changed()

    def weights_changed(self) -> None:
        self.previous[:] = self.weights
        self.version[0] += 1

    def forget_gradient(self) -> None:
        self.gradient.reset()
        self.d_free[:] = 0

    def undo_step(self) -> None:
        """Go back one step, and forget the step rule's averages, which that step spoilt."""
        self.weights[:] = self.previous
        self.weights_changed()
        self.rule.allocate(len(self.weights), self.weights.dtype)
        self.rule.steps, self.diverged = 0, False

    def forward(self, features: Features, rows: np.ndarray) -> None:
        """Compute `outputs` for at most `CHUNK` of the rows of `features`."""
        n = len(rows)
        # An actor-critic asks twice about each state: once to act and once to learn.
        known = n == self.rows == 1 and self.computed_version == self.version[0]
        if not (known and self.input.same_row(0, features, rows[0])):
            self._compute(features, rows)
        _zero_rows(self.d_outputs, n)

    def _compute(self, features: Features, rows: np.ndarray) -> None:
        n = len(rows)
        self.work += n * len(self.weights)
        if self.work > WORK_BETWEEN_SIGNALS:
            self.work = 0
            answer_signals()
        self.rows, self.computed_version = n, self.version[0]
        self.passes += 1
        for i in range(n):
            self.input.copy_row(i, features, rows[i])
        last = len(self.layers) - 1
        for index in range(last + 1):
            layer = self.layers[index]
            start = layer.bias
            if index == 0 and len(self.table) > 0:
                self._look_up(layer)
                start = layer.outputs
            if index == last:
                dot_products(layer.outputs, start, layer.inputs, layer.matrix, n)
            else:
                product(
                    layer.outputs,
                    start,
                    layer.inputs,
                    layer.matrix,
                    n,
                    len(layer.matrix),
                    self.panel,
                )
                activate(self.activation, layer.outputs, n)

    def _look_up(self, first: Layer) -> None:
        """The first layer's bias and one-hot features: a sum of rows in place of a product."""
        _zero_rows(first.outputs, self.rows)
        for i in range(self.rows):
            _add_row(first.outputs, i, first.bias, 0)
            for k in range(self.input.indices.shape[1]):
                _add_row(first.outputs, i, self.table, self.input.indices[i, k])

    def forward_one(self, features: Features, row: int) -> None:
        self.one_row[0] = row
        self.forward(features, self.one_row)

    def backward(self) -> None:
        """Add to `gradient` what `d_outputs` implies, summed over the rows of the last pass."""
        self.backward_into(self.gradient)

    def backward_into(self, gradient: Gradient) -> None:
        n, last, panel = self.rows, len(self.layers) - 1, self.panel
        for index in range(last, -1, -1):
            layer = self.layers[index]
            if self.has_bias:
                _add_rows(same_place(layer.bias, self.weights, gradient.values), layer.d_outputs, n)
            left, right, matrix = layer.inputs, layer.d_outputs, layer.matrix
            if index == last:
                left, right = right, left
            d_matrix = same_place(matrix, self.weights, gradient.values)
            product(d_matrix, d_matrix, left.T, right, len(matrix), n, panel)
            if index > 0:
                d_inputs = self.layers[index - 1].d_outputs
                if index == last:
                    product(d_inputs, self.zero_row, layer.d_outputs, matrix, n, len(matrix), panel)
                else:
                    product_with_transpose(
                        d_inputs, self.zero_row, layer.d_outputs, matrix, n, panel
                    )
                multiply_by_slope(self.activation, layer.inputs, d_inputs, n)
        for k in range(self.input.indices.shape[1]):
            d_table = same_place(self.table, self.weights, gradient.values)
            for i in range(n):
                _add_row(d_table, self.input.indices[i, k], self.layers[0].d_outputs, i)
                gradient.mark(self.input.indices[i, k])
        for k in range(len(self.free)):
            _add_row(same_place(self.free, self.weights, gradient.values), k, self.d_free, k)
        _zero_rows(self.d_free, len(self.free))

    def step(self, rate: float, scale: float) -> None:
        """Ascend `scale` times the gradient, which is then cleared."""
        self.ascend(self.gradient, rate, scale, 0.0)

    def clipped_step(self, rate: float, scale: float, max_norm: float) -> None:
        """`step`, with the scaled gradient cut to a length of `max_norm`."""
        if max_norm < math.inf:
            scale *= clip_factor(scale * scale * self.gradient.squared_norm(), max_norm)
        self.step(rate, scale)

    def ascend(self, direction: Gradient, rate: float, scale: float, decay: float) -> None:
        """Step with ``scale * direction`` as the gradient, then multiply `direction` by `decay`."""
        weights, previous = lanes(self.weights), lanes(self.previous)
        values, squares = lanes(direction.values), spread(self.weights, 0.0)
        rate, epsilon = self.rule.begin(rate)
        for span in range(direction.n_spans):
            for i in range(direction.spans[span, 0], direction.spans[span, 1]):
                gradient = scale * values[i]
                values[i] = flush_tiny(decay * values[i])
                previous[i] = weight = weights[i]
                weights[i] = weight = weight + rate * self.rule.direction(i, gradient, epsilon)
                squares += weight * weight + gradient * gradient
        if len(self.free) > 0 and self.std_rate_factor != 1.0:
            self._extend_free_step()
        if direction.n_spans > 1:
            direction.release_zero_rows()
        self.version[0] += 1
        if not total(squares) < LARGEST_SQUARED_NORM:
            self.diverged = True
            raise DivergenceError("weights or their gradient passed 1e15")

    def _extend_free_step(self) -> None:
        free, before = lanes(self.free), lanes(same_place(self.free, self.weights, self.previous))
        for k in range(len(free)):
            for j in range(free.shape[1]):
                free[k, j] = before[k, j] + self.std_rate_factor * (free[k, j] - before[k, j])


def _layers(architecture: Architecture, stored: Storage, inputs: np.ndarray) -> Iterator[Layer]:
    for index, width in enumerate(architecture.widths):
        layer, unused = Layer(), zeros(padded(width, inputs.dtype), inputs.dtype)
        layer.matrix = stored.matrices[index]
        layer.bias = (stored.biases[index] if architecture.bias else unused)[None]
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
def _add_rows(target: np.ndarray, source: np.ndarray, rows: int) -> None:
    target_lanes, source_lanes = lanes(target), lanes(source)
    for j in range(target_lanes.shape[1]):
        result = target_lanes[0, j]
        for i in range(rows):
            result += source_lanes[i, j]
        target_lanes[0, j] = result


@kernel
def _zero_rows(values: np.ndarray, rows: int) -> None:
    groups = lanes(values)
    for i in range(rows):
        for j in range(groups.shape[1]):
            groups[i, j] = spread(values, 0.0)
