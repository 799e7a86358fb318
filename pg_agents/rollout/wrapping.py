"""Looking through the wrappers of Gymnasium's and SB3's envs."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym

# By name, because importing RL Zoo replaces Gymnasium's class with its own for the whole process.
_TIME_LIMITS = {
    ("gymnasium.wrappers.common", "TimeLimit"),
    ("rl_zoo3.gym_patches", "PatchedTimeLimit"),
}


def is_vec_env(env: Any) -> bool:
    """Whether this is an SB3 `VecEnv`, without importing SB3."""
    return not isinstance(env, gym.Env | gym.vector.VectorEnv | type) and hasattr(env, "env_method")


def is_time_limit(layer: Any) -> bool:
    return (type(layer).__module__, type(layer).__name__) in _TIME_LIMITS


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and last the env that they wrap."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        return [env, *layers(env.env)]
    if is_vec_env(env) and "venv" in vars(env):
        return [env, *layers(env.venv)]
    return [env]


def single_envs(env: Any) -> list[gym.Env]:
    """The env itself, or those of a vector env that steps them one by one in this process."""
    return [env] if isinstance(env, gym.Env) else vars(layers(env)[-1]).get("envs", [])


def time_limits(env: Any) -> list[Any]:
    return [layer for one in single_envs(env) for layer in layers(one) if is_time_limit(layer)]


def overlap(first: Any, second: Any) -> bool:
    """Whether stepping one env moves the other, because they wrap something in common."""

    def cores(env: Any) -> set[int]:
        return {id(layers(one)[-1]) for one in single_envs(env) or [env]}

    return not cores(first).isdisjoint(cores(second))


class _CopiesLastObservation(gym.Wrapper):
    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        return (copy.deepcopy(result[0]), *result[1:]) if result[2] or result[3] else result


def careful_step(env: Any) -> Callable[[Any], Any]:
    """The `step` of a vector env that resets within the step.

    Both libraries keep an episode's last observation without copying it, so an env that reuses its
    array overwrites it in `reset`. Where the envs are in reach, copying ones stand in for the step.
    """
    holder = layers(env)[-1]
    if type(holder).__name__ not in ("DummyVecEnv", "SyncVectorEnv"):
        return env.step
    wrapped: list[gym.Env] = []
    stand_ins: list[gym.Env] = []

    def step(actions: Any) -> Any:
        envs = holder.envs
        if envs != wrapped:
            wrapped[:], stand_ins[:] = envs, map(_CopiesLastObservation, envs)
        try:
            holder.envs = stand_ins
            return env.step(actions)
        finally:
            holder.envs = envs

    return step


def find_vec_normalize(env: Any) -> Any:
    """The `VecNormalize` among an SB3 env's wrappers, or None."""
    found = (layer for layer in layers(env) if is_vec_env(layer) and "norm_reward" in vars(layer))
    return next(found, None)
