"""Objects that Python and compiled code share.

A subclass of `Struct` is written like any class. Its annotated attributes are fields, which both
sides can read; compiled code can call its methods, and can assign to its numbers but not replace
its arrays or parts. A kernel gets the object as one pointer, so a call from Python costs the same
however much state hangs from it. Unlike a ``jitclass``, the result can be cached.

Python may replace an array or a part only while no running kernel reads it.
"""

import functools
import inspect
import itertools
from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar, get_args, get_origin

import numpy as np
from numba import from_dtype, types

from pg_agents.jit.compiler import JIT_DISABLED, Function
from pg_agents.jit.entry import EntryPoint, entry_point
from pg_agents.jit.originals import note_constants
from pg_agents.jit.struct_type import NUMBERS, Field, StructType, declared_kinds, struct_type
from pg_agents.jit.views import ViewType

_REFERENCE_WORDS = 3  # An address, then an array's shape.
_SLOT_WORDS = 2  # An entry point, then a Python function for as long as there is none.
_OWN = {"_memory", "_words", "_floats", "_held", "_types", "address"}  # Not copied or pickled.


def virtual(method: Function) -> Function:
    """Make a class an interface: a field annotated with it may hold any of its subclasses.

    Each subclass's method is compiled on its own, when it is first called, and is called through
    its address. So the caller is compiled once for all of them. Its arguments are numbers or
    structs, and its result is a number or None, as annotated.
    """
    method.virtual = True  # type: ignore[attr-defined]
    return method


def in_python(method: Function) -> Function:
    """Leave a method uncompiled. Kernels can call it, with arguments as for `virtual`."""
    method.in_python = True  # type: ignore[attr-defined]
    return method


class _Number(Field):
    """A field whose value lives in the shared memory, because a kernel may change it."""

    def __init__(self, kind: type, word: int) -> None:
        self.kind, self.word = kind, word
        self.view = "_floats" if kind is float else "_words"

    def __get__(self, struct: Any, owner: Any = None) -> Any:
        return self if struct is None else self.kind(struct.__dict__[self.view][self.word])

    def __set__(self, struct: Any, value: Any) -> None:
        struct.__dict__[self.view][self.word] = self.kind(value)

    def type_in(self, struct: Any) -> Any:
        return NUMBERS[self.kind]


