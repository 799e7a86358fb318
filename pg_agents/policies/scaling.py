"""Between an environment's units and a network's: observations, rewards and actions."""

import math

import numpy as np

from pg_agents.errors import LARGEST_INPUT, BadMask, BadObservation
from pg_agents.jit.compiler import vectorised
from pg_agents.jit.struct import Struct
from pg_agents.nn.features import FeatureLayout, Features

CLIP = 10.0  # In standard deviations.
WHOLE = 1.5 * 2.0**52  # Adding this to a float rounds it to a whole number.


class ObservationCheck(Struct):
    """Refuses a raw row that would spoil the weights or index past them."""

    dense: int
    starts: np.ndarray
    sizes: np.ndarray

    def __init__(self, layout: FeatureLayout, starts: np.ndarray) -> None:
        self.dense, self.starts, self.sizes = layout.dense, starts, layout.sizes

    @vectorised
    def check(self, raw: np.ndarray, row: int) -> None:
        dense, finite = self.dense, 0
        for k in range(dense):
            finite += abs(raw[row, k]) <= LARGEST_INPUT
        if finite < dense:
            raise BadObservation("is not finite")
        for k in range(len(self.sizes)):
            index = raw[row, dense + k] - self.starts[k]
            if not (0 <= index < self.sizes[k] and index == int(index)):
                raise BadObservation("is outside the observation space")
        self._check_rest(raw, row)

    def _check_rest(self, raw: np.ndarray, row: int) -> None:
        pass


class RichCheck(ObservationCheck):
    """Also looks at the images and the mask.

    Attributes:
        bounds: Choice c has the raw columns from ``bounds[c]`` up to ``bounds[c + 1]``.
    """

    bytes_suffice: bool
    bounds: np.ndarray

    def __init__(self, layout: FeatureLayout, starts: np.ndarray, options: list[int]) -> None:
        super().__init__(layout, starts)
        self.bytes_suffice = layout.bytes_suffice
        self.bounds = np.cumsum([layout.dense + len(layout.sizes) + layout.pixels, *options])

    @vectorised
    def _check_rest(self, raw: np.ndarray, row: int) -> None:
        first, good, is_bytes = self.dense + len(self.sizes), 0, self.bytes_suffice
        for k in range(first, self.bounds[0]):
            x = raw[row, k]
            byte = (abs(x - 127.5) < 128.0) & (x + WHOLE - WHOLE == x)
            good += byte if is_bytes else abs(x) <= LARGEST_INPUT
        if good < self.bounds[0] - first:
            raise BadObservation("has an image that is outside the observation space")
        for choice in range(len(self.bounds) - 1):
            allowed = odd = 0
            for k in range(self.bounds[choice], self.bounds[choice + 1]):
                allowed += raw[row, k] == 1.0
                odd += (raw[row, k] != 1.0) & (raw[row, k] != 0.0)
            if odd > 0:
                raise BadMask("should hold only 0s and 1s")
            if allowed == 0:
                raise BadMask("allows nothing")


class ObservationScaler(Struct):
    """Turns raw rows (the dense values, then each one-hot part's value) into features.

    Attributes:
        standardised: Which dense features are standardised by their running statistics.
        squares: The sum of squared deviations from `mean`, by Welford's method.
        factor: One over the deviation; for other features, a constant.
        limit: In deviations. It and `epsilon`, which is added to a variance, can be SB3's.
    """

    standardised: np.ndarray
    count: int
    mean: np.ndarray
    squares: np.ndarray
    factor: np.ndarray
    limit: float
    epsilon: float
    starts: np.ndarray
    sizes: np.ndarray
    offsets: np.ndarray

    def __init__(self, layout: FeatureLayout, starts: np.ndarray) -> None:
        self.standardised = np.zeros(layout.dense, np.bool_)
        self.mean, self.squares = np.zeros(layout.dense), np.zeros(layout.dense)
        self.factor = np.ones(layout.dense)
        self.limit, self.epsilon = CLIP, 1e-12
        self.starts, self.sizes = starts, layout.sizes
        self.offsets = np.cumsum(layout.sizes) - layout.sizes

    @vectorised
    def add(self, raw: np.ndarray, row: int) -> None:
        """Count one observation. Call `refresh` before the next `transform`."""
        self.count += 1
        share = 1.0 / self.count
        for k in range(len(self.mean)):
            if self.standardised[k]:
                deviation = raw[row, k] - self.mean[k]
                self.mean[k] += share * deviation
                self.squares[k] += deviation * (raw[row, k] - self.mean[k])

    @vectorised
    def refresh(self) -> None:
        count = self.count
        for k in range(len(self.mean) if count else 0):
            if self.standardised[k]:
                self.factor[k] = math.sqrt(count / (self.squares[k] + self.epsilon * count))

    @vectorised
    def transform(self, raw: np.ndarray, row: int, features: Features) -> None:
        dense, limit = len(self.mean), self.limit
        for k in range(dense):
            x = (raw[row, k] - self.mean[k]) * self.factor[k]
            clipped = self.standardised[k] & (abs(x) > limit)
            features.dense[row, k] = math.copysign(limit, x) if clipped else x
        for k in range(len(self.sizes)):
            features.indices[row, k] = self.offsets[k] + int(raw[row, dense + k] - self.starts[k])
        features.take_rest(raw, row)


class RewardScaler(Struct):
    """The running deviation of the discounted sum of rewards.

    Attributes:
        limit: 0, except in an agent that took over from a `VecNormalize` and keeps to its rule:
            the unit is sqrt(variance + `epsilon`), and rewards are cut to this many units.
    """

    enabled: bool
    count: int
    mean: float
    squares: float
    limit: float
    epsilon: float

    def add(self, discounted_sum: float) -> None:
        if self.enabled:
            self.count += 1
            deviation = discounted_sum - self.mean
            self.mean += deviation / self.count
            self.squares += deviation * (discounted_sum - self.mean)

    def clipped(self, reward: float) -> float:
        if self.limit > 0.0 and abs(reward) > self.limit * self.unit():
            return math.copysign(self.limit * self.unit(), reward)
        return reward

    def unit(self) -> float:
        """The reward that the networks see as 1."""
        if self.limit > 0.0:
            return math.sqrt(self.squares / self.count + self.epsilon)
        if self.count == 0:
            return 1.0
        # The mean's share keeps the unit sensible when every sum so far has been the same.
        variance = (
            self.squares + self.mean * self.mean
        ) / self.count + 0.01 * self.mean * self.mean
        return math.sqrt(variance) if variance > 0.0 else 1.0


class ActionScaler(Struct):
    """The env gets ``clip(centre + radius * action, low, high)``."""

    centre: np.ndarray
    radius: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __init__(
        self, centre: np.ndarray, radius: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> None:
        self.centre, self.radius, self.low, self.high = centre, radius, low, high

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """Without clipping. `from_env` is the way back."""
        return self.centre + self.radius * actions

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        return (actions - self.centre) / self._widths()

    def log_stretch(self) -> float:
        """What an entropy gains, and a log-density loses, in the env's units."""
        return float(np.log(self._widths()).sum())

    def _widths(self) -> np.ndarray:
        return np.where(self.radius > 0, self.radius, 1.0)

    def transform(self, actions: np.ndarray, row: int, env_actions: np.ndarray) -> None:
        for k in range(len(self.centre)):
            action = self.centre[k] + self.radius[k] * actions[row, k]
            action = self.low[k] if action < self.low[k] else action
            env_actions[row, k] = self.high[k] if action > self.high[k] else action
