"""What ``range`` means in a kernel: something to loop over, and no more.

Numba's own counts its steps first, which is much more code for each loop to compile.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from pg_agents.jit.hooks import ConcreteTemplate, cgutils, templates
from pg_agents.jit.machine import WORD


class _IteratorType(types.SimpleIteratorType):
    """The address of the next number, then the stop and the step."""


class _RangeType(types.SimpleIterableType):
    """The start, the stop and the step."""


_ITERATOR = _IteratorType("lean_range_iterator", types.int64)
_RANGE = _RangeType("lean_range", _ITERATOR)


@register_model(_IteratorType)
@register_model(_RangeType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        first = WORD if kind == _RANGE else WORD.as_pointer()
        super().__init__(manager, kind, ir.LiteralStructType([first, WORD, WORD]))


def lean_range(*bounds: int) -> range:
    return range(*bounds)


@templates.infer_global(lean_range)
class _Call(ConcreteTemplate):
    cases = tuple(_RANGE(*[types.int64] * count) for count in (1, 2, 3))
    unsafe_casting = False


@lower_builtin(lean_range, types.VarArg(types.Integer))
def _make(context: Any, builder: Any, signature: Any, bounds: Any) -> Any:
    if len(bounds) == 3:
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, bounds[2])):
            context.call_conv.return_user_exc(builder, ValueError, ("the step must not be zero",))
    start = [WORD(0)] if len(bounds) == 1 else []
    return cgutils.make_anonymous_struct(builder, [*start, *bounds, WORD(1)][:3])


@lower_builtin("getiter", _RangeType)
def _start(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, arguments[0], 3)
    counter = cgutils.alloca_once_value(builder, start)
    return cgutils.make_anonymous_struct(builder, [counter, stop, step])


@lower_builtin("iternext", _IteratorType)
def _advance(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    counter, stop, step = cgutils.unpack_tuple(builder, arguments[0], 3)
    number = builder.load(counter)
    builder.store(builder.add(number, step, flags=["nsw"]), counter)
    below, above = (builder.icmp_signed(order, number, stop) for order in "<>")
    goes_on = builder.select(builder.icmp_signed(">", step, WORD(0)), below, above)
    return cgutils.make_anonymous_struct(builder, [number, goes_on])
