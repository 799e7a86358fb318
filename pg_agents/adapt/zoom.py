"""Narrowing the map from a policy's actions to a Box, where only a small part of it is of use."""

import math

import numpy as np

from pg_agents.distributions.policy import Policy
from pg_agents.jit.numbers import clip
from pg_agents.jit.struct import Struct
from pg_agents.spaces.action_scaler import ActionScaler

WINDOW = 1024  # The fewest steps between changes.
NARROW, WIDE = 0.6, 1.6  # The spread of actions is held between these multiples of the first.
GAIN = 0.5  # For each e-fold that a radius can shrink.
FASTEST = math.log(2.0)  # The largest change of a radius, as a logarithm.
FORGETTING = 0.35  # The weight of the latest move in `drifts` and `paces`.
CHASE = 0.15  # The growth of a radius, as a logarithm, while the mean moves steadily one way.
PUSH = 2.0  # How many times its own drift such a mean is helped along.


class Zoom(Struct):
    """Fits the scaler's radius to the spread of the actions taken.

    The radius starts at half the box, so the box's units do not matter. It never passes that, nor
    falls below the env's own unit, so a box from -1 to 1 is left alone.

    The policy's noise is then put back where it was. So the zoom goes on only while the policy's
    own gradient keeps cutting that noise, and multiplies the effect of those cuts.

    Closing in too soon would strand the mean, and two rules prevent that. Useful actions are mostly
    near 0, so while the noise covers 0, that is the point to close in on. And noise is cut on a
    slope too, so while the mean keeps moving one way, the zoom follows it and opens a little.

    Attributes:
        first_spread: The policy's deviation before any training.
        shares: Each radius over its `widest`. With `shifts`, in those units, it is what is saved.
        gains: That multiple, in logarithms. It is larger where there is further to go.
        drifts: The mean's recent moves from one review to the next; `paces`, without their signs.
        sums: With `squares`, of the last `count` actions that the env got, in the policy's units.
        drawn: The sums of the same actions before they were clipped.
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
    paces: np.ndarray
    count: int
    sums: np.ndarray
    squares: np.ndarray
    drawn: np.ndarray

    def __init__(self, scaler: ActionScaler, first_spread: float, wanted: bool) -> None:
        self.scaler, self.first_spread, self.widest = scaler, first_spread, scaler.radius.copy()
        self.enabled = wanted and bool((self.widest > 1.0).any())
        self.middles = scaler.centre.copy()
        self.shares, self.shifts = np.ones(len(self.widest)), np.zeros(len(self.widest))
        self.gains = 1.0 + GAIN * np.log(np.maximum(self.widest, 1.0))
        self.last_means, self.drifts, self.paces = np.zeros((3, len(self.widest)))
        self.sums, self.squares, self.drawn = np.zeros((3, len(self.widest)))

    def add(self, actions: np.ndarray, env_actions: np.ndarray, row: int) -> None:
        if self.enabled:
            self.count += 1
            for k in range(len(self.widest)):
                if self.widest[k] > 1.0:
                    action = (env_actions[row, k] - self.scaler.centre[k]) / self.scaler.radius[k]
                    self.sums[k] += action
                    self.squares[k] += action * action
                    self.drawn[k] += actions[row, k]

    def review(self, policy: Policy) -> None:
        """Call it between rollouts."""
        if self.count >= WINDOW:
            for k in range(len(self.widest)):
                if self.widest[k] > 1.0:
                    self._fit(k, policy)
                self.sums[k] = self.squares[k] = self.drawn[k] = 0.0
            self.count = 0

    def place(self, k: int) -> None:
        self.scaler.radius[k] = self.shares[k] * self.widest[k]
        self.scaler.centre[k] = self.middles[k] + self.shifts[k] * self.widest[k]

    def _fit(self, k: int, policy: Policy) -> None:
        scaler, old, mean = self.scaler, self.scaler.radius[k], self.drawn[k] / self.count
        spread = math.sqrt(abs(self.squares[k] / self.count - (self.sums[k] / self.count) ** 2))
        spread /= self.first_spread
        excess = math.log((spread + 1e-9) / clip(spread, NARROW, WIDE))
        wanted = clip(self.gains[k] * excess, -FASTEST, FASTEST)

        # In the env's units: where the mean is to be afterwards, and the action nearest to 0.
        unclipped = scaler.centre[k] + old * mean
        aim = clip(unclipped, scaler.low[k], scaler.high[k])
        zero, steadiness = clip(0.0, scaler.low[k], scaler.high[k]), self._steadiness(k, mean)
        leaving = steadiness * math.copysign(1.0, aim - zero) > 0.7
        covers_zero = abs(aim - zero) < old * self.first_spread and not leaving
        chase = 0.0 if covers_zero or aim != unclipped else steadiness**4
        wanted += chase * (CHASE - wanted)
        radius = clip(old * math.exp(wanted), 1.0, self.widest[k])
        if abs(radius - old) > 1e-9 * old:
            if covers_zero and radius < old:
                aim = zero + (aim - zero) * radius / old
            aim += old * clip(PUSH * chase * self.drifts[k], -self.first_spread, self.first_spread)
            self.shares[k] = radius / self.widest[k]
            self.shifts[k] = (aim - radius * mean - self.middles[k]) / self.widest[k]
            self.place(k)
            done = math.log(radius / old) / wanted
            policy.add_log_std(k, -done * clip(excess, -FASTEST, FASTEST))

    def _steadiness(self, k: int, mean: float) -> float:
        """1 or -1 if the mean's recent moves have all gone one way, and 0 if they cancel."""
        move, self.last_means[k] = mean - self.last_means[k], mean
        self.drifts[k] += FORGETTING * (move - self.drifts[k])
        self.paces[k] += FORGETTING * (abs(move) - self.paces[k])
        return self.drifts[k] / (self.paces[k] + 1e-300)
