"""Learning curves as arrays, for the plots and for the live view."""

from collections.abc import Sequence

import numpy as np

Curve = tuple[np.ndarray, np.ndarray]


def trailing_mean(values: np.ndarray, window: int | None = None) -> np.ndarray:
    """The mean of the last `window` values at each point; by default, of a fiftieth of them."""
    window = window or max(1, len(values) // 50)
    sums = np.concatenate([[0.0], np.cumsum(values)])
    stops = np.arange(1, len(values) + 1)
    starts = np.maximum(stops - window, 0)
    return (sums[stops] - sums[starts]) / (stops - starts)


def on_one_grid(curves: Sequence[Curve], points: int = 1000) -> Curve:
    """A shared x, from where all have begun, and a row for each. A finished curve stays level."""
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    grid = grid[grid >= max(x[0] for x, _ in curves)]
    if len(grid) > points:
        grid = grid[np.linspace(0, len(grid) - 1, points).astype(int)]
    return grid, np.array([np.interp(grid, x, y) for x, y in curves])
