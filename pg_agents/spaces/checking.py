"""Refusing observations that would spoil the weights, or index past them."""

import numpy as np

from pg_agents.errors import LARGEST_INPUT, BadMask, BadObservation
from pg_agents.jit.compiler import vectorised
from pg_agents.jit.struct import Struct
from pg_agents.nn.features import FeatureLayout

WHOLE = 1.5 * 2.0**52  # Adding this to a float rounds it to a whole number.


class ObservationCheck(Struct):
    """Checks the real and the discrete parts of a row of raw observations."""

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
