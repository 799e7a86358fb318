"""Each kind of layer, as ONNX's operators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pg_agents.nn.activations import ELU, GELU, LEAK, LeakyReLU, ReLU, SiLU, Tanh
from pg_agents.nn.convolution import Convolution, DenseOnImage, Pixels
from pg_agents.nn.dense import Dense, Head
from pg_agents.nn.joining import Flatten, Insert, Tap
from pg_agents.nn.layer import Activation, Named
from pg_agents.nn.layer_norm import EPSILON, LayerNorm
from pg_agents.nn.lstm import LSTM
from pg_agents.nn.network import Network
from pg_agents.nn.one_hot import OneHot
from pg_agents.storage.export.graph import Value
from pg_agents.storage.export.inputs import Inputs

_ACTIVATIONS = {Tanh: "Tanh", ReLU: "Relu", ELU: "Elu"}


class Networks:
    """Adds the policy's network to a graph, and then the critic's, which may tap the first.

    Attributes:
        next_state: The h and then the c of each recurrent layer so far.
        latent: The input of the latest network's last layer.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.graph = inputs, inputs.graph
        self.next_state: list[Value] = []
        self.latent: Any = None
        self._results: dict[int, Value] = {}

    def add(self, network: Network) -> Value:
        """The network's outputs."""
        self._images, x = iter(self.inputs.images), self.inputs.dense
        for layer, weights in zip(network.layers, network.split(network.read()), strict=False):
            if type(layer) not in _LAYERS:
                raise ValueError(f"cannot export the custom layer {type(layer).__name__}")
            self.latent = x
            self._results[id(layer)] = x = _LAYERS[type(layer)](self, layer, weights, x)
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
        return self._affine(x, **weights)

    def dense_on_image(self, layer: DenseOnImage, weights: Named, x: Value) -> Value:
        return self.dense(layer, weights, self.graph.op("Flatten", x))

    def one_hot(self, layer: OneHot, weights: Named, x: Value | None) -> Value:
        graph, matrix = self.graph, weights["weight"]
        rows = graph.op("Gather", matrix[:, layer.hot].T, self.inputs.indices)
        total = graph.sum(rows, keepdims=False)
        if "bias" in weights:
            total += weights["bias"]
        if x is not None:
            total = self._affine(x, matrix[:, ~layer.hot], total)
        return total

    def flatten(self, layer: Flatten, weights: Named, x: Value | None) -> Value | None:
        graph, inputs = self.graph, self.inputs
        self._parts, self._places = [] if x is None else [x], layer.columns.tolist()
        if inputs.indices is not None:
            sizes = inputs.model.observations.layout.sizes
            owners = graph.take(inputs.indices, np.repeat(np.arange(len(sizes)), sizes))
            hot = graph.op("Equal", owners, np.arange(sizes.sum(), dtype=np.int64))
            self._parts.append(graph.cast(hot, np.float32))
        return self._vector(layer)

    def insert(self, layer: Insert, weights: Named, x: Value) -> Value | None:
        self._parts.append(x)
        self._places += range(layer.first, layer.first + layer.count)
        return self._vector(layer)

    def _vector(self, layer: Flatten | Insert) -> Value | None:
        """The parts in their places, once the last image's features are among them."""
        if len(self._places) < layer.width:
            return None
        return self.graph.take(self.graph.join(self._parts), np.argsort(self._places))

    def pixels(self, layer: Pixels, weights: Named, x: None) -> Value:
        return next(self._images)

    def convolution(self, layer: Convolution, weights: Named, x: Value) -> Value:
        x = self.graph.op("Conv", x, *weights.values(), strides=[layer.stride] * 2)
        return self.graph.op("Relu", x)

    def tap(self, layer: Tap, weights: Named, x: Value | None) -> Value:
        return self._results[id(layer.source)]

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
    DenseOnImage: Networks.dense_on_image,
    OneHot: Networks.one_hot,
    Flatten: Networks.flatten,
    Insert: Networks.insert,
    Pixels: Networks.pixels,
    Convolution: Networks.convolution,
    Tap: Networks.tap,
    LSTM: Networks.lstm,
    LayerNorm: Networks.layer_norm,
    **dict.fromkeys([*_ACTIVATIONS, LeakyReLU, SiLU, GELU], Networks.activation),
}
