"""Small tasks, and harmless changes to tasks, each of which isolates one difficulty."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward

CARTPOLE = "pg_agents/CartPole-v1"


class Questions(gym.Env):
    """Twenty unrelated steps. Each shows two numbers, and `reward(first number, action)` pays."""

    def __init__(self, reward: Callable[[float, Any], Any], action_space: gym.Space) -> None:
        self.observation_space, self.action_space = Box(-1, 1, (2,)), action_space
        self.reward = reward

    def _ask(self) -> np.ndarray:
        self.shown = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.shown

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.left = 20
        return self._ask(), {}

    def step(self, action: Any) -> Any:
        reward = float(self.reward(float(self.shown[0]), action))
        self.left -= 1
        return self._ask(), reward, False, self.left == 0, {}


def signs(offset: float = 0.0, scale: float = 1.0) -> gym.Env:
    """Name the sign of the first number."""
    return Questions(lambda x, action: offset + scale * (action == (x > 0)), Discrete(2))


def signs_with_a_trap(penalty: float) -> gym.Env:
    return Questions(lambda x, action: -penalty if action == 2 else action == (x > 0), Discrete(3))


def aiming() -> gym.Env:
    """Come within 0.5 of the first number."""
    return Questions(lambda x, action: abs(action[0] - x) < 0.5, Box(-1, 1, (1,)))


def tracking(low: float, high: float, middle: float, width: float) -> gym.Env:
    """The best action is `middle`, plus `width` times the first number."""
    return Questions(lambda x, action: -abs((action[0] - middle) / width - x), Box(low, high, (1,)))


def seen_as(env: gym.Env, convert: Callable[[np.ndarray], np.ndarray]) -> gym.Env:
    shape = convert(env.observation_space.sample()).shape
    return TransformObservation(env, convert, Box(-np.inf, np.inf, shape))


def with_constants(drift: float) -> gym.Env:
    constants = np.float32(1 + drift) * np.array([9.8, 1.0, 0.1, 0.5], np.float32)
    return seen_as(gym.make(CARTPOLE), lambda obs: np.concatenate([obs, constants]))


def _once(when: int, odd: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A function that changes only the value of its call number `when`."""
    calls = 0

    def change(value: Any) -> Any:
        nonlocal calls
        calls += 1
        return odd(value) if calls == when else value

    return change


def with_a_marker(when: int) -> gym.Env:
    marked = _once(when, lambda obs: np.full_like(obs, -9999))
    return TransformObservation(gym.make(CARTPOLE), marked, Box(-np.inf, np.inf, (4,)))


def with_an_enormous_reward() -> gym.Env:
    return TransformReward(gym.make(CARTPOLE), _once(50, lambda reward: -1e9))


def with_actions(env_id: str, spare: int = 0, unit: float = 1.0) -> gym.Env:
    """The env's one real action, in another `unit` or beside `spare` ones that do nothing."""
    env = gym.make(env_id)
    bound = float(env.action_space.high[0]) / unit  # type: ignore[attr-defined]
    return TransformAction(env, lambda action: action[:1] * unit, Box(-bound, bound, (1 + spare,)))
