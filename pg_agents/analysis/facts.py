"""The facts of a run, which a kept run must share to be resumed."""

import contextlib
import inspect
import sys
import uuid
from types import FunctionType
from typing import Any

import cloudpickle
import joblib

from pg_agents.agent import Agent, status_of
from pg_agents.sources.wrapping import layers, single_envs
from pg_agents.storage.saving import users_attributes

_WITHOUT_EFFECT = {"self", "env", "venv", "policy", "verbose", "n_threads", "tensorboard_log"}


def plain(value: Any) -> Any:
    """`value` as JSON data. Classes and top-level functions become names, and objects hashes."""
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return repr(value)  # So that NaN equals itself.
    if type(value) is dict:
        return {str(key): plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return list(map(plain, value))
    if isinstance(value, type) or (type(value) is FunctionType and "<" not in value.__qualname__):
        return value.__qualname__
    with contextlib.suppress(Exception):
        return joblib.hash(value)
    with contextlib.suppress(Exception):
        return joblib.hash(cloudpickle.dumps(value))  # It takes lambdas too.
    return uuid.uuid4().hex  # It cannot be hashed, so no kept run will match.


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
        settings = status_of(agent).settings.shown()
        settings = {k: v for k, v in settings.items() if k not in _WITHOUT_EFFECT - {"policy"}}
        settings |= {"attributes": own} if (own := users_attributes(agent)) else {}
    elif hasattr(agent, "policy_class"):
        settings = _arguments(agent) | {"policy": agent.policy_class}
    else:
        settings = {"arguments": _arguments(agent)}
    first = [one for one in single_envs(env)[:1] if one is not env]
    wrappers = [layer for one in (env, *first) for layer in layers(one)[:-1]]
    facts = {"algorithm": type(agent), **settings, "n_envs": getattr(agent, "n_envs", 1)}
    facts["wrappers"] = [(type(wrapper), _arguments(wrapper)) for wrapper in wrappers]
    return plain(facts | {"versions": _versions(agent)})
