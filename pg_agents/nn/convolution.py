"""Convolutions, as matrix products over patches.

An image is stored by row, column and channel, so each line of a patch is one run of memory.
"""

import math
from typing import Any

import numpy as np

from pg_agents.jit.lanes import LANE_BYTES, lanes, padded, spread, where_less, zeros
from pg_agents.jit.struct import Struct
from pg_agents.jit.threads import NO_HELPERS, ThreadPool
from pg_agents.jit.views import same_place
from pg_agents.nn.dense import Dense
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.joining import Passive
from pg_agents.nn.layer import BACKWARD, FORWARD, Layer, Named, Shape
from pg_agents.nn.products import WHOLE, panel_of, product, product_with_transpose, span
from pg_agents.nn.rows import add_row, add_rows, zero_rows

MOST_GROUPS = 8
BLOCK = 256  # The patches in one product. That many stay in the cache.


class Scratch(Struct):
    """What one thread needs for a block of patches.

    Attributes:
        patches: A row each. `block` has their results.
        d_matrix: With `d_bias`, the gradient from one group of images.
    """

    patches: np.ndarray
    flat_patches: np.ndarray
    d_patches: np.ndarray
    block: np.ndarray
    d_matrix: np.ndarray
    d_bias: np.ndarray

    def __init__(self, matrix: np.ndarray) -> None:
        (size, depth), dtype = matrix.shape, matrix.dtype
        # The spare group takes the overrun of a copy, and spreads the rows over the cache.
        self.patches = zeros((BLOCK, padded(size, dtype) + padded(1, dtype)), dtype)
        self.flat_patches = self.patches.ravel()
        self.d_patches = zeros((BLOCK, padded(size, dtype)), dtype)
        self.block = zeros((BLOCK, depth), dtype)
        self.d_matrix, self.d_bias = zeros(matrix.shape, dtype), zeros((1, depth), dtype)


