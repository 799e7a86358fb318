"""Matrix products for small networks.

At 64 x 64 a BLAS call spends a third of its time copying and dispatching, and its threads only
get in the way. These run on one core, and a row's result does not depend on the rows beside it.

Each sets ``c = start + product`` over the first `rows` rows. `start` is one row for all of them,
such as a bias, or else `c` itself. Rows of `c` and `b` are padded, and `panel` is scratch space
with one group per row of `b`.
"""

import numpy as np

from pg_agents.core.compiler import kernel
from pg_agents.core.lanes import column, lanes, spread, total

TILE = 4  # Enough independent sums to keep a core's multipliers busy.


@kernel
def product(
    c: np.ndarray,
    start: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    rows: int,
    depth: int,
    panel: np.ndarray,
) -> None:
    """The product is ``a[:, :depth] @ b[:depth]``."""
    b_lanes, panel_lanes = lanes(b), lanes(panel)
    tiled = 0 if depth <= TILE else rows - rows % TILE
    if tiled:
        for j in range(b_lanes.shape[1]):
            for k in range(depth):
                panel_lanes[k] = b_lanes[k, j]
            _panel_product(c, start, a, j, tiled, depth, panel)
    _row_products(c, start, a, b, tiled, rows, depth)


@kernel
def product_with_transpose(
    c: np.ndarray, start: np.ndarray, a: np.ndarray, b: np.ndarray, rows: int, panel: np.ndarray
) -> None:
    """The product is ``a @ b.T``. `b` has a padded number of rows, and `a` and `c` whole tiles."""
    if rows < TILE:
        dot_products(c, start, a, b, rows)
        return
    depth, panel_lanes = b.shape[1], lanes(panel)
    for j in range(lanes(c).shape[1]):
        for k in range(depth):
            panel_lanes[k] = column(b, j, k)
        _panel_product(c, start, a, j, rows, depth, panel)


@kernel
def dot_products(c: np.ndarray, start: np.ndarray, a: np.ndarray, b: np.ndarray, rows: int) -> None:
    """The product is ``a @ b.T``, for when `a` or `b` has few rows."""
    a_lanes, b_lanes, step = lanes(a), lanes(b), len(start) > 1
    for i in range(rows):
        for j in range(len(b)):
            products = spread(c, 0.0)
            for k in range(b_lanes.shape[1]):
                products += a_lanes[i, k] * b_lanes[j, k]
            c[i, j] = start[step * i, j] + total(products)


@kernel
def _panel_product(
    c: np.ndarray,
    start: np.ndarray,
    a: np.ndarray,
    j: int,
    rows: int,
    depth: int,
    panel: np.ndarray,
) -> None:
    """Group `j` of the result, four rows at a time, with the sums held in registers."""
    result, first, panel_lanes, step = lanes(c), lanes(start), lanes(panel), len(start) > 1
    for i in range(0, rows, TILE):
        c0, c1 = first[step * i, j], first[step * (i + 1), j]
        c2, c3 = first[step * (i + 2), j], first[step * (i + 3), j]
        for k in range(depth):
            b_k = panel_lanes[k]
            c0 += a[i, k] * b_k
            c1 += a[i + 1, k] * b_k
            c2 += a[i + 2, k] * b_k
            c3 += a[i + 3, k] * b_k
        result[i, j], result[i + 1, j], result[i + 2, j], result[i + 3, j] = c0, c1, c2, c3


@kernel
def _row_products(
    c: np.ndarray,
    start: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    first_row: int,
    rows: int,
    depth: int,
) -> None:
    """The result row by row, four groups at a time."""
    result, first, b_lanes, step = lanes(c), lanes(start), lanes(b), len(start) > 1
    groups = b_lanes.shape[1]
    tiled = groups - groups % TILE
    for i in range(first_row, rows):
        row = step * i
        for j in range(0, tiled, TILE):
            c0, c1, c2, c3 = first[row, j], first[row, j + 1], first[row, j + 2], first[row, j + 3]
            for k in range(depth):
                a_k = a[i, k]
                c0 += a_k * b_lanes[k, j]
                c1 += a_k * b_lanes[k, j + 1]
                c2 += a_k * b_lanes[k, j + 2]
                c3 += a_k * b_lanes[k, j + 3]
            result[i, j], result[i, j + 1], result[i, j + 2], result[i, j + 3] = c0, c1, c2, c3
        for j in range(tiled, groups):
            c0 = first[row, j]
            for k in range(depth):
                c0 += a[i, k] * b_lanes[k, j]
            result[i, j] = c0
