"""What `Agent.distribution` returns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pg_agents.spaces.action_scaler import ActionScaler


@dataclass(frozen=True)
class Categorical:
    """The probability of each action.

    For MultiDiscrete actions, each choice's probabilities follow the last one's. For MultiBinary
    actions, they are the probability that each bit is 1.
    """

    probs: np.ndarray


@dataclass(frozen=True)
class Normal:
    """The mean and the deviation of real actions, in the env's units and before any clipping."""

    mean: np.ndarray
    std: np.ndarray

    @classmethod
    def in_env_units(cls, mean: Any, std: Any, scaler: ActionScaler, shape: Any) -> Self:
        shape = mean.shape[:-1] + shape
        return cls(scaler.to_env(mean).reshape(shape), (scaler.radius * std).reshape(shape))
