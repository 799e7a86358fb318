"""Long short-term memory (Hochreiter and Schmidhuber, 1997), with torch's weights and gates."""

import math
from typing import Any

import numpy as np

from pg_agents.jit.lanes import LANE_BYTES, lanes, padded, zeros
from pg_agents.jit.views import same_place
from pg_agents.nn.activations import tanh
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import Layer, Named, fill_uniformly, orthogonal_matrix
from pg_agents.nn.products import WHOLE, dot_products, product, product_with_transpose
from pg_agents.nn.rows import add_row, add_rows, zero_rows

WORTH_TRANSPOSING = 8  # With fewer rows, it is quicker to read the matrix as it is stored.


class LSTM(Layer):
    """Reads its rows in order. One that does not follow the last starts from its own `memory`::

        i, f, g, o = sigmoid, sigmoid, tanh and sigmoid of (W x + b + U h + b')
        c = f c + i g
        h = o tanh(c)

    Runs of rows that follow each other do not depend on other runs. So it takes one row from each
    run at a time, a wave, whose products are then one matrix product.

    Attributes:
        fan_in: The width of its input. `size` is its own.
        first: Where its h, and then its c, start in a row of `memory`.
        after: Like `memory`, once each row has been read.
        gates: Those of each row. `old_h` and `old_c` are the state that each row met.
        wave: The rows in the present wave. The `wave_` arrays have a row for each of them.
    """

    input_matrix: np.ndarray
    matrix: np.ndarray
    bias: np.ndarray
    second_bias: np.ndarray
    zero_row: np.ndarray
    panel: np.ndarray
    fan_in: int
    size: int
    first: int
    memory: np.ndarray
    follows: np.ndarray
    after: np.ndarray
    gates: np.ndarray
    d_gates: np.ndarray
    old_h: np.ndarray
    old_c: np.ndarray
    tanh_c: np.ndarray
    wave: np.ndarray
    wave_gates: np.ndarray
    wave_h: np.ndarray
    wave_c: np.ndarray

    def __init__(self, width: int, name: str, index: int, first: int) -> None:
        super().__init__(width, name)
        self.size, self.index, self.first = width, index, first

    def fit(self, below: Any, dtype: Any) -> None:
        size, width, self.fan_in = padded(self.width, dtype), self.width, below.width
        self.stored_shapes = [(rows, 4 * size) for rows in (padded(self.fan_in, dtype), size, 1, 1)]
        self.public_shapes = {
            f"weight_ih_l{self.index}": (4 * width, self.fan_in),
            f"weight_hh_l{self.index}": (4 * width, width),
            f"bias_ih_l{self.index}": (4 * width,),
            f"bias_hh_l{self.index}": (4 * width,),
        }

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        self.input_matrix, self.matrix, self.bias, self.second_bias = stored
        (rows, size), dtype, self.panel = self.outputs.shape, panel.dtype, panel
        self.memory, self.follows = self.features.memory, self.features.follows
        self.gates, self.d_gates, self.wave_gates = zeros((3, rows, 4 * size), dtype)
        self.old_h, self.old_c, self.tanh_c, self.wave_h, self.wave_c = zeros(
            (5, rows, size), dtype
        )
        self.wave = np.zeros(rows, np.int64)
        self.zero_row = zeros((1, max(size, self.inputs.shape[1])), dtype)

    def views(self, stored: list[np.ndarray]) -> Named:
        by_gate = [one.reshape(len(one), 4, -1)[..., : self.width] for one in stored]
        matrices = by_gate[0][: self.fan_in], by_gate[1][: self.width]
        arrays = *(one.transpose(1, 2, 0) for one in matrices), by_gate[2][0], by_gate[3][0]
        return dict(zip(self.public_shapes, arrays, strict=True))

    def initialise(
        self, public: Named, rng: np.random.Generator, orthogonal: bool, gain: float
    ) -> None:
        """Torch's rule, whatever the other layers have."""
        fill_uniformly(public, 1 / math.sqrt(self.width), rng)

    def strengthen(self, public: Named, rng: np.random.Generator) -> None:
        """Inputs that move each gate by about 1, and a cell that keeps most of what it has."""
        from_input, from_state, bias, _ = public.values()
        from_input[:] = rng.standard_normal(from_input.shape) / math.sqrt(min(self.fan_in, 64))
        for gate in from_state.reshape(4, self.width, self.width):
            gate[:] = 0.5 * orthogonal_matrix(gate.shape, rng)
        bias.reshape(4, -1)[1] = np.linspace(0.0, 3.0, self.width)  # Short and long memories.

    def forward(self, rows: int) -> None:
        inputs, matrix, wave = self.inputs, self.input_matrix, self.wave
        product(self.gates, self.bias, inputs, matrix, rows, self.fan_in, self.panel, WHOLE)
        count = 0
        for t in range(rows):
            if not self.follows[t]:
                wave[count], count = t, count + 1
        while count > 0:
            self._forward_wave(count)
            previous, count = count, 0
            for w in range(previous):
                if wave[w] + 1 < rows and self.follows[wave[w] + 1]:
                    wave[count], count = wave[w] + 1, count + 1

    def _forward_wave(self, count: int) -> None:
        gates, n, wave = lanes(self.gates), lanes(self.outputs).shape[1], self.wave
        z, h, c = lanes(self.wave_gates), lanes(self.wave_h), lanes(self.wave_c)
        first = self.first * self.outputs.itemsize // LANE_BYTES
        memory, after = lanes(self.memory), lanes(self.after)
        for w in range(count):
            t = wave[w]
            state, row = after if self.follows[t] else memory, t - self.follows[t]
            for j in range(n):
                lanes(self.old_h)[t, j] = h[w, j] = state[row, first + j]
                lanes(self.old_c)[t, j] = state[row, first + n + j]
        sums, bias = self.wave_gates, self.second_bias
        product(sums, bias, self.wave_h, self.matrix, count, self.size, self.panel, WHOLE)
        # sigmoid(x) = (1 + tanh(x / 2)) / 2
        for w in range(count):
            for j in range(4 * n):
                half = 1.0 if 2 * n <= j < 3 * n else 0.5
                z[w, j] = tanh(half * (z[w, j] + gates[wave[w], j]), sums)
        for w in range(count):
            t = wave[w]
            for j in range(n):
                gates[t, j] = i = 0.5 * z[w, j] + 0.5
                gates[t, n + j] = f = 0.5 * z[w, n + j] + 0.5
                gates[t, 2 * n + j] = g = z[w, 2 * n + j]
                gates[t, 3 * n + j] = 0.5 * z[w, 3 * n + j] + 0.5
                after[t, first + n + j] = c[w, j] = f * lanes(self.old_c)[t, j] + i * g
                lanes(self.tanh_c)[t, j] = c[w, j] = tanh(c[w, j], sums)
                after[t, first + j] = lanes(self.outputs)[t, j] = gates[t, 3 * n + j] * c[w, j]

    def backward(self, rows: int, gradient: Gradient) -> None:
        """Back through time, as far as the rows follow each other."""
        wave, count = self.wave, 0
        for t in range(rows):
            if t == rows - 1 or not self.follows[t + 1]:
                wave[count], count = t, count + 1
        zero_rows(self.wave_h, count)
        zero_rows(self.wave_c, count)
        zero_rows(self.d_gates, rows)
        while count > 0:
            count = self._backward_wave(count)
            d_h, d_z = self.wave_h, self.wave_gates
            if count < WORTH_TRANSPOSING:
                dot_products(d_h, self.zero_row, d_z, self.matrix, count)
            else:
                product_with_transpose(
                    d_h, self.zero_row, d_z, self.matrix, count, self.panel, WHOLE
                )
        self._add_gradient(rows, gradient.values)

    def _backward_wave(self, count: int) -> int:
        """Leaves the wave before this one in its place, and returns that one's size."""
        gates, n, wave, kept = lanes(self.gates), lanes(self.outputs).shape[1], self.wave, 0
        d_z, d_next_h, d_next_c = lanes(self.wave_gates), lanes(self.wave_h), lanes(self.wave_c)
        for w in range(count):
            t = wave[w]
            for j in range(n):
                i, f, g, o = gates[t, j], gates[t, n + j], gates[t, 2 * n + j], gates[t, 3 * n + j]
                tanh_c, d_h = lanes(self.tanh_c)[t, j], lanes(self.d_outputs)[t, j] + d_next_h[w, j]
                d_c = d_h * o * (1.0 - tanh_c * tanh_c) + d_next_c[w, j]
                d_z[kept, j] = d_c * g * i * (1.0 - i)
                d_z[kept, n + j] = d_c * lanes(self.old_c)[t, j] * f * (1.0 - f)
                d_z[kept, 2 * n + j] = d_c * i * (1.0 - g * g)
                d_z[kept, 3 * n + j] = d_h * tanh_c * o * (1.0 - o)
                d_next_c[kept, j] = d_c * f
            add_row(self.d_gates, t, self.wave_gates, kept)
            if self.follows[t]:
                wave[kept], kept = t - 1, kept + 1
        return kept

    def _add_gradient(self, rows: int, values: np.ndarray) -> None:
        d_gates, panel = self.d_gates, self.panel
        add_rows(same_place(self.bias, self.weights, values), d_gates, rows)
        add_rows(same_place(self.second_bias, self.weights, values), d_gates, rows)
        d_matrix = same_place(self.matrix, self.weights, values)
        product(d_matrix, d_matrix, self.old_h.T, d_gates, self.size, rows, panel, WHOLE)
        d_matrix = same_place(self.input_matrix, self.weights, values)
        product(d_matrix, d_matrix, self.inputs.T, d_gates, self.fan_in, rows, panel, WHOLE)
        if len(self.d_inputs) > 0:
            product_with_transpose(
                self.d_inputs, self.zero_row, d_gates, self.input_matrix, rows, panel, WHOLE
            )


def memory_of(widths: list[int], dtype: Any) -> int:
    """How many numbers LSTMs of these widths carry from step to step."""
    return sum(2 * padded(width, dtype) for width in widths)
