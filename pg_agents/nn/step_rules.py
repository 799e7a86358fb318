"""How a gradient becomes a step: ``weights += rate * direction(gradient)``.

A step starts with `begin`, which returns the rate and epsilon with any bias correction folded in.
`direction` is then called for each group of weights.
"""

import math
from typing import Any

import numpy as np

from pg_agents.jit.compiler import kernel
from pg_agents.jit.lanes import flush_tiny, lanes, sqrt, zeros
from pg_agents.jit.part import Part


@kernel
def _warmth(decay: float, steps: int) -> float:
    """The weight that a running average has gathered since it started at zero."""
    return 1.0 if steps * (1.0 - decay) > 40.0 else 1.0 - decay ** float(steps)


class PlainAscent(Part):
    """The step is the gradient itself."""

    SAVED = NOT_NEGATIVE = ("steps",)

    steps: int

    def allocate(self, size: int, dtype: Any) -> None:
        for name in self.moments:
            setattr(self, name, zeros(size, dtype))

    @property
    def moments(self) -> list[str]:
        """The names of the arrays that are laid out like the weights."""
        return [name for name in ("mean", "mean_square") if name in self._fields]

    def begin(self, rate: float) -> tuple[float, float]:
        self.steps += 1
        return rate, 0.0

    def direction(self, i: int, gradient: Any, epsilon: float) -> Any:
        return gradient


class RMSProp(PlainAscent):
    """Each weight's gradient over its running root mean square (Tieleman and Hinton, 2012)."""

    mean_square: np.ndarray
    decay: float
    epsilon: float
    debiased: bool

    def __init__(self, decay: float, epsilon: float, debiased: bool) -> None:
        self.decay, self.epsilon, self.debiased = decay, epsilon, debiased

    def begin(self, rate: float) -> tuple[float, float]:
        self.steps += 1
        warmth = math.sqrt(_warmth(self.decay, self.steps)) if self.debiased else 1.0
        return rate * warmth, self.epsilon * warmth

    def direction(self, i: int, gradient: Any, epsilon: float) -> Any:
        v = lanes(self.mean_square)
        v[i] = flush_tiny(self.decay * v[i] + (1.0 - self.decay) * (gradient * gradient))
        return gradient / (sqrt(v[i]) + epsilon)


class Adam(PlainAscent):
    """Kingma and Ba (2015), with their decay rates."""

    mean: np.ndarray
    mean_square: np.ndarray
    epsilon: float

    def __init__(self, epsilon: float) -> None:
        self.epsilon = epsilon

    def begin(self, rate: float) -> tuple[float, float]:
        self.steps += 1
        warmth = math.sqrt(_warmth(0.999, self.steps))
        return rate * warmth / _warmth(0.9, self.steps), self.epsilon * warmth

    def direction(self, i: int, gradient: Any, epsilon: float) -> Any:
        m, v = lanes(self.mean), lanes(self.mean_square)
        m_i = flush_tiny(0.9 * m[i] + 0.1 * gradient)
        v_i = flush_tiny(0.999 * v[i] + 0.001 * (gradient * gradient))
        m[i], v[i] = m_i, v_i
        return m_i / (sqrt(v_i) + epsilon)
