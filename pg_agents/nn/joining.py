"""Layers without weights, which let a flat list of layers branch and join."""

from typing import Any

import numpy as np

from pg_agents.nn.gradient import Gradient
from pg_agents.nn.layer import Layer
from pg_agents.nn.products import TILE
from pg_agents.nn.rows import add_row, zero_rows


class Passive(Layer):
    """Does nothing but what a subclass adds."""

    def forward(self, rows: int) -> None:
        pass

    def backward(self, rows: int, gradient: Gradient) -> None:
        pass

    def jvp(self, rows: int, direction: Gradient) -> None:
        pass


class Fork(Passive):
    """Passes its input on, and keeps it for one `Tap` or `Add`, whose gradient is `d_tapped`.

    Without `goes_on`, the next layer is the start of another branch, and takes nothing from it.
    """

    d_tapped: np.ndarray
    goes_on: bool

    def __init__(self, goes_on: bool = True) -> None:
        super().__init__()
        self.goes_on = goes_on

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        self.outputs = self.inputs = below.outputs
        self.d_inputs = below.d_outputs
        self.d_outputs, self.d_tapped = self.new_rows(self.learns), self.new_rows(self.learns)

    def backward(self, rows: int, gradient: Gradient) -> None:
        zero_rows(self.d_inputs, rows)
        for i in range(rows):
            add_row(self.d_inputs, i, self.d_outputs, i)
            add_row(self.d_inputs, i, self.d_tapped, i)
        zero_rows(self.d_tapped, rows + TILE)  # A product fills whole tiles.

    def jvp(self, rows: int, direction: Gradient) -> None:
        for i in range(rows if self.goes_on else 0):
            add_row(self.d_outputs, i, self.d_inputs, i)


class Tap(Passive):
    """Starts again from a `Fork`, of any network. With `trains`, the gradient goes back there."""

    def __init__(self, fork: Fork, trains: bool = True) -> None:
        super().__init__()
        self.fork, self.trains = fork, trains

    def fit(self, below: Any, dtype: Any) -> None:
        self.grid, self.width = self.fork.grid, self.fork.width

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        self.inputs = self.outputs = self.fork.outputs
        self.d_inputs = self.outputs[:0]
        self.d_outputs = self.fork.d_tapped if self.trains else self.d_inputs


class Add(Layer):
    """Adds what a `Fork` kept. With `repeats`, an input of one row goes to each of its rows."""

    NEEDS_OUTPUTS = False

    fork: Fork
    copies: int

    def __init__(self, fork: Fork, repeats: bool = False) -> None:
        super().__init__()
        self.fork, self.repeats = fork, repeats

    def fit(self, below: Any, dtype: Any) -> None:
        shape = self.fork.shape[-1:] if self.repeats else self.fork.shape
        if below.shape != shape:
            raise ValueError(f"layers that give the shape {shape}, and they give {below.shape}")
        self.grid, self.width = self.fork.grid, self.fork.width
        self.copies = self.fork.positions // below.positions

    @property
    def learns(self) -> bool:
        return super().learns or self.fork.learns

    def forward(self, rows: int) -> None:
        zero_rows(self.outputs, rows)
        self._add(self.outputs, self.fork.outputs, self.inputs, rows)

    def jvp(self, rows: int, direction: Gradient) -> None:
        self._add(self.d_outputs, self.fork.d_inputs, self.d_inputs, rows)

    def _add(self, sums: np.ndarray, kept: np.ndarray, inputs: np.ndarray, rows: int) -> None:
        for i in range(rows):
            if len(kept) > 0:
                add_row(sums, i, kept, i)
            if len(inputs) > 0:
                add_row(sums, i, inputs, i // self.copies)

    def backward(self, rows: int, gradient: Gradient) -> None:
        for i in range(rows if len(self.fork.d_tapped) > 0 else 0):
            add_row(self.fork.d_tapped, i, self.d_outputs, i)
        if len(self.d_inputs) > 0:
            zero_rows(self.d_inputs, rows // self.copies)
            for i in range(rows):
                add_row(self.d_inputs, i // self.copies, self.d_outputs, i)


class Insert(Layer):
    """Copies its input into the gaps of a `Gather`, whose outputs are also its own.

    Args:
        places: Shaped like its input. The column that each value goes to, or -1 for none.

    Attributes:
        moves: For each value that is copied: its row, its column, and where it goes.
        span: The rows of its input, for each observation.
    """

    moves: np.ndarray
    span: int

    def __init__(self, vector: Layer, places: np.ndarray) -> None:
        super().__init__(vector.width)
        self.vector, self.places, table = vector, places, places.reshape(-1, places.shape[-1])
        self.span, self.moves = len(table), np.c_[np.argwhere(table >= 0), table[table >= 0]].copy()

    def fit(self, below: Any, dtype: Any) -> None:
        self.grid = ()

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        self.inputs, self.d_inputs = below.outputs, below.d_outputs
        self.outputs, self.d_outputs = self.vector.outputs, self.vector.d_outputs

    def forward(self, rows: int) -> None:
        self._copy(self.outputs, self.inputs, rows)

    def jvp(self, rows: int, direction: Gradient) -> None:
        self._copy(self.d_outputs, self.d_inputs, rows if len(self.d_inputs) > 0 else 0)

    def _copy(self, whole: np.ndarray, part: np.ndarray, rows: int) -> None:
        moves = self.moves
        for i in range(rows):
            for k in range(len(moves)):
                whole[i, moves[k, 2]] = part[i * self.span + moves[k, 0], moves[k, 1]]

    def backward(self, rows: int, gradient: Gradient) -> None:
        moves, rows = self.moves, rows if len(self.d_inputs) > 0 else 0
        zero_rows(self.d_inputs, rows * self.span)
        for i in range(rows):
            for k in range(len(moves)):
                slope = self.d_outputs[i, moves[k, 2]]
                self.d_inputs[i * self.span + moves[k, 0], moves[k, 1]] = slope
