"""An agent to a checkpoint and back. Copying and pickling go the same way."""

import functools
import io
import pickle
import platform
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import cloudpickle

import pg_agents
from pg_agents.checkpoint import file as checkpoint
from pg_agents.checkpoint.file import Arrays, CheckpointError, File
from pg_agents.checkpoint.parameters import set_parameters
from pg_agents.checkpoint.spaces import describe_space, rebuild_space
from pg_agents.checks import refuse_unknown
from pg_agents.rollout.own_loop import OwnLoop
from pg_agents.rollout.schedule import Schedule
from pg_agents.rollout.spaces import Actions, Observations
from pg_agents.rollout.wrapping import is_vec_env

if TYPE_CHECKING:
    from pg_agents.agent import Agent

_PARAMETERS = ("policy", "optimizer", "scaling")


def _algorithm_name(cls: type) -> str | None:
    """The name of the built-in agent that `cls` is, or extends."""
    ours = (base for base in cls.__mro__ if base.__module__.startswith("pg_agents."))
    return next((base.__name__ for base in ours if base.__name__ in pg_agents.AGENTS), None)


def save(agent: "Agent", file: File) -> None:
    settings = agent._settings
    schedules = {name: one.table for name, one in settings.items() if isinstance(one, Schedule)}
    arrays: Arrays = {"schedules": schedules}
    header: dict[str, Any] = {
        "pg_agents_version": pg_agents.__version__,
        "algorithm": _algorithm_name(type(agent)),
        "env_id": agent.env_id,
        "env_kwargs": agent.env_kwargs,
        "env_wrappers": agent.env_wrappers,
        "settings": {name: value for name, value in settings.items() if name not in schedules},
        "generators": {
            name: random.generator.bit_generator.state for name, random in agent._random.items()
        },
    }
    if agent._current is not None:
        bounds = arrays["spaces"] = {}
        header["observation_space"] = describe_space(agent.observation_space, bounds)
        header["action_space"] = describe_space(agent.action_space, bounds)
        header["num_timesteps"] = agent.num_timesteps
        header["updates"] = agent._stream.algorithm.updates
        arrays |= agent.get_parameters() | {"history": {"episodes": agent.history.table()}}
        if isinstance(agent._driver, OwnLoop) and not agent._driver.broken:
            arrays |= agent._driver.in_flight()
    header["arrays"] = _names(arrays)
    checkpoint.write(file, header, arrays)


def _names(arrays: Arrays) -> list[str]:
    return sorted(f"{group}/{name}" for group, members in arrays.items() for name in members)


def _restore(cls: Any, header: dict[str, Any], arrays: Arrays) -> "Agent":
    name = header["algorithm"]
    if name not in pg_agents.AGENTS:
        raise ValueError(f"it holds an unknown kind of agent, {name!r:.100}")
    built_in = getattr(pg_agents, name)
    if cls is None or _algorithm_name(cls) is None:
        cls = built_in
    elif _algorithm_name(cls) != name:
        raise ValueError(f"it holds {name}, not {cls.__name__}. Use pg.load or pg.{name}.load")
    if odd := set(header["arrays"]) ^ set(_names(arrays)):
        raise ValueError(f"its arrays are not those that it lists: see {min(odd):.100}")
    schedules = {key: Schedule(table) for key, table in arrays.get("schedules", {}).items()}
    settings = header["settings"] | schedules
    # Today's defaults must not stand in for what the agent was trained with.
    missing = built_in.declared_settings().keys() - settings.keys()
    if missing := missing or cls.POLICY_KWARGS.keys() - settings["policy_kwargs"].keys():
        raise ValueError(f"it lacks the setting {min(missing)}")
    refuse_unknown(settings, built_in.declared_settings(), name)
    agent: Agent = object.__new__(cls)  # A subclass's constructor may take other arguments.
    built_in.__init__(agent, **settings)
    env_id, env_kwargs = header["env_id"], header["env_kwargs"]
    agent.env_id = None if env_id is None else str(env_id)
    agent.env_kwargs = None if env_kwargs is None else dict(env_kwargs)
    agent.env_wrappers = [str(wrapper) for wrapper in header["env_wrappers"]]
    for key, random in agent._random.items():
        random.generator.bit_generator.state = header["generators"][key]
    if "observation_space" in header:
        _restore_model(agent, header, arrays)
    return agent


