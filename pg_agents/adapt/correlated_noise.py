"""Exploring with noise that persists. Independent noise cancels out, and never gets far."""

from typing import Any

from pg_agents.adapt.mechanism import Mechanism


class CorrelatedNoise(Mechanism):
    """The noise behind each action has the correlation `strength` with the last step's.

    That biases the gradient, so it is gone by the age of `steps`.
    """

    steps: int

    def configure(self, config: Any) -> None:
        self.steps = config.correlated_steps
        self.on_step(0)

    def on_step(self, env: int) -> None:
        used = self.context.age / self.steps if self.context.age < self.steps else 1.0
        self.context.policy.correlation = self.strength * (1.0 - used * used)
