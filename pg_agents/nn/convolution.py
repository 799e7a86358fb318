"""Convolutions, as matrix products over patches.

A layer's row holds an image by row, column and channel, with the channels padded. So each line of
a patch is one run of memory.
"""

import math
from typing import Any

import numpy as np

from pg_agents.jit.compiler import vectorised
from pg_agents.jit.lanes import LANE_BYTES, lanes, padded, spread, where_less, zeros
from pg_agents.jit.struct import Struct
from pg_agents.jit.threads import MAX_THREADS, NO_HELPERS, ThreadPool
from pg_agents.jit.views import same_place
from pg_agents.nn.dense import Dense
from pg_agents.nn.features import Image
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.joining import Passive
from pg_agents.nn.layer import BACKWARD, FORWARD, Layer, Named, Shape
from pg_agents.nn.products import WHOLE, panel_of, product, product_with_transpose, span
from pg_agents.nn.rows import add_row, add_rows, zero_rows

BLOCK = 256  # The patches in one product. That many stay in the cache.


class Pixels(Passive):
    """An image's stored values as scaled floats.

    Attributes:
        shape: Height, width and channels. `depth` counts the channels with any padding.
        zero_points: With `factors`, one for each value. Their owner may change them.
    """

    pixels: np.ndarray
    first: int
    zero_points: np.ndarray
    factors: np.ndarray

    def __init__(self, image: Image, first: int, zero_points: Any, factors: Any) -> None:
        super().__init__()
        self.shape, self.depth = image.order.shape, image.order.shape[2]
        self.first, self.zero_points, self.factors = first, zero_points, factors

    def fit(self, below: Any, dtype: Any) -> None:
        self.width = len(self.factors) + padded(1, dtype)  # A patch is read in whole groups.

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        self.pixels, rows = self.features.pixels, len(self.features.pixels)
        self.inputs = self.outputs = zeros((rows, padded(self.width, panel.dtype)), panel.dtype)
        self.d_inputs = self.d_outputs = self.outputs[:0]

    @vectorised
    def forward(self, rows: int) -> None:
        outputs, pixels, first = self.outputs, self.pixels, self.first
        zero_points, factors = self.zero_points, self.factors
        for i in range(rows):
            for k in range(len(factors)):
                outputs[i, k] = factors[k] * (pixels[i, first + k] - zero_points[k])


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
    """With no padding, and then a ReLU. Its matrix is stored as (patch, channels).

    Images go in up to `MAX_THREADS` groups, whatever the number of threads, so that their gradients
    are always added in the same order.

    Attributes:
        corners: Where each position's patch starts within an input row.
        line: The distance between the lines of a patch, in the input. Each is `run` long.
    """

    matrix: np.ndarray
    bias: np.ndarray
    zero_row: np.ndarray
    panel: np.ndarray
    corners: np.ndarray
    kernel: int
    line: int
    run: int
    scratch: tuple[Scratch, ...]
    no_helpers: ThreadPool
    flat_inputs: np.ndarray
    flat_d_inputs: np.ndarray
    by_position: np.ndarray
    d_by_position: np.ndarray

    def __init__(self, channels: int, kernel: int, stride: int, name: str) -> None:
        super().__init__(name=name)
        self.channels, self.kernel, self.stride = channels, kernel, stride

    def fit(self, below: Any, dtype: Any) -> None:
        channels, kernel, stride = self.channels, self.kernel, self.stride
        height, width, self.fan_in = below.shape
        if kernel > min(height, width):
            raise ValueError(
                f"a convolution's {kernel} x {kernel} kernel does not fit its input of {height} x "
                f"{width}. Give smaller ones in policy_kwargs={{'conv': [(channels, kernel, "
                "stride), ...]}, or None to have them chosen"
            )
        self.shape = (height - kernel) // stride + 1, (width - kernel) // stride + 1, channels
        self.depth = padded(channels, dtype)
        self.line, self.run = width * below.depth, kernel * below.depth
        size = math.prod(self.shape[:2]) * self.depth
        self.public_shapes = {
            "weight": (channels, self.fan_in, kernel, kernel),
            "bias": (channels,),
        }
        self.width, self.stored_shapes = size, [(kernel * self.run, self.depth), (1, self.depth)]

    def attach(self, stored: list[np.ndarray], below: Any, panel: Any) -> None:
        super().attach(stored, below, panel)
        (self.matrix, self.bias), self.panel, dtype = stored, panel, panel.dtype
        y, x = np.indices(self.shape[:2]).reshape(2, -1)
        self.corners = self.stride * (y * self.line + x * below.depth)
        self.no_helpers = NO_HELPERS
        self.scratch = tuple(Scratch(self.matrix) for _ in range(MAX_THREADS))
        self.zero_row = zeros((1, max(padded(len(self.matrix), dtype), self.depth)), dtype)
        self.flat_inputs, self.flat_d_inputs = self.inputs.ravel(), self.d_inputs.ravel()
        self.by_position = self.outputs.reshape(-1, self.depth)
        self.d_by_position = self.d_outputs.reshape(-1, self.depth)

    def views(self, stored: list[np.ndarray]) -> Named:
        matrix, channels = (
            stored[0].reshape(self.kernel, self.kernel, -1, self.depth),
            self.channels,
        )
        weight = matrix[:, :, : self.fan_in, :channels].transpose(3, 2, 0, 1)
        return {"weight": weight, "bias": stored[1][0, :channels]}

    @property
    def is_large(self) -> bool:
        return True

    def forward(self, rows: int) -> None:
        self._run(FORWARD, rows)

    def backward(self, rows: int, gradient: Gradient) -> None:
        self._run(BACKWARD, rows)
        d_matrix = same_place(self.matrix, self.weights, gradient.values)
        for group in range(self._groups(rows)):
            scratch = self.scratch[group]
            add_row(same_place(self.bias, self.weights, gradient.values), 0, scratch.d_bias, 0)
            for k in range(len(d_matrix)):
                add_row(d_matrix, k, scratch.d_matrix, k)

    def jvp(self, rows: int, direction: Gradient) -> None:
        d_matrix = same_place(self.matrix, self.weights, direction.values)
        d_bias, result = same_place(self.bias, self.weights, direction.values), self.d_by_position
        self._convolve(result, self.flat_inputs, d_matrix, d_bias, (0, rows), 0, False)
        if len(self.d_inputs) > 0:
            self._convolve(
                result, self.flat_d_inputs, self.matrix, self.zero_row, (0, rows), 0, False
            )
        y, d_y = lanes(self.outputs), lanes(self.d_outputs)
        for i in range(rows):
            for j in range(y.shape[1]):
                d_y[i, j] = where_less(0.0, y[i, j], d_y[i, j], 0.0)

    def _groups(self, rows: int) -> int:
        """A power of two, so that they divide among threads. Each fills a quarter of a block."""
        groups = 1
        while (
            2 * groups <= min(rows, MAX_THREADS) and 2 * rows * len(self.corners) >= groups * BLOCK
        ):
            groups *= 2
        return groups

    def _run(self, task: int, rows: int) -> None:
        (self.pool if self._groups(rows) > 1 else self.no_helpers).share(self, task, rows)

    def work(self, task: int, rows: int, part: int, parts: int) -> None:
        groups = self._groups(rows)
        first, stop = span(groups, (part, parts))
        for group in range(first, stop):
            images = span(rows, (group, groups))
            if task == FORWARD:
                result, matrix = self.by_position, self.matrix
                self._convolve(result, self.flat_inputs, matrix, self.bias, images, part, True)
            else:
                self._go_back(images, self.scratch[group], part)

    def _convolve(
        self, target: Any, source: Any, matrix: Any, bias: Any, images: Any, part: int, relu: bool
    ) -> None:
        """With the `relu` it sets `target`. Without, it adds to it."""
        scratch, panel = self.scratch[part], panel_of(self.panel, part)
        positions = len(self.corners)
        results, block = lanes(target), lanes(scratch.block)
        for first in range(images[0] * positions, images[1] * positions, BLOCK):
            n = self._cut_patches(scratch, source, first, images[1] * positions)
            product(scratch.block, bias, scratch.patches, matrix, n, len(matrix), panel, WHOLE)
            for i in range(n):
                for j in range(block.shape[1]):
                    z = block[i, j]
                    z = where_less(z, 0.0, 0.0, z) if relu else results[first + i, j] + z
                    results[first + i, j] = z

    def _go_back(self, images: Any, sums: Scratch, part: int) -> None:
        scratch, panel = self.scratch[part], panel_of(self.panel, part)
        positions = len(self.corners)
        matrix, block, d_matrix = self.matrix, scratch.block, sums.d_matrix
        d_block, y, d_y = lanes(block), lanes(self.by_position), lanes(self.d_by_position)
        zero_rows(d_matrix, len(d_matrix))
        zero_rows(sums.d_bias, 1)
        d_inputs = lanes(self.d_inputs)
        for image in range(images[0], images[1] if len(d_inputs) else 0):
            for j in range(d_inputs.shape[1]):
                d_inputs[image, j] = spread(block, 0.0)
        for first in range(images[0] * positions, images[1] * positions, BLOCK):
            n = self._cut_patches(scratch, self.flat_inputs, first, images[1] * positions)
            for i in range(n):
                for j in range(d_block.shape[1]):
                    d_block[i, j] = where_less(0.0, y[first + i, j], d_y[first + i, j], 0.0)
            add_rows(sums.d_bias, block, n)
            product(d_matrix, d_matrix, scratch.patches.T, block, len(matrix), n, panel, WHOLE)
            if len(d_inputs) > 0:
                d_patches = scratch.d_patches
                product_with_transpose(d_patches, self.zero_row, block, matrix, n, panel, WHOLE)
                self._paste_patches(scratch, first, n)

    def _corner(self, patch: int) -> int:
        image = patch // len(self.corners)
        return image * self.inputs.shape[1] + self.corners[patch - image * len(self.corners)]

    def _cut_patches(self, scratch: Scratch, images: np.ndarray, first: int, total: int) -> int:
        """Fill `patches` from the patch `first` on, and say how many there were."""
        n, run, line = total - first if total - first < BLOCK else BLOCK, self.run, self.line
        reach = run + LANE_BYTES // images.itemsize - 1  # A last part of a group is copied too.
        for i in range(n):
            corner, start = self._corner(first + i), i * scratch.patches.shape[1]
            for y in range(self.kernel):
                source = lanes(images[corner + y * line : corner + y * line + reach])
                target = lanes(scratch.flat_patches[start + y * run : start + y * run + reach])
                for j in range(len(source)):
                    target[j] = source[j]
        return n

    def _paste_patches(self, scratch: Scratch, first: int, n: int) -> None:
        d_patches, run, line = lanes(scratch.d_patches), self.run, self.line
        for i in range(n):
            corner = self._corner(first + i)
            for y in range(self.kernel):
                target = lanes(self.flat_d_inputs[corner + y * line : corner + y * line + run])
                for j in range(len(target)):
                    target[j] += d_patches[i, y * len(target) + j]


class DenseOnImage(Dense):
    """In public its inputs run channel by channel, as torch flattens an image."""

    def fit(self, below: Any, dtype: Any) -> None:
        super().fit(below, dtype)
        self.image: Shape = below.shape
        self.public_shapes["weight"] = self.width, math.prod(below.shape)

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
