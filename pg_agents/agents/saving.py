"""An agent to a checkpoint and back. Copying and pickling go the same way."""

import functools
import io
import pickle
import platform
import zipfile
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import pg_agents
from pg_agents.agents.settings import refuse_unknown
from pg_agents.core.schedule import Schedule
from pg_agents.training import checkpoint
from pg_agents.training.checkpoint import Arrays, CheckpointError, File
from pg_agents.training.own_loop import OwnLoop
from pg_agents.training.parameters import checked
from pg_agents.training.spaces import Actions, Observations

if TYPE_CHECKING:
    from pg_agents.agents.base import Agent

_PARAMETERS = ("policy", "optimizer", "scaling")
_DAMAGE = (
    LookupError,
    TypeError,
    AttributeError,
    AssertionError,
    OverflowError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


def _algorithm_name(cls: type) -> str | None:
    """The name of the built-in agent that `cls` is, or extends."""
    ours = (base for base in cls.__mro__ if base.__module__.startswith("pg_agents."))
    return next((base.__name__ for base in ours if base.__name__ in pg_agents.AGENTS), None)


def save(agent: "Agent", file: File) -> None:
    schedules = {
        name: value.table for name, value in agent._settings.items() if isinstance(value, Schedule)
    }
    arrays: Arrays = {"schedules": schedules}
    header = {
        "pg_agents_version": pg_agents.__version__,
        "algorithm": _algorithm_name(type(agent)),
        "env_id": agent.env_id,
        "settings": {
            name: value for name, value in agent._settings.items() if name not in schedules
        },
        "generators": {
            name: random.generator.bit_generator.state for name, random in agent._random.items()
        },
    }
    if agent._current is not None:
        bounds = arrays["spaces"] = {}
        header["observation_space"] = checkpoint.describe_space(agent.observation_space, bounds)
        header["action_space"] = checkpoint.describe_space(agent.action_space, bounds)
        header["num_timesteps"], header["updates"] = (
            agent.num_timesteps,
            agent._stream.algorithm.updates,
        )
        arrays |= agent.get_parameters() | {"history": {"episodes": agent.history.table()}}
        if isinstance(agent._driver, OwnLoop) and not agent._driver.broken:
            arrays |= agent._driver.in_flight()
    checkpoint.write(file, header, arrays)


def _restore(cls: type | None, header: dict[str, Any], arrays: Arrays) -> "Agent":
    name = header["algorithm"]
    if name not in pg_agents.AGENTS:
        raise ValueError(f"it holds an unknown kind of agent, {name!r:.100}")
    if cls is None or _algorithm_name(cls) is None:
        cls = getattr(pg_agents, name)
    elif _algorithm_name(cls) != name:
        raise ValueError(
            f"it holds a {name} agent, not {cls.__name__}. Use pg.load or pg.{name}.load"
        )
    schedules = {key: Schedule(table) for key, table in arrays.get("schedules", {}).items()}
    settings = header["settings"] | schedules
    refuse_unknown(settings, cls.declared_settings(), name)
    agent: Agent = object.__new__(cls)
    getattr(pg_agents, name).__init__(agent, **settings)
    agent.env_id = None if header["env_id"] is None else str(header["env_id"])
    for key, random in agent._random.items():
        random.generator.bit_generator.state = header["generators"][key]
    if "observation_space" in header:
        spaces = (
            checkpoint.rebuild_space(header[key], arrays.get("spaces", {}))
            for key in ("observation_space", "action_space")
        )
        agent._build(Observations(next(spaces)), Actions(next(spaces)), initialise=False)
        agent.set_parameters({group: arrays[group] for group in _PARAMETERS})
        episodes = arrays["history"]["episodes"]
        agent.history.extend(checked("history", episodes, np.broadcast_to(0.0, (len(episodes), 3))))
        agent._stream.learner.episodes = len(episodes)
        agent.num_timesteps, agent._stream.algorithm.updates = (
            header["num_timesteps"],
            header["updates"],
        )
        if "step" in arrays:
            agent._start_own_loop().restore_in_flight(arrays["step"], arrays.get("batch", {}))
    return agent


def load_as(
    cls: type | None,
    path: File,
    env: Any = None,
    device: Any = "auto",
    custom_objects: Mapping[str, Any] | None = None,
    print_system_info: bool = False,
    force_reset: bool = True,
    **overrides: Any,
) -> Any:
    """Load an agent from a checkpoint.

    Args:
        path: A path, with or without ``.zip``, or an open file.
        env: To train on. It must have the saved spaces.
        custom_objects: As in SB3. Keys that are not settings of this agent are ignored.
        print_system_info: Print the versions of the file and of this installation.
        force_reset: Accepted for SB3's sake. A loaded agent always starts a new episode.
        overrides: Settings to change. A `seed` restarts the generators.
    """
    file = checkpoint.locate(path)
    name = getattr(file, "name", "the file") if isinstance(file, io.IOBase) else file
    try:
        header, arrays = checkpoint.read(file)
        agent = _restore(cls, header, arrays)
    except ValueError as error:
        raise CheckpointError(f"cannot load {name}: {error}") from error
    except _DAMAGE as error:
        raise CheckpointError(f"cannot load {name}: it is damaged ({error!r:.200})") from error
    if print_system_info:
        print(
            f"Saved by pg_agents {header.get('pg_agents_version')}; loaded by "
            f"{pg_agents.__version__} on Python {platform.python_version()}, {platform.platform()}"
        )
    known = agent.declared_settings()
    refuse_unknown(overrides, known, f"{type(agent).__name__}.load")
    changes = {key: value for key, value in (custom_objects or {}).items() if key in known}
    for key, value in (changes | overrides | {"device": device}).items():
        if not (key == "seed" and value is None):
            setattr(agent, key, value)
    if env is not None:
        try:
            agent.set_env(env)
        except ValueError as error:
            raise CheckpointError(f"{name} does not fit this env: {error}") from error
    return agent


def load(path: File, env: Any = None, **overrides: Any) -> Any:
    """Load an agent of any kind. `overrides` change its settings."""
    return load_as(None, path, env, **overrides)


class ClassOnlyLoad:
    """``Agent.load``. Called on an instance it raises, because that instance would stay as it is."""

    def __get__(self, agent: Any, cls: type) -> Any:
        def refuse(*arguments: Any, **keywords: Any) -> None:
            raise TypeError(
                f"load makes a new agent and would leave this one unchanged. Write "
                f"agent = {cls.__name__}.load(path), or agent.set_parameters(path)"
            )

        load = functools.partial(load_as, cls)
        load.__doc__ = load_as.__doc__
        return load if agent is None else refuse


def reduce(agent: "Agent") -> tuple[Any, ...]:
    """For `pickle` and `copy`: the checkpoint, the user's attributes, and the env if it pickles."""
    saved = io.BytesIO()
    save(agent, saved)
    try:
        env = pickle.dumps(agent._source and agent._source.env)
    except Exception:  # Open files, pipes and windows each fail in their own way.
        env = pickle.dumps(None)
    own = {name: value for name, value in vars(agent).items() if not name.startswith("_")}
    return _rebuild, (type(agent), saved.getvalue(), env), own


def _rebuild(cls: type, saved: bytes, env: bytes) -> "Agent":
    return load_as(cls, io.BytesIO(saved), pickle.loads(env))
