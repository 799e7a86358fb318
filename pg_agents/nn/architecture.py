"""A network's sizes, and where each weight is stored.

Users and checkpoints see the public order: for each layer its matrix, output by output, then its
bias; last any free parameters. Storage is padded and partly transposed, to suit the products.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pg_agents.jit.lanes import padded
from pg_agents.nn.features import FeatureLayout

MAX_WEIGHTS = 100_000_000


class Storage(NamedTuple):
    """Views of one flat array."""

    matrices: list[np.ndarray]  # Hidden layers are (inputs, outputs); the last is the other way.
    biases: list[np.ndarray]
    free: np.ndarray
    table: np.ndarray  # The first layer's weights for one-hot features, a row per category.


@dataclass(frozen=True)
class Architecture:
    """A multilayer perceptron; with no `hidden` layer, a linear model.

    Attributes:
        free: The shape of parameters that no layer uses, such as a Gaussian's log deviations.
        sparse: Whether updates may skip the table's unused rows.
    """

    inputs: FeatureLayout
    hidden: tuple[int, ...]
    outputs: int
    activation: int
    bias: bool
    dtype: Any
    free: tuple[int, int] = (0, 0)
    sparse: bool = True

    def __post_init__(self) -> None:
        if self.size > MAX_WEIGHTS:
            raise ValueError(
                f"a network of {len(self.inputs.order):,} inputs and hidden layers "
                f"{list(self.hidden)} has {self.size:,} weights; the limit is {MAX_WEIGHTS:,}"
            )

    @property
    def widths(self) -> list[int]:
        """The number of outputs of each layer."""
        return [*self.hidden, self.outputs]

    @functools.cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        pad = functools.partial(padded, dtype=self.dtype)
        fan_in = [self.inputs.dense, *map(pad, self.hidden)]
        matrices = [*zip(fan_in, map(pad, self.hidden), strict=False)]
        matrices.append((self.outputs, pad(fan_in[-1])))
        biases = [(pad(width) * self.bias,) for width in self.widths]
        table = (self.inputs.categories, pad(self.widths[0]))
        return [*matrices, *biases, (self.free[1], pad(self.free[0])), table]

    @property
    def size(self) -> int:
        """The length of the stored array, padding included."""
        return sum(math.prod(shape) for shape in self._shapes)

    def split(self, flat: np.ndarray) -> Storage:
        ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        pairs = zip(np.split(flat, ends[:-1]), self._shapes, strict=True)
        *parts, free, table = (part.reshape(shape) for part, shape in pairs)
        return Storage(parts[: len(self.widths)], parts[len(self.widths) :], free, table)

    @functools.cached_property
    def places(self) -> dict[str, np.ndarray]:
        """Where each public array is stored, as indices: ``0.weight``, ``0.bias``, ... ``free``."""
        stored, places = self.split(np.arange(self.size, dtype=np.int32)), {}
        fan_in = [self.inputs.dense, *self.hidden]
        for layer, width in enumerate(self.widths):
            matrix = stored.matrices[layer]
            matrix = (matrix.T if layer < len(self.hidden) else matrix)[:width, : fan_in[layer]]
            if layer == 0:
                matrix = np.hstack([matrix, stored.table.T[:width]])[:, self.inputs.order]
            places[f"{layer}.weight"] = matrix
            if self.bias:
                places[f"{layer}.bias"] = stored.biases[layer][:width]
        if stored.free.size:
            places["free"] = stored.free.T[: self.free[0]]
        return places

    @functools.cached_property
    def order(self) -> np.ndarray:
        """``stored[order]`` is the flat array in public order."""
        return np.concatenate([place.ravel() for place in self.places.values()])

    def initialise(
        self, flat: np.ndarray, rng: np.random.Generator, orthogonal: bool, output_gain: float
    ) -> None:
        """Orthogonal matrices (Saxe et al., 2014) and zero biases, or else torch's uniform rule.

        An `output_gain` of zero leaves the last layer at zero either way.
        """
        for layer in range(len(self.hidden) + (output_gain != 0)):
            matrix = self.places[f"{layer}.weight"]
            if orthogonal:
                q, r = np.linalg.qr(rng.standard_normal(sorted(matrix.shape, reverse=True)))
                q *= np.sign(np.diag(r))
                gain = math.sqrt(2) if layer < len(self.hidden) else output_gain
                flat[matrix] = gain * (q if q.shape == matrix.shape else q.T)
            else:
                bound = 1 / math.sqrt(matrix.shape[1])
                for place in matrix, self.places.get(f"{layer}.bias", matrix[:0]):
                    flat[place] = rng.uniform(-bound, bound, place.shape)

    def spread_categories(self, flat: np.ndarray, rng: np.random.Generator) -> None:
        """Let the one-hot features move each hidden unit by about 1, however many there are.

        Otherwise many categories all look alike at first, and one action wins in all of them.
        """
        rows = self.split(flat).table[:, : self.widths[0]]
        if rows.size:
            rows[:] = rng.standard_normal(rows.shape) / math.sqrt(len(self.inputs.sizes))
