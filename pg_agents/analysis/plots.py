"""Learning curves in Matplotlib."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.extras import require

Curve = tuple[np.ndarray, np.ndarray]
MOST_POINTS = 1000


def plot_learning_curves(
    runs: Any,
    *,
    x: str = "steps",
    window: int | None = None,
    band: str | None = "stderr",
    ax: Any = None,
) -> Any:
    """Draw the mean return over seeds, with a band around it.

    Args:
        runs: One run, a list with a run for each seed, or a dict from labels to either.
            A run is an agent, its `history`, or a tuple of arrays ``(x, y)``.
        x: "steps" or "episodes". With tuples it only labels the axis, and can be any text.
        window: Average each run over its last so many points. By default a history is averaged
            over a fiftieth of its episodes, and a tuple is drawn as it is.
        band: "stderr" for one standard error of the mean either side, "range" for the worst
            to the best seed, or None.
        ax: Where to draw. By default, in a new figure.
    """
    window = checks.optional(checks.whole(1))("window", window)
    band = checks.optional(checks.one_of("stderr", "range"))("band", band)
    groups = runs if isinstance(runs, Mapping) else {"": runs}
    if not groups:
        raise ValueError("there are no runs to plot")
    grids = [_on_one_grid([_curve(r, x, window) for r in _seeds(one)]) for one in groups.values()]
    ax, lines = axes_or_new(ax), []
    for label, (grid, rows) in zip(groups, grids, strict=True):
        mean = rows.mean(axis=0)
        lines += ax.plot(grid, mean, label=as_label(label), marker="o" if len(grid) == 1 else None)
        if band and len(rows) > 1:
            error = rows.std(axis=0, ddof=1) / np.sqrt(len(rows))
            edges = (rows.min(0), rows.max(0)) if band == "range" else (mean - error, mean + error)
            ax.fill_between(grid, *edges, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel=x, ylabel="return")
    if isinstance(runs, Mapping):
        add_to_legend(ax, lines)
    return ax


def trailing_mean(values: np.ndarray, window: int | None = None) -> np.ndarray:
    """The mean of the last `window` values at each point; by default, of a fiftieth of them."""
    window = window or max(1, len(values) // 50)
    sums = np.concatenate([[0.0], np.cumsum(values)])
    stops = np.arange(1, len(values) + 1)
    starts = np.maximum(stops - window, 0)
    return (sums[stops] - sums[starts]) / (stops - starts)


def _on_one_grid(curves: Sequence[Curve]) -> Curve:
    """A shared x, from where all have begun, and a row for each. A finished curve stays level."""
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    grid = grid[grid >= max(x[0] for x, _ in curves)]
    if len(grid) > MOST_POINTS:
        grid = grid[np.linspace(0, len(grid) - 1, MOST_POINTS).astype(int)]
    return grid, np.array([np.interp(grid, x, y) for x, y in curves])


def as_label(name: Any) -> str:
    """Text that Matplotlib will not take for a formula."""
    return str(name).replace("$", r"\$")


def add_to_legend(ax: Any, lines: list[Any], **place: Any) -> None:
    earlier = [one for one in ax.get_legend_handles_labels()[0] if one not in lines]
    labels = [one.get_label() for one in earlier + lines]  # Or one like "_a" would be left out.
    ax.legend(earlier + lines, labels, frameon=False, **place)


def _is_pair(run: Any) -> bool:
    return isinstance(run, tuple) and len(run) == 2 and np.asarray(run[0], object).ndim == 1


def _seeds(group: Any) -> list[Any]:
    seeds = list(group) if np.iterable(group) and not _is_pair(group) else [group]
    if not seeds:
        raise ValueError("there are no runs to plot")
    return seeds


def _curve(run: Any, x: str, window: int | None) -> Curve:
    if _is_pair(run):
        xs, ys = (np.asarray(values, np.float64) for values in run)
        if xs.shape != ys.shape or not len(xs) or not (np.diff(xs) >= 0).all():
            raise ValueError("in a run (x, y), x should rise and have one value for each y")
        return xs, trailing_mean(ys, window) if window else ys
    history = getattr(run, "history", run)
    if not hasattr(history, "timesteps"):
        raise TypeError(
            f"a run should be one of our agents, its history or a tuple (x, y), not {run!r:.100}"
        )
    if not len(history):
        raise ValueError(f"{run!r} has no finished training episodes to plot")
    by_steps = checks.one_of("steps", "episodes")("x", x) == "steps"
    ends = history.timesteps if by_steps else np.arange(1, len(history) + 1)
    return ends, trailing_mean(history.returns, window)


def axes_or_new(ax: Any) -> Any:
    """`ax`, or the axes of a new figure."""
    if ax is None:
        _, ax = require("matplotlib.pyplot", "viz").subplots(figsize=(6.4, 4), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
        ax.set_axisbelow(True)
    return ax
