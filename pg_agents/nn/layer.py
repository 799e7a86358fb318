"""What every layer of a network offers."""

import math
from typing import Any, ClassVar

import numpy as np

from pg_agents import checks
from pg_agents.jit.lanes import lanes, padded, zeros
from pg_agents.jit.struct import virtual
from pg_agents.jit.threads import NO_HELPERS, Job, ThreadPool
from pg_agents.nn.gradient import Gradient

FORWARD, BACKWARD = range(2)  # The tasks that a layer may share among threads.

SPARE_ROWS = 16

Shape = tuple[int, ...]
Named = dict[str, np.ndarray]


class Layer(Job):
    """A function of rows of numbers, with its own slice of a network's flat weights.

    The weights have two layouts. The stored one is padded to suit the kernels; the public one is
    what users and checkpoints see, with each matrix as (outputs, inputs). `fit` sets the shapes
    of both, and the network checks its size before `attach` allocates anything.

    Attributes:
        CHUNK: The rows that it wants in one pass, if it must see whole batches.
        grid: The axes of an observation's outputs, before the last: (), (rows,) or (height, width).
            `outputs` has a row for each of their `positions`, so most layers need not know of them.
        width: The length of the last axis, and `depth` that of a stored row, with its padding.
        reads_features: Its input is the network's, wherever it stands in the list.
        NEEDS_OUTPUTS: `backward` reads `outputs`, so the layer above may not overwrite them.
        name: What comes before the names of its public arrays, in a checkpoint.
        weights: The whole network's, with their `version`. ``same_place`` finds this layer's part
            of a gradient.
        features: The whole network's input.
        pool: The threads that may help. While there are any, the gradient is `shared_gradient`.
        d_outputs: An objective's derivative by `outputs`, from the layer above. It has no rows
            where nothing up to here has weights. `d_inputs` is the same for `inputs`.
    """

    NEEDS_OUTPUTS: ClassVar[bool] = True
    CHUNK: ClassVar[int] = 0

    weights: np.ndarray
    inputs: np.ndarray
    d_inputs: np.ndarray
    outputs: np.ndarray
    d_outputs: np.ndarray
    pool: ThreadPool
    shared_gradient: np.ndarray
    positions: int

    def __init__(self, width: int = 0, name: str = "") -> None:
        self.width, self.name, self.pool = width, name, NO_HELPERS
        self.stored_shapes: list[Shape] = []
        self.public_shapes: dict[str, Shape] = {}
        self.features: Any = None
        self.version: Any = None
        self.reads_features = False

    def place_on(self, below: Any, dtype: Any) -> None:
        """Take the shape of `below`, a layer or the `Features`, unless `fit` gives it another."""
        self.grid: Shape = below.grid
        self.fit(below, dtype)
        self.positions, self.depth = math.prod(self.grid), padded(self.width, dtype)

    def fit(self, below: Any, dtype: Any) -> None:
        """Set `width` and the shapes of the weights. A ValueError says what it needs of `below`."""
        self.width = below.width

    @property
    def shape(self) -> Shape:
        return *self.grid, self.width

    def pack(self) -> None:
        """Drop the padding of `outputs` if that is possible: the layer above has no use for it."""

    @virtual
    def forward(self, rows: int) -> None:
        """Compute the first `rows` rows of `outputs`."""
        raise NotImplementedError

    @virtual
    def backward(self, rows: int, gradient: Gradient) -> None:
        """From `d_outputs`, which may be overwritten: fill `d_inputs`, and add to `gradient`."""
        raise NotImplementedError

    @virtual
    def jvp(self, rows: int, direction: Gradient) -> None:
        """Add to `d_outputs` how `outputs` change as the weights move along `direction`.

        `d_inputs` holds the change in `inputs`. Only Fisher products need this.
        """
        raise NotImplementedError("a layer of this network has no Fisher product")

    @property
    def is_large(self) -> bool:
        """Whether it would share its work among threads."""
        return False

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        """Take views of the stored weights, and allocate. `panel` is scratch for the products."""
        self.inputs, self.d_inputs = below.outputs, below.d_outputs
        self.outputs, self.d_outputs = self.new_rows(), self.new_rows(self.learns)

    @property
    def learns(self) -> bool:
        """Whether the gradient must reach it."""
        return bool(self.stored_shapes or len(self.d_inputs))

    def new_rows(self, wanted: bool = True) -> np.ndarray:
        """An array like `outputs`. Its spare rows let kernels work in whole tiles and groups."""
        rows = len(self.features.dense) * self.positions + SPARE_ROWS
        return zeros((rows * wanted, self.depth), self.weights.dtype)

    def views(self, stored: list[np.ndarray]) -> Named:
        """The public arrays as views of the stored ones. An axis may be split into several."""
        return {}

    def buffers(self) -> Named:
        """Copies of what it learns other than by the gradient. `take_buffers` is the way back."""
        return {}

    def take_buffers(self, arrays: Named) -> None:
        pass

    def freeze_buffers(self, starts: tuple[str, ...]) -> None:
        pass

    def read(self, stored: list[np.ndarray], public: Named) -> None:
        for name, view in self.views(stored).items():
            _copy(public[name].reshape(view.shape), view)

    def write(self, stored: list[np.ndarray], public: Named) -> None:
        for name, view in self.views(stored).items():
            _copy(view.T, public[name].reshape(view.shape).T)

    def initialise(
        self, public: Named, rng: np.random.Generator, orthogonal: bool, gain: float
    ) -> None:
        """An orthogonal matrix (Saxe et al., 2014) and a zero bias, or else torch's usual rule."""
        if "weight" in public:
            matrix = public["weight"].reshape(len(public["weight"]), -1)
            if orthogonal:
                matrix[:] = gain * orthogonal_matrix(matrix.shape, rng)
            else:
                fill_uniformly(public, 1 / math.sqrt(matrix.shape[1]), rng)


