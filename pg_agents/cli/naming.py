"""Agents and envs, from their names on the command line."""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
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
_PRESETS = {"likesb3": "like_sb3", "textbook": "textbook"}
SB3_ALGORITHMS = {"sb3-ppo": "PPO", "sb3-a2c": "A2C"}
_COLON = re.compile(r":(?![\\/])")  # Not a drive's, as in C:\envs.
_POLICY_KEYWORDS = (
    *("net_arch", "activation_fn", "log_std_init", "ortho_init", "conv", "channels"),
    *("lstm_hidden_size", "n_lstm_layers", "shared_lstm", "enable_critic_lstm"),
)

_settings_option = functools.partial(click.option, multiple=True, metavar="KEY=VALUE")
set_option = functools.partial(_settings_option, "--set", "assignments")
env_arg_option = _settings_option(
    "--env-arg", "env_args", help="A keyword for gym.make, such as is_slippery=false. Repeatable."
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Makes the run repeatable."
)
policy_option = click.option(
    "--policy",
    metavar="NAME",
    help="MlpPolicy, CnnPolicy, MlpLstmPolicy, CnnLstmPolicy, LinearPolicy or LogisticPolicy.",
)
masks_option = click.option(
    "--masks", "--use-masks", is_flag=True, help="Take only the actions that the env's mask allows."
)


def shorthands(policy: str | None, masks: bool) -> tuple[str, ...]:
    """``--policy`` and ``--masks``, as ``--set`` would have them."""
    return (f"policy={policy}",) * (policy is not None) + ("use_masks=true",) * masks


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def algorithm_name(text: str, known: dict[str, str]) -> str:
    """``name`` or ``module:Class``, and any ``:preset``, in its standard spelling.

    The name of one of our classes will do too.
    """
    name, *rest = _COLON.split(text)
    preset = ":".join(rest)
    found = next((key for key in known if _letters(name) in map(_letters, (key, known[key]))), None)
    is_class = preset and _letters(preset) not in _PRESETS
    if is_class and (found is None or importlib.util.find_spec(_importable(name))):
        return text
    if found is None:
        raise click.UsageError(
            f"there is no algorithm {name!r}. Choose from {', '.join(known)}, or write module:Class"
        )
    if not preset:
        return found
    own = "like-sb3" if found in _LIKE_SB3 else "textbook" if found in ALGORITHMS else None
    if own is None or _letters(preset) != _letters(own):
        hint = f". It has {found}:{own}" if own else ""
        raise click.UsageError(f"{found} has no preset {preset!r}{hint}")
    return f"{found}:{own}"


def agent_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """The keywords of ``--set``. The best-known policy_kwargs need no prefix."""
    # Widths are always a list, so 64 and 256,256 need no brackets.
    listed = (re.sub(r"(\bnet[_-]arch[.\w]*)=([\d, ]+)$", r"\1=[\2]", one) for one in assignments)
    settings = parse_settings(listed, yes_is_true=True)
    if "env" in settings:
        raise click.UsageError("env is not a setting: it is the command's first argument")
    inner = {key: settings.pop(key) for key in _POLICY_KEYWORDS if key in settings}
    settings = merged(settings, {"policy_kwargs": inner}) if inner else settings
    match settings:
        case {"policy_kwargs": {"activation_fn": str(name)} as options}:
            options["activation_fn"] = name.rpartition("nn.")[2]  # SB3's users write nn.ReLU.
    return settings


def make_agent(algorithm: str, settings: dict[str, Any], env: Any, seed: int | None) -> Any:
    if algorithm in SB3_ALGORITHMS:
        return _make_sb3_model(SB3_ALGORITHMS[algorithm], settings, env, seed)
    kind, preset = agent_class(algorithm)
    if preset == "textbook" and "learning_rate" not in settings:
        raise click.UsageError(f"{algorithm} has no default rate: add --set learning_rate=...")
    return (getattr(kind, preset) if preset else kind)(env=env, **{"seed": seed} | settings)


def agent_class(algorithm: str) -> tuple[Any, str | None]:
    """The class for a result of `algorithm_name`, and the name of its preset's method."""
    *names, last = parts = _COLON.split(algorithm)
    preset = _PRESETS.get(_letters(last)) if names else None
    name, *own = names if preset else parts
    if not own:
        return getattr(pg_agents, ALGORITHMS[name]), preset
    kind = import_own(name, ":".join(own))
    if not (isinstance(kind, type) and issubclass(kind, pg_agents.Agent)):
        raise click.UsageError(f"{algorithm} should be a subclass of an agent, such as CustomAgent")
    if preset and not hasattr(kind, preset):
        raise click.UsageError(f"{kind.__name__} has no preset {last!r}")
    return kind, preset


def _make_sb3_model(name: str, settings: dict[str, Any], env: Any, seed: int | None) -> Any:
    kind = getattr(require("stable_baselines3", "sb3"), name)
    if activation := (settings.get("policy_kwargs") or {}).get("activation_fn"):
        activations = require("torch.nn.modules.activation", "sb3")
        known = {one.lower(): getattr(activations, one) for one in activations.__all__}
        if _letters(activation) not in known:
            raise click.UsageError(f"torch has no activation_fn {activation!r}")
        options = {"activation_fn": known[_letters(activation)]}
        settings = merged(settings, {"policy_kwargs": options})
    has_keys = isinstance(env.observation_space, gym.spaces.Dict)
    policy = "MultiInputPolicy" if has_keys else "MlpPolicy"
    return kind(env=env, **{"policy": policy, "seed": seed, "device": "cpu"} | settings)


def typed_env_id(text: str) -> str:
    """An id that the user typed, made ready for `gym.make`: its module may be in this folder."""
    module, colon, name = text.rpartition(":")
    if not colon:
        if text not in gym.registry and f"pg_agents/{text}" in gym.registry:
            raise click.UsageError(f"there is no env {text}. Did you mean pg_agents/{text}?")
        return text
    return f"{_importable(module)}:{name}"


def _importable(typed: str) -> str:
    """A module's name, from its name or its file's path. Its folder is added to `sys.path`."""
    folder, parts = Path.cwd(), typed.split(".")
    if re.search(r"[\\/]|\.py$", typed):
        file = Path(typed.replace("\\", "/").removesuffix(".py")).expanduser()
        if not (file.is_dir() or Path(f"{file}.py").is_file()):
            raise click.UsageError(f"there is no file {typed}")
        file = Path(os.path.abspath(file))
        # A file below this folder may be part of a package, so it keeps its full name.
        if not file.is_relative_to(folder) or "." in str(file.relative_to(folder)):
            folder = file.parent
        parts = list(file.relative_to(folder).parts)
    if not (parts and all(re.fullmatch(r"[^.:]+", part) for part in parts)):
        raise click.UsageError(
            f"{typed!r} should be a module or its file, as in module:id or module:Class"
        )
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    return ".".join(parts)


def import_own(module: str, name: str) -> Any:
    """Import a typed ``module:name``. Never call it with a name from a checkpoint."""
    found = getattr(importlib.import_module(_importable(module)), name, None)
    if not callable(found):
        raise click.UsageError(f"the module {module} has no class {name!r}")
    return found
