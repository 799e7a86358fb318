"""Questions to a model, which never disturb its training."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from pg_agents.errors import BadObservation, Diverged, DivergenceError, Fault
from pg_agents.jit.random import Random
from pg_agents.jit.struct import compiled
from pg_agents.nn.layer import CHUNK
from pg_agents.rollout.actor import DESCRIBE, MODE, SAMPLE, VALUE, Actor
from pg_agents.rollout.faults import describe_refusal
from pg_agents.rollout.model import Model

_BUFFER_VALUES = 2**16  # Batches go through in pieces of about this size.


class Predictor:
    """Has its own buffers and generator, and shares the model's weights. Threads take turns."""

    def __init__(self, model: Model, random: Random) -> None:
        self.model = model
        row_values = 16 + model.observations.width + model.policy.description_size
        self.actor = Actor(model, random, max(CHUNK, _BUFFER_VALUES // row_values), private=True)
        self._act = compiled(self.actor.act)
        self._write_one = model.observations.writer(self.actor.exchange.obs)
        self._read_one = model.actions.reader(self.actor.exchange.env_actions)
        self._scalar_action = isinstance(model.actions.space, Discrete)
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def drawing_from(self, random: Random) -> Iterator[None]:
        """Let this thread's `predict` use another generator. Other threads wait meanwhile."""
        with self._lock:
            own, self.actor.random = self.actor.random, random
            try:
                yield
            finally:
                self.actor.random = own

    def predict(self, observation: Any, deterministic: bool) -> Any:
        purpose = MODE if deterministic else SAMPLE
        with self._lock:
            try:
                if self._write_one(observation):
                    self._act(1, purpose)
                    return self._read_one()
            except Fault:
                pass  # The general way explains it.

        def actions(n: int) -> np.ndarray:
            self._act(n, purpose)
            return self.model.actions.read(self.actor.exchange.env_actions[:n])

        return self._answer(observation, actions, self._scalar_action)

    def _describe(self, n: int) -> np.ndarray:
        self._act(n, DESCRIBE)
        return self.actor.descriptions[:n].copy()

    def distribution(self, observation: Any) -> Any:
        rows = self._answer(observation, self._describe)
        return self.actor.policy.summarise(rows, self.model.action_scaler)

    def value(self, observation: Any) -> Any:
        def values(n: int) -> np.ndarray:
            self._act(n, VALUE)
            q = self.actor.estimates[:n]
            v = q[:, 0] if q.shape[1] == 1 else (q * self._describe(n)).sum(axis=1)
            return self.model.reward_scaler.offset() + v * self.model.reward_scaler.unit()

        return self._answer(observation, values, scalar=True)

    def _answer(
        self, observation: Any, answer: Callable[[int], np.ndarray], scalar: bool = False
    ) -> Any:
        """Put one observation or a batch in the actor's rows, and `answer` piece by piece."""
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
                    pieces.append(answer(n))
                except BadObservation as fault:
                    values = buffer[0] if count is None else buffer[:n]
                    raise ValueError(f"the observation {describe_refusal(fault, values)}") from None
                except Diverged as fault:
                    raise DivergenceError(str(fault)) from None
        result = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        if count is None:
            return result[0] if scalar else result[0, ...]
        return result
