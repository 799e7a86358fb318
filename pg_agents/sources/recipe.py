"""How an env was made, so that a saved agent can be shown the same task again."""

import ast
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from pg_agents.errors import EnvNotRemakable
from pg_agents.sources.wrapping import (
    ROLES,
    Role,
    find_vec_normalize,
    is_envpool,
    is_vec_env,
    layers,
    single_envs,
    time_limits,
)

_ENVPOOL_NO_LIMIT = 2**31 - 1
_NOT_OF_THE_TASK = {"num_envs", "render_mode", "vector_kwargs", "vectorization_mode", "wrappers"}


class EnvRecipe(NamedTuple):
    """The env, or the first of many.

    Attributes:
        kwargs: What ``gym.make`` needs besides the id. None if that is unknown, or is no literal.
        wrappers: The names of those that may change the task, from the outside in.
        monitored: Whether a wrapper reports its episodes.
    """

    id: str | None = None
    kwargs: dict[str, Any] | None = None
    wrappers: tuple[str, ...] = ()
    time_limited: bool = False
    monitored: bool = False

    def behind_vec_normalize(self) -> "EnvRecipe":
        return self._replace(wrappers=("VecNormalize", *self.wrappers))

    def make(self, **kwargs: Any) -> gym.Env:
        if self.id is None:
            raise EnvNotRemakable("it has no id")
        if self.id not in gym.registry:  # An id from a file must not import a module.
            raise EnvNotRemakable(f"{self.id!r:.200} is not registered", "Import its package first")
        if self.wrappers:
            raise EnvNotRemakable(f"it was {self.id} wrapped in {', '.join(self.wrappers)}")
        if self.kwargs is None:
            raise EnvNotRemakable(f"it was {self.id}, with keywords that could not be recorded")
        return gym.make(self.id, **_literal(self.kwargs) | kwargs)


def recipe_of(env: Any) -> EnvRecipe:
    *wrappers, core = layers(env)
    first = next(iter(single_envs(env)), None)
    if first is not None and first is not env:
        *inner, core = layers(first)
        wrappers += inner
    normalizer = find_vec_normalize(env)  # It may be of a subclass.
    names = ["VecNormalize" if one is normalizer else type(one).__name__ for one in wrappers]
    spec = None if is_envpool(core) else vars(core).get("spec")  # A pool's is not Gymnasium's.
    env_id = getattr(spec, "id", None)
    if first is not None:
        limit = min((timer._max_episode_steps for timer in time_limits(first)), default=None)
    elif is_envpool(core):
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

    No other question is safe: a worker dies if its answer does not pickle, as a spec may not.
    """
    try:
        text = str((env.env_method if is_vec_env(env) else env.call)("__str__")[0])
    except (AttributeError, LookupError, NotImplementedError, TypeError):  # A VecEnv need not say.
        return [], None
    *names, last = text.strip("<>").split("<")
    if last.endswith(" instance"):
        return names, None
    return (names[:-1], last) if names and all(map(str.isidentifier, names)) else ([], None)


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
