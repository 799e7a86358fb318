"""Narrowing the map from a policy's actions to a Box, where only a small part of it is of use."""

import math

import numpy as np

from pg_agents.jit.numbers import clip
from pg_agents.jit.struct import Struct
from pg_agents.policies.policy import Policy
from pg_agents.policies.scaling import ActionScaler

WINDOW = 1024  # The fewest steps between changes.
NARROW, WIDE = 0.8, 1.6  # The spread of actions is held between these multiples of the first.
PATIENCE = 3.0  # The weight of the mean's drift, beside the spread.
GAIN = 0.5  # For each e-fold that a radius can shrink.
FASTEST = math.log(1.4)  # The largest change of a radius, as a logarithm.


class Zoom(Struct):
    """Fits the scaler's radius to the spread of the actions taken, about their mean.

    The radius starts at half the box, so the box's units do not matter. It never passes that, nor
    falls below the env's own unit, so a box from -1 to 1 is left alone.

    The policy's noise is then put back where it was. So the zoom goes on only while the policy's
    own gradient keeps cutting that noise, and multiplies the effect of those cuts. A mean that is
    still on the move counts as spread, or the zoom would close in before it had arrived.

    Attributes:
        first_spread: The policy's deviation before any training.
        shares: Each radius over its `widest`. With `shifts`, in those units, it is what is saved.
        gains: That multiple, in logarithms. It is larger where there is further to go.
        drifts: How far the mean has lately moved from one review to the next.
        sums: With `squares`, of the last `count` actions that the env got, in the policy's units.
    """

    enabled: bool
    scaler: ActionScaler
    first_spread: float
    widest: np.ndarray
    middles: np.ndarray
    shares: np.ndarray
    shifts: np.ndarray
    gains: np.ndarray
    last_means: np.ndarray
    drifts: np.ndarray
    count: int
    sums: np.ndarray
    squares: np.ndarray

    def __init__(self, scaler: ActionScaler, first_spread: float, wanted: bool) -> None:
        self.scaler, self.first_spread, self.widest = scaler, first_spread, scaler.radius.copy()
        self.enabled = wanted and bool((self.widest > 1.0).any())
        self.middles = scaler.centre.copy()
        self.shares, self.shifts = np.ones(len(self.widest)), np.zeros(len(self.widest))
        self.gains = 1.0 + GAIN * np.log(np.maximum(self.widest, 1.0))
        self.last_means, self.drifts, self.sums, self.squares = np.zeros((4, len(self.widest)))

    def add(self, env_actions: np.ndarray, row: int) -> None:
        if self.enabled:
            self.count += 1
            for k in range(len(self.widest)):
                if self.widest[k] > 1.0:
                    action = (env_actions[row, k] - self.scaler.centre[k]) / self.scaler.radius[k]
                    self.sums[k] += action
                    self.squares[k] += action * action

    def review(self, policy: Policy) -> None:
        """Call it between rollouts."""
        if self.count >= WINDOW:
            for k in range(len(self.widest)):
                if self.widest[k] > 1.0:
                    self._fit(k, policy)
                self.sums[k] = self.squares[k] = 0.0
            self.count = 0

    def place(self, k: int) -> None:
        self.scaler.radius[k] = self.shares[k] * self.widest[k]
        self.scaler.centre[k] = self.middles[k] + self.shifts[k] * self.widest[k]

    def _fit(self, k: int, policy: Policy) -> None:
        mean, old = self.sums[k] / self.count, self.scaler.radius[k]
        spread = math.sqrt(abs(self.squares[k] / self.count - mean * mean))
        self.drifts[k] += 0.5 * (mean - self.last_means[k] - self.drifts[k])
        self.last_means[k] = mean
        spread = (spread + PATIENCE * abs(self.drifts[k])) / self.first_spread
        excess = math.log((spread + 1e-9) / clip(spread, NARROW, WIDE))
        wanted = clip(self.gains[k] * excess, -FASTEST, FASTEST)
        radius = clip(old * math.exp(wanted), 1.0, self.widest[k])
        if abs(radius - old) > 1e-9 * old:
            self.shares[k] = radius / self.widest[k]
            self.shifts[k] += (old - radius) * mean / self.widest[k]
            self.place(k)
            done = math.log(radius / old) / wanted
            policy.add_log_std(k, -done * clip(excess, -FASTEST, FASTEST))
