"""Keeping a Gaussian's mean within its Box."""

from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import Mechanism


class BoundsPull(Mechanism):
    """Pulls back a mean that has left the Box, where clipping makes all actions the same."""

    low: np.ndarray
    high: np.ndarray

    def __init__(self, model: Any) -> None:
        self.scaler = model.action_scaler
        self.restored()

    def restored(self) -> None:
        scaler = self.scaler
        self.low, self.high = scaler.from_env(scaler.low), scaler.from_env(scaler.high)

    def on_gradient(self, size: float) -> None:
        self.context.policy.pull_within(self.low, self.high, self.strength * size)
