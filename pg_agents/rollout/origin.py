"""How an env was made, so that a saved agent can be shown the same task again."""

import json
import re
from typing import Any, NamedTuple

import gymnasium as gym

from pg_agents.rollout.wrapping import is_vec_env, layers, single_envs, time_limits

# These leave the task as it is, apart from a time limit, which is among the keywords.
_NEUTRAL_WRAPPERS = {
    "DictInfoToList",
    "HumanRendering",
    "Monitor",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "PatchedTimeLimit",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
    "VecCheckNan",
    "VecMonitor",
    "VecVideoRecorder",
}
_NOT_OF_THE_TASK = {"num_envs", "render_mode", "vector_kwargs", "vectorization_mode", "wrappers"}


class Origin(NamedTuple):
    """The env, or the first of many.

    Attributes:
        kwargs: What ``gym.make`` needs besides the id. None if that is unknown, or is not JSON.
        wrappers: The names of those that may change the task, from the outside in.
    """

    id: str | None
    kwargs: dict[str, Any] | None
    wrappers: list[str]
    time_limited: bool


def origin_of(env: Any) -> Origin:
    *wrappers, core = layers(env)
    first = next(iter(single_envs(env)), None)
    if first is not None and first is not env:
        *inner, core = layers(first)
        wrappers += inner
    names = [type(wrapper).__name__ for wrapper in wrappers]
    spec = vars(core).get("spec")
    env_id = getattr(spec, "id", None)
    if first is not None:
        limit = min((timer._max_episode_steps for timer in time_limits(first)), default=None)
    else:
        limit = spec and spec.kwargs.get("max_episode_steps", spec.max_episode_steps)
        if is_vec_env(core) or isinstance(core, gym.vector.AsyncVectorEnv):
            remote_names, remote_id = _ask_workers(core)
            names, env_id = names + remote_names, env_id or remote_id
    registered = gym.registry.get(env_id or "")
    expected = _NEUTRAL_WRAPPERS | {w.name for w in getattr(registered, "additional_wrappers", ())}
    return Origin(
        env_id,
        _changed_kwargs(spec, registered, limit) if spec and registered else None,
        [name for name in names if name not in expected],
        (limit or 0) > 0 or any(name.endswith("TimeLimit") for name in names),
    )


def _ask_workers(env: Any) -> tuple[list[str], str | None]:
    """The wrappers and the id, out of a text such as ``<TimeLimit<CartPoleEnv<CartPole-v1>>>``.

    A worker dies if its answer does not pickle, and a spec can hold a lambda.
    """
    try:
        text = str((env.env_method if is_vec_env(env) else env.call)("__str__")[0])
    except (AttributeError, LookupError, NotImplementedError, TypeError):  # A VecEnv need not say.
        return [], None
    match = re.fullmatch(r"((?:<\w+)*)<\w+(?:<([^<>]+)>| instance)>+", text)
    return (match[1].split("<")[1:], match[2]) if match else ([], None)


def _changed_kwargs(spec: Any, registered: Any, limit: int | None) -> dict[str, Any] | None:
    usual = registered.kwargs | {"max_episode_steps": registered.max_episode_steps or -1}
    given = spec.kwargs | {"max_episode_steps": int(limit or -1)}
    changed = {
        name: value
        for name, value in given.items()
        if name not in _NOT_OF_THE_TASK and (name not in usual or repr(value) != repr(usual[name]))
    }
    try:
        return json.loads(json.dumps(changed, allow_nan=False))
    except (TypeError, ValueError):
        return None
