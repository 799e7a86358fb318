"""The file's inputs, and the scaling that turns them into a network's features."""

import math
from typing import Any

import numpy as np

from pg_agents.interop.vec_normalize import moments_of
from pg_agents.model.model import Model
from pg_agents.spaces.actions import is_categorical
from pg_agents.spaces.observations import Leaf
from pg_agents.spaces.trees import Path, leaves_of
from pg_agents.storage.export.graph import Graph, Value, name_of


class Inputs:
    """Scaling is in float64, as in the agent: a large mean would swallow a float32's digits.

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
        self.dtype, layout = np.dtype(model.config.dtype), model.observations.layout
        self.images: list[Value] = []
        self._raw_spaces = dict(leaves_of(space, "observation"))
        images = {image.path: image for image in layout.images}
        dense, categorical = [], []
        for leaf in model.observations.leaves:
            row = self._row(leaf)
            if image := images.get(leaf.path):
                self.images.append(self._image(row, image.order, image.factor))
            elif is_categorical(leaf.space):
                categorical.append(graph.cast(row, np.int64))
            else:
                dense.append(graph.cast(row, np.float64))
        self.dense = self._scaled(graph.join(dense)) if layout.dense else None
        shifts = (model.scaler.offsets - model.scaler.starts).astype(np.int64)
        self.indices = graph.op("Add", graph.join(categorical), shifts) if categorical else None
        self.masks = graph.input("action_masks", bool, [layout.masks]) if layout.masks else None
        self.state_size = 2 * sum(model.policy.network.architecture.lstm)
        self.state_size += 2 * sum(model.critic.architecture.lstm)
        self.state = graph.input("state", self.dtype, [self.state_size]) if layout.memory else None

    def _row(self, leaf: Leaf) -> Value:
        """One part of the observation, flattened, as it reaches the agent."""
        graph, space = self.graph, self._raw_spaces[leaf.path]
        given = graph.input(name_of("obs", leaf.path), space.dtype, space.shape)
        if space.shape != leaf.space.shape:  # A VecTransposeImage was outside the VecNormalize.
            given = graph.op("Transpose", given, perm=[0, 3, 1, 2])
        return self._normalised(graph.reshape(given, math.prod(space.shape)), leaf.path)

    def _normalised(self, row: Value, path: Path) -> Value:
        """What the `VecNormalize` does, down to its rounding."""
        if (moments := moments_of(self.normalizer, path)) is None:
            return row
        factor = 1 / np.sqrt(moments.var.ravel() + self.normalizer.epsilon)
        limit = np.array(self.normalizer.clip_obs, np.float64)
        row = self.graph.cast(row, np.float64)
        return self._standardised(row, moments.mean.ravel(), factor, limit, np.float32)

    def _scaled(self, dense: Value) -> Value:
        scaler = self.model.scaler
        limits = np.where(scaler.standardised, scaler.limit, np.inf)
        return self._standardised(dense, scaler.mean, scaler.factor, limits, self.dtype)

    def _standardised(
        self, row: Value, mean: np.ndarray, factor: np.ndarray, limit: np.ndarray, dtype: Any
    ) -> Value:
        graph = self.graph
        scaled = graph.op("Mul", graph.op("Sub", row, mean), factor)
        return graph.cast(graph.clip(scaled, -limit, limit), dtype)

    def _image(self, row: Value, order: np.ndarray, factor: float) -> Value:
        graph, by_channel = self.graph, order.transpose(2, 0, 1)
        pixels = graph.op("Mul", graph.cast(row, self.dtype), self.dtype.type(factor))
        if _is_sorted(by_channel):
            return graph.reshape(pixels, *by_channel.shape)
        if _is_sorted(order):
            return graph.op("Transpose", graph.reshape(pixels, *order.shape), perm=[0, 3, 1, 2])
        return graph.take(pixels, by_channel)


def _is_sorted(order: np.ndarray) -> bool:
    return bool((order.ravel() == np.arange(order.size)).all())
