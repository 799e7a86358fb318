"""Matplotlib figures. Each function returns its axes."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents import checks
from pg_agents.envs.bandit import BOUND, ContinuousBanditEnv
from pg_agents.envs.corridor import GOAL, ShortCorridorEnv
from pg_agents.envs.tabular import RIGHT
from pg_agents.envs.two_action import POSITIONS, TwoActionEnv
from pg_agents.extras import require
from pg_agents.rollout.wrapping import layers
from pg_agents.viz.curves import Curve, on_one_grid, trailing_mean
from pg_agents.viz.stage import staged

_BEST = {"color": "black", "linestyle": "--", "linewidth": 1.2, "label": "best"}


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
    grids = [
        on_one_grid([_curve(run, x, window) for run in _seeds(one)]) for one in groups.values()
    ]
    ax, lines = _axes(ax), []
    for label, (grid, rows) in zip(groups, grids, strict=True):
        mean = rows.mean(axis=0)
        lines += ax.plot(
            grid, mean, label=str(label).replace("$", r"\$"), marker="o" if len(grid) == 1 else None
        )
        if band and len(rows) > 1:
            error = rows.std(axis=0, ddof=1) / np.sqrt(len(rows))
            edges = (rows.min(0), rows.max(0)) if band == "range" else (mean - error, mean + error)
            ax.fill_between(grid, *edges, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel=x, ylabel="return")
    if isinstance(runs, Mapping):
        # Named outright, because Matplotlib leaves out labels that start with an underscore.
        earlier = [one for one in ax.get_legend_handles_labels()[0] if one not in lines]
        ax.legend(earlier + lines, [one.get_label() for one in earlier + lines], frameon=False)
    return ax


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


def plot_policy(agent: Any, env: Any = None, *, ax: Any = None) -> Any:
    """Draw the policy on TwoAction, ShortCorridor or ContinuousBandit, beside the best one.

    Args:
        env: An id or an env, which may have observation wrappers. By default the agent's.
        ax: Where to draw. By default, in a new figure.
    """
    with staged(agent, env) as env:
        core, *wrappers = reversed(layers(env))
        if not isinstance(core, TwoActionEnv | ShortCorridorEnv | ContinuousBanditEnv):
            raise ValueError(
                f"plot_policy draws TwoAction, ShortCorridor and ContinuousBandit, not {core}. "
                "pg.watch shows the policy on any env"
            )
        if any(isinstance(wrapper, gym.ActionWrapper) for wrapper in wrappers):
            raise ValueError("plot_policy cannot follow a wrapper that changes the actions")

        def policy(observation: Any) -> Any:
            for wrapper in wrappers:
                if isinstance(wrapper, gym.ObservationWrapper):
                    observation = wrapper.observation(observation)
            return agent.distribution(observation)

        ax = _axes(ax)
        if not isinstance(core, ContinuousBanditEnv):
            _plot_cells(ax, core, policy)
        elif core.contextual:
            _plot_action_by_context(ax, core.target, policy)
        else:
            _plot_density(ax, core.target, policy(np.ones(1, np.float32)))
    ax.legend()
    return ax


def _plot_cells(ax: Any, env: Any, policy: Callable[[Any], Any]) -> None:
    if isinstance(env, TwoActionEnv):
        names, best = [f"x = {x:g}" for x in POSITIONS], [0.0, 0.0, 1.0, 1.0, 1.0]
    else:
        names = ["start", "swapped", "last"]
        best = [1.0, 0.0, 1.0] if env.observe_cell else [2 - np.sqrt(2)] * GOAL
    cells = np.arange(len(names))
    right = [policy(env.observation_of(cell)).probs[RIGHT] for cell in cells]
    ax.bar(cells, right, 0.6, tick_label=names, label="policy")
    ax.hlines(best, cells - 0.4, cells + 0.4, **_BEST)
    ax.set(xlabel="cell", ylabel="P(right)", ylim=(-0.03, 1.03))


def _plot_density(ax: Any, target: float, normal: Any) -> None:
    mean, std = normal.mean.item(), normal.std.item()
    # Extra points at the peak, which may be narrower than the grid.
    actions = np.union1d(np.linspace(-BOUND, BOUND, 201), mean + std * np.linspace(-4, 4, 101))
    density = np.exp(-0.5 * ((actions - mean) / std) ** 2) / (std * np.sqrt(2 * np.pi))
    (line,) = ax.plot(actions, density, label="policy")
    ax.fill_between(actions, density, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.axvline(target, **_BEST)
    ax.set(xlabel="action", ylabel="density", xlim=(-BOUND, BOUND))


def _plot_action_by_context(ax: Any, target: float, policy: Callable[[Any], Any]) -> None:
    contexts = np.linspace(-1, 1, 101)
    normals = [policy(np.array([x, 1], np.float32)) for x in contexts]
    mean, std = np.array([(normal.mean.item(), normal.std.item()) for normal in normals]).T
    (line,) = ax.plot(contexts, mean, label="policy: mean and std")
    ax.fill_between(
        contexts, mean - std, mean + std, color=line.get_color(), alpha=0.2, linewidth=0
    )
    ax.plot(contexts, target + contexts, **_BEST)
    ax.set(xlabel="context x", ylabel="action")


def _axes(ax: Any) -> Any:
    if ax is None:
        _, ax = require("matplotlib.pyplot", "viz").subplots(figsize=(6.4, 4), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
        ax.set_axisbelow(True)
    return ax
