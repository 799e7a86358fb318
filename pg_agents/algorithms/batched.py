"""What is common to the algorithms that store steps and learn from them later."""

import math
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.jit.struct import compiled, in_python
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.training.algorithm import Algorithm
from pg_agents.training.experience import Experience


class Batched(Algorithm):
    """A subclass gives `due`, `learn_from` and `steps_to_reserve`."""

    experience: Experience
    n_steps: int
    max_grad_norm: float
    stays_on_device: bool

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        self.experience = Experience(self.latest)

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.n_steps, self.max_grad_norm = config.n_steps, config.max_grad_norm or math.inf

    def learn_from(self, rows: np.ndarray) -> None:
        """The update, for these rows of `experience`. They come env by env, in time order."""
        raise NotImplementedError

    def steps_to_reserve(self) -> int:
        """For each env, at the start and whenever a track is full."""
        raise NotImplementedError

    def observe(self, env: int) -> None:
        self.store(env)

    def store(self, env: int) -> None:
        self.cramped |= self.experience.append(env, self.latest)

    def end_episode(self, env: int) -> None:
        self.close_segment(env)

    def close_segment(self, env: int) -> None:
        if self.experience.open_length(env) > 0:
            final = self.buffer.terminated[env] or not self.bootstraps
            self.experience.close(env, final, 0.0 if final else self.next_value(env))

    def close_rollout(self) -> bool:
        if self.bootstraps:
            for env in range(len(self.experience.filled)):
                self.close_segment(env)
        return self.experience.n_closed > 0

    def update(self) -> None:
        self.begin_update()
        if self.stays_on_device:
            self._learn_on_device(self.gather())
        else:
            self._learn_from_first(self.gather())
        self.experience.discard_closed()

    def _learn_from_first(self, count: int) -> None:
        self.set_training(True)
        self.learn_from(self.experience.rows[:count])
        self.set_training(False)

    @in_python
    def _learn_on_device(self, count: int) -> None:
        from pg_agents.nn.device_steps import on_device  # Only now is torch needed.

        features = self.experience.features
        with on_device(self.theta, features), on_device(self.w, features):
            compiled(self._learn_from_first, long=True)(count)

    def gather(self) -> int:
        """List the rows that are to be learnt from, and count them."""
        return self.experience.list_closed()

    def log_ratio(self, t: int) -> float:
        """ln pi(a_t) for the selected distribution, less its value when a_t was taken."""
        return self.policy.log_prob(self.experience.actions, t) - self.experience.log_probs[t]

    @in_python
    def make_room(self) -> None:
        self.experience.reserve(self.steps_to_reserve())
        self.cramped = False

    def in_flight(self) -> dict[str, np.ndarray]:
        filled = self.experience.filled[0]
        return {name: column[0, :filled] for name, column in self.experience.tracks().items()}

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        experience, filled = self.experience, len(arrays["rewards"])
        experience.reserve(filled)
        experience.filled[0] = experience.n_filled = filled
        for name, column in self.in_flight().items():
            column[...] = checks.array_like(name, arrays[name], column)
        last_end = max(np.flatnonzero(arrays["ends"]).tolist(), default=-1)
        experience.closed[0] = experience.n_closed = last_end + 1
        indices = experience.features.indices[:filled]
        if ((indices < 0) | (indices >= experience.layout.categories)).any():
            raise ValueError("a stored observation is outside the observation space")
        self.policy.check_actions(experience.actions[:filled])