class _Reference(Field):
    """A field that holds an array, a struct, or a tuple of structs of one type or interface."""

    def __init__(self, name: str, annotation: Any, word: int) -> None:
        self.name, self.word = name, word
        self.kind = get_args(annotation)[0] if get_origin(annotation) is tuple else annotation

    def __set__(self, struct: Any, value: Any) -> None:
        array = value
        if isinstance(value, tuple):
            array = np.array([part.address for part in value], np.int64)
        if isinstance(value, Struct):
            words = [value.address]
        elif isinstance(array, np.ndarray) and array.flags.c_contiguous and 1 <= array.ndim <= 2:
            words = [array.ctypes.data, *array.shape]
        else:
            raise TypeError(f"{self.name} should be structs, or a C-ordered array of 1 or 2 axes")
        for known in [*struct._types.values()]:  # Code may have been compiled for these.
            if self.name in known.fields and known.fields[self.name] != self._type_of(value):
                raise TypeError(f"{self.name} must keep its type, {known.fields[self.name]}")
        struct._memory[self.word : self.word + len(words)] = words
        struct._held[self.name], struct.__dict__[self.name] = array, value

    def type_in(self, struct: Any) -> Any:
        if self.name not in vars(struct):
            raise TypeError(f"{type(struct).__name__}.{self.name} has not been assigned")
        return self._type_of(vars(struct)[self.name])

    def _type_of(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return _view_type(value.dtype, value.ndim)
        if isinstance(value, Struct):
            return value._type_as(self.kind)
        if len(kinds := {part._type_as(self.kind) for part in value}) != 1:
            raise TypeError(f"{self.name} should hold one or more structs, all of one type")
        return ViewType(kinds.pop(), 1)


@functools.cache
def _view_type(dtype: np.dtype, ndim: int) -> ViewType:
    return ViewType(from_dtype(dtype), ndim)


class Struct:
    """See the module. A field keeps its type for life; numbers start at zero."""

    _fields: ClassVar[dict[str, Field]] = {}
    _slots: ClassVar[dict[str, int]] = {}  # The first word of each virtual or Python method.
    _size: ClassVar[int] = 1  # The first word holds the Python object.
    _is_interface: ClassVar[bool] = False
    _types: dict[Any, StructType]  # As itself, under None, and as each interface.

    def __init_subclass__(cls) -> None:
        parents = [base for base in cls.__bases__ if issubclass(base, Struct)]
        if len(parents) > 1:
            raise TypeError(f"{cls.__name__} can extend only one struct")
        cls._fields, cls._slots = dict(cls._fields), dict(cls._slots)
        annotations = inspect.get_annotations(cls, eval_str=True)
        kinds = {k: one for k, one in annotations.items() if ClassVar not in (one, get_origin(one))}
        for name in vars(cls).keys() & {*kinds, *cls._fields}:
            raise TypeError(f"{cls.__name__}.{name} is a field, so assign it in __init__")
        for name, kind in kinds.items():
            if name not in cls._fields:
                number = kind in NUMBERS
                field = _Number(kind, cls._size) if number else _Reference(name, kind, cls._size)
                setattr(cls, name, field)
                cls._fields[name] = field
                cls._size += 1 if number else _REFERENCE_WORDS
        methods = {name: one for name, one in vars(cls).items() if isinstance(one, FunctionType)}
        cls._is_interface = any(hasattr(method, "virtual") for method in methods.values())
        for name, method in methods.items():
            note_constants(method)
            if vars(method).keys() & {"virtual", "in_python"} and name not in cls._slots:
                cls._slots[name], cls._size = cls._size, cls._size + _SLOT_WORDS

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        self: Any = super().__new__(cls)
        # The spare words keep threads that work on two structs from sharing a cache line.
        self._memory = np.zeros(cls._size + 16, np.int64)[8:-8]
        self._words = memoryview(self._memory)
        self._floats = memoryview(self._memory.view(np.float64))
        self._held, self._types = {}, {}  # The first keeps alive what the words point to.
        self._words[0] = id(self)
        for name, word in cls._slots.items():
            if not hasattr(target := getattr(cls, name), "in_python"):
                target = functools.partial(_link_and_call, name)
            self._held[name], self._words[word + 1] = target, id(target)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Its fields. A copy loses any sharing of memory between its arrays."""
        state = {name: value for name, value in vars(self).items() if name not in _OWN}
        numbers = (name for name, field in self._fields.items() if field.kind in NUMBERS)
        return state | {name: getattr(self, name) for name in numbers}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def number_words(self) -> np.ndarray:
        """Where its numbers are in its memory."""
        return np.array([one.word for one in self._fields.values() if one.kind in NUMBERS], int)

    @functools.cached_property
    def address(self) -> int:
        return self._memory.ctypes.data  # type: ignore[attr-defined]

    def _type_as(self, kind: Any = None) -> StructType:
        """Its type in a place that is annotated with `kind`. An interface hides its class."""
        interface = kind if getattr(kind, "_is_interface", False) else None
        if interface not in self._types:
            if not isinstance(self, cls := interface or type(self)):
                raise TypeError(f"a {type(self).__name__} is not a {cls.__name__}")
            fields = tuple(field.type_in(self) for field in cls._fields.values())
            self._types[interface] = struct_type(cls, fields, erased=interface is not None)
        return self._types[interface]


def _entry_point(struct: Struct, name: str, given: tuple[Any, ...] = ()) -> EntryPoint:
    """`given` holds arguments of a call, which show the types of those that are structs."""
    own = struct._type_as()
    result, *declared = declared_kinds(own.cls, name)
    kinds = [NUMBERS.get(kind) or given[i]._type_as(kind) for i, kind in enumerate(declared)]
    ours = all(kind.ours for kind in (own, *kinds) if isinstance(kind, StructType))
    return entry_point(own.method(name), (own, *kinds), NUMBERS.get(result, types.none), ours)


def _link(struct: Any, name: str, given: tuple[Any, ...] = ()) -> EntryPoint:
    entry = _entry_point(struct, name, given)
    struct._words[struct._slots[name]] = entry.address
    return entry


def _link_and_call(name: str, struct: Struct, *arguments: Any) -> Any:
    """Compile a virtual method at a kernel's first call of it, and make that call."""
    call = _link(struct, name, arguments).bound_to(struct, long=False)
    return call(*(one.address if isinstance(one, Struct) else one for one in arguments))


def compiled(method: Any, long: bool = False) -> Callable[..., Any]:
    """A struct's bound `method` as machine code. Its arguments and result are numbers.

    Args:
        long: Release the GIL during the call, so that other threads can run.
    """
    if JIT_DISABLED or hasattr(method, "in_python"):
        return method
    struct, cls = method.__self__, type(method.__self__)
    names = itertools.chain([method.__name__], *map(vars, cls.__mro__))  # It may have been renamed.
    name = next(name for name in names if getattr(cls, name, None) is method.__func__)
    return _entry_point(struct, name).bound_to(struct, long)


def compile_parts(struct: Struct, argument: Struct) -> None:
    """Compile now the virtual methods of all that hangs from `struct`, not at their first calls.

    Args:
        argument: Stands for any argument that is a struct.
    """
    waiting, seen = [] if JIT_DISABLED else [struct], set()
    while waiting:
        if id(part := waiting.pop()) not in seen:
            seen.add(id(part))
            for name in part._slots:
                if not (hasattr(getattr(part, name), "in_python") or part._is_interface):
                    _link(part, name, (argument,) * getattr(part, name).__code__.co_argcount)
            for value in map(vars(part).get, part._fields):
                parts = value if isinstance(value, tuple) else [value]
                waiting += [one for one in parts if isinstance(one, Struct)]
