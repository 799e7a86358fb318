"""A direction in weight space that knows where it is not zero."""

import math
from typing import Any

import numpy as np

from pg_agents.errors import Diverged
from pg_agents.jit.lanes import lanes, padded, spread, total, where_less, zeros
from pg_agents.jit.struct import Struct


class Gradient(Struct):
    """A gradient or an eligibility trace, laid out like a network's weights.

    The weights start with a table with a row per one-hot category. Where that is large, only the
    rows in use are visited, so the cost of an update does not grow with the number of states.

    Attributes:
        spans: The (start, stop) of each run of groups in use. The first is always in use.
        unwanted: Only the derivative by the inputs is needed, so layers need not add to it.
        elsewhere: The squared length of a part that is on a GPU, and not in `spans`.
        marked: Whether a row of the table is in `spans` already.
    """

    values: np.ndarray
    spans: np.ndarray
    n_spans: int
    span_rows: np.ndarray
    marked: np.ndarray
    row_groups: int
    unwanted: bool
    elsewhere: float

    def __init__(self, size: int, sparse_rows: int, row_size: int, dtype: Any) -> None:
        group = padded(1, dtype)
        self.values = zeros(size, dtype)
        self.spans = np.zeros((1 + sparse_rows, 2), np.int64)
        self.spans[0] = sparse_rows * row_size // group, size // group
        self.n_spans = 1
        self.span_rows = np.zeros(1 + sparse_rows, np.int64)
        self.marked = np.zeros(sparse_rows, np.bool_)
        self.row_groups = row_size // group

    def mark_nonzero_rows(self) -> None:
        rows, row_size = len(self.marked), self.row_groups * padded(1, self.values.dtype)
        table = self.values[: rows * row_size].reshape(rows, row_size)
        for row in np.flatnonzero(table.any(axis=1)).tolist():
            self.mark(row)

    def mark(self, row: int) -> None:
        """Note that a row of the table is in use."""
        if len(self.marked) > 0 and not self.marked[row]:
            self.marked[row] = True
            start = row * self.row_groups
            self.spans[self.n_spans, 0] = start
            self.spans[self.n_spans, 1] = start + self.row_groups
            self.span_rows[self.n_spans] = row
            self.n_spans += 1

    def reset(self) -> None:
        """`clear` for Python, which cannot call a kernel's primitives."""
        self.values[:], self.marked[:], self.n_spans = 0, False, 1

    def clear(self) -> None:
        values, zero = lanes(self.values), spread(self.values, 0.0)
        for span in range(self.n_spans):
            for i in range(self.spans[span, 0], self.spans[span, 1]):
                values[i] = zero
            if span > 0:
                self.marked[self.span_rows[span]] = False
        self.n_spans, self.elsewhere = 1, 0.0

    def squared_norm(self) -> float:
        values = lanes(self.values)
        a = b = c = spread(self.values, 0.0)  # Three sums take turns, so that none waits.
        for span in range(self.n_spans):
            for i in range(self.spans[span, 0], self.spans[span, 1]):
                a, b, c = b, c, a + values[i] * values[i]
        result = np.float64(total(a + b + c)) + self.elsewhere
        if not result < math.inf:
            raise Diverged("the gradient is not finite")
        return result

    def release_zero_rows(self) -> None:
        """Stop visiting the rows of the table that have been cleared or have decayed away."""
        values = lanes(self.values)
        for span in range(self.n_spans - 1, 0, -1):
            size = spread(self.values, 0.0)
            for i in range(self.spans[span, 0], self.spans[span, 1]):
                size += where_less(values[i], 0.0, 0.0 - values[i], values[i])
            if total(size) == 0.0:
                self.marked[self.span_rows[span]] = False
                self.n_spans = last = self.n_spans - 1
                self.spans[span, 0], self.spans[span, 1] = self.spans[last, 0], self.spans[last, 1]
                self.span_rows[span] = self.span_rows[last]
