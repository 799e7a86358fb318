"""A network: a sequence of layers on one flat array of weights."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from pg_agents.jit.boundary import answer_signals
from pg_agents.jit.lanes import WIDE_BYTES, padded, zeros
from pg_agents.jit.struct import Struct
from pg_agents.jit.views import same_place
from pg_agents.nn.architecture import Architecture
from pg_agents.nn.features import Features
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import CHUNK, Layer, Named, Shape
from pg_agents.nn.products import PANEL_DEPTH
from pg_agents.nn.rows import add_row, zero_rows

MAX_WEIGHTS = 100_000_000
SMALL_TABLE = 4096  # Up to this many weights, the table of one-hot features is updated whole.
WORK_BETWEEN_SIGNALS = 50_000_000  # In weights times rows: some milliseconds.


class Network(Struct):
    """Call `forward`, fill `d_outputs`, and call `backward`.

    Attributes:
        outputs: A row for each row given to `forward`.
        d_outputs: The objective's derivative by each output. `forward` zeroes it.
        free: Parameters that no layer uses, stored transposed.
        d_free: The objective's derivative by those. `backward` zeroes it.
        version: Changes whenever the weights do.
        passes: Changes whenever the outputs do.
    """

    weights: np.ndarray
    version: np.ndarray
    layers: tuple[Layer, ...]
    input: Features
    outputs: np.ndarray
    d_outputs: np.ndarray
    free: np.ndarray
    d_free: np.ndarray
    one_row: np.ndarray
    rows: int
    computed_version: int
    passes: int
    work: int

    def __init__(self, architecture: Architecture, shares: "Network | None" = None) -> None:
        """With `shares`, this is a second workspace on that network's weights."""
        self.architecture, dtype = architecture, architecture.dtype
        self.layers = tuple(architecture.layers())
        *depth, columns = architecture.free
        self._stored = [layer.stored_shapes for layer in self.layers]
        self._stored.append([(columns, padded(math.prod(depth), dtype))])
        self._public = [layer.public_shapes for layer in self.layers]
        self._public.append({"free": architecture.free})
        size = sum(math.prod(shape) for shapes in self._stored for shape in shapes)
        self.size = sum(math.prod(shape) for one in self._public for shape in one.values())
        if size > MAX_WEIGHTS:
            raise ValueError(
                f"a network of {len(architecture.inputs.order):,} inputs and hidden layers "
                f"{list(architecture.hidden)} has {size:,} weights; the limit is {MAX_WEIGHTS:,}"
            )
        self.weights = shares.weights if shares else zeros(size, dtype)
        self.version = shares.version if shares else np.ones(1, np.int64)
        self.input, self.one_row = Features(architecture.inputs, CHUNK, dtype), np.zeros(1, int)
        *parts, (self.free,) = self._split_stored(self.weights)
        panel = zeros(PANEL_DEPTH * WIDE_BYTES // dtype.itemsize, dtype)
        belows: tuple[Layer | Features, ...] = (self.input, *self.layers)
        for layer, stored, below in zip(self.layers, parts, belows, strict=False):
            layer.weights = self.weights
            layer.attach(stored, below, panel)
        self.outputs, self.d_outputs = self.layers[-1].outputs, self.layers[-1].d_outputs
        self.d_free = zeros(self.free.shape, dtype)

    def forward(self, features: Features, rows: np.ndarray) -> None:
        """Compute `outputs` for at most `CHUNK` of the rows of `features`."""
        n = len(rows)
        # An actor-critic asks twice about each state: once to act and once to learn.
        known = n == self.rows == 1 and self.computed_version == self.version[0]
        if not (known and self.input.same_row(0, features, rows[0])):
            self.work += n * len(self.weights)
            if self.work > WORK_BETWEEN_SIGNALS:
                self.work = 0
                answer_signals()
            self.rows, self.computed_version = 0, self.version[0]  # Nothing is known until the end.
            self.passes += 1
            for i in range(n):
                self.input.copy_row(i, features, rows[i])
            for index in range(len(self.layers)):
                self.layers[index].forward(n)
            self.rows = n
        zero_rows(self.d_outputs, n)

    def reach(self, features: Features, rows: np.ndarray, i: int) -> int:
        """The row of `outputs` for ``rows[i]``. Call it with i = 0, 1, ... over any number."""
        if i & (CHUNK - 1) == 0:
            self.forward(features, rows[i : i + CHUNK])
        return i & (CHUNK - 1)

    def forward_one(self, features: Features, row: int) -> None:
        self.one_row[0] = row
        self.forward(features, self.one_row)

    def backward(self, gradient: Gradient) -> None:
        """Add to `gradient` what `d_outputs` implies, summed over the rows of the last pass."""
        last = len(self.layers) - 1
        for depth in range(last + 1):
            self.layers[last - depth].backward(self.rows, gradient)
        for k in range(len(self.free)):
            add_row(same_place(self.free, self.weights, gradient.values), k, self.d_free, k)
        zero_rows(self.d_free, len(self.free))

    def new_gradient(self) -> Gradient:
        rows, width = self._stored[0][0]  # The table of one-hot features, if there is one.
        sparse = self.architecture.sparse and self.architecture.inputs.categories > 0
        rows *= sparse and rows * width > SMALL_TABLE
        return Gradient(len(self.weights), rows, width, self.weights.dtype)

    def read(self, stored: np.ndarray | None = None) -> np.ndarray:
        """A copy in public order: of the weights, or of an array that is stored like them."""
        *parts, (free,) = self._split_stored(self.weights if stored is None else stored)
        *arrays, last = self.split(values := np.empty(self.size, self.weights.dtype))
        for layer, part, public in zip(self.layers, parts, arrays, strict=True):
            layer.read(part, public)
        last["free"][...] = self.free_view(free)
        return values

    def write(self, values: np.ndarray, stored: np.ndarray | None = None) -> None:
        """The reverse of `read`."""
        *parts, (free,) = self._split_stored(self.weights if stored is None else stored)
        *arrays, last = self.split(values)
        for layer, part, public in zip(self.layers, parts, arrays, strict=True):
            layer.write(part, public)
        self.free_view(free)[...] = last["free"]
        self.version[0] += 1

    def split(self, values: np.ndarray) -> list[Named]:
        """Views of an array in public order: each layer's arrays, and then ``free``."""
        views = _cut(values, (shape for one in self._public for shape in one.values()))
        return [{name: next(views) for name in one} for one in self._public]

    def _split_stored(self, flat: np.ndarray) -> list[list[np.ndarray]]:
        views = _cut(flat, (shape for shapes in self._stored for shape in shapes))
        return [[next(views) for _ in shapes] for shapes in self._stored]

    def free_view(self, stored: np.ndarray) -> np.ndarray:
        *depth, _ = self.architecture.free
        return stored.T[: depth[0]] if depth else stored.T[0]


def _cut(flat: np.ndarray, shapes: Iterable[Shape]) -> Iterator[np.ndarray]:
    stop = 0
    for shape in shapes:
        start, stop = stop, stop + math.prod(shape)
        yield flat[start:stop].reshape(shape)
