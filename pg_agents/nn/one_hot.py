"""A first layer whose inputs include one-hot features."""

from typing import Any

import numpy as np

from pg_agents.jit.lanes import padded
from pg_agents.jit.views import same_place
from pg_agents.nn.dense import Affine
from pg_agents.nn.features import FeatureLayout, Features
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import Layer, Named
from pg_agents.nn.rows import add_row, zero_rows


class OneHot(Layer):
    """Looks the one-hot features up in a table, a row each, and leaves the others to `dense`.

    In public the two have one matrix, whose columns are in the order of Gymnasium's ``flatten``.
    """

    NEEDS_OUTPUTS = False

    dense: Layer
    table: np.ndarray
    bias: np.ndarray
    indices: np.ndarray

    def __init__(self, dense: Affine, layout: FeatureLayout) -> None:
        super().__init__(dense.width, dense.name)
        self.dense, self.hot, self.reads_features = dense, layout.order >= layout.dense, True

    def fit(self, below: Any, dtype: Any) -> None:
        self.dense.place_on(below, dtype)
        table = int(self.hot.sum()), padded(self.width, dtype)
        self.stored_shapes = [table, *self.dense.stored_shapes]
        self.public_shapes = self.dense.public_shapes | {"weight": (self.width, len(self.hot))}

    def spread_categories(self, public: Named, rng: np.random.Generator) -> None:
        """Let the one-hot features move each unit by about 1, however many there are.

        Otherwise many categories all look alike at first, and one action wins in all of them.
        """
        rows = rng.standard_normal((len(self.table), self.width))
        public["weight"][:, self.hot] = rows.T / np.sqrt(self.indices.shape[1])

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        dense = self.dense
        assert isinstance(dense, Affine) and isinstance(below, Features)
        dense.weights, dense.features = self.weights, self.features
        dense.shared_gradient = self.shared_gradient
        dense.attach(stored[1:], below, panel)
        self.table, self.bias, self.indices = stored[0], dense.bias, below.indices
        self.inputs, self.d_inputs = dense.inputs, dense.d_inputs
        self.outputs, self.d_outputs = dense.outputs, dense.d_outputs
        dense.start = dense.outputs

    def forward(self, rows: int) -> None:
        zero_rows(self.outputs, rows)
        for i in range(rows):
            add_row(self.outputs, i, self.bias, 0)
            for k in range(self.indices.shape[1]):
                add_row(self.outputs, i, self.table, self.indices[i, k])
        self.dense.forward(rows)

    def backward(self, rows: int, gradient: Gradient) -> None:
        self.dense.backward(rows, gradient)
        d_table = same_place(self.table, self.weights, gradient.values)
        for k in range(self.indices.shape[1]):
            for i in range(rows):
                add_row(d_table, self.indices[i, k], self.d_outputs, i)
                gradient.mark(self.indices[i, k])

    def jvp(self, rows: int, direction: Gradient) -> None:
        d_table = same_place(self.table, self.weights, direction.values)
        for i in range(rows):
            for k in range(self.indices.shape[1]):
                add_row(self.d_outputs, i, d_table, self.indices[i, k])
        self.dense.jvp(rows, direction)

    def read(self, stored: list[np.ndarray], public: Named) -> None:
        public["weight"][:, self.hot] = stored[0].T[: self.width]
        for name, view in self.dense.views(stored[1:]).items():
            public[name][..., ~self.hot if name == "weight" else slice(None)] = view

    def write(self, stored: list[np.ndarray], public: Named) -> None:
        stored[0].T[: self.width] = public["weight"][:, self.hot]
        self.dense.write(stored[1:], public | {"weight": public["weight"][:, ~self.hot]})
