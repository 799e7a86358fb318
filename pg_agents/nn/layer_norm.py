"""Layer normalisation (Ba, Kiros and Hinton, 2016), with no weights of its own."""

from typing import Any

import numpy as np

from pg_agents.jit.lanes import lanes, spread, sqrt, total, zeros
from pg_agents.nn.layer import RowWise

EPSILON = 1e-5


class LayerNorm(RowWise):
    """y = (x - mean of x) / sqrt(variance of x + EPSILON), within each row.

    Attributes:
        used: 1 for each of a row's values, and 0 for its padding.
        share: One over the number of values, in the layer's own precision.
        factors: One over each row's deviation.
    """

    used: np.ndarray
    share: np.ndarray
    factors: np.ndarray

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        self.used, self.share = (
            zeros(self.outputs.shape[1], panel.dtype),
            np.full(1, 1 / self.width, panel.dtype),
        )
        self.used[: self.width], self.factors = 1, zeros(len(self.outputs), panel.dtype)

    def forward(self, rows: int) -> None:
        x, y, used = lanes(self.inputs), lanes(self.outputs), lanes(self.used)
        for i in range(rows):
            sums = squares = spread(self.used, 0.0)
            for j in range(len(used)):
                sums = sums + x[i, j]
            mean = self.share[0] * total(sums)
            for j in range(len(used)):
                y[i, j] = centred = x[i, j] - mean * used[j]
                squares = squares + centred * centred
            self.factors[i] = 1.0 / sqrt(self.share[0] * total(squares) + EPSILON)
        for i in range(rows):  # Apart, so that no row waits for its square root.
            for j in range(len(used)):
                y[i, j] *= self.factors[i]

    def multiply_by_jacobian(self, rows: int) -> None:
        """d becomes factor (d - mean of d - y mean of (d y))."""
        y, d, used = lanes(self.outputs), lanes(self.d_outputs), lanes(self.used)
        for i in range(rows):
            sums = products = spread(self.used, 0.0)
            for j in range(len(used)):
                sums, products = sums + d[i, j], products + d[i, j] * y[i, j]
            mean, along = self.share[0] * total(sums), self.share[0] * total(products)
            for j in range(len(used)):
                d[i, j] = self.factors[i] * (d[i, j] - mean * used[j] - along * y[i, j])
