"""The agents, a module each, and the two functions that make an agent of any kind."""

from typing import Any

from pg_agents.agent import Agent, convert_sb3_model
from pg_agents.algorithms.a2c import A2C
from pg_agents.algorithms.actor_critic import ActorCritic
from pg_agents.algorithms.all_actions import AllActionsActorCritic
from pg_agents.algorithms.custom import CustomAgent
from pg_agents.algorithms.custom import Episode as Episode
from pg_agents.algorithms.ppo import PPO
from pg_agents.algorithms.ppo_variants import MaskablePPO, RecurrentPPO
from pg_agents.algorithms.reinforce import REINFORCE
from pg_agents.algorithms.sac import SAC
from pg_agents.algorithms.trajectory_reinforce import TrajectoryREINFORCE
from pg_agents.algorithms.trpo import TRPO
from pg_agents.storage.file import File

_IN_SB3 = A2C, PPO, SAC, TRPO, MaskablePPO, RecurrentPPO
_TEXTBOOK = TrajectoryREINFORCE, REINFORCE, ActorCritic, AllActionsActorCritic, CustomAgent
Agent._built_in |= {kind.__name__: kind for kind in (Agent, *_TEXTBOOK, *_IN_SB3)}


def load(path: File, env: Any = None, **overrides: Any) -> Any:
    """Load an agent of any kind. `overrides` change its settings."""
    return Agent.load(path, env, **overrides)


def from_sb3(model: Any, env: Any = None) -> Any:
    """Our agent, with the weights, settings and optimiser's state of a live SB3 model.

    The statistics of a `VecNormalize` move into the agent, which takes raw observations.

    Args:
        model: An A2C, PPO, SAC, TRPO, MaskablePPO or RecurrentPPO. It is left as it is.
        env: To train on. By default the model's own, without its `VecNormalize`.
    """
    return convert_sb3_model(model, env, {kind.__name__: kind for kind in _IN_SB3})
