"""Arrays as kernels see them: an address and a shape, over memory that Python owns.

A view has ``v[i]``, ``v[i, j]``, ``v[start:stop]``, ``len``, ``shape``, ``T`` and ``itemsize``.
Indices are never negative. Numba's own arrays can do far more, and pay for it in every access:
with them, the package takes twice as long to compile.
"""

import functools
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import infer_getattr, lower_builtin, lower_getattr, models, register_model

from pg_agents.jit.compiler import primitive
from pg_agents.jit.hooks import AbstractTemplate, AttributeTemplate, cgutils, templates
from pg_agents.jit.machine import WORD


class ViewType(types.Type):
    """C-ordered. A `transposed` view has the same value, with its indices swapped."""

    mutable = True

    def __init__(self, dtype: Any, ndim: int, transposed: bool = False) -> None:
        self.dtype, self.ndim, self.transposed = dtype, ndim, transposed
        super().__init__(f"view_{dtype}_{ndim}{'T' * transposed}")


@register_model(ViewType)
class _ViewModel(models.PrimitiveModel):
    def __init__(self, manager: Any, view: ViewType) -> None:
        pointer = manager.lookup(view.dtype).get_data_type().as_pointer()
        super().__init__(manager, view, ir.LiteralStructType([pointer, *[WORD] * view.ndim]))


def make_view(builder: Any, data: Any, shape: list[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, [data, *shape])


def open_view(builder: Any, view: Any) -> list[Any]:
    """The address, then the shape as it is stored."""
    return cgutils.unpack_tuple(builder, view, len(view.type.elements))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = ViewType

    def resolve_shape(self, view: ViewType) -> Any:
        return None if view.transposed else types.UniTuple(types.int64, view.ndim)

    def resolve_itemsize(self, view: ViewType) -> Any:
        return types.int64

    def resolve_T(self, view: ViewType) -> Any:
        return ViewType(view.dtype, view.ndim, not view.transposed)


lower_getattr(ViewType, "T")(lambda context, builder, kind, view: view)


@lower_getattr(ViewType, "itemsize")
def _itemsize(context: Any, builder: Any, kind: ViewType, view: Any) -> Any:
    return WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))


@lower_getattr(ViewType, "shape")
def _shape(context: Any, builder: Any, kind: ViewType, view: Any) -> Any:
    return cgutils.pack_array(builder, open_view(builder, view)[1:])


@extending.type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda view: types.int64 if isinstance(view, ViewType) else None


@lower_builtin(len, ViewType)
def _length(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], 2 if call.args[0].transposed else 1)


def _index_type(view: Any, given: Any) -> Any:
    """What an index is cast to. None unless it is an integer for each axis of a view."""
    if not isinstance(view, ViewType):
        return None
    indices = getattr(given, "types", ()) if view.ndim > 1 else (given,)
    if len(indices) == view.ndim and all(isinstance(one, types.Integer) for one in indices):
        return types.int64 if view.ndim == 1 else types.UniTuple(types.int64, view.ndim)
    return None


@templates.infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        view, given = arguments
        if isinstance(view, ViewType) and view.ndim == 1 and given == types.slice2_type:
            return templates.signature(view, view, given)
        index = _index_type(view, given)
        return None if index is None else templates.signature(view.dtype, view, index)


@templates.infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        view, index = arguments[0], _index_type(*arguments[:2])
        return None if index is None else templates.signature(types.none, view, index, view.dtype)


def check_index(context: Any, builder: Any, index: Any, length: Any) -> None:
    """In code that checks bounds, raise IndexError unless ``0 <= index < length``."""
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, length)


def address(context: Any, builder: Any, view: Any, indices: list[Any]) -> Any:
    for axis, one in enumerate(indices if context.enable_boundscheck else ()):
        check_index(context, builder, one, builder.extract_value(view, 1 + axis))
    offset = indices[0]
    for axis in range(1, len(indices)):
        offset = builder.mul(offset, builder.extract_value(view, 1 + axis), flags=["nsw"])
        offset = builder.add(offset, indices[axis], flags=["nsw"])
    return builder.gep(builder.extract_value(view, 0), [offset], inbounds=True)


def _address(context: Any, builder: Any, kind: ViewType, view: Any, index: Any) -> Any:
    indices = [index] if kind.ndim == 1 else cgutils.unpack_tuple(builder, index)
    return address(context, builder, view, indices[::-1] if kind.transposed else indices)


@lower_builtin(operator.getitem, ViewType, types.Integer)
@lower_builtin(operator.getitem, ViewType, types.UniTuple)
def _get_item(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    value = builder.load(_address(context, builder, call.args[0], *arguments), align=1)
    return context.data_model_manager[call.return_type].from_data(builder, value)


@lower_builtin(operator.setitem, ViewType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, call: Any, arguments: Any) -> None:
    value = context.data_model_manager[call.args[2]].as_data(builder, arguments[2])
    builder.store(value, _address(context, builder, call.args[0], *arguments[:2]), align=1)


@lower_builtin(operator.getitem, ViewType, types.SliceType)
def _get_slice(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    """The start must lie within the view. The stop may lie past its end."""
    data, length = open_view(builder, arguments[0])
    start, stop = cgutils.unpack_tuple(builder, arguments[1], 2)
    stop = builder.select(builder.icmp_signed("<", stop, length), stop, length)
    check_index(context, builder, start, builder.add(stop, WORD(1)))
    return make_view(builder, builder.gep(data, [start], inbounds=True), [builder.sub(stop, start)])


def _same_place_in_python(part: np.ndarray, whole: np.ndarray, other: np.ndarray) -> np.ndarray:
    start = (part.ctypes.data - whole.ctypes.data) // whole.itemsize
    return other[start : start + part.size].reshape(part.shape)


@primitive(_same_place_in_python)
def same_place(typing_context: Any, part: Any, whole: Any, other: Any) -> Any:
    """A view of `other` with the offset and the shape that `part` has within `whole`."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        (start, *shape), (origin, _), (data, length) = (open_view(builder, v) for v in arguments)
        offset = builder.sub(builder.ptrtoint(start, WORD), builder.ptrtoint(origin, WORD))
        if context.enable_boundscheck:
            room = builder.sub(length, functools.reduce(builder.mul, shape))
            first = builder.sdiv(offset, _itemsize(context, builder, part, None))
            # NumPy puts an empty slice anywhere, and nothing can be read through one.
            with builder.if_then(builder.icmp_signed("!=", room, length)):
                check_index(context, builder, first, builder.add(room, WORD(1)))
        return make_view(builder, cgutils.pointer_add(builder, data, offset), shape)

    return part(part, whole, other), generate
