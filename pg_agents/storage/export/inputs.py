"""The file's inputs, and the scaling that turns them into a network's features."""

import functools
import math
from typing import Any

import numpy as np

from pg_agents.adapt.pixel_range import PixelRange
from pg_agents.interop.vec_normalize import moments_of
from pg_agents.model.model import Model
from pg_agents.spaces.actions import is_categorical
from pg_agents.spaces.observations import Leaf
from pg_agents.spaces.trees import leaves_of
from pg_agents.storage.export.graph import Graph, Value, name_of, precision_for


class Inputs:
    """Declares the inputs, and turns them into float32 features.

    Args:
        space: That of the raw observations. Only behind a `normalizer` can it be another than
            the model's.

    Attributes:
        dense: With `indices`, as in `Features`. Each is None if it has no columns.
        images: By channel, row and column, and scaled.
        masks: None where the agent has none; likewise `state`.
    """

    def __init__(self, graph: Graph, model: Model, space: Any, normalizer: Any) -> None:
        self.graph, self.model, self.normalizer = graph, model, normalizer
        layout = model.observations.layout
        self.images: list[Value] = []
        self._raw_spaces = dict(leaves_of(space, "observation"))
        images = {
            image.path: (image.order, scale)
            for image, scale in zip(layout.images, model.pixel_ranges, strict=True)
        }
        dense, categorical = [], []
        for leaf in model.observations.leaves:
            part, dtype = self._part(leaf)
            if image := images.get(leaf.path):
                self.images.append(self._image(part, *image))
            elif is_categorical(leaf.space):
                size = math.prod(leaf.space.shape)
                categorical.append(graph.reshape(graph.cast(part, np.int64), size))
            else:
                dense.append(self._scaled(part, dtype, leaf.columns))
        self.dense = graph.join(dense) if layout.dense else None
        shifts = (model.scaler.offsets - model.scaler.starts).astype(np.int64)
        self.indices = graph.join(categorical) + shifts if categorical else None
        self.masks = graph.input("action_masks", bool, [layout.masks]) if layout.masks else None
        self.state_size = 2 * sum(model.policy.network.lstm_widths + model.critic.lstm_widths)
        self.state = graph.input("state", np.float32, [self.state_size]) if layout.memory else None

    def _part(self, leaf: Leaf) -> tuple[Value, Any]:
        """One part of the observation, after any `VecNormalize`, and its dtype."""
        graph, space = self.graph, self._raw_spaces[leaf.path]
        given = graph.input(name_of("obs", leaf.path), space.dtype, space.shape)
        if space.shape != leaf.space.shape:  # A VecTransposeImage was outside the VecNormalize.
            given = graph.op("Transpose", given, perm=[0, 3, 1, 2])
        if (moments := moments_of(self.normalizer, leaf.path)) is None:
            return given, space.dtype
        mean, variance = moments.mean.ravel(), moments.var.ravel()
        factor = 1 / np.sqrt(variance + self.normalizer.epsilon)
        limit = np.full(len(factor), self.normalizer.clip_obs, np.float64)
        return self._standardised(given, space.dtype, mean, factor, limit, True), np.float32

    def _scaled(self, part: Value, dtype: Any, columns: slice) -> Value:
        scaler = self.model.scaler
        centre, factor = scaler.centre[columns], scaler.factor[columns]
        limit = np.where(scaler.standardised[columns], scaler.squashed_beyond(), np.inf)
        return self._standardised(part, dtype, centre, factor, limit, scaler.clips)

    def _standardised(
        self, part: Value, dtype: Any, mean: Any, factor: Any, limit: Any, clips: bool
    ) -> Value:
        """``(part - mean) * factor``, clipped or squashed past `limit`, flat and as float32."""
        graph, varies = self.graph, factor > 0
        precision = precision_for(dtype, mean[varies], 1 / factor[varies])
        constant = functools.partial(graph.constant, precision=precision)
        # Rounding a large mean would shift every feature, so what is rounded off is taken too.
        rounded: np.ndarray = mean.astype(precision)
        x = graph.reshape(graph.cast(part, precision), len(mean)) - constant(rounded)
        x = x * constant(factor) - constant((mean - rounded) * factor)
        within = graph.clip(x, constant(-limit), constant(limit))
        if not clips:
            excess = x - within
            tail = graph.op("Log", graph.op("Abs", excess) + constant(1.0))
            within += graph.op("Sign", excess) * tail
        return graph.cast(within, np.float32)

    def _image(self, part: Value, order: np.ndarray, scale: PixelRange) -> Value:
        graph, by_channel = self.graph, order.transpose(2, 0, 1)
        pixels = graph.cast(part, np.float32)
        if _is_sorted(by_channel):
            pixels = graph.reshape(pixels, *by_channel.shape)
        elif _is_sorted(order):
            pixels = graph.op("Transpose", graph.reshape(pixels, *order.shape), perm=[0, 3, 1, 2])
        else:
            pixels = graph.take(graph.reshape(pixels, order.size), by_channel)
        channels = np.s_[: len(by_channel), None, None]
        return (pixels - scale.zero_points[channels]) * scale.factors[channels]


def _is_sorted(order: np.ndarray) -> bool:
    return bool((order.ravel() == np.arange(order.size)).all())