class RowWise(Layer):
    """A layer with no weights that keeps the width, and whose Jacobian is symmetric.

    Attributes:
        NEEDS_INPUTS: `multiply_by_jacobian` reads `inputs`, so `outputs` may not overwrite them.
    """

    NEEDS_INPUTS: ClassVar[bool] = False

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        self.inputs, self.d_inputs, self.d_outputs = below.outputs, below.d_outputs, below.d_outputs
        apart = self.NEEDS_INPUTS or below.NEEDS_OUTPUTS
        self.outputs = self.new_rows() if apart else self.inputs

    def multiply_by_jacobian(self, rows: int) -> None:
        """Do so to `d_outputs`, in place. That array is `d_inputs` too."""
        raise NotImplementedError

    def backward(self, rows: int, gradient: Gradient) -> None:
        self.multiply_by_jacobian(rows)

    def jvp(self, rows: int, direction: Gradient) -> None:
        self.multiply_by_jacobian(rows)


class Activation(RowWise):
    """y = f(x), value by value. x and y are groups of `lanes`."""

    width: int

    def value(self, x: Any) -> Any:
        raise NotImplementedError

    def slope(self, x: Any, y: Any) -> Any:
        """f'(x). Unless the class `NEEDS_INPUTS`, y may have overwritten x."""
        raise NotImplementedError

    def forward(self, rows: int) -> None:
        x, y = lanes(self.inputs), lanes(self.outputs)
        for i in range(rows):
            for j in range(y.shape[1]):
                y[i, j] = self.value(x[i, j])
            for k in range(self.width, self.outputs.shape[1]):
                self.outputs[i, k] = 0.0  # Or the padding would learn weights that nobody saves.

    def multiply_by_jacobian(self, rows: int) -> None:
        x, y, d = lanes(self.inputs), lanes(self.outputs), lanes(self.d_outputs)
        for i in range(rows):
            for j in range(y.shape[1]):
                d[i, j] *= self.slope(x[i, j], y[i, j])


def orthogonal_matrix(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    what = f"an orthogonal matrix of shape {shape}"  # QR holds five copies in float64.
    checks.memory(40 * math.prod(shape), what, "Use smaller layers or images, or ortho_init=False")
    q, r = np.linalg.qr(rng.standard_normal(sorted(shape, reverse=True)))
    q *= np.sign(np.diag(r))
    return q if q.shape == shape else q.T


def fill_uniformly(public: Named, bound: float, rng: np.random.Generator) -> None:
    for array in public.values():
        array[:] = rng.uniform(-bound, bound, array.shape)


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    """A large transpose goes in strips, which stay in the cache."""
    strip = 16 if source.size > 2**15 and source.strides[0] < source.strides[-1] else source.size
    for first in range(0, source.shape[-1], strip or 1):
        target[..., first : first + strip] = source[..., first : first + strip]
