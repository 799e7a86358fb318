"""Questions to a model, which never disturb its training."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiBinary

from pg_agents.errors import BadObservation
from pg_agents.jit.random import Random
from pg_agents.jit.struct import Struct, compiled
from pg_agents.nn.network import CHUNK, Network
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.rollout.actor import DESCRIBE, MODE, SAMPLE, Actor
from pg_agents.rollout.model import Model
from pg_agents.rollout.stream import describe_refusal

_BUFFER_VALUES = 2**16  # Batches go through in pieces of about this size.


@dataclass(frozen=True)
class Categorical:
    """The probability of each action.

    For MultiDiscrete actions, each choice's probabilities follow the last one's. For MultiBinary
    actions, they are the probability that each bit is 1.
    """

    probs: np.ndarray


@dataclass(frozen=True)
class Normal:
    """In the env's action units, before any clipping to the bounds."""

    mean: np.ndarray
    std: np.ndarray


class Critic(Struct):
    """Runs the critic on the features that an actor has just made."""

    actor: Actor
    network: Network
    estimates: np.ndarray

    def __init__(self, actor: Actor, network: Network) -> None:
        self.actor, self.network = actor, network
        self.estimates = np.zeros((len(actor.envs), network.architecture.outputs))

    def estimate(self, rows: int) -> None:
        for first in range(0, rows, CHUNK):
            stop = first + CHUNK if first + CHUNK < rows else rows
            self.network.forward(self.actor.features, self.actor.envs[first:stop])
            for row in range(first, stop):
                for k in range(self.estimates.shape[1]):
                    self.estimates[row, k] = self.network.outputs[row - first, k]


class Predictor:
    """Has its own buffers and generator, and shares the model's weights and statistics."""

    def __init__(self, model: Model, random: Random) -> None:
        self.model = model
        policy = model.build_policy(PlainAscent(), shares=model.policy.network)
        row_values = 16 + model.observations.width + policy.description_size
        rows = max(CHUNK, _BUFFER_VALUES // row_values)
        self.actor = model.actor(policy, random, rows)
        self._act = compiled(self.actor.act, int, int)
        self._write_one = model.observations.writer(self.actor.exchange.obs)
        self._read_one = model.actions.reader(self.actor.exchange.env_actions)
        self._scalar_action = isinstance(model.actions.space, Discrete)
        self._lock = threading.RLock()

    def predict(self, observation: Any, deterministic: bool) -> Any:
        purpose = MODE if deterministic else SAMPLE
        with self._lock:
            try:
                if self._write_one(observation):
                    self._act(1, purpose)
                    return self._read_one()
            except BadObservation:
                pass  # The general way explains it.
        return self._answer(observation, purpose, self._read_actions, self._scalar_action)

    def _read_actions(self, n: int) -> np.ndarray:
        return self.model.actions.read(self.actor.exchange.env_actions[:n])

    def distribution(self, observation: Any) -> Categorical | Normal:
        rows = self._answer(observation, DESCRIBE, lambda n: self.actor.descriptions[:n].copy())
        actions, scaler = self.model.actions, self.model.action_scaler
        shape = rows.shape[:-1] + actions.space.shape
        if isinstance(actions.space, MultiBinary):
            return Categorical(rows[..., 1::2].reshape(shape))
        if actions.sizes is not None:
            return Categorical(rows)
        mean, std = rows[..., : actions.width], rows[..., actions.width :]
        mean, std = scaler.centre + scaler.radius * mean, scaler.radius * std
        return Normal(mean.reshape(shape), std.reshape(shape))

    @functools.cached_property
    def _critic(self) -> tuple[Critic, Callable[[int], None]]:
        shared = self.model.critic
        critic = Critic(self.actor, Network(shared.architecture, PlainAscent(), shared))
        return critic, compiled(critic.estimate, int)

    def value(self, observation: Any) -> Any:
        critic, estimate = self._critic

        def values(n: int) -> np.ndarray:
            estimate(n)
            q = critic.estimates[:n]
            v = q[:, 0] if q.shape[1] == 1 else (q * self.actor.descriptions[:n]).sum(axis=1)
            return v * self.model.reward_scaler.unit()

        return self._answer(observation, DESCRIBE, values, scalar=True)

    def _answer(
        self,
        observation: Any,
        purpose: int,
        read: Callable[[int], np.ndarray],
        scalar: bool = False,
    ) -> Any:
        """Act on one observation or a batch, and `read` the results piece by piece."""
        observations, buffer = self.model.observations, self.actor.exchange.obs
        count = observations.count(observation)
        arrays, pieces = observations.arrays(observation, count), []
        total = 1 if count is None else count
        with self._lock:
            for first in range(0, max(total, 1), len(buffer)):
                n = min(len(buffer), total - first)
                for columns, values in arrays:
                    buffer[:n, columns] = values[first : first + n]
                try:
                    self._act(n, purpose)
                except BadObservation as error:
                    values = buffer[0] if count is None else buffer[:n]
                    raise BadObservation(
                        f"the observation {describe_refusal(error, values)}"
                    ) from None
                pieces.append(read(n))
        result = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        if count is None:
            return result[0] if scalar else result[0, ...]
        return result
