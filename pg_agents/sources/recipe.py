"""How an env was made, so that a saved agent can be shown the same task again."""

import ast
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from pg_agents.errors import EnvNotRemakable
from pg_agents.sources import wrapping
from pg_agents.sources.wrapping import ROLES, Role, is_vec_env, layers, single_envs, time_limits

_ENVPOOL_NO_LIMIT = 2**31 - 1
_NOT_OF_THE_TASK = {"num_envs", "render_mode", "vector_kwargs", "vectorization_mode", "wrappers"}


class EnvRecipe(NamedTuple):
    """How the env was made, or the first of a vector of them.

    Attributes:
        kwargs: What ``gym.make`` needs besides the id. None if that is unknown, or is no literal.
        wrappers: The names of those that may change the task, from the outside in.
        monitored: Whether a wrapper reports its episodes.
        withheld: The keywords that were left out of `kwargs` by `without_text`.
    """

    id: str | None = None
    kwargs: dict[str, Any] | None = None
    wrappers: tuple[str, ...] = ()
    time_limited: bool = False
    monitored: bool = False
    withheld: tuple[str, ...] = ()

    def behind_vec_normalize(self) -> "EnvRecipe":
        return self._replace(wrappers=("VecNormalize", *self.wrappers))

    def without_text(self) -> "EnvRecipe":
        """For a file that may be shared: text passed to a user's own env could be a password."""
        if not self.kwargs or _is_gymnasiums_or_ours(self.id):
            return self
        kept = {name: value for name, value in self.kwargs.items() if not _has_text(value)}
        withheld = (*self.withheld, *(name for name in self.kwargs if name not in kept))
        return self._replace(kwargs=kept, withheld=withheld)

    def missing(self, given: Collection[str]) -> str:
        """The names of the withheld keywords that are not among `given`, for a message."""
        return ", ".join(f"{name!r:.100}" for name in self.withheld if name not in given)

    def make(self, **kwargs: Any) -> gym.Env:
        if self.id is None:
            raise EnvNotRemakable("it has no id")
        if self.id not in gym.registry:  # An id from a file must not import a module.
            raise EnvNotRemakable(f"{self.id!r:.200} is not registered", "Import its package first")
        if self.wrappers:
            raise EnvNotRemakable(f"it was {self.id} wrapped in {', '.join(self.wrappers)}")
        if self.kwargs is None:
            raise EnvNotRemakable(f"it was {self.id}, with keywords that could not be recorded")
        if missing := self.missing(kwargs):
            raise EnvNotRemakable(
                f"{self.id} needs {missing}, whose text was not saved",
                "Pass each to make_env as a keyword",
            )
        return gym.make(self.id, **_literal(self.kwargs) | kwargs)


def _is_gymnasiums_or_ours(env_id: str | None) -> bool:
    """Goes by the module of the entry point, since anyone can register any id."""
    spec = gym.registry.get(env_id or "")
    maker = spec and (spec.entry_point or spec.vector_entry_point)
    module = maker if isinstance(maker, str) else getattr(maker, "__module__", "")
    return str(module).startswith(("gymnasium.", "pg_agents."))


def _has_text(value: Any) -> bool:
    if isinstance(value, dict):
        return _has_text(list(value.items()))
    if isinstance(value, list | tuple | set):
        return any(map(_has_text, value))
    return isinstance(value, str | bytes)


def recipe_of(env: Any) -> EnvRecipe:
    *wrappers, core = layers(env)
    first = next(iter(single_envs(env)), None)
    if first is not None and first is not env:
        *inner, core = layers(first)
        wrappers += inner
    normalizer = wrapping.find_vec_normalize(env)  # It may be of a subclass.
    names = ["VecNormalize" if one is normalizer else type(one).__name__ for one in wrappers]
    is_pool = wrapping.comes_from(core, "envpool")
    spec = None if is_pool else vars(core).get("spec")  # A pool's is not Gymnasium's.
    env_id = getattr(spec, "id", None)
    if first is not None:
        limit = min((timer._max_episode_steps for timer in time_limits(first)), default=None)
    elif is_pool:
        limit = core.config["max_episode_steps"]
        limit = limit if limit < _ENVPOOL_NO_LIMIT else None
    else:
        limit = spec and spec.kwargs.get("max_episode_steps", spec.max_episode_steps)
        if is_vec_env(core) or isinstance(core, gym.vector.AsyncVectorEnv):
            remote_names, remote_id = _ask_workers(core)
            names, env_id = names + remote_names, env_id or remote_id
    registered = gym.registry.get(env_id or "")
    expected = {name for name, role in ROLES.items() if role is not Role.SCALES_REWARDS}
    expected |= {wrapper.name for wrapper in getattr(registered, "additional_wrappers", ())}
    roles = set(map(ROLES.get, names))
    return EnvRecipe(
        env_id,
        _changed_kwargs(spec, registered, limit) if spec and registered else None,
        tuple(name for name in names if name not in expected),
        (limit or 0) > 0 or any(name.endswith("TimeLimit") for name in names),
        Role.REPORTS_EPISODES in roles,
    )


def _ask_workers(env: Any) -> tuple[list[str], str | None]:
    """The wrappers and the id, from Gymnasium's ``<TimeLimit<CartPoleEnv<CartPole-v1>>>``.

    Asking for `spec` is not safe: it may hold a lambda, and a worker that cannot pickle its
    answer dies.
    """
    try:
        text = str((env.env_method if is_vec_env(env) else env.call)("__str__")[0])
    except (AttributeError, LookupError, NotImplementedError, TypeError):  # A VecEnv need not say.
        return [], None
    # An env's own __str__ may hold any text, so only what has the form of a name is kept.
    *names, last = text.strip("<>").split("<")
    if not all(map(str.isidentifier, names)):
        return [], None
    is_id = last in gym.registry or re.fullmatch(r"[\w/.-]+-v\d+", last)
    return names if last.endswith(" instance") else names[:-1], last if is_id else None


def _changed_kwargs(spec: Any, registered: Any, limit: int | None) -> dict[str, Any] | None:
    usual = registered.kwargs | {"max_episode_steps": registered.max_episode_steps or -1}
    given = spec.kwargs | {"max_episode_steps": int(limit or -1)}
    with np.printoptions(threshold=2**62, floatmode="unique"):  # Or large arrays look alike.
        changed = {
            name: value
            for name, value in given.items()
            if name not in _NOT_OF_THE_TASK
            and (name not in usual or repr(value) != repr(usual[name]))
        }
    try:
        return _literal(changed)
    except (SyntaxError, TypeError, ValueError):
        return None


def _literal(value: Any) -> Any:
    """A copy that a checkpoint can hold, with tuples, sets and keys of any type as they are."""
    with np.printoptions(legacy="1.25"):  # Which writes NumPy's numbers as Python's.
        return ast.literal_eval(repr(value))
