"""The plain facts of a run, which a kept run must share to be resumed. Code is not among them."""

import contextlib
import enum
import functools
import hashlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import PurePath
from types import FunctionType
from typing import Any

import numpy as np

from pg_agents.agent import Agent
from pg_agents.config.schedule import Line
from pg_agents.sources.wrapping import layers, single_envs
from pg_agents.storage.saving import users_attributes

_WITHOUT_EFFECT = {"self", "env", "venv", "policy", "verbose", "n_threads", "tensorboard_log"}
_MAX_DEPTH = 8


def plain(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """`value` as JSON data that is the same in every process.

    A function is never called, since it may have state. It is known by its name and its numbers.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Line) and value.end != value:
        return f"from {value!r} to {value.end!r}"
    if isinstance(value, enum.Enum | PurePath | float | bytes | complex | range):
        return repr(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, type) or depth == 0:
        return (value if isinstance(value, type) else type(value)).__name__
    inner = functools.partial(plain, depth=depth - 1)
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return inner(value.tolist())
        return f"{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    if isinstance(value, Mapping):
        return {str(key): inner(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=str)
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, FunctionType):
        return inner([value.__name__, value.__defaults__, _enclosed(value)])
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    arguments = {name: inner(item) for name, item in _arguments(value).items()}
    return {"class": str(getattr(value, "__name__", type(value).__name__)), **arguments}


def _enclosed(function: FunctionType) -> list[Any]:
    """What tells ``linear_schedule(1e-3)`` from ``linear_schedule(1e-4)``."""
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # Its variable has no value yet.
            values.append(cell.cell_contents)
    return [one for one in values if isinstance(one, int | float | str | np.number | FunctionType)]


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


def _versions(agent: Any) -> dict[str, Any]:
    packages = {base.__module__.partition(".")[0] for base in type(agent).__mro__}
    versions = {
        name: getattr(sys.modules.get(name), "__version__", None)
        for name in packages - {"__main__"} | {"gymnasium", "pg_agents"}
    }
    return {name: version for name, version in versions.items() if version}


def facts_of(agent: Any, env: Any) -> dict[str, Any]:
    """The algorithm, settings and versions of an untrained agent, and the wrappers of its `env`."""
    if isinstance(agent, Agent):
        settings = agent._trainer.in_force.shown()
        settings = {k: v for k, v in settings.items() if k not in _WITHOUT_EFFECT - {"policy"}}
        settings |= {"attributes": own} if (own := users_attributes(agent)) else {}
    elif hasattr(agent, "policy_class"):
        settings = _arguments(agent) | {"policy": agent.policy_class}
    else:
        settings = {"arguments": _arguments(agent)}
    first = [one for one in single_envs(env)[:1] if one is not env]
    return plain(
        {
            "algorithm": type(agent),
            **settings,
            "n_envs": getattr(agent, "n_envs", 1),
            "wrappers": [layer for one in (env, *first) for layer in layers(one)[:-1]],
            "versions": _versions(agent),
        }
    )
