"""The policy on a toy env or a grid world, in Matplotlib."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.agent import model_of
from pg_agents.analysis.plots import axes_or_new
from pg_agents.envs.bandit import BOUND, ContinuousBanditEnv
from pg_agents.envs.corridor import GOAL, ShortCorridorEnv
from pg_agents.envs.tabular import RIGHT
from pg_agents.envs.two_action import POSITIONS, TwoActionEnv
from pg_agents.exact.mdp import tabulate_masks
from pg_agents.sources.wrapping import layers
from pg_agents.viz.grids import GridWorld, plot_grid
from pg_agents.viz.stage import staged

_BEST = {"color": "black", "linestyle": "--", "linewidth": 1.2, "label": "best"}
_BAND = {"alpha": 0.2, "linewidth": 0}


def plot_policy(agent: Any, env: Any = None, *, ax: Any = None) -> Any:
    """Draw the policy on TwoAction, ShortCorridor or ContinuousBandit, beside the best one.

    On FrozenLake and CliffWalking, it is arrows over the critic's values.

    Args:
        env: An id or an env, which may have observation wrappers. By default the agent's.
        ax: Where to draw. By default, in a new figure.
    """
    with staged(agent, env) as env:
        core, *wrappers = reversed(layers(env))
        if not isinstance(core, TwoActionEnv | ShortCorridorEnv | ContinuousBanditEnv | GridWorld):
            raise ValueError(
                "plot_policy draws TwoAction, ShortCorridor, ContinuousBandit, FrozenLake and "
                f"CliffWalking, not {core}. pg.watch shows the policy on any env"
            )
        if any(isinstance(wrapper, gym.ActionWrapper) for wrapper in wrappers):
            raise ValueError("plot_policy cannot follow a wrapper that changes the actions")

        masks = None
        if agent.use_masks:
            if not isinstance(core, GridWorld):
                raise ValueError("plot_policy draws an agent with masks only on a grid world")
            masks = tabulate_masks(env, core, len(core.P))

        def ask(method: Callable[..., Any], observation: Any) -> Any:
            mask = {} if masks is None else {"action_masks": masks[observation]}
            for wrapper in wrappers:
                if isinstance(wrapper, gym.ObservationWrapper):
                    observation = wrapper.observation(observation)
            return method(observation, **mask)

        policy, value = (functools.partial(ask, one) for one in (agent.distribution, agent.value))
        ax = axes_or_new(ax)
        if isinstance(core, GridWorld):
            plot_grid(ax, core, policy, value if model_of(agent).has_critic else None)
            return ax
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
    ax.fill_between(actions, density, color=line.get_color(), **_BAND)
    ax.axvline(target, **_BEST)
    ax.set(xlabel="action", ylabel="density", xlim=(-BOUND, BOUND))


def _plot_action_by_context(ax: Any, target: float, policy: Callable[[Any], Any]) -> None:
    contexts = np.linspace(-1, 1, 101)
    normals = [policy(np.array([x, 1], np.float32)) for x in contexts]
    mean, std = np.array([(normal.mean.item(), normal.std.item()) for normal in normals]).T
    (line,) = ax.plot(contexts, mean, label="policy: mean and std")
    ax.fill_between(contexts, mean - std, mean + std, color=line.get_color(), **_BAND)
    ax.plot(contexts, target + contexts, **_BEST)
    ax.set(xlabel="context x", ylabel="action")
