"""Pulling a policy back from where it would learn no more."""

import math
from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import Mechanism
from pg_agents.adapt.observation_scaling import ObservationScaler

MEAN_WEIGHT, CHANCE_WEIGHT = 0.03, 4.0  # The second must outweigh an action's own advantage.
FLOOR = 0.6  # Of an even chance.
EARLY_SHARE, EARLY_STEPS = 0.35, 12_000  # Of a call of `learn`. The floor ends with either.


class PullBack(Mechanism):
    """A Gaussian's mean is kept near its Box, outside which clipping makes all actions the same.

    Early on, no discrete action is given up either, since its worth may lie in a rare reward.
    """

    low: np.ndarray
    high: np.ndarray
    inputs: ObservationScaler
    early: bool

    def __init__(self, model: Any) -> None:
        self.scaler, self.inputs = model.action_scaler, model.scaler
        self.low, self.high = np.zeros((2, model.actions.width))

    def configure(self, config: Any) -> None:
        self.low[:], self.high[:] = map(self.scaler.from_env, (self.scaler.low, self.scaler.high))

    def before_update(self) -> None:
        context, used = self.context, 1.0 - self.context.remaining
        steps = used * context.budget if context.budget < math.inf else context.age
        # A policy that has been trained, in many short calls or by hand too, is left alone.
        is_new = context.age < 2.0 * min(context.budget, EARLY_STEPS) and not self.inputs.held
        self.early = is_new and used < EARLY_SHARE and steps < EARLY_STEPS

    def on_gradient(self, size: float) -> None:
        context, weight = self.context, self.strength * size
        context.policy.pull_within(self.low, self.high, MEAN_WEIGHT * weight)
        if self.early:
            context.policy.raise_to(FLOOR, CHANCE_WEIGHT * weight)
