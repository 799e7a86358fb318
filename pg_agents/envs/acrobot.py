"""The two-link arm with a motor at its elbow: Sutton (1996)."""

import math
from typing import Any, ClassVar

import numpy as np
from gymnasium.envs.classic_control import acrobot

from pg_agents.envs.classic import ClassicEnv, wrap_angle
from pg_agents.envs.dynamics import Dynamics, parameter, shaped_like
from pg_agents.jit.numbers import clip

GRAVITY = 9.8


class Acrobot(Dynamics):
    """The state is the shoulder's angle from hanging, the elbow's angle, and their speeds.

    Attributes:
        centre_1: From the shoulder to the first link's centre of mass; likewise `centre_2`.
        nips: Leave out the elbow's centripetal term, as the 1996 paper does.
        probe: A state at which the Runge-Kutta method asks for the derivative, `slope`.
    """

    dt: float
    length_1: float
    mass_1: float
    mass_2: float
    centre_1: float
    centre_2: float
    inertia: float
    max_speed_1: float
    max_speed_2: float
    torques: np.ndarray
    torque_noise: float
    nips: bool
    low: float
    high: float
    probe: np.ndarray
    slope: np.ndarray
    mean_slope: np.ndarray

    def __init__(self) -> None:
        super().__init__(4, 6)
        self.torques = np.zeros(3)
        self.probe, self.slope, self.mean_slope = np.zeros(4), np.zeros(4), np.zeros(4)

    def reset(self) -> None:
        for k in range(4):
            self.state[k] = np.float32(self.uniform(self.low, self.high))  # As Gymnasium rounds.
        self._observe()

    def step(self) -> None:
        state, torque = self.state, self.torques[int(self.action[0])]
        if self.torque_noise > 0.0:
            torque += self.uniform(-self.torque_noise, self.torque_noise)
        self._integrate(torque)
        state[0], state[1] = wrap_angle(state[0]), wrap_angle(state[1])
        state[2] = clip(state[2], -self.max_speed_1, self.max_speed_1)
        state[3] = clip(state[3], -self.max_speed_2, self.max_speed_2)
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
        probe, m1, m2 = self.probe, self.mass_1, self.mass_2
        l1, c1, c2 = self.length_1, self.centre_1, self.centre_2
        sin_1, cos_1, spin_1 = math.sin(probe[0]), math.cos(probe[0]), probe[2]
        sin_2, cos_2, spin_2 = math.sin(probe[1]), math.cos(probe[1]), probe[3]

        coupling = m2 * l1 * c2
        m22 = m2 * c2 * c2 + self.inertia
        m12 = m22 + coupling * cos_2
        m11 = m1 * c1 * c1 + self.inertia + m2 * l1 * l1 + m22 + 2.0 * coupling * cos_2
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

    dt = parameter("dt")
    LINK_LENGTH_1 = parameter("length_1")
    LINK_MASS_1 = parameter("mass_1")
    LINK_MASS_2 = parameter("mass_2")
    LINK_COM_POS_1 = parameter("centre_1")
    LINK_COM_POS_2 = parameter("centre_2")
    LINK_MOI = parameter("inertia")
    MAX_VEL_1 = parameter("max_speed_1")
    MAX_VEL_2 = parameter("max_speed_2")
    AVAIL_TORQUE = parameter("torques", lambda new: shaped_like("AVAIL_TORQUE", new, np.zeros(3)))
    torque_noise_max = parameter("torque_noise")
    book_or_nips = parameter(
        "nips", lambda name: name == "nips", lambda nips: "nips" if nips else "book"
    )

    _PARAMETERS: ClassVar[dict[str, property]] = {
        name: member for name, member in dict(vars()).items() if isinstance(member, property)
    }
    _restated: ClassVar[dict[str, Any]] = {}

    def __init__(self, render_mode: str | None = None) -> None:
        self.dynamics, cls = Acrobot(), type(self)
        # Gymnasium keeps these constants in its class, so users restate them in theirs. That
        # would hide the property, and leave the dynamics unaware.
        for name, member in self._PARAMETERS.items():
            if not isinstance(getattr(cls, name), property):
                cls._restated = cls._restated | {name: getattr(cls, name)}
                setattr(cls, name, member)
            setattr(self, name, cls._restated.get(name, getattr(acrobot.AcrobotEnv, name)))
        super().__init__(self.dynamics, render_mode)
