"""Which layers a network has."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pg_agents.jit.lanes import padded
from pg_agents.nn.activations import NONE
from pg_agents.nn.convolution import Convolution, DenseOnImage, Pixels, suited_to
from pg_agents.nn.dense import Affine, Dense, Head
from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.joining import Flatten, Insert
from pg_agents.nn.layer import Layer, Named
from pg_agents.nn.lstm import LSTM
from pg_agents.nn.one_hot import OneHot

CHUNK = 2**6  # The most rows in one pass. Larger batches go in chunks, which stay in the cache.
RECURRENT_CHUNK = 2**9  # A gradient flows back through time only within one.


@dataclass(frozen=True)
class Architecture:
    """Any convolutions, any LSTM, and then a multilayer perceptron or a linear model.

    Attributes:
        free: The shape of parameters that no layer uses, such as a Gaussian's log deviations.
        sparse: Whether updates may skip the weights of one-hot features that were not seen.
        conv: The channels, kernel and stride of each convolution, or None to suit each image.
        image_width: How many features an image becomes.
        lstm: The width of each recurrent layer. Their states start at `first_memory`.
        linear: The width of a layer with no activation, which stands in for those.
    """

    inputs: FeatureLayout
    hidden: tuple[int, ...]
    activation: int
    bias: bool
    dtype: Any
    sparse: bool
    outputs: int = 1
    free: tuple[int, ...] = (0,)
    conv: Any = None
    image_width: int = 0
    lstm: tuple[int, ...] = ()
    first_memory: int = 0
    linear: int = 0

    @property
    def chunk(self) -> int:
        return RECURRENT_CHUNK if self.inputs.memory else CHUNK

    @property
    def latent(self) -> int:
        """The width of the last layer's input."""
        images = len(self.inputs.images) * self.image_width
        return (images + self.inputs.dense, *self.lstm, *self.hidden)[-1]

    def layers(self, start: Layer | None = None) -> list[Layer]:
        """New layers, from the input up, which have no memory yet.

        Their names are SB3's, with places for the network's role.

        Args:
            start: Stands in for the layers that turn an observation into a vector.
        """
        layers = [start] if start else self._joining_layers()
        first_memory = self.first_memory
        for index, width in enumerate(self.lstm):
            lstm = LSTM(layers[-1].width, width, index, first_memory, self.dtype)
            layers.append(_named("lstm_{role}.", lstm))
            first_memory += memory_of((width,), self.dtype)
        if self.linear:
            linear = Dense(layers[-1].width, self.linear, True, NONE, self.dtype, first=False)
            layers.append(_named("critic.", linear))
        *sizes, last = layers[-1].width if layers else self.inputs.dense, *self.hidden
        affine: list[Affine] = []
        for index, (fan_in, width) in enumerate(zip(sizes, self.hidden, strict=True)):
            first = not (layers or affine)
            affine.append(Dense(fan_in, width, self.bias, self.activation, self.dtype, first))
            affine[-1].name = f"mlp_extractor.{{body}}.{2 * index}."
        affine.append(_named("{head}.", Head(last, self.outputs, self.bias, self.dtype)))
        if self.inputs.categories and not layers:
            one_hot = OneHot(affine[0], self.inputs, self.dtype)
            return [_named(affine[0].name, one_hot), *affine[1:]]
        return [*layers, *affine]

    def _joining_layers(self) -> list[Layer]:
        if not (self.inputs.images or self.lstm or self.linear):
            return []
        flatten = Flatten(self.inputs, self.image_width)
        layers: list[Layer] = [flatten]
        first_pixel = 0
        for image, gap in zip(self.inputs.images, flatten.gaps, strict=True):
            keys = ".".join(map(str, image.path)).replace("{", "{{").replace("}", "}}")
            name = "{extractor}." + (f"extractors.{keys}." if image.path else "")
            below: Any = Pixels(image, first_pixel, self.dtype)
            layers.append(below)
            for index, sizes in enumerate(self.conv or suited_to(image.order.shape)):
                channels, kernel, stride = sizes
                below = Convolution(below, channels, kernel, stride, self.dtype)
                layers.append(_named(f"{name}cnn.{2 * index}.", below))
            dense = _named(f"{name}linear.0.", DenseOnImage(below, self.image_width, self.dtype))
            layers += [dense, Insert(flatten, gap, self.image_width)]
            first_pixel += image.order.size
        return layers


def _named(name: str, layer: Any) -> Any:
    layer.name = name
    return layer


def memory_of(lstm: tuple[int, ...], dtype: Any) -> int:
    """How many numbers recurrent layers of these widths carry."""
    return sum(2 * padded(width, dtype) for width in lstm)


def spread_categories(first: Named, layout: FeatureLayout, rng: np.random.Generator) -> None:
    """Let the one-hot features move each hidden unit by about 1, however many there are.

    Otherwise many categories all look alike at first, and one action wins in all of them.
    """
    rows = rng.standard_normal((layout.categories, len(first["weight"])))
    first["weight"][:, layout.order >= layout.dense] = rows.T / math.sqrt(len(layout.sizes))
