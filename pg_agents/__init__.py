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
    *("TrajectoryREINFORCE", "REINFORCE", "ActorCritic", "AllActionsActorCritic"),
    *("A2C", "PPO", "TRPO", "SAC"),
)

_NAMES = {
    "algorithms": "Agent CustomAgent Episode MaskablePPO RecurrentPPO from_sb3 load",
    "analysis.collect": "collect",
    "analysis.compare": "compare",
    "analysis.diagnosis": "diagnose",
    "analysis.evaluate": "evaluate",
    "analysis.plots": "plot_learning_curves",
    "envs.features": "FourierBasis TileCoding",
    "errors": "CheckpointError DivergenceError",
    "inference.derivatives": "discounted_returns",
    "viz.live": "LiveView",
    "viz.plots": "plot_policy",
    "viz.recording": "record",
    "viz.viewer": "watch",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
_HOMES |= dict.fromkeys(AGENTS, "algorithms")
_MODULES = "callbacks", "exact"
__all__ = [*_HOMES, *_MODULES]

if TYPE_CHECKING:
    from pg_agents.algorithms import *  # noqa: F403
    from pg_agents.analysis.collect import collect as collect
    from pg_agents.analysis.compare import compare as compare
    from pg_agents.analysis.diagnosis import diagnose as diagnose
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
    if name in _MODULES:
        return importlib.import_module(f"pg_agents.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'pg_agents' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"pg_agents.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
