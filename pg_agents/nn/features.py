"""What a network takes in: rows of numbers, with one-hot parts kept as indices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pg_agents.jit.lanes import lanes, padded, zeros
from pg_agents.jit.struct import Struct


@dataclass(frozen=True)
class FeatureLayout:
    """How a feature vector is stored.

    Attributes:
        dense: How many features are stored as numbers.
        sizes: The length of each one-hot part.
        order: For each feature in Gymnasium's ``flatten`` order, its place in the dense
            features followed by the one-hot parts.
    """

    dense: int
    sizes: np.ndarray
    order: np.ndarray

    @property
    def categories(self) -> int:
        return int(self.sizes.sum())


class Features(Struct):
    """Rows of feature vectors. `indices` says which of all the categories are hot."""

    dense: np.ndarray
    width: int
    indices: np.ndarray

    def __init__(self, layout: FeatureLayout, rows: int, dtype: Any) -> None:
        self.width = layout.dense
        self.dense = zeros((rows, padded(layout.dense, dtype)), dtype)
        self.indices = np.zeros((rows, len(layout.sizes)), np.int64)

    def copy_row(self, row: int, source: "Features", source_row: int) -> None:
        dense, source_dense = lanes(self.dense), lanes(source.dense)
        for k in range(dense.shape[1]):
            dense[row, k] = source_dense[source_row, k]
        for k in range(self.indices.shape[1]):
            self.indices[row, k] = source.indices[source_row, k]

    def same_row(self, row: int, other: "Features", other_row: int) -> bool:
        for k in range(self.width):
            if self.dense[row, k] != other.dense[other_row, k]:
                return False
        for k in range(self.indices.shape[1]):
            if self.indices[row, k] != other.indices[other_row, k]:
                return False
        return True
