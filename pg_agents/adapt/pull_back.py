"""Pulling a policy back from where it would learn no more."""

import math
from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import Mechanism
from pg_agents.adapt.observation_scaling import ObservationScaler

MEAN_WEIGHT, CHANCE_WEIGHT = 0.03, 4.0  # The second must outweigh an action's own advantage.
FLOOR = 0.6  # Of an even chance.
EARLY_STEPS = 12_000  # It lasts about this long,
LEAST_SHARE, MOST_SHARE = 0.1, 0.35  # but for between these shares of a call of `learn`.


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
        is_new = context.age - steps < 1.5 * min(context.budget, EARLY_STEPS)
        early = used < MOST_SHARE and (steps < EARLY_STEPS or 0.0 < used < LEAST_SHARE)
        self.early = early and is_new and not self.inputs.held

    def on_gradient(self, size: float) -> None:
        context, weight = self.context, self.strength * size
        context.policy.pull_within(self.low, self.high, MEAN_WEIGHT * weight)
        if self.early:
            context.policy.raise_to(FLOOR, CHANCE_WEIGHT * weight)
