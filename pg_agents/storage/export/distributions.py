"""From the policy network's outputs to the file's: the action, and its distribution."""

import functools
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from pg_agents.distributions.catalogue import DISTRIBUTIONS
from pg_agents.distributions.dirichlet import LARGEST_OUTPUT, Beta, Dirichlet
from pg_agents.distributions.gaussian import StateDependentExploration
from pg_agents.distributions.softmax import FORBIDDEN, ZERO, Softmax
from pg_agents.distributions.squashed import CHANCES, NODES, Squashed
from pg_agents.spaces.trees import Path
from pg_agents.storage.export.graph import Value, name_of, precision_for
from pg_agents.storage.export.inputs import Inputs

_KINDS = tuple(DISTRIBUTIONS.values())  # Before a user can have added any.


class Distribution:
    """Adds the outputs of the policy to a graph.

    Attributes:
        probs: Those of the latest discrete part.
        action: The latest real part's deterministic one, in the policy's units.
    """

    def __init__(self, inputs: Inputs, outputs: Value, latent: Value) -> None:
        self.inputs, self.graph, self.model = inputs, inputs.graph, inputs.model
        self.outputs, self.latent = outputs, latent
        self.probs: Any = None
        self.action: Any = None

    def add_outputs(self) -> None:
        policy: Any = self.model.policy
        if type(policy) not in _KINDS:
            raise ValueError(f"cannot export the custom distribution {type(policy).__name__}")
        for path, space, columns in self.model.actions.leaves:
            if isinstance(space, Box):
                self._reals(getattr(policy, "real", policy), path, space, columns)
            else:
                self._choices(getattr(policy, "discrete", policy), path, space, columns)

    def _reals(self, policy: Any, path: Path, space: Box, columns: slice) -> None:
        graph, scaler = self.graph, self.model.action_scaler
        centre, radius = scaler.centre[columns], scaler.radius[columns]
        precision = precision_for(space.dtype, centre[radius > 0], radius[radius > 0])
        constant = functools.partial(graph.constant, precision=precision)
        *middles, variance = self._moments(policy, columns)
        self.action = middles[0]
        middles = [graph.cast(one, precision) for one in middles]
        action, mean = (one * constant(radius) + constant(centre) for one in middles)
        std = graph.op("Sqrt", variance) * radius
        graph.output(name_of("mean", path), mean, precision, space.shape)
        graph.output(name_of("std", path), std, np.float32, space.shape)
        low = -_at_most(-scaler.low[columns], precision)
        high = _at_most(scaler.high[columns], precision)
        action, dtype = graph.clip(action, constant(low), constant(high)), np.dtype(space.dtype)
        if dtype.kind != "f":
            action = graph.op("Round", action)
        dtype = np.dtype(precision) if dtype == np.float64 else dtype
        graph.output(name_of("action", path), action, dtype, space.shape)

    def _moments(self, policy: Any, columns: slice) -> tuple[Value, Value, Value]:
        """The deterministic action, the mean and the variance, in the policy's own units."""
        graph, op, size = self.graph, self.graph.op, policy.action_size
        if isinstance(policy, Beta):
            # A runtime's own softplus may overflow for a large output.
            tail = op("Softplus", op("Neg", op("Abs", self.outputs)))
            shapes = op("Relu", self.outputs) + tail + 1.0
            a, b = graph.columns(shapes, 0, size), graph.columns(shapes, size, 2 * size)
            mean = (a - b) / (total := a + b)
            return mean, mean, a * b * 4.0 / (total * total) / (total + 1.0)
        if isinstance(policy, Dirichlet):
            shapes = op("Exp", op("Min", self.outputs, LARGEST_OUTPUT)) + 1.0
            mean = shapes / (total := graph.sum(shapes, keepdims=True))
            return mean, mean, mean * (total - shapes) / total / (total + 1.0)
        mu = graph.columns(self.outputs, columns.start, columns.stop)
        variance = self._variance(policy, columns, mu)
        if not isinstance(policy, Squashed):
            return mu, mu, variance
        noise = graph.reshape(op("Sqrt", variance), size, 1) * NODES
        actions = op("Tanh", graph.reshape(mu, size, 1) + noise)
        errors = actions - (mean := actions @ CHANCES[:, None])
        variance = (errors * errors) @ CHANCES[:, None]
        return op("Tanh", mu), graph.reshape(mean, size), graph.reshape(variance, size)

    def _variance(self, policy: Any, columns: slice, mean: Value) -> Value:
        op, network = self.graph.op, policy.network
        variances = np.exp(2.0 * network.free_view(network.free).astype(np.float64))
        if isinstance(policy, StateDependentExploration):
            return (self.latent * self.latent) @ variances + 1e-6
        if policy.state_dependent:
            size = policy.action_size
            s = self.graph.columns(self.outputs, size + columns.start, size + columns.stop)
            learnt = op("Exp", self.graph.clip(s, policy.lowest, policy.highest) * 2.0)
        else:
            variances = variances.clip(*np.exp([2 * policy.lowest, 2 * policy.highest]))
            learnt = op("Expand", variances[policy.owners[columns]], op("Shape", mean))
        return learnt + policy.floor**2

    def _choices(self, policy: Softmax, path: Path, space: Any, columns: slice) -> None:
        graph = self.graph
        bounds = policy.bounds[columns.start - policy.first : columns.stop - policy.first + 1]
        sizes, count = np.diff(bounds), bounds[-1] - bounds[0]
        # A row for each choice, filled up to the longest with an option that is forbidden.
        real = np.arange(sizes.max()) < sizes[:, None]
        table = np.where(real, real.cumsum().reshape(real.shape) - 1, count)
        preferences = self._preferences(policy, bounds[0], bounds[-1])
        rows = graph.take(graph.append(preferences, FORBIDDEN), table)
        padded = graph.reshape(graph.op("Softmax", rows), real.size)
        self.probs = graph.take(padded, np.flatnonzero(real))
        bits = isinstance(space, MultiBinary)
        probs = graph.take(self.probs, np.arange(1, count, 2)) if bits else self.probs
        shape = space.shape if bits else [count]
        graph.output(name_of("probs", path), probs, np.float32, shape)
        first_values = self.model.action_scaler.centre[columns].astype(np.int64)
        action = graph.op("ArgMax", rows, axis=2, keepdims=0) + first_values
        graph.output(name_of("action", path), action, space.dtype, space.shape)

    def _preferences(self, policy: Softmax, start: int, stop: int) -> Value:
        graph, sources = self.graph, policy.sources[start:stop]
        sources = np.where(sources == ZERO, policy.network.layers[-1].width, sources)
        preferences = graph.take(graph.append(self.outputs, 0.0), sources)
        if self.inputs.masks is None:
            return preferences
        allowed = graph.columns(self.inputs.masks, start, stop)
        return graph.op("Where", allowed, preferences, FORBIDDEN)


def _at_most(bound: np.ndarray, precision: type) -> np.ndarray:
    """`bound` rounded down to this precision, so that a clipped action is within its space."""
    with np.errstate(over="ignore"):
        rounded: np.ndarray = bound.astype(precision)
    return np.where(rounded > bound, np.nextafter(rounded, -np.inf), rounded)
