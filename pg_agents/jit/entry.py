"""Entry points: kernels that are machine code of their own, built once and then cached."""

import contextlib
import ctypes
import functools
import gc
import hashlib
import sys
import uuid
from collections.abc import Callable
from typing import Any

from pg_agents.jit import boundary, cache, machine, translator
from pg_agents.jit.fragment import link
from pg_agents.jit.hooks import cpu_target, global_compiler_lock

_FAST_CALL = 0x80  # CPython's METH_FASTCALL.


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.py_object
)(("PyCFunction_NewEx", ctypes.pythonapi))


class EntryPoint:
    """`function` for these Numba types. Compiled code calls it at `address`.

    Args:
        on_disk: Whether to cache it on disk, which is safe only if it includes no user's code.
    """

    def __init__(
        self, function: Any, arguments: tuple[Any, ...], result: Any, on_disk: bool
    ) -> None:
        description = repr((function.__module__, function.__qualname__, arguments, result))
        # Two of a user's functions can have one name, and all symbols share one table.
        unique = description if on_disk else uuid.uuid4().hex
        symbol = f"entry_{hashlib.sha256(unique.encode()).hexdigest()[:20]}"
        name = cache.entry_name(description) if on_disk else None
        code = cache.read(name) if cache.usable() and name else None
        if code is None:
            try:
                code = _build(function, arguments, result, symbol)
            finally:
                usable = cache.usable()  # Even a build that fails leaves parts for the next.
            if usable and name:
                cache.write(name, code)
        self.address, builtin = machine.load(code, symbol, f"{symbol}_builtin")
        self._definition = _MethodDefinition(function.__name__.encode(), builtin, _FAST_CALL)

    def bound_to(self, struct: Any, long: bool) -> Callable[..., Any]:
        """A builtin function, which keeps `struct` alive."""
        return _new_builtin(ctypes.addressof(self._definition), struct.address + long, struct)


_entry_points: dict[Any, EntryPoint] = {}


def entry_point(
    function: Any, arguments: tuple[Any, ...], result: Any, on_disk: bool
) -> EntryPoint:
    key = function, arguments, result
    if key not in _entry_points:
        with global_compiler_lock:
            if key not in _entry_points:
                _entry_points[key] = EntryPoint(*key, on_disk)
    return _entry_points[key]


@functools.cache
def _announce_compiling() -> None:
    with contextlib.suppress(OSError):  # The log may be on the disk that is full.
        print("pg_agents: compiling (a few seconds, then cached)", file=sys.stderr, flush=True)


def _build(function: Any, arguments: tuple[Any, ...], result: Any, symbol: str) -> bytes:
    _announce_compiling()
    # Compiling makes millions of small objects, and the collector would walk them again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        cpu_target.target_context.refresh()  # Takes in the kernels that were defined since.
        kernel = translator.translate(function, arguments)
    finally:
        if collecting:
            gc.enable()
    context, signature = translator.target_context(), result(*arguments)
    outside = machine.new_module(symbol)
    entry = boundary.define_entry(context, outside, symbol, kernel, signature)
    boundary.define_builtin(context, f"{symbol}_builtin", entry, signature)
    module = link(outside, kernel)
    # Most loops are too short to gain from vectorising, and the rest are written in lanes.
    machine.optimise(module, vectorise=False)
    return machine.assemble(module)
