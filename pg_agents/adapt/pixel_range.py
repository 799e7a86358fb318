"""Scaling an image by the range of values that it really has, whatever its space declares."""

from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import Mechanism
from pg_agents.jit.compiler import vectorised
from pg_agents.jit.struct import in_python
from pg_agents.nn.features import Image


class PixelRange(Mechanism):
    """Maps each channel's `lowest` and `highest` value so far to 0 and 1.

    Attributes:
        first: Where the image starts among a row's pixels.
        zero_points: With `factors` and `tops`, the same for each pixel. Networks read them.
        blank: No image has been seen, so the range is still the declared one.
    """

    SAVED = "lowest", "highest"

    first: int
    zero_points: np.ndarray
    tops: np.ndarray
    factors: np.ndarray
    blank: bool

    def __init__(self, model: Any, image: Image, first: int) -> None:
        self.scaler, self.first, channels = model.scaler, first, image.order.shape[2]
        self.lowest, self.highest = np.zeros(channels), np.full(channels, 1 / image.factor)
        self.zero_points, self.tops, self.factors = np.zeros((3, image.order.size))
        self.restored()

    def restored(self) -> None:
        spans = self.highest - self.lowest
        factors = np.divide(1, spans, where=spans > 0, out=np.zeros(len(spans)))
        by_channel = self.lowest, self.highest, factors
        for pixels, values in zip(
            (self.zero_points, self.tops, self.factors), by_channel, strict=True
        ):
            pixels.reshape(-1, len(values))[:] = values

    def configure(self, config: Any) -> None:
        self.strength, self.blank = config.normalize, self.scaler.count == 0

    @vectorised
    def on_step(self, env: int) -> None:
        pixels, first = self.context.latest.features.pixels, self.first
        lows, tops = self.zero_points, self.tops
        outside = self.blank
        for k in range(len(tops)):
            outside |= (pixels[env, first + k] < lows[k]) | (pixels[env, first + k] > tops[k])
        if outside:
            self.widen(env)

    @in_python
    def widen(self, env: int) -> None:
        if not (self.scaler.held or self.scaler.clips):  # Those that clip learnt on a fixed range.
            row = self.context.latest.features.pixels[env, self.first :][: len(self.tops)]
            seen = [
                row.reshape(-1, len(self.lowest)),
                *([] if self.blank else [self.lowest, self.highest]),
            ]
            values = np.vstack(seen)
            self.lowest[:], self.highest[:] = values.min(axis=0), values.max(axis=0)
            self.restored()
        self.blank = False
