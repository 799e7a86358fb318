"""Matrix products for small networks.

At 64 x 64 a BLAS call spends a third of its time copying and dispatching, and its threads only
get in the way. A row's result does not depend on the rows beside it.

Each sets ``c = start + product`` over the first `rows` rows. `start` is one row for all of them,
such as a bias, or else `c` itself. Rows of `c` and `b` are padded, and `panel` is scratch space
for `PANEL_DEPTH` wide groups. A `share` is (part, parts): threads that each do one part get what
one thread gets from `WHOLE`.
"""

from typing import Any

from numpy import ndarray as Array

from pg_agents.jit.compiler import kernel
from pg_agents.jit.lanes import (
    LANE_BYTES,
    WIDE_BYTES,
    lanes,
    spread,
    total,
    transpose_square,
    wide_lanes,
)

TILE = 4  # Enough independent sums to keep a core's multipliers busy.
HOLDS_TWO_TILES = WIDE_BYTES > LANE_BYTES  # Whether the registers do.
WHOLE = 0, 1
PANEL_DEPTH = 128  # This much of a column of `b` stays in the fastest cache.


@kernel
def product(
    c: Array, start: Array, a: Array, b: Array, rows: int, depth: int, panel: Array, share: Any
) -> None:
    """The product is ``a[:, :depth] @ b[:depth]``."""
    tiled = 0 if depth <= TILE else rows - rows % TILE
    if tiled and _is_wide(c):
        wide_c, wide_b = wide_lanes(c), wide_lanes(b)
        _tiles(wide_c, wide_lanes(start), a, wide_b, tiled, depth, wide_lanes(panel), share)
    elif tiled:
        _tiles(lanes(c), lanes(start), a, lanes(b), tiled, depth, lanes(panel), share)
    if share[0] == 0:
        _rows(lanes(c), lanes(start), a, lanes(b), tiled, rows, depth)


@kernel
def product_with_transpose(
    c: Array, start: Array, a: Array, b: Array, rows: int, panel: Array, share: Any
) -> None:
    """The product is ``a @ b.T``. `b` has a padded number of rows, and `a` and `c` whole tiles."""
    if rows < TILE:
        dot_products(c, start, a, b, rows if share[0] == 0 else 0)
    elif _is_wide(c):
        panels = wide_lanes(panel), lanes(panel)
        _transposed_tiles(wide_lanes(c), wide_lanes(start), a, b, rows, panels, share)
    else:
        _transposed_tiles(lanes(c), lanes(start), a, b, rows, (lanes(panel), lanes(panel)), share)


@kernel
def panel_of(panels: Array, part: int) -> Array:
    """Each thread needs its own."""
    size = PANEL_DEPTH * WIDE_BYTES // panels.itemsize
    return panels[part * size : (part + 1) * size]


