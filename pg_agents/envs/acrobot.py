"""The two-link arm with a motor at its elbow: Sutton (1996)."""

import math

import numpy as np
from gymnasium.envs.classic_control import acrobot

from pg_agents.envs.classic import ClassicEnv, wrap_angle
from pg_agents.envs.dynamics import Dynamics
from pg_agents.jit.numbers import clip

GRAVITY = 9.8


class Acrobot(Dynamics):
    """The state is the shoulder's angle from hanging, the elbow's angle, and their speeds.

    Attributes:
        LINK_COM_POS_1: From the shoulder to the first link's centre of mass; likewise for link 2.
        LINK_MOI: Each link's moment of inertia.
        nips: Leave out the elbow's centripetal term, as the 1996 paper does.
        probe: A state at which the Runge-Kutta method asks for the derivative, `slope`.
    """

    dt: float
    LINK_LENGTH_1: float
    LINK_MASS_1: float
    LINK_MASS_2: float
    LINK_COM_POS_1: float
    LINK_COM_POS_2: float
    LINK_MOI: float
    MAX_VEL_1: float
    MAX_VEL_2: float
    AVAIL_TORQUE: np.ndarray
    torque_noise_max: float
    nips: bool
    low: float
    high: float
    probe: np.ndarray
    slope: np.ndarray
    mean_slope: np.ndarray

    def __init__(self) -> None:
        super().__init__(4, 6)
        self.AVAIL_TORQUE = np.zeros(3)
        self.probe, self.slope, self.mean_slope = np.zeros(4), np.zeros(4), np.zeros(4)

    def reset(self) -> None:
        for k in range(4):
            self.state[k] = np.float32(self.uniform(self.low, self.high))  # As Gymnasium rounds.
        self._observe()

    def step(self) -> None:
        state, torque = self.state, self.AVAIL_TORQUE[int(self.action[0])]
        if self.torque_noise_max > 0.0:
            torque += self.uniform(-self.torque_noise_max, self.torque_noise_max)
        self._integrate(torque)
        state[0], state[1] = wrap_angle(state[0]), wrap_angle(state[1])
        state[2] = clip(state[2], -self.MAX_VEL_1, self.MAX_VEL_1)
        state[3] = clip(state[3], -self.MAX_VEL_2, self.MAX_VEL_2)
        self.terminated = self._observe() > 1.0
        self.reward = 0.0 if self.terminated else -1.0

    def _integrate(self, torque: float) -> None:
        """One step of the classical fourth-order Runge-Kutta method."""
        for k in range(4):
            self.probe[k], self.mean_slope[k] = self.state[k], 0.0
        for stage in range(4):
            self._differentiate(torque)
            weight = 1.0 / 3.0 if 0 < stage < 3 else 1.0 / 6.0
            reach = 0.5 * self.dt if stage < 2 else self.dt
            for k in range(4):
                self.mean_slope[k] += weight * self.slope[k]
                self.probe[k] = self.state[k] + reach * self.slope[k]
        for k in range(4):
            self.state[k] += self.dt * self.mean_slope[k]

    def _differentiate(self, torque: float) -> None:
        """Solve M (acceleration) + (forces) = (0, torque), where M is the 2 x 2 mass matrix."""
        probe, m1, m2 = self.probe, self.LINK_MASS_1, self.LINK_MASS_2
        l1, c1, c2 = self.LINK_LENGTH_1, self.LINK_COM_POS_1, self.LINK_COM_POS_2
        sin_1, cos_1, spin_1 = math.sin(probe[0]), math.cos(probe[0]), probe[2]
        sin_2, cos_2, spin_2 = math.sin(probe[1]), math.cos(probe[1]), probe[3]

        coupling = m2 * l1 * c2
        m22 = m2 * c2 * c2 + self.LINK_MOI
        m12 = m22 + coupling * cos_2
        m11 = m1 * c1 * c1 + self.LINK_MOI + m2 * l1 * l1 + m22 + 2.0 * coupling * cos_2
        weight_2 = m2 * c2 * GRAVITY * (sin_1 * cos_2 + cos_1 * sin_2)
        weight_1 = (m1 * c1 + m2 * l1) * GRAVITY * sin_1 + weight_2
        forces_1 = weight_1 - coupling * sin_2 * spin_2 * (spin_2 + 2.0 * spin_1)
        forces_2 = weight_2 + (0.0 if self.nips else coupling * sin_2 * spin_1 * spin_1)

        acceleration_2 = (torque - forces_2 + m12 / m11 * forces_1) / (m22 - m12 * m12 / m11)
        self.slope[0], self.slope[1] = spin_1, spin_2
        self.slope[2], self.slope[3] = -(m12 * acceleration_2 + forces_1) / m11, acceleration_2

    def _observe(self) -> float:
        """Fill in the observation, and return the height of the tip for links of length 1."""
        state, observation = self.state, self.observation
        sin_1, cos_1 = math.sin(state[0]), math.cos(state[0])
        sin_2, cos_2 = math.sin(state[1]), math.cos(state[1])
        observation[0], observation[1], observation[2], observation[3] = cos_1, sin_1, cos_2, sin_2
        observation[4], observation[5] = state[2], state[3]
        return -cos_1 - (cos_1 * cos_2 - sin_1 * sin_2)


class AcrobotEnv(ClassicEnv, acrobot.AcrobotEnv):
    """Gymnasium's ``Acrobot-v1``, compiled."""

    START = {"low": -0.1, "high": 0.1}  # noqa: RUF012
    WORDS = {"book_or_nips": "nips"}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(Acrobot(), render_mode)
