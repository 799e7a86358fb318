"""What every policy offers, whatever its distribution."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from pg_agents.jit.part import Part
from pg_agents.jit.random import Random
from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.layer import Named, Shape
from pg_agents.nn.network import Network
from pg_agents.spaces.action_scaler import ActionScaler
from pg_agents.spaces.actions import Actions

Options = Mapping[str, Any]  # An agent's `policy_kwargs`.


class Policy(Part):
    """A distribution over actions, computed from a network's outputs.

    After ``network.forward``, `select` picks one row, and the other methods speak of that row's
    distribution. An action is row `t` of `actions`. The ``add_`` methods add `weight` times a
    gradient to the network's `d_outputs`, ready for ``network.backward``.

    The methods pass the selected distribution through fields, so that it is computed only once.

    Attributes:
        NEEDS: The action spaces that `suits` accepts, in words.
        BOUNDED: Its actions run from -1 to 1, which maps onto the Box even without `normalize`.
        description_size: How many numbers `describe` writes.
        noise_size: How many numbers `explore` remembers for each env.
        noise: Those numbers, a row per env.
        noise_age: For how many steps each env has used its noise; 0 asks for new noise.
        noise_period: The steps between new draws, for noise that is held; -1 for a whole rollout.
        warming_up: Nothing has been learnt yet, so `explore` may ignore the network.
        correlations: For each env, what the actor passes to `explore`.
    """

    NEEDS: ClassVar[str]
    BOUNDED: ClassVar[bool] = False
    IN_EPISODE = "noise", "noise_age", "correlations"

    network: Network
    action_size: int
    row: int
    noise: np.ndarray
    noise_age: np.ndarray
    noise_period: int
    correlations: np.ndarray
    warming_up: bool

    @staticmethod
    def suits(actions: Actions) -> bool:
        raise NotImplementedError

    @staticmethod
    def sizes(actions: Actions, options: Options, layout: FeatureLayout) -> tuple[int, Shape]:
        """How many outputs it needs of a network, and the shape of its `free` parameters."""
        raise NotImplementedError

    @classmethod
    def scales_actions(cls, normalize: bool) -> bool:
        """Whether -1 to 1 is to map onto the Box."""
        return normalize or cls.BOUNDED

    def __init__(self, network: Network, actions: Actions, options: Options) -> None:
        self.network, self.action_size = network, actions.width
        self.space, self.options = actions.space, options
        self.description_size, self.noise_size = 0, actions.width
        self.restart(1)

    def initialise(self, head: Named, free: np.ndarray) -> None:
        """Change the first values of the last layer's arrays, or of the free parameters."""

    def summarise(self, descriptions: np.ndarray, scaler: ActionScaler) -> Any:
        """What users see of one row that `describe` wrote, or of several, in the env's units."""
        raise NotImplementedError

    def divergence(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        """KL(new || old) for rows that `describe` wrote. Only TRPO needs it."""
        raise NotImplementedError(f"TRPO needs a divergence method in {type(self).__name__}")

    def either_side(self, actions: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """Two batches of actions about these, to which the best fit has about this deviation."""
        if not self.BOUNDED:
            return np.array([actions - spread, actions + spread])
        middle = np.arctanh(actions.clip(-0.98, 0.98))  # A bound itself is infinitely far.
        return np.tanh([middle - spread, middle + spread])

    def restart(self, n_envs: int) -> None:
        self.noise = np.zeros((n_envs, self.noise_size))
        self.noise_age, self.correlations = np.zeros(n_envs, np.int64), np.zeros(n_envs)

    def check_actions(self, actions: np.ndarray) -> None:
        """Refuse actions from outside that the kernels could not handle."""

    def select(self, row: int) -> None:
        raise NotImplementedError

    def sample(self, actions: np.ndarray, t: int, random: Random) -> None:
        raise NotImplementedError

    def explore(self, actions: np.ndarray, env: int, random: Random, correlation: float) -> None:
        """Sample for training, with noise that has a `correlation` with the last step's."""
        self.sample(actions, env, random)

    def next_noise(self, env: int, k: int, random: Random, correlation: float) -> float:
        """A standard normal number, with this correlation to the env's last one for value k."""
        kept = correlation if self.noise_age[env] > 0 else 0.0
        fresh = math.sqrt(1.0 - kept * kept) * random.normal()
        self.noise[env, k] = kept * self.noise[env, k] + fresh
        return self.noise[env, k]

    def episode_ended(self, env: int) -> None:
        self.noise_age[env] = 0

    def rollout_ended(self) -> None:
        pass

    def noise_left(self) -> float:
        """The share of its first deviation that it has kept, if it has one for all states."""
        return 1.0

    def mode(self, actions: np.ndarray, t: int) -> None:
        raise NotImplementedError

    def describe(self, descriptions: np.ndarray, t: int) -> None:
        """Write the probabilities, or the means and then the deviations."""
        raise NotImplementedError

    def log_prob(self, actions: np.ndarray, t: int) -> float:
        raise NotImplementedError

    def entropy(self) -> float:
        raise NotImplementedError

    def add_score(self, actions: np.ndarray, t: int, weight: float) -> None:
        """The score is psi, the gradient of ln pi(action)."""
        raise NotImplementedError

    def add_entropy_gradient(self, weight: float) -> None:
        raise NotImplementedError

    def widen(self, weight: float) -> None:
        """`add_entropy_gradient`, shared among real values, and only while it explores more."""
        self.add_entropy_gradient(weight)

    def raise_to(self, floor: float, weight: float) -> None:
        """Add a gradient that lifts each chance that is below `floor` times an even one."""

    def pull_within(self, low: np.ndarray, high: np.ndarray, weight: float) -> None:
        """Add a gradient that brings back a mean that has passed these bounds, if it can pass."""

    def multiply_by_fisher(self, free_change: np.ndarray, weight: float) -> None:
        """Only Fisher products need this.

        The row of `d_outputs` holds a change in the outputs, and `free_change` one in the free
        parameters. Replace it with the distribution's Fisher matrix times that change.
        """
        raise NotImplementedError("this distribution has no Fisher product")
