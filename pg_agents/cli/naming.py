"""Agents and envs, from their names on the command line."""

import os
import sys
from collections.abc import Iterable
from typing import Any

import click
import gymnasium as gym

import pg_agents
from pg_agents.cli.values import merged, parse_settings
from pg_agents.extras import require

ALGORITHMS = {
    "ppo": "PPO",
    "maskable-ppo": "MaskablePPO",
    "recurrent-ppo": "RecurrentPPO",
    "trpo": "TRPO",
    "a2c": "A2C",
    "reinforce": "REINFORCE",
    "trajectory-reinforce": "TrajectoryREINFORCE",
    "actor-critic": "ActorCritic",
    "all-actions": "AllActionsActorCritic",
}
_LIKE_SB3 = ("ppo", "maskable-ppo", "recurrent-ppo", "trpo", "a2c")
SB3_ALGORITHMS = {"sb3-ppo": "PPO", "sb3-a2c": "A2C"}
_POLICY_KEYWORDS = ("net_arch", "activation_fn", "log_std_init", "ortho_init")

env_arg_option = click.option(
    "--env-arg",
    "env_args",
    multiple=True,
    metavar="KEY=VALUE",
    help="A keyword for gym.make, such as is_slippery=false. Repeatable.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Makes the run repeatable."
)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def algorithm_name(text: str, known: dict[str, str]) -> str:
    """``name`` or ``name:preset`` in its standard spelling. A class's name will do too."""
    name, _, preset = text.partition(":")
    found = next((key for key in known if _letters(name) in map(_letters, (key, known[key]))), None)
    if found is None:
        raise click.UsageError(f"there is no algorithm {name!r}. Choose from {', '.join(known)}")
    if not preset:
        return found
    own = "like-sb3" if found in _LIKE_SB3 else "textbook" if found in ALGORITHMS else None
    if own is None or _letters(preset) != _letters(own):
        hint = f". It has {found}:{own}" if own else ""
        raise click.UsageError(f"{found} has no preset {preset!r}{hint}")
    return f"{found}:{own}"


def agent_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """The keywords of ``--set``. The best-known policy_kwargs need no prefix."""
    settings = parse_settings(assignments)
    if "env" in settings:
        raise click.UsageError("env is not a setting: it is the command's first argument")
    inner = {key: settings.pop(key) for key in _POLICY_KEYWORDS if key in settings}
    if type(inner.get("net_arch")) is int:  # One layer, as 64,64 is two.
        inner["net_arch"] = [inner["net_arch"]]
    return merged(settings, {"policy_kwargs": inner}) if inner else settings


def make_agent(algorithm: str, settings: dict[str, Any], env: Any, seed: int | None) -> Any:
    if algorithm in SB3_ALGORITHMS:
        return _make_sb3_model(SB3_ALGORITHMS[algorithm], settings, env, seed)
    name, _, preset = algorithm.partition(":")
    if preset == "textbook" and "learning_rate" not in settings:
        raise click.UsageError(f"{algorithm} has no default rate: add --set learning_rate=...")
    kind = getattr(pg_agents, ALGORITHMS[name])
    make = getattr(kind, preset.replace("-", "_")) if preset else kind
    return make(env=env, **{"seed": seed} | settings)


def _make_sb3_model(name: str, settings: dict[str, Any], env: Any, seed: int | None) -> Any:
    kind = getattr(require("stable_baselines3", "sb3"), name)
    if activation := (settings.get("policy_kwargs") or {}).get("activation_fn"):
        activations = require("torch.nn.modules.activation", "sb3")
        known = {one.lower(): getattr(activations, one) for one in activations.__all__}
        if _letters(activation) not in known:
            raise click.UsageError(f"torch has no activation_fn {activation!r}")
        settings = merged(
            settings, {"policy_kwargs": {"activation_fn": known[_letters(activation)]}}
        )
    policy = (
        "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    )
    return kind(env=env, **{"policy": policy, "seed": seed, "device": "cpu"} | settings)


def typed_env_id(text: str) -> str:
    """An id that the user typed, made ready for `gym.make`: its module may be in this folder."""
    module, colon, name = text.rpartition(":")
    if not colon:
        if text not in gym.registry and f"pg_agents/{text}" in gym.registry:
            raise click.UsageError(f"there is no env {text}. Did you mean pg_agents/{text}?")
        return text
    module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not all(module.split(".")) or ":" in module:
        raise click.UsageError(
            f"{text!r} should be an id, or module:id for a module in this folder"
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    return f"{module}:{name}"


def kept_keywords(agent: Any, env_id: str) -> dict[str, Any]:
    """The keywords that a saved agent's env was made with, if `env_id` names that env."""
    return (agent.env_kwargs or {}) if env_id.rpartition(":")[2] == agent.env_id else {}
