"""Policy-gradient agents for Gymnasium: exact, fast, and with no tuning.

Importing this package registers its environments. The rest loads on first use, so that the
command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

import pg_agents.envs
import pg_agents.source_files  # noqa: F401
from pg_agents.version import __version__ as __version__

AGENTS = (
    "TrajectoryREINFORCE",
    "REINFORCE",
    "ActorCritic",
    "AllActionsActorCritic",
    "A2C",
    "PPO",
    "TRPO",
)
VARIANTS = (
    "MaskablePPO",
    "RecurrentPPO",
)  # They need an env with masks, or differ only by default.

_HOMES = {
    "A2C": "algorithms",
    "ActorCritic": "algorithms",
    "Agent": "algorithms",
    "AllActionsActorCritic": "algorithms",
    "CheckpointError": "errors",
    "CustomAgent": "algorithms",
    "DivergenceError": "errors",
    "Episode": "algorithms",
    "FourierBasis": "envs.features",
    "LiveView": "viz.live",
    "MaskablePPO": "algorithms",
    "PPO": "algorithms",
    "REINFORCE": "algorithms",
    "RecurrentPPO": "algorithms",
    "TRPO": "algorithms",
    "TileCoding": "envs.features",
    "TrajectoryREINFORCE": "algorithms",
    "compare": "analysis.compare",
    "discounted_returns": "inference.derivatives",
    "evaluate": "analysis.evaluate",
    "from_sb3": "algorithms",
    "load": "algorithms",
    "plot_learning_curves": "analysis.plots",
    "plot_policy": "viz.plots",
    "record": "viz.recording",
    "watch": "viz.viewer",
}

__all__ = [*_HOMES, "exact"]

if TYPE_CHECKING:
    from pg_agents.agent import Agent as Agent
    from pg_agents.algorithms import from_sb3 as from_sb3
    from pg_agents.algorithms import load as load
    from pg_agents.algorithms.a2c import A2C as A2C
    from pg_agents.algorithms.actor_critic import ActorCritic as ActorCritic
    from pg_agents.algorithms.all_actions import AllActionsActorCritic as AllActionsActorCritic
    from pg_agents.algorithms.custom import CustomAgent as CustomAgent
    from pg_agents.algorithms.custom import Episode as Episode
    from pg_agents.algorithms.ppo import PPO as PPO
    from pg_agents.algorithms.ppo_variants import MaskablePPO as MaskablePPO
    from pg_agents.algorithms.ppo_variants import RecurrentPPO as RecurrentPPO
    from pg_agents.algorithms.reinforce import REINFORCE as REINFORCE
    from pg_agents.algorithms.trajectory_reinforce import TrajectoryREINFORCE as TrajectoryREINFORCE
    from pg_agents.algorithms.trpo import TRPO as TRPO
    from pg_agents.analysis.compare import compare as compare
    from pg_agents.analysis.evaluate import evaluate as evaluate
    from pg_agents.analysis.plots import plot_learning_curves as plot_learning_curves
    from pg_agents.envs.features import FourierBasis as FourierBasis
    from pg_agents.envs.features import TileCoding as TileCoding
    from pg_agents.errors import CheckpointError as CheckpointError
    from pg_agents.errors import DivergenceError as DivergenceError
    from pg_agents.inference.derivatives import discounted_returns as discounted_returns
    from pg_agents.viz.live import LiveView as LiveView
    from pg_agents.viz.plots import plot_policy as plot_policy
    from pg_agents.viz.recording import record as record
    from pg_agents.viz.viewer import watch as watch


def __getattr__(name: str) -> Any:
    if name == "exact":
        return importlib.import_module("pg_agents.exact")
    if name not in _HOMES:
        raise AttributeError(f"module 'pg_agents' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"pg_agents.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
