"""Agents and envs, from their names on the command line."""

import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gymnasium as gym
from click import UsageError

import pg_agents
from pg_agents.cli.values import merged, parse_settings
from pg_agents.extras import require

_CLASSES = *pg_agents.AGENTS, "MaskablePPO", "RecurrentPPO"
ALGORITHMS = {re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower(): name for name in _CLASSES}
ALGORITHMS["all-actions"] = ALGORITHMS.pop("all-actions-actor-critic")
_PRESETS = {"likesb3": "like_sb3", "textbook": "textbook"}
_SB3_ALGORITHMS = {"sb3ppo": "PPO", "sb3a2c": "A2C", "sb3sac": "SAC"}
_COLON = re.compile(r":(?![\\/])")  # Not a drive's, as in C:\envs.
_POLICY_KEYWORDS = (
    *("net_arch", "activation_fn", "log_std_init", "ortho_init", "features_extractor_class"),
    *("conv", "channels", "lstm_hidden_size", "n_lstm_layers", "shared_lstm", "enable_critic_lstm"),
)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def agent_settings(assignments: Iterable[str], policy: Any = None, masks: bool = False) -> Any:
    """The keywords of ``--set``. The best-known policy_kwargs need no prefix."""
    # Widths are always a list, so 64 and 256,256 need no brackets.
    listed = (re.sub(r"(\bnet[_-]arch[.\w]*)=([\d, ]+)$", r"\1=[\2]", one) for one in assignments)
    shorthands = [f"policy={policy}"] * (policy is not None) + ["use_masks=true"] * masks
    settings = parse_settings([*shorthands, *listed], yes_is_true=True)
    if "env" in settings:
        raise UsageError("env is not a setting: it is the command's first argument")
    inner = {key: settings.pop(key) for key in _POLICY_KEYWORDS if key in settings}
    settings = merged(settings, {"policy_kwargs": inner}) if inner else settings
    nested = settings.get("policy_kwargs")
    for held, key in (settings, "policy"), (nested, "features_extractor_class"):
        if isinstance(held, dict) and isinstance(name := held.get(key), str) and ":" in name:
            held[key] = import_own(*name.rsplit(":", 1))
    match settings:
        case {"policy_kwargs": {"activation_fn": str(name)} as options}:
            options["activation_fn"] = name.rpartition("nn.")[2]  # SB3's users write nn.ReLU.
    return settings


def make_agent(algorithm: str, settings: dict[str, Any], env: Any, seed: int | None) -> Any:
    if env is not None and (name := _SB3_ALGORITHMS.get(_letters(algorithm))):
        return _make_sb3_model(name, settings, env, seed)
    kind, preset = agent_class(algorithm)
    if preset == "textbook" and "learning_rate" not in settings:
        raise UsageError(f"{algorithm} has no default rate: add --set learning_rate=...")
    return (getattr(kind, preset) if preset else kind)(env=env, **{"seed": seed} | settings)


def agent_class(text: str) -> tuple[Any, str | None]:
    """The class for ``name`` or ``module:Class``, and the method for any ``:preset``."""
    *names, last = parts = _COLON.split(text)
    preset = _PRESETS.get(_letters(last)) if names else None
    name, *rest = names if preset else parts
    spellings = {_letters(one): pair[1] for pair in ALGORITHMS.items() for one in pair}
    ours = spellings.get(_letters(name))
    if rest and (ours is None or importlib.util.find_spec(_importable(name))):
        kind, rest = import_own(name, ":".join(rest)), []
    elif ours is None:
        choices = f"{', '.join(ALGORITHMS)}, or write module:Class"
        raise UsageError(f"there is no algorithm {name!r}. Choose from {choices}")
    else:
        kind = getattr(pg_agents, ours)
    if not (isinstance(kind, type) and issubclass(kind, pg_agents.Agent)):
        raise UsageError(f"{text} should be a subclass of an agent, such as CustomAgent")
    if rest or (preset and not hasattr(kind, preset)):
        own = [one.replace("_", "-") for one in _PRESETS.values() if hasattr(kind, one)]
        hint = "".join(f". It has {':'.join(names)}:{one}" for one in own)
        raise UsageError(f"{kind.__name__} has no preset {last!r}{hint}")
    return kind, preset


def _make_sb3_model(name: str, settings: dict[str, Any], env: Any, seed: int | None) -> Any:
    kind = getattr(require("stable_baselines3", "sb3"), name)
    if activation := (settings.get("policy_kwargs") or {}).get("activation_fn"):
        activations = require("torch.nn.modules.activation", "sb3")
        known = {one.lower(): getattr(activations, one) for one in activations.__all__}
        if _letters(activation) not in known:
            raise UsageError(f"torch has no activation_fn {activation!r}")
        options = {"activation_fn": known[_letters(activation)]}
        settings = merged(settings, {"policy_kwargs": options})
    has_keys = isinstance(env.observation_space, gym.spaces.Dict)
    policy = "MultiInputPolicy" if has_keys else "MlpPolicy"
    return kind(env=env, **{"policy": policy, "seed": seed, "device": "cpu"} | settings)


def typed_env_id(text: str) -> str:
    """An id that the user typed, made ready for `gym.make`: its module may be in this folder."""
    module, colon, name = text.rpartition(":")
    if not colon and text not in gym.registry and f"pg_agents/{text}" in gym.registry:
        raise UsageError(f"there is no env {text}. Did you mean pg_agents/{text}?")
    return f"{_importable(module)}:{name}" if colon else text


def _importable(typed: str) -> str:
    """A module's name, from its name or its file's path. Its folder is added to `sys.path`."""
    folder, parts = Path.cwd(), typed.split(".")
    if re.search(r"[\\/]|\.py$", typed):
        file = Path(typed.replace("\\", "/").removesuffix(".py")).expanduser()
        if not (file.is_dir() or Path(f"{file}.py").is_file()):
            raise UsageError(f"there is no file {typed}")
        file = Path(os.path.abspath(file))
        # A file below this folder may be part of a package, so it keeps its full name.
        if not file.is_relative_to(folder) or "." in str(file.relative_to(folder)):
            folder = file.parent
        parts = list(file.relative_to(folder).parts)
    if not (parts and all(re.fullmatch(r"[^.:]+", part) for part in parts)):
        raise UsageError(f"{typed!r} should be a module or its file, as in module:id")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    return ".".join(parts)


def import_own(module: str, name: str) -> Any:
    """Import a typed ``module:name``. Never call it with a name from a checkpoint."""
    found = getattr(importlib.import_module(_importable(module)), name, None)
    if not callable(found):
        raise UsageError(f"the module {module} has no class {name!r}")
    return found
