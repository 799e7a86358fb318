"""Each kind of layer, as ONNX's operators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pg_agents.nn.activations import ELU, GELU, LEAK, LeakyReLU, ReLU, SiLU, Tanh
from pg_agents.nn.convolution import Convolution, DenseOnImage, Unrolled
from pg_agents.nn.dense import Dense, Head
from pg_agents.nn.inputs import Gather, Pixels
from pg_agents.nn.joining import Add, Fork, Insert, Tap
from pg_agents.nn.layer import Activation, Named
from pg_agents.nn.layer_norm import EPSILON, LayerNorm
from pg_agents.nn.lstm import LSTM
from pg_agents.nn.network import Network
from pg_agents.nn.one_hot import OneHot
from pg_agents.nn.pooling import Pool
from pg_agents.storage.export.graph import OPSET, Value
from pg_agents.storage.export.inputs import Inputs

_ACTIVATIONS = {Tanh: "Tanh", ReLU: "Relu", ELU: "Elu"}


class Networks:
    """Adds the policy's network to a graph, and then the critic's, which may tap the first.

    Between layers, a value has the batch and then the layer's own shape.

    Attributes:
        next_state: The h and then the c of each recurrent layer so far.
        latent: The input of the latest network's last layer.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.graph = inputs, inputs.graph
        self.next_state: list[Value] = []
        self.latent: Any = None
        self._results: dict[int, Value] = {}

    def add(self, network: Network, action: Any = None) -> Value:
        """The network's outputs. `action` is for a critic that reads it."""
        x, self._action = None, action
        for layer, weights in zip(network.layers, network.split(network.read()), strict=False):
            write = _LAYERS.get(type(layer)) or (hasattr(layer, "as_onnx") and Networks.module)
            if not write:
                raise ValueError(f"cannot export the custom layer {type(layer).__name__}")
            self.latent = x = self.inputs.dense if layer.reads_features else x
            self._results[id(layer)] = x = write(self, layer, weights, x)
        return self._results[id(network.layers[-1])]

    def _affine(self, x: Any, weight: np.ndarray, bias: Any = None) -> Value:
        return self.graph.op("Gemm", x, weight, *([] if bias is None else [bias]), transB=1)

    def activation(self, layer: Activation, weights: Named, x: Value) -> Value:
        op = self.graph.op
        match layer:
            case LeakyReLU():
                return op("LeakyRelu", x, alpha=LEAK)
            case SiLU():
                return x * op("Sigmoid", x)
            case GELU():
                return x * 0.5 * (op("Erf", x * 0.5**0.5) + 1.0)
        return op(_ACTIVATIONS[type(layer)], x)

    def layer_norm(self, layer: LayerNorm, weights: Named, x: Value) -> Value:
        averaging = np.full((layer.width, 1), 1 / layer.width)
        centred = x - x @ averaging
        return centred / self.graph.op("Sqrt", (centred * centred) @ averaging + EPSILON)

    def dense(self, layer: Dense | Head, weights: Named, x: Value) -> Value:
        if not layer.grid:
            return self._affine(x, **weights)
        return x @ weights["weight"].T + weights.get("bias", 0.0)

    def unrolled(self, layer: Unrolled, weights: Named, x: Value) -> Value:
        return self.graph.op("Flatten", self.graph.op("Transpose", x, perm=[0, 3, 1, 2]))

    def one_hot(self, layer: OneHot, weights: Named, x: Value | None) -> Value:
        graph, matrix = self.graph, weights["weight"]
        rows = graph.op("Gather", matrix[:, layer.hot].T, self.inputs.indices)
        total = graph.sum(rows, keepdims=False)
        if "bias" in weights:
            total += weights["bias"]
        if x is not None:
            total = self._affine(x, matrix[:, ~layer.hot], total)
        return total

    def gather(self, layer: Gather, weights: Named, x: Value | None) -> Value:
        graph, inputs, parts = self.graph, self.inputs, [] if x is None else [x]
        if inputs.indices is not None:
            sizes = layer.layout.sizes
            owners = graph.take(inputs.indices, np.repeat(np.arange(len(sizes)), sizes))
            hot = graph.op("Equal", owners, np.arange(sizes.sum(), dtype=np.int64))
            parts.append(graph.cast(hot, np.float32))
        parts += [self._action] if layer.reads_action else []
        if not parts:  # There are only images, and so only gaps.
            parts = [graph.columns(graph.op("Flatten", inputs.images[0]), 0, 1)]
        # A gap's place is -1, so it takes the 0 that is appended.
        return graph.take(graph.append(graph.join(parts), 0.0), layer.places)

    def insert(self, layer: Insert, weights: Named, x: Value) -> Value:
        graph, sources = self.graph, np.full(layer.width, -1)
        sources[layer.places[layer.places >= 0]] = np.flatnonzero(layer.places >= 0)
        values = graph.take(graph.append(graph.op("Flatten", x), 0.0), sources)
        self._results[id(layer.vector)] += values
        return self._results[id(layer.vector)]

    def pixels(self, layer: Pixels, weights: Named, x: None) -> Value:
        index = [image.path for image in layer.layout.images].index(layer.image.path)
        return self.graph.op("Transpose", self.inputs.images[index], perm=[0, 2, 3, 1])

    def convolution(self, layer: Convolution, weights: Named, x: Value) -> Value:
        op, axes = self.graph.op, list(range(1, len(layer.shape) + 1))
        x = op("Transpose", x, perm=[0, axes[-1], *axes[:-1]])  # ONNX has the channels first.
        x = op("Conv", x, *weights.values(), strides=list(layer.stride))
        return op("Transpose", op("Relu", x) if layer.relu else x, perm=[0, *axes[1:], 1])

    def pool(self, layer: Pool, weights: Named, x: Value) -> Value:
        graph, width = self.graph, layer.width
        x = graph.reshape(x, -1, width) * layer.shares[:, :width]
        largest = graph.op("ReduceMax", x, axes=[1], keepdims=0)
        return graph.op("Where", layer.takes_max[:width] > 0, largest, graph.sum(x, keepdims=False))

    def fork(self, layer: Fork, weights: Named, x: Value) -> Value:
        return x

    def tap(self, layer: Tap, weights: Named, x: Value | None) -> Value:
        return self._results[id(layer.fork)]

    def add_kept(self, layer: Add, weights: Named, x: Value) -> Value:
        x = self.graph.reshape(x, 1, layer.width) if layer.repeats else x
        return x + self._results[id(layer.fork)]

    def module(self, layer: Any, weights: Named, x: Value | None) -> Value:
        inputs = self.inputs
        given = {"dense": inputs.dense, "indices": inputs.indices}
        for index, (_, scale) in enumerate(layer.scales):
            given[f"image{index}"] = inputs.images[inputs.model.pixel_ranges.index(scale)]
        return self.graph.include(layer.as_onnx(list(given), OPSET), given)

    def lstm(self, layer: LSTM, weights: Named, x: Value) -> Value:
        op, n, state = self.graph.op, layer.width, self.inputs.state

        def block(value: Any, index: int) -> Value:
            return self.graph.columns(value, index * n, (index + 1) * n)

        h, c = (block(state, len(self.next_state) + k) for k in range(2))
        from_input, from_state, bias, second_bias = weights.values()
        z = self._affine(x, from_input, bias) + self._affine(h, from_state, second_bias)
        i, f, g, o = (op("Tanh" if k == 2 else "Sigmoid", block(z, k)) for k in range(4))
        c = f * c + i * g
        h = o * op("Tanh", c)
        self.next_state += [h, c]
        return h


_LAYERS: dict[type, Callable[..., Any]] = {
    Dense: Networks.dense,
    Head: Networks.dense,
    DenseOnImage: Networks.dense,
    Unrolled: Networks.unrolled,
    OneHot: Networks.one_hot,
    Gather: Networks.gather,
    Pool: Networks.pool,
    Fork: Networks.fork,
    Add: Networks.add_kept,
    Insert: Networks.insert,
    Pixels: Networks.pixels,
    Convolution: Networks.convolution,
    Tap: Networks.tap,
    LSTM: Networks.lstm,
    LayerNorm: Networks.layer_norm,
    **dict.fromkeys([*_ACTIVATIONS, LeakyReLU, SiLU, GELU], Networks.activation),
}
