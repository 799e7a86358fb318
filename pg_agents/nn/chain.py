"""A list of layers while it is being put together."""

import math

import numpy as np

from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.inputs import GAP, Gather
from pg_agents.nn.joining import Insert
from pg_agents.nn.layer import Layer, Shape


class Chain(list[Layer]):
    """Fits each layer as it is added, so that the next can be chosen by its `shape`."""

    def __init__(self, layout: FeatureLayout, *layers: Layer) -> None:
        self.layout, self.features = layout, layout.features(0, np.float32)
        self.add(*layers)

    @property
    def shape(self) -> Shape:
        return self[-1].shape

    def add(self, *layers: Layer) -> None:
        for layer in layers:
            layer.reads_features |= not self
            layer.place_on(self.features if layer.reads_features else self[-1], np.float32)
            self.append(layer)


def join(layout: FeatureLayout, parts: list[Chain | np.ndarray]) -> Chain:
    """One vector, from the flattened outputs of chains and from places as `Gather` takes them."""
    if len(parts) == 1 and isinstance(parts[0], Chain) and len(parts[0].shape) == 1:
        return parts[0]
    places = [
        np.full(math.prod(one.shape), GAP) if isinstance(one, Chain) else one for one in parts
    ]
    chain = Chain(layout, vector := Gather(np.concatenate(places, axis=None)))
    for part, stop in zip(parts, np.cumsum([one.size for one in places]), strict=True):
        if isinstance(part, Chain):
            columns = np.arange(stop - math.prod(part.shape), stop).reshape(part.shape)
            chain.add(*part, Insert(vector, columns))
    return chain
