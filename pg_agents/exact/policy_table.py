"""An agent's policy in every state at once."""

import numpy as np

from pg_agents.adapt.observation_scaling import ObservationScaler
from pg_agents.distributions.softmax import Softmax
from pg_agents.jit.struct import Struct, compiled
from pg_agents.model.model import Model
from pg_agents.nn.features import Features
from pg_agents.nn.optimiser import Optimiser
from pg_agents.nn.step_rules import PlainAscent


class PolicyTable(Struct):
    """A float64 copy of a model's policy, whatever the model's own precision.

    Attributes:
        observations: A row for each state, in the env's units.
        pi: The probability of each action, a row for each state.
        d_pi: An objective's derivative by each of those.
    """

    policy: Softmax
    optimiser: Optimiser
    scaler: ObservationScaler
    observations: np.ndarray
    states: np.ndarray
    features: Features
    pi: np.ndarray
    d_pi: np.ndarray

    def __init__(self, model: Model, observations: np.ndarray) -> None:
        policy = model.new_policy(np.float64)
        policy.network.write(model.policy.network.read())
        assert isinstance(policy, Softmax)
        self.optimiser = Optimiser(policy.network, PlainAscent())
        self.policy, self.scaler, n = policy, model.scaler, len(observations)
        self.observations, self.states = observations.astype(np.float64), np.arange(n)
        self.features = model.observations.layout.features(n, np.float64)
        self.pi, self.d_pi = np.zeros((2, n, policy.description_size))
        compiled(self._sweep)(False)

    def gradient(self, d_pi: np.ndarray) -> np.ndarray:
        """Carry a derivative by `pi` back to theta."""
        # A constant in a row changes nothing, and this one keeps a near-certain policy accurate.
        self.d_pi[:] = d_pi - d_pi[self.states, self.pi.argmax(axis=1), None]
        self.optimiser.forget_gradient()
        compiled(self._sweep)(True)
        return self.policy.network.read(self.optimiser.gradient.values)

    def _sweep(self, backward: bool) -> None:
        policy, states = self.policy, self.states
        for s in range(len(states)):
            self.scaler.transform(self.observations, s, self.features)
        for s in range(len(states)):
            policy.select(policy.network.forward_row(self.features, states, s))
            policy.describe(self.pi, s)
            if backward:
                policy.add_expectation_gradient(self.d_pi, s, 1.0)
                self.optimiser.backward_row(states, s)