def _restore_model(agent: "Agent", header: dict[str, Any], arrays: Arrays) -> None:
    bounds = arrays.get("spaces", {})
    observations = Observations(rebuild_space(header["observation_space"], bounds))
    actions = Actions(rebuild_space(header["action_space"], bounds))
    agent._build(observations, actions, initialise=False)
    agent.set_parameters({group: arrays[group] for group in _PARAMETERS})
    episodes = arrays["history"]["episodes"]
    if episodes.shape[1:] != (3,):
        raise ValueError(f"its history has the shape {episodes.shape}, not three columns")
    agent.history.extend(episodes)
    agent._stream.learner.episodes = len(episodes)
    agent._stream.algorithm.updates = header["updates"]
    agent.num_timesteps = header["num_timesteps"]
    if "step" in arrays:
        agent._start_own_loop().restore_in_flight(arrays["step"], arrays.get("batch", {}))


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
    with checkpoint.opened(path) as file:
        name = getattr(file, "name", "the file")
        try:
            header, arrays = checkpoint.read(file)
            agent = _restore(cls, header, arrays)
        except (ValueError, MemoryError) as error:
            raise CheckpointError(f"cannot load {name}: {error}") from error
        except Exception as error:  # zipfile, zlib and NumPy each report damage in several ways.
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


def load_parameters(agent: "Agent", path: File, exact_match: bool) -> None:
    """Put a checkpoint's parameters into `agent`."""

    def meaning(one: "Agent") -> dict[str, Any]:
        """The settings that change what weights do, and that no shape gives away."""
        return {"normalize": one.normalize, "activation_fn": one.policy_kwargs["activation_fn"]}

    model = agent._model
    with checkpoint.opened(path) as file:
        saved, name = load(file), getattr(file, "name", "the file")
    try:
        for key, value in meaning(saved).items():
            if exact_match and value != (own := meaning(agent)[key]):
                raise ValueError(f"it has {key}={value!r}, and the agent has {own!r}")
        if saved._current is None:
            raise ValueError("it was saved before its agent had an env, so it has no weights")
        set_parameters(model, saved.get_parameters(), exact_match)
    except ValueError as error:
        raise CheckpointError(f"{name} does not fit this agent: {error}") from error


class ClassOnlyLoad:
    """``Agent.load``. On an instance it raises, because that instance would stay as it is."""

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
    ours = {*vars(getattr(pg_agents, str(_algorithm_name(type(agent))))()), "_predictor"}
    added = {name: value for name, value in vars(agent).items() if name not in ours}
    return _rebuild, (type(agent), saved.getvalue(), _pickled_env(agent)), added


def _pickled_env(agent: "Agent") -> bytes | None:
    if agent._source is None or is_vec_env(agent._source.env):
        return None  # SB3's wrappers pickle, but do not come back whole.
    pickler = cloudpickle.Pickler(stream := io.BytesIO())
    pickler.persistent_id = lambda part: "agent" if part is agent else None  # As in self-play.
    try:
        pickler.dump(agent._source.env)
    except Exception:  # Open files, pipes and windows each fail in their own way.
        return None
    return stream.getvalue()


def _rebuild(cls: type, saved: bytes, env: bytes | None) -> "Agent":
    agent = load_as(cls, io.BytesIO(saved))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> "Agent":
            return agent

    if env is not None:
        origin = agent.env_id, agent.env_kwargs  # Box2D's and MuJoCo's envs forget their spec.
        agent.set_env(Unpickler(io.BytesIO(env)).load())
        agent.env_id, agent.env_kwargs = origin
    return agent
