"""Gymnasium's CartPole as the two functions of a FunctionEnv."""

import math

import numpy as np

GRAVITY = 9.8


def reset(rng):
    return rng.uniform(-0.05, 0.05, 4)


def step(state, action, rng):
    x, speed, angle, spin = state
    sin, cos = math.sin(angle), math.cos(angle)
    push = ((10.0 if action == 1 else -10.0) + 0.05 * spin**2 * sin) / 1.1
    turn = (GRAVITY * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    x, speed = x + 0.02 * speed, speed + 0.02 * (push - 0.05 * turn * cos / 1.1)
    angle, spin = angle + 0.02 * spin, spin + 0.02 * turn
    return np.array([x, speed, angle, spin]), 1.0, abs(x) > 2.4 or abs(angle) > math.pi / 15
