"""Envs of any size whose own step costs next to nothing, so that the agent's cost shows."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Replay(gym.Env):
    """Goes round a few observations, with two actions. `length=None` never ends an episode."""

    def __init__(self, observation_space: gym.Space, length: int | None = 200) -> None:
        self.observation_space, self.action_space = observation_space, spaces.Discrete(2)
        observation_space.seed(0)
        self.observations = [observation_space.sample() for _ in range(251)]
        self.length, self.steps, self.elapsed = length, 0, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.elapsed = 0
        return self.observations[self.steps % 251], {}

    def step(self, action: Any) -> Any:
        self.steps, self.elapsed = self.steps + 1, self.elapsed + 1
        reward = float(action == self.steps % 2)
        return self.observations[self.steps % 251], reward, self.elapsed == self.length, False, {}


def box(size: int) -> spaces.Box:
    return spaces.Box(-1, 1, (size,), np.float32)


def mixed() -> spaces.Dict:
    return spaces.Dict(position=box(8), mode=spaces.Discrete(5), switches=spaces.MultiBinary(6))
