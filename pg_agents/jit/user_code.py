"""Users' functions, fixed as they stand now.

Numba reads a global once, when it compiles, and never looks again. So what is compiled is a
private copy of a function and of all that it reads, and only an equal copy can reuse the code.
"""

import dis
import functools
import hashlib
import sys
import weakref
from collections.abc import Hashable, Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from pg_agents.jit.compiler import kernel

# What these hold is not edited while a program runs, and is too much to copy.
_LIBRARIES = {"gymnasium", "numba", "numpy", "pg_agents", "scipy", "torch"}
# One read-only copy of each array serves all the snapshots that hold its contents.
_arrays: Any = weakref.WeakValueDictionary()


def is_users(namespace: dict[str, Any]) -> bool:
    package = namespace.get("__name__", "").partition(".")[0]
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the globals that the code uses, and the names of its globals and attributes."""
    named = [one for one in _instructions(code) if one.opcode in dis.hasname]
    variables = {one.argval for one in named if one.opname.endswith(("GLOBAL", "LOAD_NAME"))}
    return tuple(sorted(variables)), tuple(sorted({one.argval for one in named}))


class Snapshot:
    """Copies of `functions`. Two snapshots with the same `key` hold copies that do the same.

    Whoever keeps the key must keep the copies too.
    """

    def __init__(self, functions: dict[str, FunctionType]) -> None:
        self._copies: dict[Any, Any] = {}
        self._facts: list[Any] = [tuple(functions)]
        self._unfilled: list[tuple[FunctionType, FunctionType]] = []
        self.functions = {name: self._function(one) for name, one in functions.items()}
        while self._unfilled:  # Recursion would overflow on a long chain of calls in a library.
            self._fill(*self._unfilled.pop())
        self.key: Hashable = tuple(self._facts)

    def kernels(self) -> dict[str, FunctionType]:
        """The copies, made callable from compiled code. Numba keeps them for good."""
        for twin in self._copies.values():
            if isinstance(twin, FunctionType):
                vars(twin)["boundscheck"] = True  # Every index is checked in a user's code.
                kernel(twin)
        return self.functions

    def _copy(self, value: Any, names: tuple[str, ...]) -> Any:
        """`names` are the attributes that may be read from `value`, if it is a module."""
        function = value.py_func if is_jitted(value) else value
        if isinstance(function, FunctionType) and is_users(function.__globals__):
            return self._function(function)
        if isinstance(value, ModuleType) and is_users(vars(value)):
            return self._module(value, names)
        if isinstance(value, np.ndarray):
            digest = hashlib.sha256(value.tobytes()).digest()
            contents = type(value), value.dtype, value.shape, digest
            self._facts.append(contents)
            twin = _arrays.setdefault(contents, value.copy())
            twin.flags.writeable = False
            return twin
        if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
            self._facts.append((type(value), len(value)))
            return tuple.__new__(type(value), [self._copy(item, names) for item in value])
        if isinstance(value, np.generic):  # Its repr depends on NumPy's print options.
            self._facts.append((value.dtype, value.tobytes()))
        elif value is None or isinstance(value, int | float | complex | str):
            self._facts.append((type(value), repr(value)))
        else:  # The copies keep it alive, so no other object can get its id.
            self._facts.append(("id", id(value)))
        return value

    def _seen(self, identity: Any) -> bool:
        if identity in self._copies:
            self._facts.append(list(self._copies).index(identity))
        return identity in self._copies

    def _function(self, function: FunctionType) -> Any:
        if not self._seen(function):
            code, cells = function.__code__, tuple(CellType() for _ in function.__closure__ or ())
            self._facts.append((code, code.co_filename))
            twin = FunctionType(code, {"__name__": function.__module__}, closure=cells)
            self._copies[function] = twin
            self._unfilled.append((twin, function))
        return self._copies[function]

    def _fill(self, twin: FunctionType, function: FunctionType) -> None:
        variables, names = _names_in(function.__code__)
        twin.__defaults__ = self._copy(function.__defaults__, names)
        keywords = function.__kwdefaults__ or {}
        twin.__kwdefaults__ = self._members(keywords, keywords, names)
        twin.__globals__.update(self._members(function.__globals__, variables, names))
        for cell, original in zip(twin.__closure__ or (), function.__closure__ or (), strict=True):
            try:
                value = original.cell_contents
            except ValueError:  # The variable has not been assigned yet.
                self._facts.append(None)
            else:
                cell.cell_contents = self._copy(value, names)

    def _module(self, module: ModuleType, names: tuple[str, ...]) -> Any:
        if not self._seen((module, names)):
            twin = self._copies[module, names] = ModuleType(module.__name__)
            vars(twin).update(self._members(vars(module), names, names))
        return self._copies[module, names]

    def _members(
        self, namespace: dict[str, Any], wanted: Iterable[str], names: tuple[str, ...]
    ) -> dict[str, Any]:
        self._facts.append(present := tuple(name for name in wanted if name in namespace))
        return {name: self._copy(namespace[name], names) for name in present}
