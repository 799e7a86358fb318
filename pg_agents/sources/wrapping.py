"""Looking through the wrappers of Gymnasium's and SB3's envs."""

import contextlib
import enum
import itertools
from collections.abc import Iterator
from typing import Any, TypeGuard

import gymnasium as gym

from pg_agents.envs.dynamics import CompiledEnv
from pg_agents.sources.endings import without_keeper


class Role(enum.Enum):
    """What a wrapper does that leaves observations and actions as they are."""

    CHECKS = enum.auto()
    LIMITS_TIME = enum.auto()
    REPORTS_EPISODES = enum.auto()
    WATCHES = enum.auto()
    SCALES_REWARDS = enum.auto()


# By name: SB3 need not be imported, and importing RL Zoo replaces Gymnasium's TimeLimit.
_PACKAGES = {"gymnasium", "pg_agents", "rl_zoo3", "stable_baselines3"}
ROLES = {
    name: role
    for role, names in {
        Role.CHECKS: "OrderEnforcing PassiveEnvChecker",
        Role.LIMITS_TIME: "PatchedTimeLimit TimeLimit",
        Role.REPORTS_EPISODES: "Monitor RecordEpisodeStatistics TrainingMonitor VecMonitor",
        Role.WATCHES: "DictInfoToList HumanRendering RecordVideo RenderCollection "
        "VecCheckNan VecVideoRecorder",
        Role.SCALES_REWARDS: "NormalizeReward",
    }.items()
    for name in names.split()
}


def role_of(wrapper: type) -> Role | None:
    """None for any wrapper that we do not know, a subclass of a known one too."""
    known = wrapper.__module__.partition(".")[0] in _PACKAGES
    return ROLES.get(wrapper.__name__) if known else None


def is_vec_env(env: Any) -> bool:
    """Whether this is an SB3 `VecEnv`, without importing SB3."""
    return not isinstance(env, gym.Env | gym.vector.VectorEnv | type) and hasattr(env, "env_method")


def is_single_env(env: Any) -> TypeGuard[gym.Env]:
    """EnvPool's vector envs extend `gym.Env` too."""
    return isinstance(env, gym.Env) and not isinstance(env, gym.vector.VectorEnv)


def comes_from(env: Any, package: str) -> bool:
    """Whether its class is that package's, or extends one that is."""
    return any(base.__module__.partition(".")[0] == package for base in type(env).__mro__)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and last the env that they wrap."""
    env = without_keeper(env)
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        return [env, *layers(env.env)]
    if is_vec_env(env) and "venv" in vars(env):
        return [env, *layers(env.venv)]
    return [env]


def single_envs(env: Any) -> list[gym.Env]:
    """The env itself, or those of a vector env that steps them one by one in this process."""
    return [env] if is_single_env(env) else vars(layers(env)[-1]).get("envs", [])


def envs_have(vec_env: Any, name: str) -> bool:
    """Whether the envs of an SB3 `VecEnv` have an attribute. SuperSuit's cannot be asked."""
    return hasattr(layers(vec_env)[-1], "has_attr") and vec_env.has_attr(name)


def time_limits(env: Any) -> list[Any]:
    """The wrappers that limit episodes, and each `FunctionEnv` that limits its own."""
    return [
        layer
        for one in single_envs(env)
        for layer in layers(one)
        if role_of(type(layer)) is Role.LIMITS_TIME
        or (isinstance(layer, CompiledEnv) and vars(layer).get("_max_episode_steps"))
    ]


def overlap(first: Any, second: Any) -> bool:
    """Whether stepping one env moves the other, because they wrap something in common."""

    def cores(env: Any) -> set[int]:
        return {id(layers(one)[-1]) for one in single_envs(env) or [env]}

    return not cores(first).isdisjoint(cores(second))


def find_vec_normalize(env: Any) -> Any:
    """The `VecNormalize` among an SB3 env's wrappers, or None."""
    found = (layer for layer in layers(env) if is_vec_env(layer) and "norm_reward" in vars(layer))
    return next(found, None)


@contextlib.contextmanager
def frozen_statistics(env: Any) -> Iterator[None]:
    """Keep scaling wrappers from adapting, and Gymnasium's from scaling rewards."""
    with contextlib.ExitStack() as stack:
        inner = (one for one in single_envs(env) if one is not env)
        for layer in itertools.chain(layers(env), *map(layers, inner)):
            scales = Role.SCALES_REWARDS in map(role_of, type(layer).__mro__)
            if scales and "step" not in vars(layer):
                stack.callback(delattr, layer, "step")
                layer.step = layer.env.step
            elif hasattr(type(layer), "update_running_mean"):
                stack.callback(setattr, layer, "update_running_mean", layer.update_running_mean)
                layer.update_running_mean = False
        if normalizer := find_vec_normalize(env):
            stack.callback(setattr, normalizer, "training", normalizer.training)
            stack.callback(setattr, normalizer, "returns", normalizer.returns.copy())
            normalizer.training = False
        yield
