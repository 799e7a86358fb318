"""A network: a sequence of layers on one flat array of weights."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.jit.boundary import answer_signals
from pg_agents.jit.lanes import WIDE_BYTES, padded, zeros
from pg_agents.jit.struct import Struct
from pg_agents.jit.threads import MAX_THREADS, ThreadPool
from pg_agents.jit.views import same_place
from pg_agents.nn.dense import Affine
from pg_agents.nn.features import FeatureLayout, Features
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import Layer, Named, Shape
from pg_agents.nn.lstm import LSTM, memory_of
from pg_agents.nn.one_hot import OneHot
from pg_agents.nn.products import PANEL_DEPTH
from pg_agents.nn.rows import add_row, zero_rows

CHUNK = 2**6  # The most rows in one pass. Larger batches go in chunks, which stay in the cache.
MOST_POSITIONS = 2**9  # The same, in rows of a set or a sequence.
RECURRENT_CHUNK = 2**9  # A gradient flows back through time only within one.
PIXELS, SHARED_PIXELS = 2**26, 2**21  # The most in one pass: in training, and in a workspace.
MAX_WEIGHTS = 100_000_000
COPIES = 8  # Of each weight: its gradient, its averages, and those made to read or save it.
SMALL_TABLE = 4096  # Up to this many weights, the table of one-hot features is updated whole.
SMALL_NETWORK = 2**15  # Up to this size, an index is the quickest way between the two layouts.
WORK_BETWEEN_SIGNALS = 50_000_000  # In weights times rows: some milliseconds.


class Network(Struct):
    """Call `forward`, fill `d_outputs`, and call `backward`.

    Args:
        layers: From the input up. They become this network's own.
        free: The shape of parameters that no layer uses, such as a Gaussian's log deviations.
            A length of -1 stands for the width of the last layer's input.
        sparse: Whether updates may skip the weights of one-hot features that were not seen.
        shares: A network of the same layers, on whose weights this one is a second workspace.
        chunk: The most rows in one pass, before memory and the layers have their say.
        source: A network whose `Fork` this one taps, and whose input it shares.

    Attributes:
        fork: What a critic may share of it, or None.
        learning: The layers that the gradient goes through.
        outputs: A row for each row given to `forward`.
        d_outputs: The objective's derivative by each output. `forward` zeroes it.
        free: Parameters that no layer uses, stored transposed.
        d_free: The objective's derivative by those. `backward` zeroes it.
        after: The recurrent state once each row has been read, in the columns that are its own.
        chunk: The most rows in one pass: a power of two.
        version: Changes whenever the weights do.
        passes: Changes whenever the outputs do.
    """

    weights: np.ndarray
    version: np.ndarray
    layers: tuple[Layer, ...]
    learning: tuple[Layer, ...]
    input: Features
    outputs: np.ndarray
    d_outputs: np.ndarray
    free: np.ndarray
    d_free: np.ndarray
    after: np.ndarray
    first_memory: int
    memory: int
    one_row: np.ndarray
    chunk: int
    rows: int
    computed_version: int
    passes: int
    work: int

    def __init__(
        self,
        layers: list[Layer],
        layout: FeatureLayout,
        dtype: Any,
        free: Shape = (0,),
        sparse: bool = True,
        shares: "Network | None" = None,
        chunk: int = CHUNK,
        source: "Network | None" = None,
    ) -> None:
        layers[0].reads_features = True
        layers = [
            OneHot(one, layout)
            if layout.categories and one.reads_features and isinstance(one, Affine)
            else one
            for one in layers
        ]
        self.layers, self.layout, self.sparse = tuple(layers), layout, sparse
        dtype = np.dtype(dtype)
        belows = self._belows(layout.features(0, dtype))
        for layer, below in zip(layers, belows, strict=True):
            layer.place_on(below, dtype)
        self.free_shape = tuple(belows[-1].width if size < 0 else size for size in free)
        *depth, columns = self.free_shape
        self._stored = [layer.stored_shapes for layer in layers]
        self._stored.append([(columns, padded(math.prod(depth), dtype))])
        self._public = [layer.public_shapes for layer in layers] + [{"free": self.free_shape}]
        size = sum(math.prod(shape) for shapes in self._stored for shape in shapes)
        self.size = sum(math.prod(shape) for one in self._public for shape in one.values())
        self.chunk = source.chunk if source else self._chunk(chunk, shares is not None)
        self.one_row = np.zeros(1, int)
        self.fork: Any = None
        self._check_size(size, dtype, shares is not None)

        self.weights = shares.weights if shares else zeros(size, dtype)
        self.version = shares.version if shares else np.ones(1, np.int64)
        self.input = source.input if source else layout.features(self.chunk, dtype)
        self.after = zeros((self.chunk, layout.memory), dtype)
        lstms = [layer for layer in layers if isinstance(layer, LSTM)]
        self.lstm_widths = [lstm.width for lstm in lstms]
        self.first_memory = lstms[0].first if lstms else 0
        self.memory = memory_of(self.lstm_widths, dtype)
        *parts, (self.free,) = self._split_stored(self.weights)
        panel = zeros(MAX_THREADS * PANEL_DEPTH * WIDE_BYTES // dtype.itemsize, dtype)
        for layer, stored, below in zip(layers, parts, self._belows(self.input), strict=True):
            layer.weights, layer.features = self.weights, self.input
            layer.shared_gradient, layer.version = self.weights[:0], self.version
            if isinstance(layer, LSTM):
                layer.after = self.after
            layer.attach(stored, below, panel)
        self.outputs, self.d_outputs = self.layers[-1].outputs, self.layers[-1].d_outputs
        self.d_free = zeros(self.free.shape, dtype)
        self.learning = tuple(layer for layer in layers if len(layer.d_outputs))

    def _belows(self, features: Features) -> list[Any]:
        pairs = zip(self.layers, [features, *self.layers], strict=False)
        return [features if layer.reads_features else below for layer, below in pairs]

    def _chunk(self, usual: int, is_workspace: bool) -> int:
        layout, wanted = self.layout, max(layer.CHUNK for layer in self.layers)
        chunk = RECURRENT_CHUNK if layout.memory else max(usual, wanted)
        limits = [(layout.pixels, SHARED_PIXELS if is_workspace else PIXELS)]
        if not (layout.images or layout.memory or wanted):
            limits.append((max(layer.positions for layer in self.layers), MOST_POSITIONS))
        while chunk > 1 and any(chunk * size > most for size, most in limits):
            chunk //= 2
        return chunk

    def _check_size(self, weights: int, dtype: np.dtype, shared: bool) -> None:
        what = f"a network on {len(self.layout.order) + self.layout.pixels:,} inputs"
        advice = "Use smaller layers, or shrink an image with gymnasium.wrappers.ResizeObservation"
        if weights > MAX_WEIGHTS:
            raise ValueError(
                f"{what} would have {weights:,} weights, and need "
                f"{COPIES * weights * dtype.itemsize / 2**30:,.1f} GiB: the limit is "
                f"{MAX_WEIGHTS:,} weights. {advice}"
            )
        values = 2 * self.chunk * sum(layer.positions * layer.depth for layer in self.layers)
        checks.memory((values + (0 if shared else COPIES * weights)) * dtype.itemsize, what, advice)

    def forward(self, features: Features, rows: np.ndarray) -> None:
        """Compute `outputs` for at most `chunk` of the rows of `features`."""
        n, changed = len(rows), self.load(features, rows)
        if changed | (self.computed_version != self.version[0]):
            self.work += n * len(self.weights)
            if self.work > WORK_BETWEEN_SIGNALS:
                self.work = 0
                answer_signals()
            self.rows, self.computed_version = 0, self.version[0]  # Nothing is known until the end.
            self.passes += 1
            for index in range(len(self.layers)):
                self.layers[index].forward(n * self.layers[index].positions)
            self.rows = n
        zero_rows(self.d_outputs, n)

    def forward_row(self, features: Features, rows: np.ndarray, i: int) -> int:
        """The row of `outputs` for ``rows[i]``. Call it with i = 0, 1, ... over any number."""
        row = i & (self.chunk - 1)
        if row == 0:
            self.forward(features, rows[i : i + self.chunk])
        return row

    def load(self, features: Features, rows: np.ndarray) -> bool:
        """Make these rows the input, and say whether the last pass is of no use for them.

        An actor-critic asks twice about each state: once to act and once to learn.
        """
        current = len(rows) == self.rows and self.computed_version == self.version[0]
        if current and self.input.holds(features, rows):
            return False
        self.rows = 0
        self.input.gather(features, rows)
        return True

    def set_training(self, seed: int) -> None:
        """See `Features.training`."""
        self.input.training, self.rows = seed, 0

    def keep_memory(self, row: int, raw: np.ndarray, raw_row: int) -> None:
        """Put this network's part of the state after `row` at the end of a raw row."""
        first = raw.shape[1] - self.after.shape[1]
        for k in range(self.first_memory, self.first_memory + self.memory):
            raw[raw_row, first + k] = self.after[row, k]

    def forward_one(self, features: Features, row: int) -> None:
        self.one_row[0] = row
        self.forward(features, self.one_row)

    def backward(self, gradient: Gradient) -> None:
        """Add to `gradient` what `d_outputs` implies, summed over the rows of the last pass."""
        self.backward_from(0, gradient)
        for k in range(len(self.free)):
            add_row(same_place(self.free, self.weights, gradient.values), k, self.d_free, k)
        zero_rows(self.d_free, len(self.free))

    def backward_from(self, first: int, gradient: Gradient) -> None:
        """Go back only through the `learning` layers from this one up."""
        for index in range(len(self.learning) - 1, first - 1, -1):
            self.learning[index].backward(self.rows * self.learning[index].positions, gradient)

    def jvp(self, direction: Gradient) -> None:
        """Fill `d_outputs` with how the outputs change as the weights move along `direction`."""
        layers = self.learning
        for index in range(len(layers)):
            zero_rows(layers[index].d_outputs, self.rows * layers[index].positions)
        for index in range(len(layers)):
            layers[index].jvp(self.rows * layers[index].positions, direction)

    def work_with(self, pool: ThreadPool, gradient: Gradient) -> None:
        for layer in self.layers:
            layer.pool, layer.shared_gradient = pool, gradient.values

    @property
    def gains_from_threads(self) -> bool:
        return any(layer.is_large for layer in self.layers)

    def new_gradient(self) -> Gradient:
        sparse = self.sparse and isinstance(self.layers[0], OneHot)
        rows, width = self._stored[0][0] if sparse else (0, 0)  # The table of one-hot features.
        rows *= rows * width > SMALL_TABLE
        return Gradient(len(self.weights), rows, width, self.weights.dtype)

    @functools.cached_property
    def _places(self) -> np.ndarray:
        """Where each public weight is stored."""
        return self._read(np.arange(len(self.weights)))

    def read(self, stored: np.ndarray | None = None) -> np.ndarray:
        """A copy in public order: of the weights, or of an array that is stored like them."""
        stored = self.weights if stored is None else stored
        return stored.take(self._places) if self.size <= SMALL_NETWORK else self._read(stored)

    def _read(self, stored: np.ndarray) -> np.ndarray:
        *parts, (free,) = self._split_stored(stored)
        *arrays, last = self.split(values := np.empty(self.size, stored.dtype))
        for layer, part, public in zip(self.layers, parts, arrays, strict=True):
            layer.read(part, public)
        last["free"][...] = self.free_view(free)
        return values

    def write(self, values: np.ndarray, stored: np.ndarray | None = None) -> None:
        """The reverse of `read`."""
        if stored is None:
            stored = self.weights
            self.version[0] += 1
        if self.size <= SMALL_NETWORK:
            stored[self._places] = values
            return
        *parts, (free,) = self._split_stored(stored)
        *arrays, last = self.split(values)
        for layer, part, public in zip(self.layers, parts, arrays, strict=True):
            layer.write(part, public)
        self.free_view(free)[...] = last["free"]

    def split(self, values: np.ndarray) -> list[Named]:
        """Views of an array in public order: each layer's arrays, and then ``free``."""
        views = _cut(values, (shape for one in self._public for shape in one.values()))
        return [{name: next(views) for name in one} for one in self._public]

    def _split_stored(self, flat: np.ndarray) -> list[list[np.ndarray]]:
        views = _cut(flat, (shape for shapes in self._stored for shape in shapes))
        return [[next(views) for _ in shapes] for shapes in self._stored]

    def free_view(self, stored: np.ndarray) -> np.ndarray:
        *depth, _ = self.free_shape
        return stored.T[: depth[0]] if depth else stored.T[0]


class Branch(Network):
    """A network that starts from a layer of another, as a critic that shares the convolutions."""

    source: Network
    source_pass: int

    def __init__(self, *arguments: Any, source: Network) -> None:
        super().__init__(*arguments, source=source)  # type: ignore[misc]
        self.source = source

    def load(self, features: Features, rows: np.ndarray) -> bool:
        self.source.forward(features, rows)
        changed, self.source_pass = self.source_pass != self.source.passes, self.source.passes
        return changed | (self.rows == 0)


def _cut(flat: np.ndarray, shapes: Iterable[Shape]) -> Iterator[np.ndarray]:
    stop = 0
    for shape in shapes:
        start, stop = stop, stop + math.prod(shape)
        yield flat[start:stop].reshape(shape)
