"""Looking through the wrappers of Gymnasium's and SB3's envs."""

import contextlib
import copy
import enum
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

import gymnasium as gym
import numpy as np

from pg_agents.envs.dynamics import CompiledEnv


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
        Role.WATCHES: "DictInfoToList HumanRendering RawReturns RecordVideo RenderCollection "
        "VecCheckNan VecVideoRecorder _Tally",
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


def is_envpool(env: Any) -> bool:
    return any(base.__module__.startswith("envpool.") for base in type(env).__mro__)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and last the env that they wrap."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        return [env, *layers(env.env)]
    if is_vec_env(env) and "venv" in vars(env):
        return [env, *layers(env.venv)]
    return [env]


def single_envs(env: Any) -> list[gym.Env]:
    """The env itself, or those of a vector env that steps them one by one in this process."""
    return [env] if is_single_env(env) else vars(layers(env)[-1]).get("envs", [])


def all_layers(env: Any) -> list[Any]:
    """Those of `env`, and of each env inside it that is within reach."""
    return [
        layer
        for one in {id(e): e for e in (env, *single_envs(env))}.values()
        for layer in layers(one)
    ]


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
        for layer in all_layers(env):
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


def restart_vector_statistics(env: gym.vector.VectorEnv) -> None:
    """After a step of a vector env that resets within the step, count new episodes from zero.

    In an older Gymnasium, `RecordEpisodeStatistics` takes the next step for a reset, and skips it.
    """
    for layer in layers(env):
        if isinstance(layer, gym.wrappers.vector.RecordEpisodeStatistics):
            ended, layer.prev_dones = layer.prev_dones, np.zeros_like(layer.prev_dones)
            layer.episode_returns[ended] = layer.episode_lengths[ended] = 0
            layer.episode_start_times[ended] = time.perf_counter()


class _StandIn(gym.Wrapper):
    def __init__(self, index: int, env: gym.Env, on_cut: Any, owed: Any) -> None:
        super().__init__(env)
        self.index, self.on_cut, self.owed = index, on_cut, owed
        self.last: Any = None

    def step(self, action: Any) -> Any:
        if self.last is not None and self.owed is not None and not self.owed[self.index]:
            return self.last, 0.0, False, False, {}
        result = self.env.step(action)
        if not (result[2] or result[3]):
            self.last = result[0]
            return result
        if not result[2]:
            self.on_cut(self.index, self.env)
        return copy.deepcopy(result[0]), *result[1:]


def careful_step(
    env: Any, on_cut: Callable[[int, gym.Env], None], owed: Any = None
) -> Callable[[Any], Any]:
    """The `step` of a vector env that resets within the step.

    Both libraries keep an episode's last observation without copying it, so an env that reuses its
    array overwrites it in `reset`. Where the envs are in reach, copying ones stand in for them,
    but only inside the library's own method: wrappers and subclasses see the real ones.

    Args:
        on_cut: Called for such an env as it is truncated, before it is reset.
        owed: A count for each env. One whose count is 0 is left standing, since nobody needs it.
    """
    holder = layers(env)[-1]
    name = "step_wait" if is_vec_env(holder) else "step"
    method = getattr(holder, name, None)
    library_methods = "DummyVecEnv.step_wait", "SyncVectorEnv.step"
    if getattr(method, "__qualname__", None) not in library_methods:
        return env.step
    wrapped: list[gym.Env] = []
    stand_ins: list[gym.Env] = []

    def with_stand_ins(*arguments: Any) -> Any:
        envs = holder.envs
        if envs != wrapped:
            wrapped[:] = envs
            stand_ins[:] = [_StandIn(*pair, on_cut, owed) for pair in enumerate(envs)]
        try:
            holder.envs = stand_ins
            return method(*arguments)  # type: ignore[misc]
        finally:
            holder.envs = envs

    def step(actions: Any) -> Any:
        try:
            setattr(holder, name, with_stand_ins)
            return env.step(actions)
        finally:
            delattr(holder, name)

    return step
