"""Arithmetic on 64 bytes of numbers at a time, which LLVM maps to any processor's SIMD registers.

``lanes(a)[i]`` is the i-th group of 16 float32 or 8 float64 numbers in `a`. Groups add, multiply
and divide like numbers, and a plain number that meets a group takes the group's precision.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from pg_agents.jit.compiler import primitive
from pg_agents.jit.hooks import cgutils
from pg_agents.jit.machine import CPU_FEATURES, WORD
from pg_agents.jit.views import ViewType, address, check_index, make_view, open_view

LANE_BYTES = 64
# AVX-512 holds a group in one register, and has registers to spare for wider sums.
WIDE_BYTES = 128 if "+avx512f" in CPU_FEATURES.split(",") else LANE_BYTES
_INDEX = ir.IntType(32)


def padded(length: int, dtype: Any) -> int:
    """`length` rounded up to whole groups."""
    group = LANE_BYTES // np.dtype(dtype).itemsize
    return -(-length // group) * group


def zeros(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no group straddles two."""
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + LANE_BYTES, np.uint8)
    start = -memory.ctypes.data % LANE_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


class LanesType(types.Type):
    def __init__(self, element: Any, size: int = LANE_BYTES) -> None:
        self.element, self.count = element, 8 * size // element.bitwidth
        super().__init__(f"lanes_{self.count}_{element}")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, kind: LanesType) -> Any:
    if given == kind:
        return value
    blank = context.get_value_type(kind)(ir.Undefined)
    number = context.cast(builder, value, given, kind.element)
    first = builder.insert_element(blank, number, _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INDEX, kind.count)(None))


def _elementwise(operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """The signature and code of an operation on groups and numbers."""
    kind = next(operand for operand in operands if isinstance(operand, LanesType))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair, kind) for pair in pairs))

    return kind(*operands), generate


def _define_operator(operations: tuple[Any, ...], instruction: str) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=["contract"])

    def result(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, LanesType)), None)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _elementwise(signature.args, emit)[1](context, builder, signature, arguments)

    for operation in operations:
        type_callable(operation)(lambda context: result)
        for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
            lower_builtin(operation, *kinds)(generate)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")


def _call_llvm(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    group = arguments[-1].type
    is_group = isinstance(group, ir.VectorType)
    kind = f"v{group.count}{group.element.intrinsic_name}" if is_group else group.intrinsic_name
    name = f"llvm.{name}.{kind}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


def _grouping(size: int) -> Any:
    def in_python(array: np.ndarray) -> np.ndarray:
        group = size // array.itemsize
        whole = array[..., : array.shape[-1] // group * group]
        return whole.reshape(*array.shape[:-1], array.shape[-1] // group, group)

    @primitive(in_python)
    def grouped(typing_context: Any, array: Any) -> Any:
        assert not array.transposed
        view = ViewType(LanesType(array.dtype, size), array.ndim)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data, *shape, last = open_view(builder, arguments[0])
            data = builder.bitcast(data, context.get_data_type(view.dtype).as_pointer())
            groups = builder.udiv(last, last.type(view.dtype.count))
            if shape and context.enable_boundscheck:  # Unpadded, later rows would be misplaced.
                with builder.if_then(builder.icmp_signed(">", shape[0], last.type(1))):
                    spare = builder.urem(last, last.type(view.dtype.count))
                    check_index(context, builder, spare, last.type(1))
            return make_view(builder, data, [*shape, groups])

        return view(array), generate

    return grouped


# A view of a C-ordered array with its last axis cut into groups. Rows must be padded.
lanes, wide_lanes = _grouping(LANE_BYTES), _grouping(WIDE_BYTES)


@primitive(lambda array, value: np.full(LANE_BYTES // array.itemsize, value, array.dtype))
def spread(typing_context: Any, array: Any, value: Any) -> Any:
    """A group that holds `value` in every lane, in the precision of `array`."""
    kind = LanesType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[1], signature.args[1], kind)

    return kind(array, value), generate


def _transpose_in_python(source: Any, row: int, group: int, target: Any, step: int) -> None:
    side = source.shape[2]
    target[: side * step : step] = source[row : row + side, group].T


@primitive(_transpose_in_python)
def transpose_square(
    typing_context: Any, source: Any, row: Any, group: Any, target: Any, step: Any
) -> Any:
    """The columns of the square from ``source[row, group]`` down go to each `step`-th `target`."""
    side = source.dtype.count
    mask = ir.VectorType(_INDEX, side)
    zips = [mask([(half + k) // 2 + k % 2 * side for k in range(side)]) for half in (0, side)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrix, first, column, result, stride = arguments
        places = ([builder.add(first, WORD(k)), column] for k in range(side))
        rows = [builder.load(address(context, builder, matrix, at), align=1) for at in places]
        for _ in range(side.bit_length() - 1):  # Each round interleaves the two halves.
            pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
            rows = [builder.shuffle_vector(*pair, one) for pair in pairs for one in zips]
        for k, one in enumerate(rows):
            at = [builder.mul(stride, WORD(k))]
            builder.store(one, address(context, builder, result, at), align=1)
        return context.get_dummy_value()

    return types.none(source, types.int64, types.int64, target, types.int64), generate


@primitive(lambda group: float(group.sum()))
def total(typing_context: Any, group: Any) -> Any:
    """The sum over a group's lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = arguments[0].type.element
        return _call_llvm(
            builder, "vector.reduce.fadd", element, element(-0.0), *arguments, fastmath=["reassoc"]
        )

    return group.element(group), generate


@primitive(np.sqrt)
def sqrt(typing_context: Any, group: Any) -> Any:
    """Also of one float, for which Numba's ``math.sqrt`` would be a call and not an instruction."""
    if not isinstance(group, LanesType):
        return group(group), lambda _, builder, __, x: _call_llvm(builder, "sqrt", x[0].type, *x)
    return _elementwise((group,), lambda builder, x: _call_llvm(builder, "sqrt", x.type, x))


def lane_by_lane(function: Callable[[float], float]) -> Any:
    """A function of `math`, for a group. It is exact, but no quicker than a loop."""

    @primitive(np.vectorize(function))
    def apply(typing_context: Any, group: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            call, x = context.get_function(function, group.element(group.element)), arguments[0]
            for lane in map(_INDEX, range(group.count)):
                result = call(builder, [builder.extract_element(x, lane)])
                x = builder.insert_element(x, result, lane)
            return x

        return group(group), generate

    return apply


@primitive(lambda left, right, then, otherwise: np.where(left < right, then, otherwise))
def where_less(typing_context: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``then if left < right else otherwise``, lane by lane."""

    def emit(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _elementwise((left, right, then, otherwise), emit)


@primitive(lambda group: np.where(np.abs(group) < 1e-30, 0, group))
def flush_tiny(typing_context: Any, group: Any) -> Any:
    """Zero what has all but decayed away: subnormal numbers are slow on many processors."""

    def emit(builder: Any, x: Any) -> Any:
        size = _call_llvm(builder, "fabs", x.type, x)
        return builder.select(builder.fcmp_ordered("<", size, x.type(1e-30)), x.type(None), x)

    return _elementwise((group,), emit)
