"""The parts of a policy gradient, for users' own updates. All are in the env's units."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.jit.struct import Struct, compiled
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.optimiser import Optimiser
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.policies.fisher import add_fisher_product
from pg_agents.rollout.actor import PREPARE, Actor
from pg_agents.rollout.predictor import Batch, Predictor

MAX_SCORE_BYTES = 8 * 2**30
_NOTHING = np.zeros(0)


def discounted_returns(rewards: Any, gamma: float) -> np.ndarray:
    """G_t = r_(t+1) + gamma r_(t+2) + ..., for each step of one episode."""
    gamma, g = checks.number(0, 1)("gamma", gamma), 0.0
    rewards = checks.array_like("rewards", rewards, np.zeros(np.size(rewards)))
    return np.array([g := reward + gamma * g for reward in rewards[::-1].tolist()][::-1])


class Sweeps(Struct):
    """Passes over the first `n` rows of an actor, whose features are ready.

    Attributes:
        numbers: A result or a weight for each row.
    """

    actor: Actor
    theta: Optimiser
    w: Optimiser
    vector: Gradient
    numbers: np.ndarray

    def __init__(self, actor: Actor) -> None:
        self.actor, self.numbers = actor, np.zeros(len(actor.envs))
        self.theta = Optimiser(actor.policy.network, PlainAscent())
        self.w, self.vector = (
            Optimiser(actor.critic, PlainAscent()),
            self.theta.network.new_gradient(),
        )

    def measure(self, n: int, entropy: bool) -> None:
        policy, steps = self.actor.policy, self.actor.latest
        for t in range(n):
            policy.select(policy.network.reach(steps.features, self.actor.envs[:n], t))
            self.numbers[t] = policy.entropy() if entropy else policy.log_prob(steps.actions, t)

    def add_scores(self, first: int, stop: int) -> None:
        policy, steps, rows = self.actor.policy, self.actor.latest, self.actor.envs[first:stop]
        for i in range(len(rows)):
            policy.select(policy.network.reach(steps.features, rows, i))
            policy.add_score(steps.actions, rows[i], self.numbers[rows[i]])
            self.theta.leave(rows, i)

    def add_value_gradients(self, n: int) -> None:
        """The actor's `estimates` hold the derivative by each of the critic's outputs."""
        critic, rows, slopes = self.actor.critic, self.actor.envs[:n], self.actor.estimates
        for t in range(n):
            row = critic.reach(self.actor.latest.features, rows, t)
            for k in range(slopes.shape[1]):
                critic.d_outputs[row, k] = slopes[t, k]
            self.w.leave(rows, t)

    def add_fisher_products(self, n: int) -> None:
        actor = self.actor
        add_fisher_product(
            actor.policy, self.theta, actor.latest.features, actor.envs[:n], self.vector
        )


class Derivatives:
    """Works in the predictor's buffers, so it disturbs no training."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.model, self.actor = predictor, predictor.model, predictor.actor
        self.sweeps = sweeps = Sweeps(predictor.actor)
        self._kernel = functools.cache(lambda name: compiled(getattr(sweeps, name)))

    def log_prob(self, batch: Batch, actions: Any) -> Any:
        rows = self._actions(batch, actions)
        logs = self._measure(batch, rows) - self.model.action_scaler.log_stretch()
        return batch.shaped(np.where(logs < -1e299, -np.inf, logs))  # Those that are masked.

    def entropy(self, batch: Batch) -> Any:
        return batch.shaped(self._measure(batch, None) + self.model.action_scaler.log_stretch())

    def score(self, batch: Batch, actions: Any) -> np.ndarray:
        rows, theta = self._actions(batch, actions), self.sweeps.theta
        if batch.size * theta.network.weights.nbytes > MAX_SCORE_BYTES:
            raise ValueError(
                f"{batch.size:,} scores would pass {MAX_SCORE_BYTES >> 30} GiB. policy_gradient "
                "sums them without keeping them"
            )

        def scores(first: int, n: int) -> np.ndarray:
            self._prepare(first, n, rows)
            self.sweeps.numbers[:] = 1.0
            result = np.empty((n, theta.network.size), theta.network.weights.dtype)
            for t in range(n):
                theta.forget_gradient()
                self._kernel("add_scores")(t, t + 1)
                result[t] = theta.network.read(theta.gradient.values)
            return result

        return batch.shaped(self.predictor.answer(batch, scores))

    def policy_gradient(self, batch: Batch, actions: Any, weights: Any) -> np.ndarray:
        rows, weights = self._actions(batch, actions), _weights(batch, weights)

        def add(first: int, n: int) -> None:
            self._prepare(first, n, rows)
            self.sweeps.numbers[:n] = weights[first : first + n]
            self._kernel("add_scores")(0, n)

        return self._summed(batch, self.sweeps.theta, add)

    def value_gradient(self, batch: Batch, weights: Any) -> np.ndarray:
        weights, slopes = (
            _weights(batch, weights) * self.model.reward_scaler.unit(),
            self.actor.estimates,
        )

        def add(first: int, n: int) -> None:
            self._prepare(first, n, None)
            shares = 1.0 if slopes.shape[1] == 1 else self.predictor.describe(first, n)
            slopes[:n] = weights[first : first + n, None] * shares
            self._kernel("add_value_gradients")(n)

        return self._summed(batch, self.sweeps.w, add)

    def fisher_product(self, batch: Batch, vector: Any) -> np.ndarray:
        network = self.sweeps.theta.network
        if network.architecture.lstm:
            raise ValueError("fisher_product is not supported for a policy with an LSTM")
        vector = checks.array_like("vector", vector, np.empty(network.size, network.weights.dtype))

        def add(first: int, n: int) -> None:
            network.write(vector, self.sweeps.vector.values)
            self._prepare(first, n, None)
            self._kernel("add_fisher_products")(n)

        return self._summed(batch, self.sweeps.theta, add) / max(batch.size, 1)

    def _actions(self, batch: Batch, actions: Any) -> np.ndarray:
        return self.model.action_scaler.from_env(self.model.actions.rows(actions, batch.length))

    def _prepare(self, first: int, n: int, actions: np.ndarray | None) -> None:
        self.predictor.act(n, PREPARE)
        if actions is not None:
            self.actor.latest.actions[:n] = actions[first : first + n]

    def _measure(self, batch: Batch, actions: np.ndarray | None) -> np.ndarray:
        def measure(first: int, n: int) -> np.ndarray:
            self._prepare(first, n, actions)
            self._kernel("measure")(n, actions is None)
            return self.sweeps.numbers[:n].copy()

        return self.predictor.answer(batch, measure)

    def _summed(self, batch: Batch, into: Optimiser, add: Callable[[int, int], Any]) -> np.ndarray:
        with self.predictor.lock:
            into.forget_gradient()
            self.predictor.answer(batch, lambda first, n: add(first, n) or _NOTHING)
            return into.network.read(into.gradient.values)


def _weights(batch: Batch, weights: Any) -> np.ndarray:
    """One number stands for all."""
    same = np.size(weights) == 1 and np.ndim(weights) <= (batch.size == 1)
    weights = np.full(batch.size, np.ravel(weights)[0]) if same else weights
    return checks.array_like("weights", weights, np.empty(batch.size))
