"""Policies over continuous actions: independent normal distributions about the network's output."""

import math

import numpy as np

from pg_agents.errors import DivergenceError
from pg_agents.jit.lanes import lanes, spread, total, zeros
from pg_agents.jit.random import Random
from pg_agents.nn.network import Network
from pg_agents.policies.policy import Policy

HALF_LOG_TWO_PI = 0.5 * math.log(2.0 * math.pi)
LARGEST_LOG_STD = 20.0


class Normal(Policy):
    """The maths of a diagonal normal. Subclasses say where its variances come from."""

    mean: np.ndarray
    std: np.ndarray
    log_std: np.ndarray

    def __init__(self, network: Network, size: int, noise_size: int) -> None:
        super().__init__(network, size, description_size=2 * size, noise_size=noise_size)
        self.mean, self.std, self.log_std = np.zeros(size), np.zeros(size), np.zeros(size)

    def _update_stds(self) -> None:
        """Call `_set_variance` for each dimension of the selected row."""
        raise NotImplementedError

    def _add_log_std_gradient(self, k: int, d_log_std: float) -> None:
        raise NotImplementedError

    def _set_variance(self, k: int, variance: float) -> None:
        self.std[k], self.log_std[k] = math.sqrt(variance), 0.5 * math.log(variance)
        if not abs(self.log_std[k]) <= LARGEST_LOG_STD:
            raise DivergenceError("the policy's log standard deviation left [-20, 20]")

    def select(self, row: int) -> None:
        self.row = row
        for k in range(self.action_size):
            self.mean[k] = self.network.outputs[row, k]
            if not abs(self.mean[k]) < 1e15:
                raise DivergenceError("the policy's mean passed 1e15")
        self._update_stds()

    def sample(self, actions: np.ndarray, t: int, random: Random) -> None:
        for k in range(self.action_size):
            actions[t, k] = self.mean[k] + self.std[k] * random.normal()

    def mode(self, actions: np.ndarray, t: int) -> None:
        for k in range(self.action_size):
            actions[t, k] = self.mean[k]

    def describe(self, descriptions: np.ndarray, t: int) -> None:
        for k in range(self.action_size):
            descriptions[t, k], descriptions[t, self.action_size + k] = self.mean[k], self.std[k]

    def log_prob(self, actions: np.ndarray, t: int) -> float:
        result = 0.0
        for k in range(self.action_size):
            z = (actions[t, k] - self.mean[k]) / self.std[k]
            result -= 0.5 * z * z + self.log_std[k] + HALF_LOG_TWO_PI
        return result

    def entropy(self) -> float:
        result = 0.0
        for k in range(self.action_size):
            result += 0.5 + self.log_std[k] + HALF_LOG_TWO_PI
        return result

    def add_score(self, actions: np.ndarray, t: int, weight: float) -> None:
        """With z = (a - mu) / sigma: d ln pi / d mu = z / sigma, d ln pi / d ln sigma = z^2 - 1."""
        for k in range(self.action_size):
            z = (actions[t, k] - self.mean[k]) / self.std[k]
            self.network.d_outputs[self.row, k] += weight * z / self.std[k]
            self._add_log_std_gradient(k, weight * (z * z - 1.0))

    def add_entropy_gradient(self, weight: float) -> None:
        for k in range(self.action_size):
            self._add_log_std_gradient(k, weight)


class Gaussian(Normal):
    """sigma^2 = exp(2 s) + floor^2, where s is a second set of outputs or a free parameter.

    Attributes:
        share: d ln sigma / d s, which is 1 far above the floor.
    """

    state_dependent: bool
    floor: float
    share: np.ndarray
    version: int

    def __init__(self, network: Network, size: int, state_dependent: bool, floor: float) -> None:
        super().__init__(network, size, noise_size=size)
        self.state_dependent, self.floor = state_dependent, floor
        self.share = np.zeros(size)

    def _update_stds(self) -> None:
        network, size = self.network, self.action_size
        if self.state_dependent or self.version != network.version[0]:
            for k in range(size):
                s = (
                    network.outputs[self.row, size + k]
                    if self.state_dependent
                    else network.free[k, 0]
                )
                learnt = math.exp(2.0 * s)
                self._set_variance(k, learnt + self.floor * self.floor)
                self.share[k] = learnt / (learnt + self.floor * self.floor)
            self.version = network.version[0]

    def _add_log_std_gradient(self, k: int, d_log_std: float) -> None:
        if self.state_dependent:
            self.network.d_outputs[self.row, self.action_size + k] += self.share[k] * d_log_std
        else:
            self.network.d_free[k, 0] += self.share[k] * d_log_std

    def explore(self, actions: np.ndarray, env: int, random: Random, correlation: float) -> None:
        kept = correlation if self.noise_age[env] > 0 else 0.0
        for k in range(self.action_size):
            fresh = math.sqrt(1.0 - kept * kept) * random.normal()
            self.noise[env, k] = kept * self.noise[env, k] + fresh
            actions[env, k] = self.mean[k] + self.std[k] * self.noise[env, k]
        self.noise_age[env] += 1

    def episode_ended(self, env: int) -> None:
        self.noise_age[env] = 0


class StateDependentExploration(Normal):
    """gSDE (Raffin et al., 2021): the noise is a random linear function of the last hidden layer.

    Its weights are normal with the deviations exp(free parameters), and are held for
    `sde_sample_freq` steps, or else for a rollout. As in SB3, no gradient flows from sigma into the
    hidden layer.
    """

    sde_sample_freq: int
    latent: np.ndarray
    latent_size: int
    variances: np.ndarray
    version: int

    def __init__(self, network: Network, size: int) -> None:
        self.latent_size = network.architecture.free[0]
        super().__init__(network, size, noise_size=size * self.latent_size)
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

    def explore(self, actions: np.ndarray, env: int, random: Random, correlation: float) -> None:
        age, size = self.noise_age[env], self.latent_size
        renew = age == 0 or (self.sde_sample_freq > 0 and age % self.sde_sample_freq == 0)
        for k in range(self.action_size):
            action = self.mean[k]
            for j in range(size):
                if renew:
                    self.noise[env, k * size + j] = (
                        math.sqrt(self.variances[k, j]) * random.normal()
                    )
                action += self.latent[self.row, j] * self.noise[env, k * size + j]
            actions[env, k] = action
        self.noise_age[env] += 1

    def rollout_ended(self) -> None:
        for env in range(len(self.noise_age)):
            self.noise_age[env] = 0
