"""Objects that Python and compiled code share.

A subclass of `Struct` is written like any class. Its annotated attributes are fields, which both
sides can read; compiled code can call its methods, and can assign to its numbers but not replace
its arrays or parts. A kernel gets the object as one pointer, so a call from Python costs the same
however much state hangs from it. Unlike a ``jitclass``, the result can be cached.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar, get_origin

import numpy as np
from numba import from_dtype, types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from pg_agents.jit.compiler import JIT_DISABLED, entry_point, kernel
from pg_agents.jit.views import WORD, ViewType, make_view

_REFERENCE_WORDS = 3  # An address, then an array's shape.
_NUMBERS: dict[Any, Any] = {int: types.int64, float: types.float64, bool: types.boolean}


class _Number:
    """A field whose value lives in the shared memory, because a kernel may change it."""

    def __init__(self, kind: type, word: int) -> None:
        self.kind, self.word = kind, word
        self.view = "_floats" if kind is float else "_words"

    def __get__(self, struct: Any, owner: Any = None) -> Any:
        return self if struct is None else self.kind(struct.__dict__[self.view][self.word])

    def __set__(self, struct: Any, value: Any) -> None:
        struct.__dict__[self.view][self.word] = self.kind(value)


class _Reference:
    """A field that holds an array, a struct, or a tuple of structs of one type."""

    def __init__(self, name: str, word: int) -> None:
        self.name, self.word = name, word

    def __set__(self, struct: Any, value: Any) -> None:
        held = array = value
        if isinstance(value, tuple):
            array = np.array([part.address for part in value], np.int64)
        if isinstance(value, Struct):
            words = [value.address]
        else:
            assert array.flags.c_contiguous and array.ndim <= 2, self.name
            words = [array.ctypes.data, *array.shape]
        struct._kept[self.name] = (held, array)
        struct._memory[self.word : self.word + len(words)] = words
        struct.__dict__[self.name] = held


class Struct:
    """See the module. A field keeps its type for life; numbers start at zero."""

    _fields: ClassVar[dict[str, Any]] = {}
    _size: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        cls._fields = dict(cls._fields)
        for name, kind in inspect.get_annotations(cls).items():
            if get_origin(kind) is not ClassVar and name not in cls._fields:
                number = kind in _NUMBERS
                field = _Number(kind, cls._size) if number else _Reference(name, cls._size)
                setattr(cls, name, field)
                cls._fields[name] = field
                cls._size += 1 if number else _REFERENCE_WORDS

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        self: Any = super().__new__(cls)
        self._memory = np.zeros(cls._size + 1, np.int64)
        self._words = memoryview(self._memory)
        self._floats = memoryview(self._memory.view(np.float64))
        self._kept = {}
        return self

    def __getstate__(self) -> dict[str, Any]:
        """For structs whose arrays are not views of each other, which a copy would pull apart."""
        return {name: getattr(self, name) for name in self._fields}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    @functools.cached_property
    def address(self) -> int:
        return self._memory.ctypes.data  # type: ignore[attr-defined]

    @functools.cached_property
    def _type(self) -> "StructType":
        fields = {}
        for name, field in self._fields.items():
            number = isinstance(field, _Number)
            fields[name] = _NUMBERS[field.kind] if number else _type_of(vars(self)[name])
        return StructType(type(self), fields)


def _type_of(value: Any) -> Any:
    if isinstance(value, Struct):
        return value._type
    if isinstance(value, tuple):
        return ViewType(value[0]._type, 1)
    return ViewType(from_dtype(value.dtype), value.ndim)


def compiled(method: Any, *argument_kinds: type, long: bool = False) -> Callable[..., Any]:
    """A struct's bound `method` as machine code. Its arguments and result are plain numbers.

    Args:
        argument_kinds: `int`, `float` or `bool` for each argument.
        long: Let other threads run meanwhile.
    """
    if JIT_DISABLED:
        return method
    struct = method.__self__
    signature = (struct._type, *(_NUMBERS[kind] for kind in argument_kinds))
    call = functools.partial(entry_point(method.__func__, signature, long), struct.address)
    call.keeps_alive = struct  # type: ignore[attr-defined]
    return call


class StructType(types.Type):
    """What Numba knows of a struct: its class and the types of its fields."""

    def __init__(self, cls: type[Struct], fields: dict[str, Any]) -> None:
        self.cls, self.fields = cls, fields
        identity = repr((cls.__module__, cls.__qualname__, [str(t) for t in fields.values()]))
        super().__init__(f"{cls.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:12]}")


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, WORD.as_pointer())


@unbox(StructType)
def _unbox(struct: StructType, address: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(address), WORD.as_pointer()))


@infer_getattr
class _Members(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:  # type: ignore[override]
        method = getattr(struct.cls, name, None)
        if isinstance(method, FunctionType):
            return types.BoundFunction(_method_template(method), struct)
        return struct.fields.get(name)


@functools.cache
def _method_template(method: FunctionType) -> type:
    """Teach Numba that calling `method` on a struct calls the function with the struct first."""
    kernel(method)

    class Method(AbstractTemplate):
        key = (StructType, method)
        this: StructType

        def generic(self, arguments: Any, keywords: Any) -> Any:
            self.context.refresh()
            function = self.context.resolve_value_type(method)
            return function.get_call_type(self.context, (self.this, *arguments), {}).as_method()

    @lower_builtin(Method.key, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        signature = function.get_call_type(context.typing_context, signature.args, {})
        return context.get_function(function, signature)(builder, arguments)

    return Method


def _word(builder: Any, memory: Any, index: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(memory, [WORD(index)], inbounds=True), kind.as_pointer())


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, struct: StructType, memory: Any, name: str) -> Any:
    kind, field = struct.fields[name], struct.cls._fields[name]
    if isinstance(field, _Number):
        stored = types.int64 if kind == types.boolean else kind
        value = builder.load(_word(builder, memory, field.word, context.get_value_type(stored)))
        return context.cast(builder, value, stored, kind)

    def constant(index: int, llvm_type: Any) -> Any:
        # No kernel replaces an array or a part, so these loads can be hoisted out of loops.
        value = builder.load(_word(builder, memory, field.word + index, llvm_type))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, StructType):
        return constant(0, WORD.as_pointer())
    data = constant(0, context.get_data_type(kind.dtype).as_pointer())
    shape = [constant(1 + axis, WORD) for axis in range(kind.ndim)]
    return make_view(builder, data, shape)


@lower_setattr_generic(StructType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (struct, given), (memory, value) = signature.args, arguments
    field = struct.cls._fields[name]
    assert isinstance(field, _Number), f"a kernel cannot replace {name}"
    value = context.cast(builder, value, given, struct.fields[name])
    stored = types.float64 if field.kind is float else types.int64
    value = context.cast(builder, value, struct.fields[name], stored)
    builder.store(value, _word(builder, memory, field.word, value.type))
