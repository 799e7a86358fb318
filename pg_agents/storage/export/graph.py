"""An ONNX graph that is written one operator at a time."""

from collections.abc import Sequence
from functools import partialmethod
from typing import Any

import numpy as np

from pg_agents.extras import require
from pg_agents.version import __version__

OPSET, IR_VERSION = 17, 8  # Those of ONNX 1.12, so that older runtimes open the file too.

MOST_SPREADS = 100  # This far from 0, float32 still resolves 1e-5 of a number's spread.


class Value:
    """A tensor whose first axis is the batch. Arithmetic on it adds operators to its graph."""

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    def _apply(self, kind: str, other: Any) -> "Value":
        return self.graph.op(kind, self, other)

    __add__, __sub__ = partialmethod(_apply, "Add"), partialmethod(_apply, "Sub")
    __mul__, __truediv__ = partialmethod(_apply, "Mul"), partialmethod(_apply, "Div")
    __matmul__ = partialmethod(_apply, "MatMul")


def name_of(stem: str, path: Sequence[Any]) -> str:
    """The input or output for one leaf of a space, such as ``obs.key.0``."""
    return ".".join(map(str, (stem, *path)))


def precision_for(dtype: Any, centre: np.ndarray, spread: np.ndarray) -> type:
    """The float type for numbers of this `dtype` that vary by `spread` around `centre`.

    It is float32 wherever that will do, since some runtimes have no float64.
    """
    resolved = (np.abs(centre) <= MOST_SPREADS * spread) & (spread > 1e-30)
    return np.float32 if np.can_cast(dtype, np.float32) or resolved.all() else np.float64


class Graph:
    def __init__(self) -> None:
        self.onnx = require("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: dict[str, Any] = {}
        self.outputs: dict[str, Any] = {}

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Value:
        """Apply an operator. An operand that is no `Value` becomes a `constant`."""
        names = [(one if isinstance(one, Value) else self.constant(one)).name for one in operands]
        result = f"{kind}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(kind, names, [result], **attributes))
        return Value(self, result)

    def constant(self, array: Any, precision: type = np.float32) -> Value:
        """Floats get this precision, and stay finite. Other types are kept."""
        name = f"constant_{len(self.constants)}"
        if np.asarray(array).dtype.kind == "f":
            largest = np.finfo(precision).max
            array = np.clip(array, -largest, largest).astype(precision)
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(array), name))
        return Value(self, name)

    def _type(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def cast(self, value: Value, dtype: Any) -> Value:
        return self.op("Cast", value, to=self._type(dtype))

    def reshape(self, value: Value, *shape: int) -> Value:
        """Give each row this shape."""
        return self.op("Reshape", value, _indices([0, *shape]))

    def columns(self, value: Value, start: int, stop: int) -> Value:
        return self.op("Slice", value, _indices([start]), _indices([stop]), _indices([1]))

    def take(self, value: Value, columns: Any) -> Value:
        """``value[:, columns]``."""
        return self.op("Gather", value, _indices(columns), axis=1)

    def join(self, values: Sequence[Value]) -> Value:
        return values[0] if len(values) == 1 else self.op("Concat", *values, axis=1)

    def append(self, value: Value, number: float) -> Value:
        """Add a last column that holds `number`."""
        return self.op("Pad", value, _indices([0, 0, 0, 1]), number)

    def sum(self, value: Value, keepdims: bool) -> Value:
        """Over the axis after the batch."""
        return self.op("ReduceSum", value, _indices([1]), keepdims=int(keepdims))

    def clip(self, value: Value, low: Any, high: Any) -> Value:
        """ONNX's own Clip takes only one pair of bounds."""
        return self.op("Min", self.op("Max", value, low), high)

    def include(self, file: bytes, inputs: dict[str, Any]) -> Value:
        """The output of another ONNX file, given the values for its inputs."""
        prefix = f"module_{len(self.nodes)}/"
        graph = self.onnx.compose.add_prefix(self.onnx.load_from_string(file), prefix).graph
        for port in graph.input:
            self.op("Identity", inputs[port.name.removeprefix(prefix)])
            self.nodes[-1].output[0] = port.name
        self.nodes += graph.node
        self.constants += graph.initializer
        return Value(self, graph.output[0].name)

    def input(self, name: str, dtype: Any, shape: Sequence[int]) -> Value:
        self._declare(self.inputs, name, dtype, shape)
        return Value(self, name)

    def output(self, name: str, value: Value, dtype: Any, shape: Sequence[int]) -> None:
        self._declare(self.outputs, name, dtype, shape)
        self.cast(self.reshape(value, *shape), dtype)
        self.nodes[-1].output[0] = name

    def _declare(self, ports: dict[str, Any], name: str, dtype: Any, shape: Sequence[int]) -> None:
        if name in ports:
            raise ValueError(f"cannot export: two parts of a space would both be named {name!r}")
        axes = ["batch", *map(int, shape)]
        ports[name] = self.onnx.helper.make_tensor_value_info(name, self._type(dtype), axes)

    def serialised(self, title: str, metadata: dict[str, str]) -> bytes:
        helper, ports = self.onnx.helper, (self.inputs.values(), self.outputs.values())
        model = helper.make_model(
            helper.make_graph(self.nodes, title, *map(list, ports), self.constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="pg_agents",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return model.SerializeToString()


def _indices(numbers: Any) -> np.ndarray:
    return np.asarray(numbers, np.int64)