class Convolution(Layer):
    """Along rows or over an image, with no padding. Its matrix is stored as (patch, channels).

    Images go in up to `MOST_GROUPS` groups, whatever the number of threads, so that their gradients
    are always added in the same order.

    Attributes:
        corners: Where each position's patch starts, among an input's `size` values.
        line: The distance between the `lines` of a patch, in the input. Each is `run` long.
        relu: Follow it with a ReLU, while the results are still in the cache.
    """

    matrix: np.ndarray
    bias: np.ndarray
    zero_row: np.ndarray
    panel: np.ndarray
    corners: np.ndarray
    size: int
    relu: bool
    lines: int
    line: int
    run: int
    scratch: tuple[Scratch, ...]
    no_helpers: ThreadPool
    flat_inputs: np.ndarray
    flat_d_inputs: np.ndarray

    def __init__(self, channels: int, kernel: Shape, stride: Shape, name: str) -> None:
        super().__init__(channels, name)
        self.kernel, self.stride = kernel, stride

    def fit(self, below: Any, dtype: Any) -> None:
        kernel, self.fan_in = self.kernel, below.width
        if len(below.grid) != len(kernel) or np.less(below.grid, kernel).any():
            raise ValueError(f"a shape of at least ({', '.join(map(str, kernel))}, features)")
        below.pack()
        self.grid = tuple((np.subtract(below.grid, kernel) // self.stride + 1).tolist())
        self.lines, self.run = math.prod(kernel[:-1]), kernel[-1] * below.depth
        self.line, self.size = below.grid[-1] * below.depth, below.positions * below.depth
        self.public_shapes = {"weight": (self.width, self.fan_in, *kernel), "bias": (self.width,)}
        depth = padded(self.width, dtype)
        self.stored_shapes = [(self.lines * self.run, depth), (1, depth)]

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        (self.matrix, self.bias), self.panel, dtype = stored, panel, panel.dtype
        firsts = np.indices(self.grid).reshape(len(self.grid), -1) * np.c_[list(self.stride)]
        self.corners = below.depth * np.ravel_multi_index(tuple(firsts), below.grid)
        self.no_helpers = NO_HELPERS
        self.scratch = tuple(Scratch(self.matrix) for _ in range(MOST_GROUPS))
        self.zero_row = zeros((1, max(padded(len(self.matrix), dtype), self.depth)), dtype)
        self.flat_inputs, self.flat_d_inputs = self.inputs.ravel(), self.d_inputs.ravel()

    def views(self, stored: list[np.ndarray]) -> Named:
        matrix = stored[0].reshape(self.lines, self.kernel[-1], -1, self.depth)
        weight = matrix[:, :, : self.fan_in, : self.width].transpose(3, 2, 0, 1)
        return {"weight": weight, "bias": stored[1][0, : self.width]}

    @property
    def is_large(self) -> bool:
        return True

    def forward(self, rows: int) -> None:
        self._run(FORWARD, rows // self.positions)

    def backward(self, rows: int, gradient: Gradient) -> None:
        images = rows // self.positions
        self._run(BACKWARD, images)
        d_matrix = same_place(self.matrix, self.weights, gradient.values)
        for group in range(self._groups(images)):
            scratch = self.scratch[group]
            add_row(same_place(self.bias, self.weights, gradient.values), 0, scratch.d_bias, 0)
            for k in range(len(d_matrix)):
                add_row(d_matrix, k, scratch.d_matrix, k)

    def jvp(self, rows: int, direction: Gradient) -> None:
        d_matrix = same_place(self.matrix, self.weights, direction.values)
        d_bias, result = same_place(self.bias, self.weights, direction.values), self.d_outputs
        images = 0, rows // self.positions
        self._convolve(result, self.flat_inputs, d_matrix, d_bias, images, 0, True)
        if len(self.d_inputs) > 0:
            self._convolve(result, self.flat_d_inputs, self.matrix, self.zero_row, images, 0, True)
        y, d_y = lanes(self.outputs), lanes(self.d_outputs)
        for i in range(rows if self.relu else 0):
            for j in range(y.shape[1]):
                d_y[i, j] = where_less(0.0, y[i, j], d_y[i, j], 0.0)

    def _groups(self, rows: int) -> int:
        """A power of two, so that they divide among threads. Each fills a quarter of a block."""
        groups = 1
        while (
            2 * groups <= min(rows, MOST_GROUPS) and 2 * rows * len(self.corners) >= groups * BLOCK
        ):
            groups *= 2
        return groups

    def _run(self, task: int, rows: int) -> None:
        (self.pool if self._groups(rows) > 1 else self.no_helpers).share(self, task, rows)

    def work(self, task: int, rows: int, part: int, parts: int) -> None:
        groups = self._groups(rows)
        first, stop = span(groups, (part, parts))
        for group in range(first, stop):  # The thread works in its first group's scratch.
            images = span(rows, (group, groups))
            if task == FORWARD:
                result, matrix = self.outputs, self.matrix
                self._convolve(result, self.flat_inputs, matrix, self.bias, images, first, False)
            else:
                self._go_back(images, self.scratch[group], first)

    def _convolve(
        self, target: Any, source: Any, matrix: Any, bias: Any, images: Any, part: int, adds: bool
    ) -> None:
        """Set `target`, or else add to it with no ReLU."""
        scratch, panel = self.scratch[part], panel_of(self.panel, part)
        positions = len(self.corners)
        results, block = lanes(target), lanes(scratch.block)
        floor = 0.0 if self.relu else -math.inf
        for first in range(images[0] * positions, images[1] * positions, BLOCK):
            n = self._cut_patches(scratch, source, first, images[1] * positions)
            product(scratch.block, bias, scratch.patches, matrix, n, len(matrix), panel, WHOLE)
            for i in range(n):
                for j in range(block.shape[1]):
                    z = block[i, j]
                    z = results[first + i, j] + z if adds else where_less(z, floor, floor, z)
                    results[first + i, j] = z

    def _go_back(self, images: Any, sums: Scratch, part: int) -> None:
        scratch, panel = self.scratch[part], panel_of(self.panel, part)
        positions = len(self.corners)
        matrix, block, d_matrix = self.matrix, scratch.block, sums.d_matrix
        d_block, y, d_y = lanes(block), lanes(self.outputs), lanes(self.d_outputs)
        zero_rows(d_matrix, len(d_matrix))
        zero_rows(sums.d_bias, 1)
        floor = 0.0 if self.relu else -math.inf
        if len(self.d_inputs) > 0:
            d_inputs = lanes(self.flat_d_inputs[images[0] * self.size : images[1] * self.size])
            for j in range(len(d_inputs)):
                d_inputs[j] = spread(block, 0.0)
        for first in range(images[0] * positions, images[1] * positions, BLOCK):
            n = self._cut_patches(scratch, self.flat_inputs, first, images[1] * positions)
            for i in range(n):
                for j in range(d_block.shape[1]):
                    d_block[i, j] = where_less(floor, y[first + i, j], d_y[first + i, j], 0.0)
            add_rows(sums.d_bias, block, n)
            product(d_matrix, d_matrix, scratch.patches.T, block, len(matrix), n, panel, WHOLE)
            if len(self.d_inputs) > 0:
                d_patches = scratch.d_patches
                product_with_transpose(d_patches, self.zero_row, block, matrix, n, panel, WHOLE)
                self._paste_patches(scratch, first, n)

    def _corner(self, patch: int) -> int:
        image = patch // len(self.corners)
        return image * self.size + self.corners[patch - image * len(self.corners)]

    def _cut_patches(self, scratch: Scratch, images: np.ndarray, first: int, total: int) -> int:
        """Fill `patches` from the patch `first` on, and say how many there were."""
        n, run, line = total - first if total - first < BLOCK else BLOCK, self.run, self.line
        reach = run + LANE_BYTES // images.itemsize - 1  # A last part of a group is copied too.
        for i in range(n):
            corner, start = self._corner(first + i), i * scratch.patches.shape[1]
            for y in range(self.lines):
                source = lanes(images[corner + y * line : corner + y * line + reach])
                target = lanes(scratch.flat_patches[start + y * run : start + y * run + reach])
                for j in range(len(source)):
                    target[j] = source[j]
        return n

    def _paste_patches(self, scratch: Scratch, first: int, n: int) -> None:
        d_patches, run, line = lanes(scratch.d_patches), self.run, self.line
        for i in range(n):
            corner = self._corner(first + i)
            for y in range(self.lines):
                target = lanes(self.flat_d_inputs[corner + y * line : corner + y * line + run])
                for j in range(len(target)):
                    target[j] += d_patches[i, y * len(target) + j]


class Unrolled(Passive):
    """The same memory as the image below, with its padding, seen as one row."""

    def fit(self, below: Any, dtype: Any) -> None:
        self.image, self.grid, self.width = below.shape, (), below.positions * below.depth

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        self.inputs, self.d_inputs, rows = below.outputs, below.d_outputs, len(self.features.dense)
        self.outputs = self.inputs[: rows * below.positions].reshape(rows, -1)
        self.d_outputs = self.d_inputs[: rows * below.positions].reshape(rows, -1)


class DenseOnImage(Dense):
    """Follows `Unrolled`. In public its inputs run channel by channel, as torch flattens them."""

    def fit(self, below: Any, dtype: Any) -> None:
        super().fit(below, dtype)
        self.image: Shape = below.image
        self.public_shapes["weight"] = self.width, math.prod(self.image)

    def views(self, stored: list[np.ndarray]) -> Named:
        height, width, channels = self.image
        matrix = stored[0].reshape(height, width, -1, stored[0].shape[1])
        weight = matrix[:, :, :channels, : self.width].transpose(3, 2, 0, 1)
        return super().views(stored) | {"weight": weight}


def suited_to(shape: Shape) -> list[tuple[int, int, int]]:
    """Strided layers until the image is about a dozen across, and then one of 3 x 3."""
    layers: list[tuple[int, int, int]] = []
    short, long = sorted(shape[:2])
    while long > 14 and short >= 4:
        stride = 4 if long > 28 and short >= 8 else 2
        layers.append((32 if layers else 16, 2 * stride, stride))
        short, long = short // stride - 1, long // stride - 1
    return [*layers, (32 if layers else 16, min(short, 3), 1)]
