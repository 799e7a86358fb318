"""CartPole: Barto, Sutton and Anderson (1983), without friction."""

import math

from gymnasium.envs.classic_control import cartpole

from pg_agents import checks
from pg_agents.envs.classic import ClassicEnv
from pg_agents.envs.dynamics import Dynamics, parameter

UPRIGHT = -1  # In place of the steps since the pole fell.


class CartPole(Dynamics):
    """The state is the cart's position and speed, then the pole's angle and angular speed."""

    gravity: float
    masspole: float
    total_mass: float
    length: float
    polemass_length: float
    force_mag: float
    tau: float
    x_threshold: float
    theta_threshold_radians: float
    euler: bool
    _sutton_barto_reward: bool
    steps_fallen: int
    low: float
    high: float

    def reset(self) -> None:
        self.steps_fallen = UPRIGHT
        for k in range(4):
            self.state[k] = self.observation[k] = self.uniform(self.low, self.high)

    def step(self) -> None:
        state, tau, mass, moment = self.state, self.tau, self.total_mass, self.polemass_length
        speed, spin = state[1], state[3]
        sin, cos = math.sin(state[2]), math.cos(state[2])
        force = self.force_mag if self.action[0] == 1.0 else -self.force_mag

        push = (force + moment * (spin * spin) * sin) / mass
        inertia = self.length * (4.0 / 3.0 - self.masspole * (cos * cos) / mass)
        angular_acceleration = (self.gravity * sin - cos * push) / inertia
        acceleration = push - moment * angular_acceleration * cos / mass

        state[1] += tau * acceleration
        state[3] += tau * angular_acceleration
        state[0] += tau * (speed if self.euler else state[1])
        state[2] += tau * (spin if self.euler else state[3])
        for k in range(4):
            self.observation[k] = state[k]

        fallen = abs(state[0]) > self.x_threshold or abs(state[2]) > self.theta_threshold_radians
        self.terminated = fallen
        self.steps_fallen += fallen
        if self._sutton_barto_reward:
            self.reward = -1.0 if fallen else 0.0
        else:
            self.reward = 0.0 if fallen and self.steps_fallen > 0 else 1.0


class CartPoleEnv(ClassicEnv, cartpole.CartPoleEnv):
    """Gymnasium's ``CartPole-v1``, compiled."""

    START = {"low": -0.05, "high": 0.05}  # noqa: RUF012
    WORDS = {"kinematics_integrator": "euler"}  # noqa: RUF012

    steps_beyond_terminated = parameter(
        "steps_fallen",
        lambda steps: UPRIGHT if steps is None else steps,
        lambda steps: None if steps == UPRIGHT else steps,
    )

    def __init__(self, sutton_barto_reward: bool = False, render_mode: str | None = None) -> None:
        chosen = checks.flag("sutton_barto_reward", sutton_barto_reward)
        super().__init__(CartPole(4, 4), render_mode, sutton_barto_reward=chosen)
