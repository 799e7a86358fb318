"""All that decides a run's result, as plain data, so that a kept run can be matched to it."""

import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.agent import Agent
from pg_agents.jit.compiler import source_digest
from pg_agents.rollout.origin import origin_of
from pg_agents.rollout.schedule import Schedule
from pg_agents.rollout.wrapping import layers, single_envs

_WITHOUT_EFFECT = {"self", "env", "venv", "env_fns", "policy", "verbose", "tensorboard_log"}
_SCHEDULES = {"learning_rate", "clip_range", "clip_range_vf"}
_VERSIONED = {"abc", "builtins", "gymnasium", "pg_agents", "stable_baselines3", "typing"}
_MAX_DEPTH = 10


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
        # Not `getclosurevars`: it takes attribute names for globals, which a worker may not have.
        names = {op.argval for op in dis.get_instructions(value) if op.opname == "LOAD_GLOBAL"}
        constants = _scalars({name: value.__globals__.get(name) for name in sorted(names)})
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return inner((value.__code__, value.__defaults__, enclosed, constants))
    if isinstance(value, functools.partial):
        return inner((value.func, value.args, value.keywords))
    return {"class": getattr(value, "__name__", type(value).__name__), **inner(_arguments(value))}


def _scalars(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if isinstance(value, int | float | str)}


def _users_code(instance: Any) -> list[Any]:
    """The methods and constants of those of its classes that no version number vouches for."""
    return [
        {
            name: member
            for name, member in vars(base).items()
            if isinstance(member, FunctionType)
            or (isinstance(member, int | float | str) and not name.startswith("__"))
        }
        for base in type(instance).__mro__
        if base.__module__.partition(".")[0] not in _VERSIONED
    ]


def _describe_layer(layer: Any) -> list[Any]:
    code = _users_code(layer)
    # A user's wrapper may hold its arguments under any name. An env's are in its spec.
    held = _scalars(vars(layer)) if code and isinstance(layer, gym.Wrapper) else {}
    return [layer, held, code]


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
        settings |= {"policy": agent.policy, "version": source_digest()[:16]}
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
    first = [one for one in single_envs(env)[:1] if one is not env]
    seen = [_describe_layer(layer) for one in (env, *first) for layer in layers(one)]
    return plain(
        {
            "algorithm": [type(agent), _users_code(agent)],
            **settings,
            "n_envs": agent.n_envs,
            "env or wrappers": [seen, origin_of(env).wrappers],
        }
    )
