"""Between an environment's units and a network's: observations and actions."""

import math

import numpy as np

from pg_agents.errors import LARGEST_INPUT, BadMask, BadObservation
from pg_agents.jit.compiler import vectorised
from pg_agents.jit.numbers import clip
from pg_agents.jit.struct import Struct
from pg_agents.nn.features import FeatureLayout, Features

CLIP = 10.0  # In standard deviations.
WARM_UP = 32  # The observations that it takes to tell an outlier.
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
                raise BadMask("should hold only 0s and 1s, which no wrapper may scale")
            if allowed == 0:
                raise BadMask("allows nothing")


class ObservationScaler(Struct):
    """Turns raw rows (the dense values, then each one-hot part's value) into features.

    Attributes:
        robust: No single value can spoil the statistics, and no unit is too small.
        lowest: With `highest`, the extremes of the warm-up. They are counted when it ends.
        standardised: Which dense features are standardised by their running statistics.
        squares: The sum of squared deviations from `mean`, by Welford's method.
        factor: One over the deviation; for other features, a constant.
        limit: In deviations. It and `epsilon`, which is added to a variance, can be SB3's.
    """

    robust: bool
    lowest: np.ndarray
    highest: np.ndarray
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

    def __init__(self, layout: FeatureLayout, starts: np.ndarray, robust: bool) -> None:
        self.robust = robust
        self.lowest, self.highest = np.zeros((2, layout.dense))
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
        if self.robust and self.count <= WARM_UP:
            self._warm_up(raw, row)
            return
        share, robust = 1.0 / self.count, self.robust
        for k in range(len(self.mean)):
            if self.standardised[k]:
                self._include(k, self._tamed(k, raw[row, k]) if robust else raw[row, k], share)

    def _include(self, k: int, x: float, share: float) -> None:
        deviation = x - self.mean[k]
        self.mean[k] += share * deviation
        self.squares[k] += deviation * (x - self.mean[k])

    def _tamed(self, k: int, x: float) -> float:
        """`x`, within `CLIP` deviations. A feature that has never varied has only its size."""
        mean, factor = self.mean[k], self.factor[k]
        reach = CLIP / factor if factor > 0.0 else CLIP * (1.0 + abs(mean))
        return clip(x, mean - reach, mean + reach)

    def _warm_up(self, raw: np.ndarray, row: int) -> None:
        """Count all but the two extremes, and then those too, once they can be judged."""
        count, lowest, highest = self.count, self.lowest, self.highest
        for k in range(len(self.mean)):
            if self.standardised[k]:
                x = raw[row, k]
                if count == 1:
                    lowest[k] = highest[k] = x
                if count > 2:
                    self._include(k, clip(x, lowest[k], highest[k]), 1.0 / (count - 2))
                lowest[k] = x if x < lowest[k] else lowest[k]
                highest[k] = x if x > highest[k] else highest[k]
        if count == WARM_UP:
            self.refresh()
            for k in range(len(self.mean)):
                if self.standardised[k]:
                    self._include(k, self._tamed(k, lowest[k]), 1.0 / (count - 1))
                    self._include(k, self._tamed(k, highest[k]), 1.0 / count)

    @vectorised
    def refresh(self) -> None:
        count, floor = self.count, 0.0 if self.robust else self.epsilon
        for k in range(len(self.mean) if count else 0):
            if self.standardised[k]:
                squares = self.squares[k] + floor * count
                # The weights know nothing of a feature that has never varied, so it stays at 0.
                self.factor[k] = math.sqrt(count / squares) if squares > 1e-280 else 0.0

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
            env_actions[row, k] = clip(action, self.low[k], self.high[k])
