"""What Numba knows of a struct: reading its fields, assigning its numbers, calling its methods."""

import functools
import hashlib
import inspect
import itertools
from collections.abc import Hashable
from types import FunctionType
from typing import Any

from numba import TypingError, extending, types
from numba.extending import infer_getattr, lower_builtin, models, register_model

from pg_agents.jit.boundary import STRUCT, call_slot, word_at
from pg_agents.jit.compiler import call_kernel, type_call
from pg_agents.jit.hooks import AbstractTemplate, AttributeTemplate
from pg_agents.jit.machine import WORD
from pg_agents.jit.originals import is_ours
from pg_agents.jit.user_code import Snapshot
from pg_agents.jit.views import ViewType, make_view

NUMBERS: dict[Any, Any] = {int: types.int64, float: types.float64, bool: types.boolean}


class Field:
    """Where a field starts in a struct's memory, and the Python type of what it holds."""

    word: int
    kind: Any

    def type_in(self, struct: Any) -> Any:
        raise NotImplementedError


class StructType(types.Type):
    """A class, and the types of its fields.

    Attributes:
        erased: The object may be of any subclass, so virtual methods go through their slots.
        copies: The methods that a user wrote, as they stood when the type was made.
        ours: No code of a user's can be reached without a virtual call.
    """

    ours: bool

    def __init__(
        self, cls: Any, fields: tuple[Any, ...], erased: bool, copies: dict[str, Any], tag: int
    ) -> None:
        self.cls, self.erased, self.copies = cls, erased, copies
        self.fields = dict(zip(cls._fields, fields, strict=True))
        parts = [kind.dtype if isinstance(kind, ViewType) else kind for kind in fields]
        self.ours = not tag and all(part.ours for part in parts if isinstance(part, StructType))
        identity = repr((cls.__module__, cls.__qualname__, fields, erased, tag))
        super().__init__(f"{cls.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:12]}")

    def method(self, name: str) -> Any:
        return self.copies.get(name) or getattr(self.cls, name, None)


@functools.cache
def declared_kinds(cls: type, name: str) -> list[Any]:
    """The annotations of a method's result and then of its arguments, where it is first defined."""
    first = next(vars(base)[name] for base in reversed(cls.__mro__) if name in vars(base))
    notes = inspect.get_annotations(first, eval_str=True)
    result = notes.get("return")
    arguments = [notes.get(one) for one in list(inspect.signature(first).parameters)[1:]]
    if not (result is None or result in NUMBERS):
        raise TypeError(f"{first.__qualname__} should return None, an int, a float or a bool")
    if not all(kind in NUMBERS or hasattr(kind, "_slots") for kind in arguments):
        raise TypeError(f"annotate each argument of {first.__qualname__} as a number or a struct")
    return [result, *arguments]


_types: dict[Hashable, StructType] = {}
_classes: dict[tuple[str, str], type] = {}
_tags = itertools.count(1)


def struct_type(cls: Any, fields: tuple[Any, ...], erased: bool) -> StructType:
    """A class that a user wrote, patched or reloaded gets a new type whenever its code changes."""
    snapshot = Snapshot(_foreign_methods(cls))
    key = cls, fields, erased, snapshot.key
    if key not in _types:
        copies = snapshot.kernels()
        reloaded = _classes.setdefault((cls.__module__, cls.__qualname__), cls) is not cls
        ours = cls.__module__.startswith("pg_agents.") and not (copies or reloaded)
        _types.setdefault(key, StructType(cls, fields, erased, copies, 0 if ours else next(_tags)))
    return _types[key]


def _foreign_methods(cls: type) -> dict[str, FunctionType]:
    """The compilable methods that a user wrote for this class, or patched into it."""
    members = (one for base in cls.__mro__[:-1] for one in vars(base).values())
    return _foreign_among(cls, *[one for one in members if type(one) is FunctionType])


@functools.lru_cache(maxsize=1024)
def _foreign_among(cls: type, *functions: FunctionType) -> dict[str, FunctionType]:
    owners = {name: base for base in cls.__mro__[-2::-1] for name in vars(base)}
    return {
        name: one
        for name, base in owners.items()
        if type(one := vars(base)[name]) is FunctionType
        and not (name.startswith("__") or hasattr(one, "in_python"))
        and not (is_ours(one) and one.__code__.co_qualname == f"{base.__qualname__}.{name}")
    }


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, STRUCT)


@infer_getattr
class _Members(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        method = struct.method(name)
        if not isinstance(method, FunctionType):
            return struct.fields.get(name)
        if hasattr(method, "in_python") or (struct.erased and name in struct.cls._slots):
            return types.BoundFunction(_slot_template(struct.cls, name), struct)
        return types.BoundFunction(_method_template(method), struct)


@functools.cache
def _method_template(method: FunctionType) -> type:
    """Teach Numba that calling `method` on a struct calls the function with the struct first."""

    class Method(AbstractTemplate):
        key = (StructType, method)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return type_call(method, (self.this, *arguments), keywords).as_method()

    lower_builtin(Method.key, types.VarArg(types.Any))(functools.partial(call_kernel, method))
    return Method


@functools.cache
def _slot_template(cls: Any, name: str) -> type:
    """Teach Numba to call a virtual or Python method through the address in its slot."""
    result, *declared = declared_kinds(cls, name)

    class Slot(AbstractTemplate):
        key = (StructType, cls, name)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            if keywords or len(arguments) != len(declared):
                raise TypingError(f"{name} takes {len(declared)} arguments, by position")
            kinds = map(_slot_argument, declared, arguments)
            return NUMBERS.get(result, types.none)(*kinds).replace(recvr=self.this)

    @lower_builtin(Slot.key, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_slot(context, builder, cls._slots[name], signature, arguments)

    return Slot


def _slot_argument(declared: Any, given: Any) -> Any:
    """The callee is compiled once, so a subclass will do only for an interface."""
    if declared in NUMBERS:
        return NUMBERS[declared]
    cls = getattr(given, "cls", object)
    if cls is declared or (declared._is_interface and issubclass(cls, declared)):
        return given
    raise TypingError(f"the argument should be a {declared.__name__}, not {given}")


@extending.lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, struct: StructType, memory: Any, name: str) -> Any:
    kind, field = struct.fields[name], struct.cls._fields[name]
    if field.kind in NUMBERS:
        stored = types.int64 if kind == types.boolean else kind
        value = builder.load(word_at(builder, memory, field.word, context.get_value_type(stored)))
        return context.cast(builder, value, stored, kind)

    def constant(index: int, llvm_type: Any) -> Any:
        # No kernel replaces an array or a part, so these loads can be hoisted out of loops.
        value = builder.load(word_at(builder, memory, field.word + index, llvm_type))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, StructType):
        return constant(0, STRUCT)
    data = constant(0, context.get_data_type(kind.dtype).as_pointer())
    shape = [constant(1 + axis, WORD) for axis in range(kind.ndim)]
    return make_view(builder, data, shape)


@extending.lower_setattr_generic(StructType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (struct, given), (memory, value) = signature.args, arguments
    field = struct.cls._fields[name]
    if field.kind not in NUMBERS:
        raise TypingError(f"a kernel cannot replace {name}")
    value = context.cast(builder, value, given, struct.fields[name])
    stored = types.float64 if field.kind is float else types.int64
    value = context.cast(builder, value, struct.fields[name], stored)
    builder.store(value, word_at(builder, memory, field.word, value.type))
