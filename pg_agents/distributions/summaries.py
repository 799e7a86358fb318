"""What `Agent.distribution` returns."""

from dataclasses import dataclass

import numpy as np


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