@kernel
def span(count: int, share: Any) -> tuple[int, int]:
    """The start and the stop of a share of `count` things."""
    part, parts = share
    return (0, count) if parts == 1 else (count * part // parts, count * (part + 1) // parts)


@kernel
def dot_products(c: Array, start: Array, a: Array, b: Array, rows: int) -> None:
    """The product is ``a @ b.T``, for when `a` or `b` has few rows."""
    a_lanes, b_lanes, step = lanes(a), lanes(b), len(start) > 1
    for i in range(rows):
        for j in range(len(b)):
            products = spread(c, 0.0)
            for k in range(b_lanes.shape[1]):
                products += a_lanes[i, k] * b_lanes[j, k]
            c[i, j] = start[step * i, j] + total(products)


@kernel
def _is_wide(c: Array) -> bool:
    return c.shape[1] * c.itemsize % WIDE_BYTES == 0


# From here on, `c`, `start` and `panel` are cut into groups, and so is an untransposed `b`.
# In plain Python a group is a view, so `+=` on one would change `start`.


@kernel
def _tiles(
    c: Array, start: Array, a: Array, b: Array, rows: int, depth: int, panel: Array, share: Any
) -> None:
    left, right = span(c.shape[1], share)
    for first in range(0, depth, PANEL_DEPTH):
        part = panel[:PANEL_DEPTH][: depth - first]
        for j in range(left, right):
            for k in range(len(part)):
                part[k] = b[first + k, j]
            _times_panel(c, c if first else start, a, first, j, rows, part)


@kernel
def _transposed_tiles(
    c: Array, start: Array, a: Array, b: Array, rows: int, panels: Any, share: Any
) -> None:
    """`panels` has the panel twice: cut like `c`, and cut into plain groups."""
    (panel, plain), side = panels, LANE_BYTES // b.itemsize
    (left, right), ratio = span(c.shape[1], share), len(plain) // len(panel)
    for first in range(0, b.shape[1], PANEL_DEPTH):
        part = panel[:PANEL_DEPTH][: b.shape[1] - first]
        for j in range(left, right):
            for k in range(0, len(part), side):
                for i in range(ratio):
                    row, group = (j * ratio + i) * side, (first + k) // side
                    transpose_square(lanes(b), row, group, plain[k * ratio + i :], ratio)
            _times_panel(c, c if first else start, a, first, j, rows, part)


@kernel
def _times_panel(
    c: Array, start: Array, a: Array, first: int, j: int, rows: int, panel: Array
) -> None:
    """Group `j` of ``a[:, first:] @ panel``, a tile or two at a time, summed in registers."""
    paired = rows - rows % (2 * TILE) if HOLDS_TWO_TILES else 0
    for i in range(0, paired, 2 * TILE):
        upper, lower = _load_tile(start, i, j), _load_tile(start, i + TILE, j)
        for k in range(len(panel)):
            upper = _add_to_tile(upper, a, i, first + k, panel[k])
            lower = _add_to_tile(lower, a, i + TILE, first + k, panel[k])
        c[i, j], c[i + 1, j], c[i + 2, j], c[i + 3, j] = upper
        c[i + 4, j], c[i + 5, j], c[i + 6, j], c[i + 7, j] = lower
    for i in range(paired, rows, TILE):
        upper = _load_tile(start, i, j)
        for k in range(len(panel)):
            upper = _add_to_tile(upper, a, i, first + k, panel[k])
        c[i, j], c[i + 1, j], c[i + 2, j], c[i + 3, j] = upper


@kernel
def _load_tile(start: Array, i: int, j: int) -> Any:
    s = len(start) > 1
    return start[s * i, j], start[s * (i + 1), j], start[s * (i + 2), j], start[s * (i + 3), j]


@kernel
def _add_to_tile(sums: Any, a: Array, i: int, k: int, b: Any) -> Any:
    c0, c1, c2, c3 = sums
    return c0 + a[i, k] * b, c1 + a[i + 1, k] * b, c2 + a[i + 2, k] * b, c3 + a[i + 3, k] * b


@kernel
def _rows(c: Array, start: Array, a: Array, b: Array, first: int, rows: int, depth: int) -> None:
    """The result row by row, four groups at a time."""
    groups, step = b.shape[1], len(start) > 1
    tiled = groups - groups % TILE
    for i in range(first, rows):
        row = step * i
        for j in range(0, tiled, TILE):
            c0, c1, c2, c3 = start[row, j], start[row, j + 1], start[row, j + 2], start[row, j + 3]
            for k in range(depth):
                a_k = a[i, k]
                c0 = c0 + a_k * b[k, j]
                c1 = c1 + a_k * b[k, j + 1]
                c2 = c2 + a_k * b[k, j + 2]
                c3 = c3 + a_k * b[k, j + 3]
            c[i, j], c[i, j + 1], c[i, j + 2], c[i, j + 3] = c0, c1, c2, c3
        for j in range(tiled, groups):
            c0 = start[row, j]
            for k in range(depth):
                c0 = c0 + a[i, k] * b[k, j]
            c[i, j] = c0
