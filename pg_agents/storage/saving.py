"""An agent to a checkpoint and back, as the right class and with the user's own attributes."""

import contextlib
import copy
import functools
import io
import platform
import warnings
from collections.abc import Iterable, Mapping
from types import MethodType
from typing import Any, ClassVar

from pg_agents.checks import refuse_unknown
from pg_agents.config.base import Config
from pg_agents.config.schedule import Asked
from pg_agents.errors import CheckpointError
from pg_agents.model.parameters import set_parameters
from pg_agents.sources.recipe import EnvRecipe
from pg_agents.storage import file as checkpoint
from pg_agents.storage import policies, replay_file, state
from pg_agents.storage.envs import pickle_env, unpickle_env
from pg_agents.storage.file import File
from pg_agents.storage.migrations import Arrays, Header
from pg_agents.storage.values import decode, encode
from pg_agents.training.env_slot import EnvSlot
from pg_agents.training.trainer import Trainer
from pg_agents.version import __version__

_PARTS = {"_trainer", "_env_slot", "_logs"}
_NEVER_SAVED = {"env", "logger", "_logger", "rollout_buffer", "_vec_normalize_env"}  # As in SB3.


class _ClassOnlyLoad:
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


class Saveable:
    """The base class of `Agent`, with the two parts that a checkpoint holds."""

    Config: ClassVar[type[Config]]
    _built_in: ClassVar[dict[str, Any]] = {}  # The classes that a checkpoint may name.
    _trainer: Trainer
    _env_slot: EnvSlot

    load = _ClassOnlyLoad()

    def save(self, path: File, exclude: Iterable[str] | None = None, include: Any = None) -> None:
        """Write the whole agent, apart from its env, to one zip file.

        Args:
            exclude: Attributes of your own to leave out.
            include: ``["env_kwargs"]`` also saves the text that was passed to your own env.
        """
        include = {include} if isinstance(include, str) else set(include or ())
        if include - {"env_kwargs"}:
            raise ValueError('include takes only "env_kwargs": the rest is always saved')
        _save(self, path, exclude or (), sampled=True, env_text=bool(include))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduce(self, sampled=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """Unlike a pickle, it can keep the schedules themselves."""
        rebuild, arguments, own = _reduce(self, sampled=False)
        twin = memo[id(self)] = rebuild(*arguments)
        twin._trainer.configure(copy.deepcopy(self._trainer.config, memo))
        twin._show_settings()
        vars(twin).update(copy.deepcopy(own, memo))
        return twin


def _built_in(cls: Any) -> Any:
    """The agent of ours that `cls` is, or extends. For a new algorithm, that is `Agent`."""
    return next(base for base in cls.__mro__ if base in cls._built_in.values())


def _has_own_update(cls: Any) -> bool:
    built_in = _built_in(cls)
    names = ("algorithm", "update") if hasattr(built_in, "update") else ("algorithm",)
    return any(getattr(cls, name) is not getattr(built_in, name, None) for name in names)


def users_attributes(agent: Saveable) -> dict[str, Any]:
    ours = _PARTS | agent.Config.settings().keys()
    return {name: value for name, value in vars(agent).items() if name not in ours}


def _save(
    agent: Saveable, file: File, exclude: Iterable[str], sampled: bool, env_text: bool
) -> None:
    built_in, recipe, trainer = _built_in(type(agent)), agent._env_slot.recipe, agent._trainer
    recipe = recipe if env_text else recipe.without_text()
    with trainer.turn_for("save"):
        header, arrays = state.describe(trainer, sampled)
    own = users_attributes(agent)
    own_settings = header["settings"].keys() - built_in.Config.settings().keys()
    own |= {name: header["settings"].pop(name) for name in sorted(own_settings)}
    for name in [exclude] if isinstance(exclude, str) else exclude:
        if name not in own and name not in _NEVER_SAVED:
            raise ValueError(f"{name!r} cannot be excluded: only attributes of your own can be")
        own.pop(name, None)
    policies.set_aside(header, arrays)
    values = arrays["values"]
    own_update = _has_own_update(type(agent))
    header |= {
        "pg_agents_version": __version__,
        "algorithm": built_in.__name__,
        "own_update": type(agent).__qualname__ if own_update else trainer.missing_class,
        "attributes": _plain_data(own, values),
        "env_id": recipe.id,
        "env_kwargs": None,
        "env_withheld": recipe.withheld,
        "env_wrappers": recipe.wrappers,
    }
    header["unsaved"] = sorted(own_settings - header["attributes"].keys())
    with contextlib.suppress(TypeError):
        header["env_kwargs"] = encode(recipe.kwargs, values)
    checkpoint.write(file, header, arrays)


def _plain_data(attributes: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    encoded = {}
    for name, value in attributes.items():
        try:
            encoded[name] = encode(value, arrays)
        except (TypeError, RecursionError) as error:
            if not (name.startswith("_") or isinstance(value, MethodType)):
                warnings.warn(
                    f"the attribute {name} is not saved, since {error}. To say so, pass "
                    f"exclude=[{name!r}]",
                    stacklevel=4,
                )
    return encoded


def _class_for(cls: Any, header: Header) -> Any:
    if "replay_spaces" in header:
        raise ValueError("it holds a replay buffer, which an agent's load_replay_buffer opens")
    name = header["algorithm"]
    if name not in cls._built_in:
        raise ValueError(f"it holds an unknown kind of agent, {name!r:.100}")
    if hasattr(cls, "algorithm"):
        if _built_in(cls).__name__ != name:
            raise ValueError(f"it holds {name}, not {cls.__name__}. Use pg.load or pg.{name}.load")
        return cls
    if name == "Agent":
        raise ValueError(f"it holds a {header['own_update']!s:.100}. Use that class's load")
    return cls._built_in[name]


def _restore(cls: Any, header: Header, arrays: Arrays, overrides: dict[str, Any]) -> Any:
    cls, values = _class_for(cls, header), arrays.get("values", {})
    built_in, known = _built_in(cls), cls.Config.settings()
    given: Any = dict.fromkeys(cls.Config.mechanisms().values(), 0)  # One that is newer is off.
    policies.put_back(header, arrays, overrides)
    given |= state.saved_settings(header, arrays) | {"device": overrides["device"]}
    # Today's defaults must not stand in for what the agent was trained with.
    missing = built_in.Config.settings().keys() - given.keys()
    if missing := missing or built_in.Config.POLICY_KWARGS.keys() - given["policy_kwargs"].keys():
        raise ValueError(f"it lacks the setting {min(missing)}")
    refuse_unknown(header["settings"], known, built_in.__name__)
    given |= {name: decode(value, values) for name, value in header["attributes"].items()}
    for name in known.keys() & header["unsaved"]:
        if name not in overrides:
            raise ValueError(f"its setting {name} could not be saved: pass {name}= to load")
        given[name] = overrides[name]
    agent: Saveable = object.__new__(cls)  # A subclass's constructor may take other arguments.
    built_in.__init__(agent, **{name: given[name] for name in known if name in given})
    for name in given.keys() - known.keys() - _PARTS:
        if not (name.startswith("__") or callable(getattr(cls, name, None))):
            vars(agent)[name] = given[name]
    if header["own_update"] and not _has_own_update(cls):
        agent._trainer.missing_class = f"{header['own_update']!s:.100}"
    state.restore(agent._trainer, header, arrays)
    env_id, kwargs = header["env_id"], decode(header["env_kwargs"], values)
    agent._env_slot.recipe = EnvRecipe(
        None if env_id is None else str(env_id),
        None if kwargs is None else dict(kwargs),
        tuple(map(str, header["env_wrappers"])),
        withheld=tuple(map(str, header.get("env_withheld", ()))),
    )
    return agent


def load_as(
    cls: type,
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
        header: Header = {}
        changes = {**(custom_objects or {}), **overrides, "device": device}
        try:
            header, arrays = checkpoint.read(file)
            agent = _restore(cls, header, arrays, changes)
        except (ValueError, MemoryError) as error:
            raise CheckpointError(f"cannot load {name}: {error}") from error
        except Exception as error:  # zipfile, zlib and NumPy each report damage in several ways.
            if header.get("supplied"):  # The file was sound, so this is from the user's class.
                raise
            raise CheckpointError(f"cannot load {name}: it is damaged ({error!r:.200})") from error
    if print_system_info:
        print(
            f"Saved by pg_agents {header.get('pg_agents_version')}; loaded by "
            f"{__version__} on Python {platform.python_version()}, {platform.platform()}"
        )
    known = vars(agent).keys() - _PARTS
    refuse_unknown(overrides, known, f"{type(agent).__name__}.load")
    for key, value in changes.items():
        if key in known and not ((key == "seed" and value is None) or key in header["unsaved"]):
            setattr(agent, key, value)
    if env is not None:
        try:
            agent.set_env(env)
        except ValueError as error:
            raise CheckpointError(f"{name} does not fit this env: {error}") from error
    return agent


def load_parameters(agent: Saveable, path: File, exact_match: bool) -> None:
    """Put a checkpoint's parameters into `agent`."""
    any_kind = agent._built_in["Agent"]
    new_algorithm = _built_in(type(agent)) is any_kind
    with checkpoint.opened(path) as file:
        kind, code = type(agent) if new_algorithm else any_kind, _code_of(agent._trainer.config)
        saved = load_as(kind, file, device="cpu", **code)
        name = getattr(file, "name", "the file")
    try:
        if saved._trainer.built is None:
            raise ValueError("it was saved before its agent had an env, so it has no weights")
        set_parameters(agent._trainer.model, saved.get_parameters(), exact_match)
    except ValueError as error:
        raise CheckpointError(f"{name} does not fit this agent: {error}") from error


def _reduce(agent: Saveable, sampled: bool) -> tuple[Any, ...]:
    """For `pickle` and `copy`: the checkpoint, the user's attributes, any buffer and the env."""
    config, ours = agent._trainer.config, _built_in(type(agent)).Config.settings()
    own = users_attributes(agent)
    settings = {
        name: value
        for name in config.settings().keys() - ours.keys()
        if not (isinstance(value := getattr(config, name), Asked) or _is_plain(value))
    }
    _save(agent, saved := io.BytesIO(), [*own, *settings], sampled, env_text=True)
    settings |= _code_of(config) | {"device": config.device}
    env = pickle_env(agent._env_slot.env, agent)
    steps, model = io.BytesIO(), agent._trainer.built
    if model is not None and "replay" in model.parts:
        replay_file.write(steps, model)
    return _rebuild, (type(agent), saved.getvalue(), env, settings, steps.getvalue()), own


def _code_of(config: Config) -> dict[str, Any]:
    """What `load` needs to be given for an agent like this one."""
    if not config.torch_class:
        return {}
    options = {key: one for key, one in config.policy_kwargs.items() if key in policies.USERS_OWN}
    return {"policy_kwargs": options} | (
        {} if isinstance(config.policy, str) else {"policy": config.policy}
    )


def _is_plain(value: Any) -> bool:
    with contextlib.suppress(TypeError, RecursionError):
        encode(value, {})
        return True
    return False


def _rebuild(
    cls: type, saved: bytes, env: bytes | None, settings: dict[str, Any], steps: bytes = b""
) -> Any:
    agent = load_as(cls, io.BytesIO(saved), **settings)
    if steps:
        agent.load_replay_buffer(io.BytesIO(steps))
    if env is not None:
        agent.set_env(unpickle_env(env, agent))
    return agent
