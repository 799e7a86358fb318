"""The task's own returns, whatever an agent's wrappers do to the rewards."""

from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.rollout.wrapping import layers


class _Tally(gym.Wrapper):
    def reset(self, **options: Any) -> Any:
        self.total, self.length = np.float64(0), 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        self.total, self.length = self.total + result[1], self.length + 1
        return result


class RawReturns(gym.Wrapper):
    """Reports each return as Monitor does, but from below any wrappers that change the rewards.

    Args:
        task: A copy of the env as ``gym.make`` gives it. Its wrappers are part of the task.
    """

    def __init__(self, env: gym.Env, task: gym.Env) -> None:
        own = {type(layer) for layer in layers(task)}
        added = [layer for layer in layers(env)[:-1] if type(layer) not in own]
        if added:
            self.tally = added[-1].env = _Tally(added[-1].env)
        else:
            self.tally = env = _Tally(env)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            report = {"r": np.asarray(self.tally.total).item(), "l": self.tally.length}
            info = {**info, "episode": {**info.get("episode", {}), **report}}
        return observation, reward, terminated, truncated, info
