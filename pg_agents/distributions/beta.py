"""The Beta policy, whose actions cannot leave their Box (Chou, Maturana and Scherer, 2017)."""

import math

import numpy as np

from pg_agents.distributions.policy import Options, Policy
from pg_agents.distributions.squashed import EDGE, Squashed
from pg_agents.distributions.summaries import Normal
from pg_agents.errors import Diverged
from pg_agents.jit.numbers import clip, digamma, trigamma
from pg_agents.jit.random import Random
from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.layer import Shape
from pg_agents.nn.network import Network
from pg_agents.spaces.action_scaler import ActionScaler
from pg_agents.spaces.actions import Actions


class Beta(Policy):
    """Each action is 2x - 1, where x has a density in proportion to x^(a - 1) (1 - x)^(b - 1).

    a and b are 1 + softplus of an output, so there is one mode. The outputs for every a come
    first. The deterministic action is the mean.

    Attributes:
        shapes: Each a, and then each b. `slopes` has their derivatives by their outputs.
    """

    NEEDS, BOUNDED, suits = Squashed.NEEDS, True, staticmethod(Squashed.suits)

    shapes: np.ndarray
    slopes: np.ndarray

    @staticmethod
    def sizes(actions: Actions, options: Options, layout: FeatureLayout) -> tuple[int, Shape]:
        return 2 * actions.width, (0,)

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        super().__init__(network, actions, options)
        self.description_size = 2 * actions.width
        self.shapes, self.slopes = np.zeros((2, 2 * actions.width))

    def summarise(self, descriptions: np.ndarray, scaler: ActionScaler) -> Normal:
        a, b = np.split(descriptions, 2, axis=-1)
        std = 2 * np.sqrt(a * b / (a + b + 1)) / (a + b)
        return Normal.in_env_units((a - b) / (a + b), std, scaler, self.space.shape)

    def divergence(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        from scipy.special import betaln, psi  # It is slow to import.

        (a, b), (c, d) = np.hsplit(new, 2), np.hsplit(old, 2)
        shifts = (a - c) * (psi(a) - psi(a + b)) + (b - d) * (psi(b) - psi(a + b))
        return (betaln(c, d) - betaln(a, b) + shifts).sum(axis=1)

    def select(self, row: int) -> None:
        self.row = row
        for k in range(len(self.shapes)):
            h = np.float64(self.network.outputs[row, k])
            if not abs(h) < 1e12:
                raise Diverged("the policy's outputs passed 1e12")
            small = math.exp(-abs(h))
            self.shapes[k] = 1.0 + (h if h > 0.0 else 0.0) + math.log1p(small)
            self.slopes[k] = (1.0 if h > 0.0 else small) / (1.0 + small)

    def _pair(self, k: int) -> tuple[float, float]:
        return self.shapes[k], self.shapes[self.action_size + k]

    def _add(self, k: int, weight: float, d_a: float, d_b: float) -> None:
        other = self.action_size + k
        self.network.d_outputs[self.row, k] += weight * d_a * self.slopes[k]
        self.network.d_outputs[self.row, other] += weight * d_b * self.slopes[other]

    def sample(self, actions: np.ndarray, t: int, random: Random) -> None:
        for k in range(self.action_size):
            a, b = self._pair(k)
            x, y = random.gamma(a), random.gamma(b)
            actions[t, k] = (x - y) / (x + y)

    def mode(self, actions: np.ndarray, t: int) -> None:
        for k in range(self.action_size):
            a, b = self._pair(k)
            actions[t, k] = (a - b) / (a + b)

    def describe(self, descriptions: np.ndarray, t: int) -> None:
        for k in range(len(self.shapes)):
            descriptions[t, k] = self.shapes[k]

    def _logs(self, action: float) -> tuple[float, float]:
        """ln x and ln(1 - x)."""
        half = 0.5 * clip(action, -EDGE, EDGE)
        return math.log(0.5 + half), math.log(0.5 - half)

    def _log_norm(self, a: float, b: float) -> float:
        """The 2 is the width of the actions' range."""
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b) + math.log(2.0)

    def log_prob(self, actions: np.ndarray, t: int) -> float:
        result = 0.0
        for k in range(self.action_size):
            (a, b), (log_x, log_rest) = self._pair(k), self._logs(actions[t, k])
            result += (a - 1.0) * log_x + (b - 1.0) * log_rest - self._log_norm(a, b)
        return result

    def entropy(self) -> float:
        result = 0.0
        for k in range(self.action_size):
            a, b = self._pair(k)
            result += self._log_norm(a, b) + (a + b - 2.0) * digamma(a + b)
            result -= (a - 1.0) * digamma(a) + (b - 1.0) * digamma(b)
        return result

    def add_score(self, actions: np.ndarray, t: int, weight: float) -> None:
        for k in range(self.action_size):
            (a, b), (log_x, log_rest) = self._pair(k), self._logs(actions[t, k])
            both = digamma(a + b)
            self._add(k, weight, log_x - digamma(a) + both, log_rest - digamma(b) + both)

    def add_entropy_gradient(self, weight: float) -> None:
        for k in range(self.action_size):
            a, b = self._pair(k)
            self._add_fisher_times(k, weight, 1.0 - a, 1.0 - b)

    def widen(self, weight: float) -> None:
        self.add_entropy_gradient(weight / self.action_size)

    def multiply_by_fisher(self, free_change: np.ndarray, weight: float) -> None:
        change = self.network.d_outputs
        for k in range(self.action_size):
            other = self.action_size + k
            d_a, d_b = (
                self.slopes[k] * change[self.row, k],
                self.slopes[other] * change[self.row, other],
            )
            change[self.row, k] = change[self.row, other] = 0.0
            self._add_fisher_times(k, weight, d_a, d_b)

    def _add_fisher_times(self, k: int, weight: float, d_a: float, d_b: float) -> None:
        """By a and b, it is diag(trigamma a, trigamma b), less trigamma(a + b) throughout."""
        a, b = self._pair(k)
        both = trigamma(a + b) * (d_a + d_b)
        self._add(k, weight, trigamma(a) * d_a - both, trigamma(b) * d_b - both)
