"""An agent's policy in every state at once."""

import numpy as np

from pg_agents.jit.struct import Struct, compiled
from pg_agents.nn.features import Features
from pg_agents.nn.network import CHUNK
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.policies.scaling import ObservationScaler
from pg_agents.policies.softmax import Softmax
from pg_agents.rollout.model import Model


class PolicyTable(Struct):
    """A float64 copy of a model's policy, whatever the model's own precision.

    Attributes:
        observations: A row for each state, in the env's units.
        pi: The probability of each action, a row for each state.
        d_pi: An objective's derivative by each of those.
    """

    policy: Softmax
    scaler: ObservationScaler
    observations: np.ndarray
    states: np.ndarray
    features: Features
    pi: np.ndarray
    d_pi: np.ndarray

    def __init__(self, model: Model, observations: np.ndarray) -> None:
        policy = model.build_policy(PlainAscent(), dtype=np.float64)
        assert isinstance(policy, Softmax)
        policy.network.write(model.policy.network.read())
        self.policy, self.scaler, n = policy, model.scaler, len(observations)
        self.observations, self.states = observations.astype(np.float64), np.arange(n)
        self.features = Features(model.observations.layout, n, np.float64)
        self.pi, self.d_pi = np.zeros((2, n, policy.description_size))
        compiled(self._sweep, bool)(False)

    def gradient(self, d_pi: np.ndarray) -> np.ndarray:
        """Carry a derivative by `pi` back to theta."""
        # A constant in a row changes nothing, and this one keeps a near-certain policy accurate.
        self.d_pi[:] = d_pi - d_pi[self.states, self.pi.argmax(axis=1), None]
        network = self.policy.network
        network.forget_gradient()
        compiled(self._sweep, bool)(True)
        return network.gradient.values[network.architecture.order]

    def _sweep(self, backward: bool) -> None:
        policy = self.policy
        for first in range(0, len(self.states), CHUNK):
            states = self.states[first : first + CHUNK]
            for i in range(len(states)):
                self.scaler.transform(self.observations, states[i], self.features)
            policy.network.forward(self.features, states)
            for i in range(len(states)):
                policy.select(i)
                policy.describe(self.pi, states[i])
                policy.add_expectation_gradient(self.d_pi, states[i], 1.0)
            if backward:
                policy.network.backward()
