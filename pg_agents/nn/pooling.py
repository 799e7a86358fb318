"""Pooling over rows, or over an image's pixels."""

from typing import Any

import numpy as np

from pg_agents.jit.lanes import lanes, spread, where_less, zeros
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import Layer


class Pool(Layer):
    """For each feature, the largest or else the sum of its values, each times a fixed share.

    Args:
        kinds: The features take these in turn: "mean", "max", "recent mean" or "recent max". The
            last two fade away from the last row, some within a row and some over all of them.

    Attributes:
        shares: By row and feature.
        takes_max: 1 or 0 for each feature.
        winners: The row that had the largest, by observation and feature.
    """

    NEEDS_OUTPUTS = False

    shares: np.ndarray
    takes_max: np.ndarray
    winners: np.ndarray

    def __init__(self, *kinds: str) -> None:
        super().__init__()
        self.kinds = kinds

    def fit(self, below: Any, dtype: Any) -> None:
        if not below.grid:
            raise ValueError("a shape of (rows, features) or (height, width, features)")
        self.width, self.grid = below.width, ()

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        kinds, rows = np.resize(self.kinds, self.width), below.positions
        fades, is_max = np.strings.startswith(kinds, "recent"), np.strings.endswith(kinds, "max")
        spans = np.where(fades, np.geomspace(0.5, rows, self.width), np.inf)
        shares = np.exp(np.maximum(-np.c_[rows - 1 : -1 : -1] / spans, -30))
        self.shares, self.winners = zeros((rows, self.depth), panel.dtype), self.new_rows()
        self.shares[:, : self.width] = shares / np.where(is_max, 1, shares.sum(axis=0))
        self.takes_max = zeros(self.depth, panel.dtype)
        self.takes_max[: self.width] = is_max

    def forward(self, rows: int) -> None:
        x, y, shares, n = (
            lanes(self.inputs),
            lanes(self.outputs),
            lanes(self.shares),
            len(self.shares),
        )
        for i in range(rows):
            for j in range(y.shape[1]):
                largest = sums = x[i * n, j] * shares[0, j]
                winner = spread(self.shares, 0.0)
                for row in range(1, n):
                    value = x[i * n + row, j] * shares[row, j]
                    winner = where_less(largest, value, row, winner)
                    largest, sums = where_less(largest, value, value, largest), sums + value
                y[i, j] = where_less(0.0, lanes(self.takes_max)[j], largest, sums)
                lanes(self.winners)[i, j] = winner

    def _slope(self, i: int, row: int, j: int) -> Any:
        miss = (lanes(self.winners)[i, j] - row) * lanes(self.takes_max)[j]
        return where_less(miss * miss, 0.5, lanes(self.shares)[row, j], 0.0)

    def backward(self, rows: int, gradient: Gradient) -> None:
        d_x, d_y, n = lanes(self.d_inputs), lanes(self.d_outputs), len(self.shares)
        for i in range(rows):
            for row in range(n):
                for j in range(d_y.shape[1]):
                    d_x[i * n + row, j] = d_y[i, j] * self._slope(i, row, j)

    def jvp(self, rows: int, direction: Gradient) -> None:
        d_x, d_y, n = lanes(self.d_inputs), lanes(self.d_outputs), len(self.shares)
        for i in range(rows):
            for row in range(n):
                for j in range(d_y.shape[1]):
                    d_y[i, j] += d_x[i * n + row, j] * self._slope(i, row, j)
