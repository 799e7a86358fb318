"""A policy over `Dict` and `Tuple` actions: a Gaussian for their real parts, times a softmax."""

from typing import Any

import numpy as np

from pg_agents.distributions.gaussian import Gaussian
from pg_agents.distributions.policy import Options, Policy
from pg_agents.distributions.softmax import Softmax, categorical
from pg_agents.distributions.summaries import Normal
from pg_agents.jit.random import Random
from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.layer import Named, Shape
from pg_agents.nn.network import Network
from pg_agents.spaces.action_scaler import ActionScaler
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.trees import nest


class Product(Policy):
    """In an action, in the outputs and in a description, the real parts come first."""

    NEEDS = "a Dict or Tuple action space"

    real: Gaussian
    discrete: Softmax

    @staticmethod
    def suits(actions: Actions) -> bool:
        return actions.nested

    @staticmethod
    def sizes(actions: Actions, options: Options, layout: FeatureLayout) -> tuple[int, Shape]:
        outputs, free = Gaussian.sizes(actions.part(real=True), options, layout)
        return outputs + Softmax.sizes(actions.part(real=False), options, layout)[0], free

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        self.real = Gaussian(network, actions.part(real=True), options)
        self.discrete = Softmax(network, actions.part(real=False), options)
        self.discrete.come_after(self.real)
        super().__init__(network, actions, options)
        self.actions = actions
        self.description_size = self.real.description_size + self.discrete.description_size

    def initialise(self, head: Named, free: np.ndarray) -> None:
        outputs = self.discrete.first_output
        self.real.initialise({name: array[:outputs] for name, array in head.items()}, free)

    def summarise(self, descriptions: np.ndarray, scaler: ActionScaler) -> Any:
        """A `Normal` or a `Categorical` for each part, nested as the actions are."""
        reals = self.real.action_size
        mean = scaler.centre[:reals] + scaler.radius[:reals] * descriptions[..., :reals]
        std = scaler.radius[:reals] * descriptions[..., reals : 2 * reals]
        parts: list[Any] = []
        for _, space, columns in self.actions.leaves:
            if columns.start < reals:
                shape = descriptions.shape[:-1] + space.shape
                parts.append(Normal(*(one[..., columns].reshape(shape) for one in (mean, std))))
            else:
                ends = (
                    2 * reals + self.discrete.bounds[[columns.start - reals, columns.stop - reals]]
                )
                parts.append(categorical(space, descriptions[..., slice(*ends)]))
        return nest(self.space, iter(parts))

    def divergence(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        cut = self.real.description_size
        real = self.real.divergence(new[:, :cut], old[:, :cut])
        return real + self.discrete.divergence(new[:, cut:], old[:, cut:])

    def restart(self, n_envs: int) -> None:
        super().restart(n_envs)
        for part in self.real, self.discrete:
            part.noise, part.noise_age = self.noise, self.noise_age

    def check_actions(self, actions: np.ndarray) -> None:
        self.discrete.check_actions(actions)

    def select(self, row: int) -> None:
        self.row = row
        self.real.select(row)
        self.discrete.select(row)

    def sample(self, actions: np.ndarray, t: int, random: Random) -> None:
        self.real.sample(actions, t, random)
        self.discrete.sample(actions, t, random)

    def explore(self, actions: np.ndarray, env: int, random: Random, correlation: float) -> None:
        self.real.explore(actions, env, random, correlation)
        self.discrete.explore(actions, env, random, correlation)

    def mode(self, actions: np.ndarray, t: int) -> None:
        self.real.mode(actions, t)
        self.discrete.mode(actions, t)

    def describe(self, descriptions: np.ndarray, t: int) -> None:
        self.real.describe(descriptions, t)
        self.discrete.describe(descriptions, t)

    def log_prob(self, actions: np.ndarray, t: int) -> float:
        return self.real.log_prob(actions, t) + self.discrete.log_prob(actions, t)

    def entropy(self) -> float:
        return self.real.entropy() + self.discrete.entropy()

    def add_score(self, actions: np.ndarray, t: int, weight: float) -> None:
        self.real.add_score(actions, t, weight)
        self.discrete.add_score(actions, t, weight)

    def add_entropy_gradient(self, weight: float) -> None:
        self.real.add_entropy_gradient(weight)
        self.discrete.add_entropy_gradient(weight)

    def widen(self, weight: float) -> None:
        self.real.widen(weight)
        self.discrete.widen(weight)

    def raise_to(self, floor: float, weight: float) -> None:
        self.discrete.raise_to(floor, weight)

    def pull_within(self, low: np.ndarray, high: np.ndarray, weight: float) -> None:
        self.real.pull_within(low, high, weight)

    def multiply_by_fisher(self, free_change: np.ndarray, weight: float) -> None:
        self.real.multiply_by_fisher(free_change, weight)
        self.discrete.multiply_by_fisher(free_change, weight)
