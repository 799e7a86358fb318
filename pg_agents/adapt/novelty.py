"""A bonus for seeing what has seldom been seen."""

import numpy as np

from pg_agents.adapt.scaling import CLIP
from pg_agents.jit.numbers import clip
from pg_agents.jit.struct import Struct
from pg_agents.nn.features import FeatureLayout, Features

BINS_PER_DEVIATION = 5
BINS = 2 * int(CLIP) * BINS_PER_DEVIATION + 1
MOST_COUNTS = 2**16  # Beyond this many, bins share their counts.
MEAN_STEPS = 1000
MANY_FEATURES = 10  # With this many, the bonus is halved.


class Novelty(Struct):
    """The mean over the features of 1 / n, where n counts the visits to that feature's value.

    Each feature is counted alone: whole states would never repeat in many dimensions, and the
    bonus would never fade. It is smaller where there are many features, because their rare values
    are then mostly accidents, such as a robot on its back.

    Attributes:
        counts: For each category, and then for each bin of each dense feature.
        mean: The novelty of about the last `MEAN_STEPS` steps, out of `count` in all.
    """

    categories: int
    weight: float
    counts: np.ndarray
    count: int
    mean: float

    def __init__(self, layout: FeatureLayout, wanted: bool) -> None:
        self.categories = layout.categories
        features = max(layout.dense + len(layout.sizes), 1)
        self.weight = 1.0 / features / (1.0 + (features / MANY_FEATURES) ** 2)
        size = layout.categories + BINS * layout.dense if wanted else 0
        self.counts = np.zeros(min(size, MOST_COUNTS), np.float32)

    def visit(self, features: Features, row: int) -> float:
        """Count a state, and give its novelty less the mean, so that length is not rewarded."""
        total = 0.0
        for k in range(features.indices.shape[1]):
            total += self._tally(features.indices[row, k])
        for k in range(features.width):
            x = clip(np.float64(features.dense[row, k]), -CLIP, CLIP)
            total += self._tally(
                self.categories + k * BINS + int((x + CLIP) * BINS_PER_DEVIATION + 0.5)
            )
        novelty = self.weight * total
        self.count += 1
        self.mean += (novelty - self.mean) / (self.count if self.count < MEAN_STEPS else MEAN_STEPS)
        return novelty - self.mean

    def _tally(self, place: int) -> float:
        place &= MOST_COUNTS - 1
        self.counts[place] += 1.0
        return 1.0 / np.float64(self.counts[place])
