"""The parts of a policy gradient, for users' own updates. All are in the env's units."""

import functools
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.distributions.fisher import add_fisher_product
from pg_agents.inference.predictor import Predictor
from pg_agents.inference.workspaces import Answer, Batch, Workspace
from pg_agents.jit.struct import Struct, compiled
from pg_agents.loop.actor import PREPARE, Actor
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.optimiser import Optimiser
from pg_agents.nn.step_rules import PlainAscent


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
        self.w = Optimiser(actor.critic, PlainAscent())
        self.vector = self.theta.network.new_gradient()

    def measure(self, n: int, entropy: bool) -> None:
        policy, steps = self.actor.policy, self.actor.latest
        for t in range(n):
            policy.select(policy.network.forward_row(steps.features, self.actor.envs[:n], t))
            self.numbers[t] = policy.entropy() if entropy else policy.log_prob(steps.actions, t)

    def add_scores(self, first: int, stop: int) -> None:
        policy, steps, rows = self.actor.policy, self.actor.latest, self.actor.envs[first:stop]
        for i in range(len(rows)):
            policy.select(policy.network.forward_row(steps.features, rows, i))
            policy.add_score(steps.actions, rows[i], self.numbers[rows[i]])
            self.theta.backward_row(rows, i)

    def add_value_gradients(self, n: int) -> None:
        """The actor's `estimates` hold the derivative by each of the critic's outputs."""
        critic, rows, slopes = self.actor.critic, self.actor.envs[:n], self.actor.estimates
        for t in range(n):
            row = critic.forward_row(self.actor.latest.features, rows, t)
            for k in range(slopes.shape[1]):
                critic.d_outputs[row, k] = slopes[t, k]
            self.w.backward_row(rows, t)

    def add_fisher_products(self, n: int) -> None:
        policy, features, rows = self.actor.policy, self.actor.latest.features, self.actor.envs[:n]
        add_fisher_product(policy, self.theta, features, rows, self.vector)


class _Tools:
    """A workspace's sweeps, and their machine code."""

    def __init__(self, workspace: Workspace) -> None:
        sweeps, helper = Sweeps(workspace.actor), workspace.helper
        self.sweeps = sweeps
        self.kernel = functools.cache(lambda name: compiled(getattr(sweeps, name), helper))


class Derivatives:
    """Works in the predictor's buffers, so it disturbs no training."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.model = predictor, predictor.model
        self._tools = functools.cache(_Tools)

    def log_prob(self, batch: Batch, actions: Any) -> Any:
        rows = self._actions(batch, actions)
        logs = self._measure(batch, rows) - self.model.action_scaler.log_stretch()
        return batch.shaped(np.where(logs < -1e299, -np.inf, logs))  # Those that are masked.

    def entropy(self, batch: Batch) -> Any:
        return batch.shaped(self._measure(batch, None) + self.model.action_scaler.log_stretch())

    def score(self, batch: Batch, actions: Any) -> np.ndarray:
        rows, network = self._actions(batch, actions), self.model.policy.network
        size, advice = batch.size * network.weights.nbytes, "policy_gradient sums them as it goes"
        checks.memory(size, f"{batch.size:,} scores", advice)

        def scores(workspace: Workspace, first: int, n: int) -> np.ndarray:
            tools = self._prepare(workspace, first, n, rows)
            tools.sweeps.numbers[:], theta = 1.0, tools.sweeps.theta
            result = np.empty((n, network.size), network.weights.dtype)
            for t in range(n):
                theta.forget_gradient()
                tools.kernel("add_scores")(t, t + 1)
                result[t] = network.read(theta.gradient.values)
            return result

        return batch.shaped(self.predictor.answer(batch, scores))

    def policy_gradient(self, batch: Batch, actions: Any, weights: Any) -> np.ndarray:
        rows, weights = self._actions(batch, actions), _weights(batch, weights)

        def add(workspace: Workspace, first: int, n: int) -> None:
            tools = self._prepare(workspace, first, n, rows)
            tools.sweeps.numbers[:n] = weights[first : first + n]
            tools.kernel("add_scores")(0, n)

        return self._summed(batch, "theta", add)

    def value_gradient(self, batch: Batch, weights: Any) -> np.ndarray:
        if "n_critics" in self.model.options:
            raise ValueError("value_gradient is not supported for SAC, which has several critics")
        weights = _weights(batch, weights) * self.model.reward_scaler.unit()

        def add(workspace: Workspace, first: int, n: int) -> None:
            tools, slopes = self._prepare(workspace, first, n), workspace.actor.estimates
            shares = 1.0 if slopes.shape[1] == 1 else workspace.describe(first, n)
            slopes[:n] = weights[first : first + n, None] * shares
            tools.kernel("add_value_gradients")(n)

        return self._summed(batch, "w", add)

    def fisher_product(self, batch: Batch, vector: Any) -> np.ndarray:
        network = self.model.policy.network
        if network.lstm_widths:
            raise ValueError("fisher_product is not supported for a policy with an LSTM")
        vector = checks.array_like("vector", vector, np.empty(network.size, network.weights.dtype))
        network.write(vector, stored := np.zeros_like(network.weights))

        def add(workspace: Workspace, first: int, n: int) -> None:
            tools = self._prepare(workspace, first, n)
            tools.sweeps.vector.values[:] = stored
            tools.kernel("add_fisher_products")(n)

        return self._summed(batch, "theta", add) / max(batch.size, 1)

    def _actions(self, batch: Batch, actions: Any) -> np.ndarray:
        return self.model.action_scaler.from_env(self.model.actions.rows(actions, batch.length))

    def _prepare(self, workspace: Workspace, first: int, n: int, actions: Any = None) -> _Tools:
        workspace.act(n, PREPARE)
        if actions is not None:
            workspace.actor.latest.actions[:n] = actions[first : first + n]
        return self._tools(workspace)

    def _measure(self, batch: Batch, actions: np.ndarray | None) -> np.ndarray:
        def measure(workspace: Workspace, first: int, n: int) -> np.ndarray:
            tools = self._prepare(workspace, first, n, actions)
            tools.kernel("measure")(n, actions is None)
            return tools.sweeps.numbers[:n].copy()

        return self.predictor.answer(batch, measure)

    def _summed(self, batch: Batch, optimiser: str, add: Answer) -> np.ndarray:
        def total(workspace: Workspace, rows: range) -> np.ndarray:
            into = getattr(self._tools(workspace).sweeps, optimiser)
            into.forget_gradient()
            workspace.walk(batch, rows, add)
            return into.gradient.values.copy()

        with self.predictor.lock:
            stored, *others = self.predictor.workspaces.share(batch.size, total)
        for other in others:
            stored += other
        return getattr(self.model, optimiser).network.read(stored)


def _weights(batch: Batch, weights: Any) -> np.ndarray:
    """A weight for each row of the batch. A single number is used for every row."""
    same = np.size(weights) == 1 and np.ndim(weights) <= (batch.size == 1)
    weights = np.full(batch.size, np.ravel(weights)[0]) if same else weights
    return checks.array_like("weights", weights, np.empty(batch.size))
