"""Between the units of an env's observations and a network's."""

import math

import numpy as np

from pg_agents.jit.compiler import vectorised
from pg_agents.jit.numbers import clip
from pg_agents.jit.struct import Struct
from pg_agents.nn.features import FeatureLayout, Features

CLIP = 10.0  # In standard deviations.
WARM_UP = 32  # The observations that it takes to tell an outlier.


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
