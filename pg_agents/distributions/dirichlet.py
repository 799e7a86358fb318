"""Policies over shares that sum to 1: Dirichlet, and Beta, which has two shares for each action."""

import math

import numpy as np
from gymnasium.spaces import Box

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

LARGEST_OUTPUT = 15.0  # Its shares then vary by less than a thousandth.


class Dirichlet(Policy):
    """The shares x have a density in proportion to the product of each x^(a - 1).

    Each a is 1 + exp of an output, so there is one mode. The deterministic action is the mean.

    Attributes:
        groups: How many sets of shares there are. Share k is in the set k % groups.
        shapes: Each a. `slopes` has their derivatives by the outputs, and `totals` each set's sum.
        work: A number for each share.
        log_stretch: What each set's density loses where its shares become actions.
    """

    NEEDS = "a Box from 0 to 1, of two or more real values"

    groups: int
    shapes: np.ndarray
    slopes: np.ndarray
    totals: np.ndarray
    work: np.ndarray
    log_stretch: float

    @staticmethod
    def suits(actions: Actions) -> bool:
        is_real = isinstance(actions.space, Box) and np.dtype(actions.space.dtype).kind == "f"
        return is_real and actions.width > 1 and {*actions.low, *(actions.high - 1)} == {0}

    @staticmethod
    def sizes(actions: Actions, options: Options, layout: FeatureLayout) -> tuple[int, Shape]:
        return actions.width, (0,)

    @classmethod
    def scales_actions(cls, normalize: bool) -> bool:
        return cls.BOUNDED

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        super().__init__(network, actions, options)
        self.description_size = size = self.sizes(actions, options, network.layout)[0]
        self.shapes, self.slopes, self.totals, self.work = np.zeros((4, size))
        self.groups = 1

    def _by_group(self, descriptions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shapes, with axes for the share and the set, and their totals."""
        shapes = descriptions.reshape(
            *descriptions.shape[:-1], len(self.shapes) // self.groups, self.groups
        )
        return shapes, shapes.sum(axis=-2, keepdims=True)

    def _moments(self, descriptions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the deviation of each share."""
        shapes, totals = self._by_group(descriptions)
        std = np.sqrt(shapes * (totals - shapes) / (totals + 1)) / totals
        return (shapes / totals).reshape(descriptions.shape), std.reshape(descriptions.shape)

    def summarise(self, descriptions: np.ndarray, scaler: ActionScaler) -> Normal:
        return Normal.in_env_units(*self._moments(descriptions), scaler, self.space.shape)

    def divergence(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        from scipy.special import gammaln, psi  # It is slow to import.

        (a, a_totals), (b, b_totals) = self._by_group(new), self._by_group(old)
        by_share = gammaln(b) - gammaln(a) + (a - b) * (psi(a) - psi(a_totals))
        return by_share.sum(axis=(1, 2)) + (gammaln(a_totals) - gammaln(b_totals)).sum(axis=(1, 2))

    def check_actions(self, actions: np.ndarray) -> None:
        sums = actions.sum(axis=1)  # A row of zeros is one that has no action yet.
        if not self.BOUNDED and (sums * np.abs(sums - 1) > 1e-3).any():
            raise ValueError(f"an action's shares should sum to 1, not {sums[0]:.4g}")

    def either_side(self, actions: np.ndarray, spread: np.ndarray) -> np.ndarray:
        if self.BOUNDED:
            return super().either_side(actions, spread)
        factors = np.exp(np.outer([-1, 1], np.resize([-1, 1], len(spread)) * spread))
        shares = (actions + 0.02 / len(spread)) * factors[:, None]
        return shares / shares.sum(axis=2, keepdims=True)

    def _excess(self, h: float) -> tuple[float, float]:
        """a - 1 for an output, and its derivative."""
        value = math.exp(h if h < LARGEST_OUTPUT else LARGEST_OUTPUT)
        return value, value * (h < LARGEST_OUTPUT)

    def _act(self, actions: np.ndarray, t: int, weights: np.ndarray) -> None:
        """Write the action whose shares are in proportion to `weights`."""
        total = 0.0
        for k in range(len(weights)):
            total += weights[k]
        for k in range(len(weights)):
            actions[t, k] = weights[k] / total

    def _log_share(self, actions: np.ndarray, t: int, k: int) -> float:
        return math.log(clip(actions[t, k], 1.0 - EDGE, 1.0))

    def select(self, row: int) -> None:
        self.row = row
        for k in range(len(self.shapes)):
            h = np.float64(self.network.outputs[row, k])
            if not abs(h) < 1e12:
                raise Diverged("the policy's outputs passed 1e12")
            excess, self.slopes[k] = self._excess(h)
            self.shapes[k], self.totals[k] = 1.0 + excess, 0.0
            self.totals[k % self.groups] += self.shapes[k]

    def sample(self, actions: np.ndarray, t: int, random: Random) -> None:
        for group in range(self.groups):
            for k in range(group, len(self.shapes), self.groups):
                self.work[k] = random.gamma(self.shapes[k])
        self._act(actions, t, self.work)

    def mode(self, actions: np.ndarray, t: int) -> None:
        self._act(actions, t, self.shapes)

    def describe(self, descriptions: np.ndarray, t: int) -> None:
        for k in range(len(self.shapes)):
            descriptions[t, k] = self.shapes[k]

    def _log_norm(self) -> float:
        result = 0.0
        for k in range(len(self.shapes)):
            result += math.lgamma(self.shapes[k])
        for group in range(self.groups):
            result += self.log_stretch - math.lgamma(self.totals[group])
        return result

    def log_prob(self, actions: np.ndarray, t: int) -> float:
        result = -self._log_norm()
        for k in range(len(self.shapes)):
            result += (self.shapes[k] - 1.0) * self._log_share(actions, t, k)
        return result

    def _mean_logs(self) -> np.ndarray:
        """The mean of ln x, for each share."""
        for group in range(self.groups):
            of_total = digamma(self.totals[group])
            for k in range(group, len(self.shapes), self.groups):
                self.work[k] = digamma(self.shapes[k]) - of_total
        return self.work

    def entropy(self) -> float:
        result, mean_logs = self._log_norm(), self._mean_logs()
        for k in range(len(self.shapes)):
            result -= (self.shapes[k] - 1.0) * mean_logs[k]
        return result

    def add_score(self, actions: np.ndarray, t: int, weight: float) -> None:
        mean_logs = self._mean_logs()
        for k in range(len(self.shapes)):
            d_shape = self._log_share(actions, t, k) - mean_logs[k]
            self.network.d_outputs[self.row, k] += weight * d_shape * self.slopes[k]

    def add_entropy_gradient(self, weight: float) -> None:
        for k in range(len(self.shapes)):
            self.work[k] = 1.0 - self.shapes[k]
        self._add_fisher_times_work(weight)

    def widen(self, weight: float) -> None:
        self.add_entropy_gradient(weight / self.action_size)

    def multiply_by_fisher(self, free_change: np.ndarray, weight: float) -> None:
        change = self.network.d_outputs
        for k in range(len(self.shapes)):
            self.work[k], change[self.row, k] = self.slopes[k] * change[self.row, k], 0.0
        self._add_fisher_times_work(weight)

    def _add_fisher_times_work(self, weight: float) -> None:
        """By the shapes of a set, it is diag(trigamma a), less trigamma of their sum throughout."""
        for group in range(self.groups):
            common = 0.0
            for k in range(group, len(self.shapes), self.groups):
                common += self.work[k]
            common *= trigamma(self.totals[group])
            for k in range(group, len(self.shapes), self.groups):
                d_shape = trigamma(self.shapes[k]) * self.work[k] - common
                self.network.d_outputs[self.row, k] += weight * d_shape * self.slopes[k]


class Beta(Dirichlet):
    """Each action is the first of two shares less the second (Chou, Maturana and Scherer, 2017).

    Each a is 1 + softplus of an output. The outputs for every first share come first.
    """

    NEEDS, BOUNDED, suits = Squashed.NEEDS, True, staticmethod(Squashed.suits)

    @staticmethod
    def sizes(actions: Actions, options: Options, layout: FeatureLayout) -> tuple[int, Shape]:
        return 2 * actions.width, (0,)

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        super().__init__(network, actions, options)
        self.groups, self.log_stretch = actions.width, math.log(2.0)

    def _moments(self, descriptions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = super()._moments(descriptions)
        return 2 * mean[..., : self.groups] - 1, 2 * std[..., : self.groups]

    def _excess(self, h: float) -> tuple[float, float]:
        small = math.exp(-abs(h))
        return (h if h > 0.0 else 0.0) + math.log1p(small), (1.0 if h > 0.0 else small) / (
            1.0 + small
        )

    def _act(self, actions: np.ndarray, t: int, weights: np.ndarray) -> None:
        for k in range(self.groups):
            x, y = weights[k], weights[self.groups + k]
            actions[t, k] = (x - y) / (x + y)

    def _log_share(self, actions: np.ndarray, t: int, k: int) -> float:
        action = actions[t, k] if k < self.groups else -actions[t, k - self.groups]
        return math.log(0.5 + 0.5 * clip(action, -EDGE, EDGE))
