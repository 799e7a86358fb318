"""What every layer of a network offers."""

from typing import Any

import numpy as np

from pg_agents.jit.lanes import padded, zeros
from pg_agents.jit.struct import Struct, virtual
from pg_agents.nn.features import Features
from pg_agents.nn.gradient import Gradient

CHUNK = 2**6  # The most rows in one pass. Larger batches go in chunks, which stay in the cache.

Shape = tuple[int, ...]
Named = dict[str, np.ndarray]


class Layer(Struct):
    """A function of rows of numbers, with its own slice of a network's flat weights.

    The weights have two layouts. The stored one is padded to suit the kernels; the public one is
    what users and checkpoints see, with each matrix as (outputs, inputs). A constructor only sets
    the shapes of both, so that a network can check its size before anything is allocated.

    Attributes:
        weights: The whole network's. ``same_place`` finds this layer's part of a gradient.
        d_outputs: An objective's derivative by `outputs`, from the layer above.
        d_inputs: The same for `inputs`. The first layer's has no rows.
    """

    weights: np.ndarray
    inputs: np.ndarray
    d_inputs: np.ndarray
    outputs: np.ndarray
    d_outputs: np.ndarray

    def __init__(self, width: int, stored: list[Shape], public: dict[str, Shape]) -> None:
        self.width, self.stored_shapes, self.public_shapes = width, stored, public

    @virtual
    def forward(self, rows: int) -> None:
        """Compute the first `rows` rows of `outputs`."""
        raise NotImplementedError

    @virtual
    def backward(self, rows: int, gradient: Gradient) -> None:
        """From `d_outputs`, which may be overwritten: fill `d_inputs`, and add to `gradient`."""
        raise NotImplementedError

    def attach(self, stored: list[np.ndarray], below: "Layer | Features", panel: Any) -> None:
        """Take views of the stored weights, and allocate. `panel` is scratch for the products."""
        first, dtype = isinstance(below, Features), self.weights.dtype
        self.inputs = below.dense if isinstance(below, Features) else below.outputs
        self.d_inputs = self.inputs[:0] if first else below.d_outputs  # type: ignore[union-attr]
        self.outputs, self.d_outputs = zeros((2, CHUNK, padded(self.width, dtype)), dtype)

    def views(self, stored: list[np.ndarray]) -> Named:
        """The public arrays as views of the stored ones."""
        raise NotImplementedError

    def read(self, stored: list[np.ndarray], public: Named) -> None:
        for name, view in self.views(stored).items():
            _copy(public[name], view)

    def write(self, stored: list[np.ndarray], public: Named) -> None:
        for name, view in self.views(stored).items():
            _copy(view.T, public[name].T)


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    """A large transpose goes in strips, which stay in the cache."""
    strip = 16 if source.size > 2**15 and source.strides[0] < source.strides[-1] else source.size
    for first in range(0, source.shape[-1], strip or 1):
        target[..., first : first + strip] = source[..., first : first + strip]
