"""Adding, clearing and copying rows."""

import numpy as np

from pg_agents.jit.compiler import kernel, vectorised
from pg_agents.jit.lanes import lanes, spread


@kernel
def add_row(target: np.ndarray, target_row: int, source: np.ndarray, source_row: int) -> None:
    target_lanes, source_lanes = lanes(target), lanes(source)
    for j in range(target_lanes.shape[1]):
        target_lanes[target_row, j] += source_lanes[source_row, j]


@kernel
def add_rows(target: np.ndarray, source: np.ndarray, rows: int) -> None:
    """Add the first `rows` rows of `source` to the one row of `target`."""
    target_lanes, source_lanes = lanes(target), lanes(source)
    for j in range(target_lanes.shape[1]):
        result = target_lanes[0, j]
        for i in range(rows):
            result += source_lanes[i, j]
        target_lanes[0, j] = result


@kernel
def zero_rows(values: np.ndarray, rows: int) -> None:
    groups = lanes(values)
    for i in range(rows):
        for j in range(groups.shape[1]):
            groups[i, j] = spread(values, 0.0)


@kernel
@vectorised
def copy_row(target: np.ndarray, source: np.ndarray, row: int) -> None:
    """The rows need no padding."""
    for k in range(target.shape[1]):
        target[row, k] = source[row, k]
