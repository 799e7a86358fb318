"""The car that must back away from its goal: Moore (1990); Sutton and Barto, Example 10.1."""

import functools
import math

import numpy as np
from gymnasium.envs.classic_control import continuous_mountain_car, mountain_car

from pg_agents import checks
from pg_agents.envs.classic import ClassicEnv
from pg_agents.envs.dynamics import Dynamics, parameter
from pg_agents.jit.numbers import clip


class Car(Dynamics):
    """The state is the position and the velocity. The hill's slope is cos(3 position)."""

    min_position: float
    max_position: float
    max_speed: float
    goal_position: float
    goal_speed: float
    gravity: float
    low: float
    high: float

    def reset(self) -> None:
        self._enter(self.uniform(self.low, self.high), 0.0)

    def drive(self, push: float) -> None:
        acceleration = push - self.gravity * math.cos(3.0 * self.state[0])
        velocity = clip(self.state[1] + acceleration, -self.max_speed, self.max_speed)
        position = clip(self.state[0] + velocity, self.min_position, self.max_position)
        if position == self.min_position and velocity < 0.0:
            velocity = 0.0
        self.terminated = position >= self.goal_position and velocity >= self.goal_speed
        self._enter(position, velocity)

    def _enter(self, position: float, velocity: float) -> None:
        self.state[0] = self.observation[0] = position
        self.state[1] = self.observation[1] = velocity


class MountainCar(Car):
    force: float

    def step(self) -> None:
        self.drive((self.action[0] - 1.0) * self.force)
        self.reward = -1.0


class MountainCarContinuous(Car):
    power: float
    min_action: float
    max_action: float

    def step(self) -> None:
        action = self.action[0]
        self.drive(clip(action, self.min_action, self.max_action) * self.power)
        self.reward = (100.0 if self.terminated else 0.0) - 0.1 * (action * action)
        for k in range(2):
            self.state[k] = np.float32(self.state[k])  # Gymnasium keeps this state in float32.


class CarEnv(ClassicEnv):
    START = {"low": -0.6, "high": -0.4}  # noqa: RUF012

    goal_velocity = parameter("goal_speed", functools.partial(checks.number(), "goal_velocity"))


class MountainCarEnv(CarEnv, mountain_car.MountainCarEnv):
    """Gymnasium's ``MountainCar-v0``, compiled."""

    def __init__(self, render_mode: str | None = None, goal_velocity: float = 0) -> None:
        super().__init__(MountainCar(2, 2), render_mode, goal_velocity=goal_velocity)


class MountainCarContinuousEnv(CarEnv, continuous_mountain_car.Continuous_MountainCarEnv):
    """Gymnasium's ``MountainCarContinuous-v0``, compiled."""

    gravity = 0.0025  # Gymnasium's has no attribute for it.

    def __init__(self, render_mode: str | None = None, goal_velocity: float = 0) -> None:
        super().__init__(MountainCarContinuous(2, 2), render_mode, goal_velocity=goal_velocity)
