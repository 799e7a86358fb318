"""Policies over discrete actions."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiBinary

from pg_agents.distributions.policy import Options, Policy
from pg_agents.distributions.summaries import Categorical
from pg_agents.errors import Diverged
from pg_agents.jit.random import Random
from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.layer import Shape
from pg_agents.nn.network import Network
from pg_agents.spaces.action_scaler import ActionScaler
from pg_agents.spaces.actions import Actions, count_values

ZERO = -1  # In place of a network output: a preference that is fixed at zero.
FORBIDDEN = -1e300  # The preference of a masked action. Unlike infinity, 0 times it is 0.


class Softmax(Policy):
    """Independent choices, each with pi(a) proportional to exp(h_a).

    Each bit of a MultiBinary action is a choice of two. Its first preference is fixed at zero,
    except with masks, as in sb3-contrib.

    Attributes:
        sources: The network output that holds each preference h, or `ZERO`.
        bounds: Choice c has the preferences from ``bounds[c]`` up to ``bounds[c + 1]``.
        first: The column of an action at which its choices start. `first_output` and
            `first_description` are the same for those rows.
        preferences: Those of the selected row, less the largest of their choice.
        totals: For each choice, the sum of exp(preferences).
        log_total: The log of the product of those; negative until it is needed.
    """

    NEEDS = "a Discrete, MultiDiscrete or MultiBinary action space"

    sources: np.ndarray
    bounds: np.ndarray
    first: int
    first_description: int
    preferences: np.ndarray
    totals: np.ndarray
    log_total: float
    probs: np.ndarray
    selected_pass: int

    @staticmethod
    def suits(actions: Actions) -> bool:
        return actions.sizes is not None and not actions.nested

    @staticmethod
    def sizes(actions: Actions, options: Options, layout: FeatureLayout) -> tuple[int, Shape]:
        return int((_sources(actions, layout) != ZERO).sum()), (0,)

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        super().__init__(network, actions, options)
        self.bounds = np.cumsum([0, *(actions.sizes or ())], dtype=np.int64)
        self.description_size = size = int(self.bounds[-1])
        self.sources, self.first_output = _sources(actions, network.layout), 0
        self.preferences, self.probs = np.zeros((2, size))
        self.totals = np.zeros(self.action_size)

    def come_after(self, other: Policy) -> None:
        """Use the columns that follow those of `other`, on the same network."""
        self.first, self.first_description = other.action_size, other.description_size
        used = self.sources != ZERO
        self.first_output = self.network.layers[-1].width - int(used.sum())
        self.sources[used] += self.first_output

    def summarise(self, descriptions: np.ndarray, scaler: ActionScaler) -> Categorical:
        return categorical(self.space, descriptions)

    def divergence(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        return (new * (np.log(new.clip(1e-300)) - np.log(old.clip(1e-300)))).sum(axis=1)

    def check_actions(self, actions: np.ndarray) -> None:
        choices = actions[:, self.first :]
        if ((choices < 0) | (choices >= np.diff(self.bounds))).any():
            raise ValueError("a stored action is outside the action space")

    def select(self, row: int) -> None:
        if row == self.row and self.selected_pass == self.network.passes:
            return
        self.row, self.selected_pass, self.log_total = row, 0, -1.0
        h, probs = self.preferences, self.probs
        for choice in range(self.action_size):
            start, stop = self.bounds[choice], self.bounds[choice + 1]
            largest, total = -math.inf, 0.0
            for k in range(start, stop):
                h[k] = (
                    0.0 if self.sources[k] == ZERO else self.network.outputs[row, self.sources[k]]
                )
                if not self.network.input.allows(row, k):
                    h[k] = FORBIDDEN
                largest = h[k] if h[k] > largest else largest
            for k in range(start, stop):
                h[k] -= largest
                probs[k] = 1.0 if h[k] == 0.0 else math.exp(h[k])
                total += probs[k]
            if not total >= 1.0:
                raise Diverged("the policy's action preferences are not finite")
            for k in range(start, stop):
                probs[k] /= total
            self.totals[choice] = total
        self.selected_pass = self.network.passes

    def sample(self, actions: np.ndarray, t: int, random: Random) -> None:
        for choice in range(self.action_size):
            actions[t, self.first + choice] = self._option_at(choice, random.uniform())

    def explore(self, actions: np.ndarray, env: int, random: Random, correlation: float) -> None:
        if correlation == 0.0:
            return self.sample(actions, env, random)
        for choice in range(self.action_size):
            noise = self.next_noise(env, self.first + choice, random, correlation)
            quantile = 0.5 + 0.5 * math.erf(noise * math.sqrt(0.5))
            actions[env, self.first + choice] = self._option_at(choice, quantile)

    def _option_at(self, choice: int, quantile: float) -> int:
        start = k = self.bounds[choice]
        for j in range(start, self.bounds[choice + 1] - 1):
            quantile -= self.probs[j]
            k += quantile >= 0.0
        while self.probs[k] == 0.0:  # Rounding has left some over.
            k -= 1
        return k - start

    def mode(self, actions: np.ndarray, t: int) -> None:
        for choice in range(self.action_size):
            start = k = self.bounds[choice]
            while self.preferences[k] < 0.0:
                k += 1
            actions[t, self.first + choice] = k - start

    def describe(self, descriptions: np.ndarray, t: int) -> None:
        for k in range(len(self.probs)):
            descriptions[t, self.first_description + k] = self.probs[k]

    def log_prob(self, actions: np.ndarray, t: int) -> float:
        result = 0.0
        for choice in range(self.action_size):
            result += self.preferences[self.bounds[choice] + int(actions[t, self.first + choice])]
        return result - self._log_total()

    def entropy(self) -> float:
        result = 0.0
        for choice in range(self.action_size):
            result += self._mean_preference(choice)
        return self._log_total() - result

    def _log_total(self) -> float:
        if self.log_total < 0.0:
            self.log_total = 0.0
            for choice in range(self.action_size):
                self.log_total += math.log(self.totals[choice])
        return self.log_total

    def add_score(self, actions: np.ndarray, t: int, weight: float) -> None:
        """d ln pi(a) / d h_b = 1[a = b] - pi(b)."""
        for choice in range(self.action_size):
            taken = self.bounds[choice] + int(actions[t, self.first + choice])
            for k in range(self.bounds[choice], self.bounds[choice + 1]):
                self._add(k, weight * ((k == taken) - self.probs[k]))

    def add_entropy_gradient(self, weight: float) -> None:
        """d H / d h_b = pi(b) (mean of h - h_b)."""
        for choice in range(self.action_size):
            mean = self._mean_preference(choice)
            for k in range(self.bounds[choice], self.bounds[choice + 1]):
                self._add(k, weight * self.probs[k] * (mean - self.preferences[k]))

    def raise_to(self, floor: float, weight: float) -> None:
        """It is the score of each such action, the more the further it has fallen."""
        for choice in range(self.action_size):
            start, stop, total = self.bounds[choice], self.bounds[choice + 1], 0.0
            for k in range(start, stop):
                lack = 1.0 / (stop - start) - self.probs[k] / floor
                if lack > 0.0 and self.preferences[k] > 0.5 * FORBIDDEN:
                    self._add(k, weight * lack)
                    total += weight * lack
            for k in range(start, stop):
                self._add(k, -total * self.probs[k])

    def multiply_by_fisher(self, free_change: np.ndarray, weight: float) -> None:
        """For each choice it is diag(pi) - pi pi^T."""
        change = self.network.d_outputs
        for choice in range(self.action_size):
            mean = 0.0
            for k in range(self.bounds[choice], self.bounds[choice + 1]):
                if self.sources[k] != ZERO:
                    mean += self.probs[k] * change[self.row, self.sources[k]]
            for k in range(self.bounds[choice], self.bounds[choice + 1]):
                if self.sources[k] != ZERO:
                    own = change[self.row, self.sources[k]]
                    change[self.row, self.sources[k]] = weight * self.probs[k] * (own - mean)

    def expectation(self, q: np.ndarray, t: int) -> float:
        """The sum over a of pi(a) q[t, a], for a single choice."""
        result = 0.0
        for a in range(len(self.probs)):
            result += self.probs[a] * q[t, a]
        return result

    def add_expectation_gradient(self, q: np.ndarray, t: int, weight: float) -> None:
        """The sum over a of q[t, a] d pi(a) / d h_b = pi(b) (q[t, b] - mean of q)."""
        mean = self.expectation(q, t)
        for b in range(len(self.probs)):
            self._add(b, weight * self.probs[b] * (q[t, b] - mean))

    def _mean_preference(self, choice: int) -> float:
        result = 0.0
        for k in range(self.bounds[choice], self.bounds[choice + 1]):
            result += self.probs[k] * self.preferences[k]
        return result

    def _add(self, k: int, d_preference: float) -> None:
        if self.sources[k] != ZERO:
            self.network.d_outputs[self.row, self.sources[k]] += d_preference


def _sources(actions: Actions, layout: FeatureLayout) -> np.ndarray:
    fixed = [np.zeros(0, np.bool_)]
    for _, space, _ in actions.leaves:
        if isinstance(space, MultiBinary):
            fixed.append(np.tile([not layout.masks, False], count_values(space)))
        else:
            fixed.append(np.zeros(count_values(space), np.bool_))
    is_fixed = np.concatenate(fixed)
    return np.where(is_fixed, ZERO, np.cumsum(~is_fixed) - 1)


def categorical(space: Any, probs: np.ndarray) -> Categorical:
    if isinstance(space, MultiBinary):
        return Categorical(probs[..., 1::2].reshape(probs.shape[:-1] + space.shape))
    return Categorical(probs)


class Logistic(Softmax):
    """Two actions and one preference: softmax(h, 0) = (1 / (1 + exp(-h)), ...)."""

    NEEDS = "the actions Discrete(2)"

    @staticmethod
    def suits(actions: Actions) -> bool:
        return actions.sizes == [2] and isinstance(actions.space, Discrete)

    @staticmethod
    def sizes(actions: Actions, options: Options, layout: FeatureLayout) -> tuple[int, Shape]:
        return 1, (0,)

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        super().__init__(network, actions, options)
        self.sources[1] = ZERO
