"""Looking through the wrappers of Gymnasium's and SB3's envs."""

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


def find_vec_normalize(env: Any) -> Any:
    """The `VecNormalize` among an SB3 env's wrappers, or None."""
    found = (layer for layer in layers(env) if is_vec_env(layer) and "norm_reward" in vars(layer))
    return next(found, None)
