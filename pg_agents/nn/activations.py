"""The hidden layers' nonlinearities, applied in place to the first `rows` rows."""

import math
from typing import Any

import numpy as np

from pg_agents.jit.compiler import kernel
from pg_agents.jit.lanes import lanes, where_less

TANH, RELU, NONE = range(3)
ACTIVATIONS = {"tanh": TANH, "relu": RELU}


@kernel
def activate(activation: int, values: np.ndarray, rows: int) -> None:
    groups = lanes(values)
    for i in range(0 if activation == NONE else rows):
        if activation == RELU:
            for j in range(groups.shape[1]):
                groups[i, j] = where_less(groups[i, j], 0.0, 0.0, groups[i, j])
        elif values.itemsize == 4:
            for j in range(groups.shape[1]):
                groups[i, j] = _tanh_float32(groups[i, j])
        else:
            for j in range(values.shape[1]):
                values[i, j] = math.tanh(values[i, j])


@kernel
def multiply_by_slope(activation: int, values: np.ndarray, d_values: np.ndarray, rows: int) -> None:
    """The chain rule through the activation, whose results are `values`."""
    y, d_y = lanes(values), lanes(d_values)
    for i in range(0 if activation == NONE else rows):
        for j in range(y.shape[1]):
            if activation == RELU:
                d_y[i, j] = where_less(0.0, y[i, j], d_y[i, j], 0.0)
            else:
                d_y[i, j] *= 1.0 - y[i, j] * y[i, j]


@kernel
def _tanh_float32(x: Any) -> Any:
    """A minimax rational fit on [-9, 9], good to 2e-8 before rounding. libm's is not SIMD."""
    x = where_less(x, -9.0, -9.0, where_less(9.0, x, 9.0, x))
    s = x * x
    p = ((1.3419862e-08 * s + 2.06612917e-05) * s + 3.49899785e-03) * s + 1.33839818e-01
    q = ((7.80474585e-07 * s + 3.29104127e-04) * s + 2.58902131e-02) * s + 4.67173032e-01
    return x * (p * s + 1.0) / (q * s + 1.0)
