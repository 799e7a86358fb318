"""Which layers a network has, and the weights that it starts with."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pg_agents.nn.dense import Affine, Dense, Head
from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.layer import Layer, Named
from pg_agents.nn.one_hot import OneHot


@dataclass(frozen=True)
class Architecture:
    """A multilayer perceptron; with no `hidden` layer, a linear model.

    Attributes:
        free: The shape of parameters that no layer uses, such as a Gaussian's log deviations.
        sparse: Whether updates may skip the weights of one-hot features that were not seen.
    """

    inputs: FeatureLayout
    hidden: tuple[int, ...]
    activation: int
    bias: bool
    dtype: Any
    sparse: bool
    outputs: int = 1
    free: tuple[int, ...] = (0,)

    def layers(self) -> list[Layer]:
        """New layers, from the input up, which have no memory yet."""
        *sizes, last = self.inputs.dense, *self.hidden
        affine: list[Affine] = [
            Dense(fan_in, width, self.bias, self.activation, self.dtype, first=index == 0)
            for index, (fan_in, width) in enumerate(zip(sizes, self.hidden, strict=True))
        ]
        first, *others = *affine, Head(last, self.outputs, self.bias, self.dtype)
        one_hot = self.inputs.categories > 0
        return [OneHot(first, self.inputs, self.dtype) if one_hot else first, *others]


def initialise(layer: Named, rng: np.random.Generator, orthogonal: bool, gain: float) -> None:
    """An orthogonal matrix (Saxe et al., 2014) and a zero bias, or else torch's uniform rule."""
    matrix = layer["weight"].reshape(len(layer["weight"]), -1)
    if orthogonal:
        q, r = np.linalg.qr(rng.standard_normal(sorted(matrix.shape, reverse=True)))
        q *= np.sign(np.diag(r))
        matrix[:] = gain * (q if q.shape == matrix.shape else q.T)
    else:
        bound = 1 / math.sqrt(matrix.shape[1])
        for array in layer.values():
            array[:] = rng.uniform(-bound, bound, array.shape)


def spread_categories(first: Named, layout: FeatureLayout, rng: np.random.Generator) -> None:
    """Let the one-hot features move each hidden unit by about 1, however many there are.

    Otherwise many categories all look alike at first, and one action wins in all of them.
    """
    if layout.categories:
        rows = rng.standard_normal((layout.categories, len(first["weight"])))
        first["weight"][:, layout.order >= layout.dense] = rows.T / math.sqrt(len(layout.sizes))
