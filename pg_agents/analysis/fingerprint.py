"""All that decides a run's result, as plain data, so that a kept run can be matched to it."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from pg_agents.agents.base import Agent
from pg_agents.analysis.env_layers import chain, members
from pg_agents.core.compiler import _source_digest
from pg_agents.core.schedule import Schedule

_WITHOUT_EFFECT = {"self", "env", "venv", "env_fns", "policy", "verbose", "tensorboard_log"}
_SCHEDULES = {"learning_rate", "clip_range", "clip_range_vf"}
_MAX_DEPTH = 8


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def plain(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """`value` as JSON data that is the same in every process: it holds no addresses."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float | bytes | complex):
        return repr(value)
    if isinstance(value, type) or depth == 0:
        return (value if isinstance(value, type) else type(value)).__name__
    inner = functools.partial(plain, depth=depth - 1)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return digest(value.tobytes())
    if isinstance(value, Schedule):
        return inner(value.table)
    if isinstance(value, Mapping):
        return {str(key): inner(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=str)
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(inner, value))
    if isinstance(value, CodeType):
        return digest(value.co_code + repr(inner((value.co_consts, value.co_names))).encode())
    if isinstance(value, FunctionType):
        uses = inspect.getclosurevars(value)
        numbers = {k: v for k, v in uses.globals.items() if isinstance(v, int | float | str)}
        return inner((value.__code__, value.__defaults__, {**uses.nonlocals, **numbers}))
    if isinstance(value, functools.partial):
        return inner((value.func, value.args, value.keywords))
    return {"class": getattr(value, "__name__", type(value).__name__), **inner(_arguments(value))}


def _arguments(instance: Any) -> dict[str, Any]:
    """The attributes that are named like the arguments of the constructor, as SB3's are."""
    held = getattr(instance, "__dict__", {})
    names = {
        name
        for base in type(instance).__mro__
        if isinstance(constructor := vars(base).get("__init__"), FunctionType)
        for name in inspect.signature(constructor).parameters
    }
    found = {name: held[key] for name in names for key in (f"_{name}", name) if key in held}
    found |= held.get("_saved_kwargs", {})  # Gymnasium's wrappers record theirs.
    return {name: found[name] for name in sorted(found.keys() - _WITHOUT_EFFECT)}


def describe_agent(agent: Any, env: Any) -> dict[str, Any]:
    """An untrained agent of ours or of SB3's, and the `env` that it will train on."""
    if isinstance(agent, Agent):
        settings = {k: v for k, v in agent._settings.items() if k not in _WITHOUT_EFFECT}
        settings |= {"policy": agent.policy, "version": _source_digest()[:16]}
        weights = agent.theta
    else:
        settings = _arguments(agent) | {"policy": agent.policy_class}
        for name in _SCHEDULES & settings.keys():
            if callable(rate := settings[name]):
                settings[name] = [float(rate(progress)) for progress in np.linspace(0, 1, 21)]
        package = sys.modules[type(agent).__module__.partition(".")[0]]
        settings["version"] = getattr(package, "__version__", None)
        weights = agent.policy.parameters_to_vector()
    if agent.seed is not None:  # Rounded, because the last bits differ between machines.
        settings["initial weights"] = f"{weights @ np.cos(np.arange(len(weights))):.3g}"
    layers = [layer for one in (env, *members(env)[:1]) for layer in chain(one)]
    return plain({"algorithm": type(agent), **settings, "n_envs": agent.n_envs, "wrappers": layers})
