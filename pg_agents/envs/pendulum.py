"""The swing-up of a uniform rod with a weak motor."""

import math
from typing import Any

from gymnasium.envs.classic_control import pendulum

from pg_agents import checks
from pg_agents.envs.classic import ClassicEnv, wrap_angle
from pg_agents.envs.dynamics import Dynamics, parameter
from pg_agents.jit.numbers import clip


class Pendulum(Dynamics):
    """The state is the angle from upright and the angular speed.

    Attributes:
        g: Gravity. `m` and `l` are the rod's mass and length.
        torque: The latest, for the drawing. NaN at the start of an episode.
    """

    g: float
    m: float
    l: float  # noqa: E741
    dt: float
    max_speed: float
    max_torque: float
    torque: float
    x_init: float
    y_init: float

    def reset(self) -> None:
        self.torque = math.nan
        angle = self.uniform(-self.x_init, self.x_init)
        self._enter(angle, self.uniform(-self.y_init, self.y_init))

    def step(self) -> None:
        angle, spin, length = self.state[0], self.state[1], self.l
        self.torque = torque = clip(self.action[0], -self.max_torque, self.max_torque)
        tilt = wrap_angle(angle)
        self.reward = -(tilt * tilt + 0.1 * spin * spin + 0.001 * torque * torque)

        inertia = self.m * length * length / 3.0
        acceleration = 1.5 * self.g / length * math.sin(angle) + torque / inertia
        spin = clip(spin + self.dt * acceleration, -self.max_speed, self.max_speed)
        self._enter(angle + self.dt * spin, spin)

    def _enter(self, angle: float, spin: float) -> None:
        self.state[0], self.state[1] = angle, spin
        observation = self.observation
        observation[0], observation[1], observation[2] = math.cos(angle), math.sin(angle), spin


class PendulumEnv(ClassicEnv, pendulum.PendulumEnv):
    """Gymnasium's ``Pendulum-v1``, compiled."""

    START = {"x_init": pendulum.DEFAULT_X, "y_init": pendulum.DEFAULT_Y}  # noqa: RUF012

    last_u = parameter(
        "torque", lambda u: math.nan if u is None else u, lambda u: None if math.isnan(u) else u
    )

    def __init__(self, render_mode: str | None = None, g: float = 10.0) -> None:
        super().__init__(Pendulum(2, 3), render_mode, g=checks.number()("g", g))

    def _start_from(self, options: dict[str, Any]) -> dict[str, float]:
        return {name: checks.number()(name, (self.START | options)[name]) for name in self.START}
