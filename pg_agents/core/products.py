"""Matrix products for small networks.

At 64 x 64 a BLAS call spends a third of its time copying and dispatching, and its threads only
get in the way. These run on one core, and a row's result does not depend on the rows beside it.
In each, `c` and `b` have padded rows, and `panel` is scratch space with one group per row of `b`.
"""

import numpy as np

from pg_agents.core.compiler import kernel
from pg_agents.core.lanes import column, lanes, spread, total

TILE_ROWS = 4  # Enough independent sums to keep a core's multipliers busy.


@kernel
def add_product(
    c: np.ndarray, a: np.ndarray, b: np.ndarray, rows: int, depth: int, panel: np.ndarray
) -> None:
    """``c[:rows] += a[:rows, :depth] @ b[:depth]``."""
    if rows < TILE_ROWS:
        for i in range(rows):
            _add_row_product(c, a, b, i, depth)
        return
    b_lanes, panel_lanes = lanes(b), lanes(panel)
    for j in range(b_lanes.shape[1]):
        for k in range(depth):
            panel_lanes[k] = b_lanes[k, j]
        _add_panel_product(c, a, j, rows, depth, panel)


@kernel
def add_product_with_transpose(
    c: np.ndarray, a: np.ndarray, b: np.ndarray, rows: int, panel: np.ndarray
) -> None:
    """``c[:rows] += a[:rows] @ b.T``, where `b` has a padded number of rows too."""
    if rows < TILE_ROWS:
        add_dot_products(c, a, b, rows)
        return
    depth, panel_lanes = b.shape[1], lanes(panel)
    for j in range(lanes(c).shape[1]):
        for k in range(depth):
            panel_lanes[k] = column(b, j, k)
        _add_panel_product(c, a, j, rows, depth, panel)


@kernel
def add_dot_products(c: np.ndarray, a: np.ndarray, b: np.ndarray, rows: int) -> None:
    """``c[:rows, :len(b)] += a[:rows] @ b.T``, for when `a` or `b` has few rows."""
    a_lanes, b_lanes = lanes(a), lanes(b)
    for i in range(rows):
        for j in range(len(b)):
            products = spread(c, 0.0)
            for k in range(b_lanes.shape[1]):
                products += a_lanes[i, k] * b_lanes[j, k]
            c[i, j] += total(products)


@kernel
def _add_panel_product(
    c: np.ndarray, a: np.ndarray, j: int, rows: int, depth: int, panel: np.ndarray
) -> None:
    """Add ``a @ panel`` to group `j` of each row of `c`, with the sums held in registers."""
    c_lanes, panel_lanes = lanes(c), lanes(panel)
    tiles = rows // TILE_ROWS
    for tile in range(tiles):
        i = TILE_ROWS * tile
        c0, c1, c2, c3 = c_lanes[i, j], c_lanes[i + 1, j], c_lanes[i + 2, j], c_lanes[i + 3, j]
        for k in range(depth):
            b_k = panel_lanes[k]
            c0 += a[i, k] * b_k
            c1 += a[i + 1, k] * b_k
            c2 += a[i + 2, k] * b_k
            c3 += a[i + 3, k] * b_k
        c_lanes[i, j], c_lanes[i + 1, j], c_lanes[i + 2, j], c_lanes[i + 3, j] = c0, c1, c2, c3
    for i in range(TILE_ROWS * tiles, rows):
        c0 = c_lanes[i, j]
        for k in range(depth):
            c0 += a[i, k] * panel_lanes[k]
        c_lanes[i, j] = c0


@kernel
def _add_row_product(c: np.ndarray, a: np.ndarray, b: np.ndarray, i: int, depth: int) -> None:
    """``c[i] += a[i, :depth] @ b[:depth]``, four groups at a time."""
    c_lanes, b_lanes = lanes(c), lanes(b)
    tiles = b_lanes.shape[1] // 4
    for tile in range(tiles):
        j = 4 * tile
        c0, c1, c2, c3 = c_lanes[i, j], c_lanes[i, j + 1], c_lanes[i, j + 2], c_lanes[i, j + 3]
        for k in range(depth):
            a_k = a[i, k]
            c0 += a_k * b_lanes[k, j]
            c1 += a_k * b_lanes[k, j + 1]
            c2 += a_k * b_lanes[k, j + 2]
            c3 += a_k * b_lanes[k, j + 3]
        c_lanes[i, j], c_lanes[i, j + 1], c_lanes[i, j + 2], c_lanes[i, j + 3] = c0, c1, c2, c3
    for j in range(4 * tiles, b_lanes.shape[1]):
        c0 = c_lanes[i, j]
        for k in range(depth):
            c0 += a[i, k] * b_lanes[k, j]
        c_lanes[i, j] = c0
