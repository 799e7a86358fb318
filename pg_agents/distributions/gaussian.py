"""Policies over continuous actions: independent normal distributions about the network's output."""

import math

import numpy as np
from gymnasium.spaces import Box

from pg_agents.distributions.policy import Options, Policy
from pg_agents.distributions.summaries import Normal
from pg_agents.errors import Diverged
from pg_agents.jit.lanes import lanes, spread, total, zeros
from pg_agents.jit.numbers import clip
from pg_agents.jit.random import Random
from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.layer import Named, Shape
from pg_agents.nn.network import Network
from pg_agents.nn.one_hot import OneHot
from pg_agents.spaces.action_scaler import ActionScaler
from pg_agents.spaces.actions import Actions

HALF_LOG_TWO_PI = 0.5 * math.log(2.0 * math.pi)
LARGEST_LOG_STD = 20.0
MARGIN = 2.0  # In deviations. A mean that far outside its Box still draws some actions inside.


class DiagonalNormal(Policy):
    """The maths of a diagonal normal. Subclasses say where its variances come from."""

    NEEDS = "a Box action space"

    mean: np.ndarray
    std: np.ndarray
    log_std: np.ndarray

    @staticmethod
    def suits(actions: Actions) -> bool:
        return isinstance(actions.space, Box)

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        super().__init__(network, actions, options)
        self.description_size = 2 * actions.width
        self.mean, self.std, self.log_std = np.zeros((3, actions.width))

    def initialise(self, head: Named, free: np.ndarray) -> None:
        free[...] = self.options["log_std_init"]

    def summarise(self, descriptions: np.ndarray, scaler: ActionScaler) -> Normal:
        mean, std = np.split(descriptions, 2, axis=-1)
        return Normal.in_env_units(mean, std, scaler, self.space.shape)

    def divergence(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        (mean, std), (old_mean, old_std) = np.hsplit(new, 2), np.hsplit(old, 2)
        squares = (std**2 + (mean - old_mean) ** 2) / old_std**2
        return (np.log(old_std / std) + 0.5 * squares - 0.5).sum(axis=1)

    def _take_log_std_change(self, k: int, free_change: np.ndarray) -> float:
        """How ln sigma changes. Any part of `d_outputs` that says so is cleared."""
        raise NotImplementedError

    def _update_stds(self) -> None:
        """Call `_set_variance` for each dimension of the selected row."""
        raise NotImplementedError

    def _add_log_std_gradient(self, k: int, d_log_std: float) -> None:
        raise NotImplementedError

    def _set_variance(self, k: int, variance: float) -> None:
        self.std[k], self.log_std[k] = math.sqrt(variance), 0.5 * math.log(variance)
        if not abs(self.log_std[k]) <= LARGEST_LOG_STD + 1e-9:
            raise Diverged("the policy's log standard deviation left [-20, 20]")

    def action_for(self, u: float) -> float:
        """The action that a normal number stands for. `drawn_for` is the way back."""
        return u

    def drawn_for(self, action: float) -> float:
        return action

    def log_slope(self, action: float) -> float:
        """ln of the slope of `action_for`, where it gives this action."""
        return 0.0

    def select(self, row: int) -> None:
        self.row = row
        for k in range(self.action_size):
            self.mean[k] = self.network.outputs[row, k]
            if not abs(self.mean[k]) < 1e15:
                raise Diverged("the policy's mean passed 1e15")
        self._update_stds()

    def sample(self, actions: np.ndarray, t: int, random: Random) -> None:
        for k in range(self.action_size):
            actions[t, k] = self.action_for(self.mean[k] + self.std[k] * random.normal())

    def mode(self, actions: np.ndarray, t: int) -> None:
        for k in range(self.action_size):
            actions[t, k] = self.action_for(self.mean[k])

    def describe(self, descriptions: np.ndarray, t: int) -> None:
        for k in range(self.action_size):
            descriptions[t, k], descriptions[t, self.action_size + k] = self.mean[k], self.std[k]

    def log_prob(self, actions: np.ndarray, t: int) -> float:
        result = 0.0
        for k in range(self.action_size):
            z = (self.drawn_for(actions[t, k]) - self.mean[k]) / self.std[k]
            result -= 0.5 * z * z + self.log_std[k] + HALF_LOG_TWO_PI
            result -= self.log_slope(actions[t, k])
        return result

    def entropy(self) -> float:
        result = 0.0
        for k in range(self.action_size):
            result += 0.5 + self.log_std[k] + HALF_LOG_TWO_PI
        return result

    def add_score(self, actions: np.ndarray, t: int, weight: float) -> None:
        """With z = (a - mu) / sigma: d ln pi / d mu = z / sigma, d ln pi / d ln sigma = z^2 - 1."""
        for k in range(self.action_size):
            z = (self.drawn_for(actions[t, k]) - self.mean[k]) / self.std[k]
            self.network.d_outputs[self.row, k] += weight * z / self.std[k]
            self._add_log_std_gradient(k, weight * (z * z - 1.0))

    def add_entropy_gradient(self, weight: float) -> None:
        for k in range(self.action_size):
            self._add_log_std_gradient(k, weight)

    def widen(self, weight: float) -> None:
        """Past a deviation of 1, clipping would make further noise free, and it would run away."""
        for k in range(self.action_size):
            if self.std[k] < 1.0:
                self._add_log_std_gradient(k, weight / self.action_size)

    def pull_within(self, low: np.ndarray, high: np.ndarray, weight: float) -> None:
        for k in range(self.action_size):
            margin = MARGIN * self.std[k]
            excess = self.mean[k] - clip(self.mean[k], low[k] - margin, high[k] + margin)
            self.network.d_outputs[self.row, k] -= (
                weight * clip(excess / self.std[k], -3.0, 3.0) / self.std[k]
            )

    def multiply_by_fisher(self, free_change: np.ndarray, weight: float) -> None:
        """It is diagonal: 1 / sigma^2 for mu, and 2 for ln sigma."""
        for k in range(self.action_size):
            self.network.d_outputs[self.row, k] *= weight / (self.std[k] * self.std[k])
            self._add_log_std_gradient(k, 2.0 * weight * self._take_log_std_change(k, free_change))


class Gaussian(DiagonalNormal):
    """sigma^2 = exp(2 s) + floor^2, where s is a second set of outputs or a free parameter.

    Attributes:
        share: d ln sigma / d s, which is 1 far above the floor.
        owners: The free parameter of each action. The rows of a set share theirs.
        lowest: With `highest`, the range that s is cut to.
    """

    state_dependent: bool
    floor: float
    share: np.ndarray
    version: int
    first_log_std: float
    owners: np.ndarray
    lowest: float
    highest: float

    @staticmethod
    def sizes(actions: Actions, options: Options, layout: FeatureLayout) -> tuple[int, Shape]:
        if options["state_dependent_std"]:
            return 2 * actions.width, (0,)
        return actions.width, (actions.width,)

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        super().__init__(network, actions, options)
        self.state_dependent, self.floor = options["state_dependent_std"], options["min_std"]
        self.share, self.first_log_std = np.zeros(actions.width), options["log_std_init"]
        self.owners = np.resize(np.arange(len(network.free)), actions.width)
        self.lowest, self.highest = -math.inf, math.inf

    def initialise(self, head: Named, free: np.ndarray) -> None:
        free[...] = log_std = self.options["log_std_init"]
        if self.state_dependent and log_std != 0:
            if "bias" not in head:
                raise ValueError(
                    "log_std_init needs a bias: add bias=True to policy_kwargs, or set theta"
                )
            head["bias"][len(head["bias"]) // 2 :] = log_std

    def _update_stds(self) -> None:
        network, size = self.network, self.action_size
        if self.state_dependent or self.version != network.version[0]:
            for k in range(size):
                s = (
                    network.outputs[self.row, size + k]
                    if self.state_dependent
                    else network.free[self.owners[k], 0]
                )
                learnt = math.exp(2.0 * clip(s, self.lowest, self.highest))
                self._set_variance(k, learnt + self.floor * self.floor)
                within = self.lowest <= s <= self.highest
                self.share[k] = within * learnt / (learnt + self.floor * self.floor)
            self.version = network.version[0]

    def _add_log_std_gradient(self, k: int, d_log_std: float) -> None:
        if self.state_dependent:
            self.network.d_outputs[self.row, self.action_size + k] += self.share[k] * d_log_std
        else:
            self.network.d_free[self.owners[k], 0] += self.share[k] * d_log_std

    def _take_log_std_change(self, k: int, free_change: np.ndarray) -> float:
        if not self.state_dependent:
            return self.share[k] * free_change[self.owners[k], 0]
        change = self.share[k] * self.network.d_outputs[self.row, self.action_size + k]
        self.network.d_outputs[self.row, self.action_size + k] = 0.0
        return change

    def noise_left(self) -> float:
        free, change = self.network.free, 0.0
        for k in range(len(free)):
            log_std = 0.5 * math.log(math.exp(2.0 * free[k, 0]) + self.floor * self.floor)
            change += (log_std - self.first_log_std) / len(free)
        return math.exp(change) if change < 0.0 else 1.0

    def explore(self, actions: np.ndarray, env: int, random: Random, correlation: float) -> None:
        for k in range(self.action_size):
            noise = self.next_noise(env, k, random, correlation)
            actions[env, k] = self.action_for(self.mean[k] + self.std[k] * noise)


class StateDependentExploration(DiagonalNormal):
    """gSDE (Raffin et al., 2021): the noise is a random linear function of the last hidden layer.

    Its weights are normal with the deviations exp(free parameters), and are held for
    `noise_period` steps, or else for a rollout. As in SB3, no gradient flows from sigma into the
    hidden layer.
    """

    latent: np.ndarray
    latent_size: int
    variances: np.ndarray
    version: int

    @staticmethod
    def sizes(actions: Actions, options: Options, layout: FeatureLayout) -> tuple[int, Shape]:
        return actions.width, (-1, actions.width)

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        super().__init__(network, actions, options)
        if isinstance(network.layers[-1], OneHot):
            raise ValueError("use_sde needs a hidden layer when observations are discrete")
        self.latent_size = network.free_shape[0]
        self.noise_size = actions.width * self.latent_size
        self.latent = network.layers[-1].inputs
        self.variances = zeros(network.free.shape, network.free.dtype)

    def _update_stds(self) -> None:
        if self.version != self.network.version[0]:
            self.version = self.network.version[0]
            for k in range(self.action_size):
                for j in range(self.latent_size):
                    self.variances[k, j] = math.exp(2.0 * self.network.free[k, j])
        latent, variances = lanes(self.latent), lanes(self.variances)
        for k in range(self.action_size):
            variance = spread(self.latent, 0.0)
            for j in range(latent.shape[1]):
                variance += latent[self.row, j] * latent[self.row, j] * variances[k, j]
            self._set_variance(k, total(variance) + 1e-6)

    def _add_log_std_gradient(self, k: int, d_log_std: float) -> None:
        latent, variances = lanes(self.latent), lanes(self.variances)
        d_free, factor = lanes(self.network.d_free), d_log_std / (self.std[k] * self.std[k])
        for j in range(latent.shape[1]):
            d_free[k, j] += factor * latent[self.row, j] * latent[self.row, j] * variances[k, j]

    def _take_log_std_change(self, k: int, free_change: np.ndarray) -> float:
        change = 0.0
        for j in range(self.latent_size):
            x = self.latent[self.row, j]
            change += x * x * self.variances[k, j] * free_change[k, j]
        return change / (self.std[k] * self.std[k])

    def explore(self, actions: np.ndarray, env: int, random: Random, correlation: float) -> None:
        age, size = self.noise_age[env], self.latent_size
        renew = age == 0 or (self.noise_period > 0 and age % self.noise_period == 0)
        for k in range(self.action_size):
            action = self.mean[k]
            for j in range(size):
                if renew:
                    self.noise[env, k * size + j] = (
                        math.sqrt(self.variances[k, j]) * random.normal()
                    )
                action += self.latent[self.row, j] * self.noise[env, k * size + j]
            actions[env, k] = action

    def episode_ended(self, env: int) -> None:
        """The noise is kept."""

    def rollout_ended(self) -> None:
        for env in range(len(self.noise_age)):
            self.noise_age[env] = 0
