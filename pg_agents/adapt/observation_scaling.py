"""Between the units of an env's observations and a network's."""

import math

import numpy as np

from pg_agents.jit.compiler import vectorised
from pg_agents.jit.lanes import sqrt
from pg_agents.jit.part import Part
from pg_agents.nn.features import FeatureLayout, Features
from pg_agents.spaces.observations import Leaf

# These three are in deviations.
NEAR_ZERO = 3.0  # A feature whose mean is about this near 0 is measured from 0.
LIMIT = 3.0  # Beyond this, a feature grows only with the logarithm.
OUTLIER = 30.0  # No value counts for more than this in the statistics.
FIRST_COUNT, FIRST_SHARE = 32, 1 / 8


class ObservationScaler(Part):
    """Turns raw rows (the dense values, then each one-hot part's value) into features.

    Attributes:
        standardised: Which dense features are standardised by their running `mean` and `variance`.
        count: The weight of those statistics. It grows slowly at first, so that an outlier that
            came before there was anything to compare it with is soon forgotten.
        unvaried: How much of `count` passed before each feature first varied. It is left out.
        held: The statistics stay as they are, because the user has set weights that rely on them.
        centre: The mean, or 0 if that is near: 0 often means no error, no order or no contact.
        factor: One over the typical distance from there. For other features, a constant.
        limit: In deviations. Beyond it a feature is squashed, or `clips` as in SB3's VecNormalize,
            which also adds `epsilon` to each variance, and always measures from the mean.
    """

    STATISTICS = "count", "unvaried", "mean", "variance"
    SAVED = *STATISTICS, "standardised", "held", "centre", "factor", "limit", "clips", "epsilon"
    NOT_NEGATIVE = "count", "unvaried", "variance", "limit", "epsilon"

    standardised: np.ndarray
    count: float
    held: bool
    unvaried: np.ndarray
    centre: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    factor: np.ndarray
    limit: float
    clips: bool
    epsilon: float
    starts: np.ndarray
    sizes: np.ndarray
    offsets: np.ndarray

    def __init__(self, layout: FeatureLayout, starts: np.ndarray) -> None:
        self.standardised = np.zeros(layout.dense, np.bool_)
        self.unvaried, self.centre, self.mean, self.variance = np.zeros((4, layout.dense))
        self.factor, self.limit = np.ones(layout.dense), LIMIT
        self.starts, self.sizes = starts, layout.sizes
        self.offsets = np.cumsum(layout.sizes) - layout.sizes

    @vectorised
    def add(self, raw: np.ndarray, row: int) -> None:
        """Count one observation. Call `refresh` before `transform`."""
        plain = self.epsilon > 0.0
        if self.held:
            return
        self.count += FIRST_SHARE if 0 < self.count < FIRST_COUNT and not plain else 1.0
        most = math.inf if plain or self.count < 2 else OUTLIER**2
        for k in range(len(self.mean)):
            if self.standardised[k]:
                deviation, variance = raw[row, k] - self.mean[k], self.variance[k]
                if variance == 0.0 and not plain and self.count > 1:
                    variance = deviation * deviation  # Its first move is all there is to go by.
                    self.unvaried[k] = max(self.count - FIRST_COUNT, 0.0)
                share = 1.0 / (self.count - self.unvaried[k])
                if deviation * deviation > most * variance:
                    deviation = math.copysign(sqrt(most * variance), deviation)
                self.mean[k] += share * deviation
                self.variance[k] = (1.0 - share) * (variance + share * deviation * deviation)

    def refresh(self) -> None:
        self._fit_factors()

    @vectorised
    def _fit_factors(self) -> None:
        for k in range(0 if self.held or self.count == 0 else len(self.mean)):
            if self.standardised[k]:
                mean, variance = self.mean[k], self.variance[k]
                far = mean * mean / (NEAR_ZERO * NEAR_ZERO * variance + 1e-300)
                left = 0.0 if self.clips else mean / (1.0 + far * far)
                self.centre[k], variance = mean - left, variance + left * left + self.epsilon
                # The weights know nothing of a feature that has never varied, so it stays at 0.
                self.factor[k] = 1.0 / sqrt(variance) if variance > 1e-280 else 0.0

    def squashed_beyond(self) -> float:
        """Before the first observation there is no telling what is large."""
        return self.limit if self.count > 0 or self.clips else math.inf

    @vectorised
    def transform(self, raw: np.ndarray, row: int, features: Features) -> None:
        dense, limit, beyond = len(self.mean), self.squashed_beyond(), False
        for k in range(dense):
            features.dense[row, k] = x = (raw[row, k] - self.centre[k]) * self.factor[k]
            beyond |= self.standardised[k] & (abs(x) > limit)
        for k in range(dense if beyond else 0):
            x = (raw[row, k] - self.centre[k]) * self.factor[k]
            if self.standardised[k] and abs(x) > limit:
                tail = 0.0 if self.clips else math.log(1.0 + abs(x) - limit)
                features.dense[row, k] = math.copysign(limit + tail, x)
        for k in range(len(self.sizes)):
            features.indices[row, k] = self.offsets[k] + int(raw[row, dense + k] - self.starts[k])
        features.take_rest(raw, row)


class RowScaler(ObservationScaler):
    """The rows of some arrays share their statistics.

    Attributes:
        tables: For each such array: its first column, the one after its last, and a row's width.
    """

    tables: np.ndarray

    def __init__(self, layout: FeatureLayout, starts: np.ndarray, leaves: list[Leaf]) -> None:
        super().__init__(layout, starts)
        self.tables = np.array([[at.start, at.stop, space.shape[-1]] for _, space, at in leaves])

    def refresh(self) -> None:
        for table in range(0 if self.held or self.clips else len(self.tables)):
            first, stop, width = self.tables[table, 0], self.tables[table, 1], self.tables[table, 2]
            for column in range(first, first + width):
                self._pool(column, stop, width, width / (stop - first))
        self._fit_factors()

    def _pool(self, first: int, stop: int, width: int, share: float) -> None:
        # Measured from the first row, so that rows that are all the same have no variance.
        origin, shift, squares, unvaried = self.mean[first], 0.0, 0.0, 0.0
        for k in range(first, stop, width):
            distance = self.mean[k] - origin
            shift, unvaried = shift + distance, unvaried + self.unvaried[k]
            squares += self.variance[k] + distance * distance
        variance = abs(share * squares - share * shift * share * shift)
        for k in range(first, stop, width):
            self.mean[k], self.variance[k] = origin + share * shift, variance
            self.unvaried[k] = share * unvaried
