"""Exploring with noise that persists. Independent noise cancels out, and never gets far."""

from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import Context, Mechanism


class CorrelatedNoise(Mechanism):
    """In every second episode, each step's noise has the correlation `strength` with the last's.

    That biases the gradient, so it fades, and is gone by the age of `steps`.
    """

    IN_EPISODE = ("is_on",)

    steps: int
    is_on: np.ndarray

    def start(self, context: Context) -> None:
        super().start(context)
        self.is_on = np.arange(len(context.final)) % 2 == 1

    def configure(self, config: Any) -> None:
        self.steps = config.correlated_steps
        for env in range(len(self.is_on)):
            self.on_step(env)

    def on_step(self, env: int) -> None:
        used = self.context.age / self.steps if self.context.age < self.steps else 1.0
        self.context.policy.correlations[env] = (
            self.is_on[env] * self.strength * (1.0 - used * used)
        )

    def on_episode_end(self, env: int) -> None:
        self.is_on[env] = not self.is_on[env]
        self.on_step(env)
