"""The hidden layers' nonlinearities. Each gives its value and its slope for a group of lanes."""

import math
from typing import Any

import numpy as np

from pg_agents.jit.compiler import kernel
from pg_agents.jit.lanes import lane_by_lane, where_less
from pg_agents.nn.layer import Activation

LEAK = 0.01
_exact_tanh, _exact_erf = lane_by_lane(math.tanh), lane_by_lane(math.erf)


class Tanh(Activation):
    def value(self, x: Any) -> Any:
        return tanh(x, self.inputs)

    def slope(self, x: Any, y: Any) -> Any:
        return 1.0 - y * y


class ReLU(Activation):
    def value(self, x: Any) -> Any:
        return where_less(x, 0.0, 0.0, x)

    def slope(self, x: Any, y: Any) -> Any:
        return where_less(0.0, y, 1.0, 0.0)


class LeakyReLU(Activation):
    def value(self, x: Any) -> Any:
        return where_less(x, 0.0, LEAK * x, x)

    def slope(self, x: Any, y: Any) -> Any:
        return where_less(0.0, y, 1.0, LEAK)


class ELU(Activation):
    def value(self, x: Any) -> Any:
        return where_less(x, 0.0, _expm1(x, self.inputs), x)

    def slope(self, x: Any, y: Any) -> Any:
        return where_less(0.0, y, 1.0, y + 1.0)


class SiLU(Activation):
    """x times its sigmoid."""

    NEEDS_INPUTS = True

    def value(self, x: Any) -> Any:
        return x * (0.5 + 0.5 * tanh(0.5 * x, self.inputs))

    def slope(self, x: Any, y: Any) -> Any:
        sigmoid = 0.5 + 0.5 * tanh(0.5 * x, self.inputs)
        return sigmoid + y * (1.0 - sigmoid)


class GELU(Activation):
    """x times the chance that a standard normal number is less than x."""

    NEEDS_INPUTS = True

    def value(self, x: Any) -> Any:
        return x * _normal_cdf(x, self.inputs)

    def slope(self, x: Any, y: Any) -> Any:
        density = (1.0 + _expm1(-0.5 * x * x, self.inputs)) / math.sqrt(2.0 * math.pi)
        return _normal_cdf(x, self.inputs) + x * density


ACTIVATIONS: dict[str, type[Activation]] = {
    "tanh": Tanh,
    "relu": ReLU,
    "leaky_relu": LeakyReLU,
    "elu": ELU,
    "silu": SiLU,
    "gelu": GELU,
}

# Each of these takes a group `x`, in the precision of the array `like`. libm has no SIMD, so in
# float32 they are rational fits, which are good to about its rounding.


@kernel
def tanh(x: Any, like: np.ndarray) -> Any:
    if like.itemsize == 8:
        return _exact_tanh(x)
    x = where_less(x, -9.0, -9.0, where_less(9.0, x, 9.0, x))
    s = x * x
    p = ((1.3419862e-08 * s + 2.06612917e-05) * s + 3.49899785e-03) * s + 1.33839818e-01
    q = ((7.80474585e-07 * s + 3.29104127e-04) * s + 2.58902131e-02) * s + 4.67173032e-01
    return x * (p * s + 1.0) / (q * s + 1.0)


@kernel
def _expm1(x: Any, like: np.ndarray) -> Any:
    """exp(x) - 1, for x up to 0."""
    half = tanh(0.5 * x, like)
    return 2.0 * half / (1.0 - half)


@kernel
def _normal_cdf(x: Any, like: np.ndarray) -> Any:
    """The fit is 26.2.19 of Abramowitz and Stegun."""
    if like.itemsize == 8:
        return 0.5 + 0.5 * _exact_erf(x * math.sqrt(0.5))
    s = where_less(x, 0.0, 0.0 - x, x)
    p = ((5.383e-6 * s + 4.88906e-5) * s + 3.80036e-5) * s + 3.2776263e-3
    p = ((p * s + 0.0211410061) * s + 0.049867347) * s + 1.0
    for _ in range(4):
        p = p * p
    return where_less(x, 0.0, 0.5 / p, 1.0 - 0.5 / p)
