"""A Gaussian through tanh, whose actions cannot leave their Box (Haarnoja et al., 2018)."""

import math

import numpy as np

from pg_agents.distributions.gaussian import HALF_LOG_TWO_PI, DiagonalNormal, Gaussian
from pg_agents.distributions.policy import Options
from pg_agents.distributions.summaries import Normal
from pg_agents.jit.compiler import kernel
from pg_agents.jit.numbers import clip
from pg_agents.jit.random import Random
from pg_agents.nn.network import Network
from pg_agents.spaces.action_scaler import ActionScaler
from pg_agents.spaces.actions import Actions

EDGE = 1.0 - 1e-15  # An action at its very bound has no density, so it stands for one just inside.
SLOPE_FLOOR = 1e-6  # SB3 adds it to the slope of tanh, which is 0 at the bounds.
# The entropy has no closed form. But to within 2e-5, ln(2 cosh u) is a weighted mean of
# E|u + s z| for a standard normal z and these deviations s, and the mean of that over u has one.
WEIGHTS = 0.11982666, 0.47585266, 0.35399978, 0.0503209
DEVIATIONS = 0.4959493, 0.73029681, 1.07788762, 1.59416298
# The trapezoid rule for a mean over a standard normal number.
NODES = np.linspace(-6, 6, 97)
CHANCES = np.exp(-0.5 * NODES**2) / np.exp(-0.5 * NODES**2).sum()


class Squashed(Gaussian):
    """a = tanh(u), for a normal u. Its score and its Fisher matrix are those of u."""

    NEEDS, BOUNDED = "a Box action space with finite bounds", True

    @staticmethod
    def suits(actions: Actions) -> bool:
        return DiagonalNormal.suits(actions) and bool(actions.bounded().all())

    def summarise(self, descriptions: np.ndarray, scaler: ActionScaler) -> Normal:
        mean, std = np.split(descriptions[..., None], 2, axis=-2)
        actions = np.tanh(mean + std * NODES)
        centre = actions @ CHANCES
        spread = np.sqrt((actions - centre[..., None]) ** 2 @ CHANCES)
        return Normal.in_env_units(centre, spread, scaler, self.space.shape)

    def action_for(self, u: float) -> float:
        return math.tanh(u)

    def drawn_for(self, action: float) -> float:
        return math.atanh(clip(action, -EDGE, EDGE))

    def log_slope(self, action: float) -> float:
        action = clip(action, -EDGE, EDGE)
        return math.log((1.0 - action) * (1.0 + action))

    def entropy(self) -> float:
        """That of u, plus the mean of ln(1 - tanh^2 u) = 2 ln 2 - 2 ln(2 cosh u)."""
        result = 0.0
        for k in range(self.action_size):
            result += 0.5 + self.log_std[k] + HALF_LOG_TWO_PI
            result += 2.0 * (math.log(2.0) - self._mean_log_cosh(k)[0])
        return result

    def add_entropy_gradient(self, weight: float) -> None:
        for k in range(self.action_size):
            _, d_mean, d_log_std = self._mean_log_cosh(k)
            self.network.d_outputs[self.row, k] -= weight * 2.0 * d_mean
            self._add_log_std_gradient(k, weight * (1.0 - 2.0 * d_log_std))

    def _mean_log_cosh(self, k: int) -> tuple[float, float, float]:
        """The mean of ln(2 cosh u), and its derivatives by mu and by ln sigma."""
        mu, variance, value, d_mean, d_log_std = self.mean[k], self.std[k] ** 2.0, 0.0, 0.0, 0.0
        for i in range(len(WEIGHTS)):
            joint = variance + DEVIATIONS[i] * DEVIATIONS[i]
            sign = WEIGHTS[i] * math.erf(mu / math.sqrt(2.0 * joint))
            bump = WEIGHTS[i] * math.exp(-0.5 * mu * mu / joint) / math.sqrt(0.5 * math.pi * joint)
            value += mu * sign + joint * bump
            d_mean, d_log_std = d_mean + sign, d_log_std + variance * bump
        return value, d_mean, d_log_std

    def widen(self, weight: float) -> None:
        self.add_entropy_gradient(weight / self.action_size)

    def pull_within(self, low: np.ndarray, high: np.ndarray, weight: float) -> None:
        """Its actions cannot pass them."""


class Clamped(Squashed):
    """Soft actor-critic's policy: ln sigma is cut to a range, and actions follow given noise.

    An action is then a function of the weights, through which a critic's gradient can flow.
    """

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        super().__init__(network, actions, options)
        self.lowest, self.highest = -20.0, 2.0

    def explore(self, actions: np.ndarray, env: int, random: Random, correlation: float) -> None:
        for k in range(self.action_size):
            noise = self.next_noise(env, k, random, correlation)
            uniform, drawn = math.erf(noise * math.sqrt(0.5)), self.mean[k] + self.std[k] * noise
            actions[env, k] = uniform if self.warming_up else math.tanh(drawn)

    def draw(self, noise: np.ndarray, actions: np.ndarray, t: int) -> float:
        """Write the action for row `t` of standard normal `noise`, and return its ln pi."""
        log_prob, slopes = 0.0, 1.0
        for k in range(self.action_size):
            actions[t, k] = action = _tanh(self.mean[k] + self.std[k] * noise[t, k])
            log_prob -= 0.5 * noise[t, k] * noise[t, k] + self.log_std[k] + HALF_LOG_TWO_PI
            slopes *= 1.0 - action * action + SLOPE_FLOOR
            if slopes < 1e-200:  # One logarithm serves many actions.
                log_prob, slopes = log_prob - math.log(slopes), 1.0
        return log_prob - math.log(slopes)

    def add_path_gradient(
        self, k: int, noise: float, action: float, d_action: float, d_log_prob: float
    ) -> None:
        """For value `k` of an action from `draw`, given an objective's two derivatives."""
        slope = 1.0 - action * action
        d_u = slope * (d_action + d_log_prob * 2.0 * action / (slope + SLOPE_FLOOR))
        self.network.d_outputs[self.row, k] += d_u
        self._add_log_std_gradient(k, d_u * self.std[k] * noise - d_log_prob)


@kernel
def _tanh(x: float) -> float:
    """Several times quicker than libm's, whose accuracy near 0 is of no use here."""
    return 1.0 - 2.0 / (1.0 + math.exp(2.0 * clip(x, -20.0, 20.0)))
