"""Looking through the wrappers that an agent's factory has put around an env."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from pg_agents.training.sources import is_vec_env


def chain(env: Any) -> list[Any]:
    """`env` and what it wraps, down to one plain env or to the holder of many."""
    if is_vec_env(env):
        inner = vars(env).get("venv")
    else:
        inner = env.env if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper) else None
    return [env] if inner is None else [env, *chain(inner)]


def members(env: Any) -> list[gym.Env]:
    """A vector env's own list of its envs. It is empty where they are in other processes."""
    return [] if isinstance(env, gym.Env) else vars(chain(env)[-1]).get("envs", [])


def all_layers(env: Any) -> Iterator[Any]:
    for one in env, *members(env):
        yield from chain(one)


def freeze_statistics(env: Any) -> None:
    """Stop SB3's and Gymnasium's scaling wrappers from adapting, as they would in use."""
    for layer in all_layers(env):
        if is_vec_env(layer) and "norm_reward" in vars(layer):
            layer.training = False
        elif hasattr(type(layer), "update_running_mean"):
            layer.update_running_mean = False


class _Tally(gym.Wrapper):
    def reset(self, **options: Any) -> Any:
        self.total, self.length = 0.0, 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.total, self.length = self.total + result[1], self.length + 1
        return result


class RawReturns(gym.Wrapper):
    """Reports each return as Monitor does, but from below any wrappers that change the rewards.

    Args:
        own_layers: How many of the innermost layers are the task itself.
    """

    def __init__(self, env: gym.Env, own_layers: int) -> None:
        added = chain(env)[:-own_layers]
        if added:
            self.tally = added[-1].env = _Tally(added[-1].env)
        else:
            self.tally = env = _Tally(env)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            report = {"r": float(self.tally.total), "l": self.tally.length}
            info = {**info, "episode": {**info.get("episode", {}), **report}}
        return observation, reward, terminated, truncated, info
