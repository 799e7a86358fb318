"""Small functions of numbers, for kernels."""

import math

from pg_agents.jit.compiler import kernel


@kernel
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


@kernel
def digamma(x: float) -> float:
    """The derivative of ln Gamma, for x > 0: by recurrence up to 10, and then by its series."""
    result = 0.0
    while x < 10.0:
        result, x = result - 1.0 / x, x + 1.0
    s = 1.0 / (x * x)
    return result + math.log(x) - 0.5 / x - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))


@kernel
def trigamma(x: float) -> float:
    """The derivative of `digamma`."""
    result = 0.0
    while x < 10.0:
        result, x = result + 1.0 / (x * x), x + 1.0
    s = 1.0 / (x * x)
    return result + 0.5 * s + (1.0 + s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s / 30)))) / x
