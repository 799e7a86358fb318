"""Detects edits and patches to the package since import, which make the disk cache unsafe."""

from types import FunctionType
from typing import Any

from pg_agents import source_files

_files: set[str | None] = set()
_globals: list[tuple[dict[str, Any], str, Any]] = []


def is_ours(function: Any) -> bool:
    """Whether it was defined in this package. ``functools.wraps`` can change ``__module__``."""
    return function.__globals__.get("__name__", "").startswith("pg_agents.")


def note_constants(function: FunctionType) -> None:
    """Remember the constants that one of our functions reads, as its module defines them."""
    if is_ours(function):
        namespace = function.__globals__
        _files.add(namespace.get("__file__"))
        for name in function.__code__.co_names:
            value = namespace.get(name)
            if isinstance(value, int | float | tuple) or hasattr(value, "kernel"):
                _globals.append((namespace, name, value))


def note_kernel(function: Any) -> None:
    """Remember a kernel's constants, and the kernel itself, so that replacing it is noticed."""
    note_constants(function)
    if is_ours(function) and function.__name__ == function.__qualname__:
        _globals.append((function.__globals__, function.__name__, function))


def intact() -> bool:
    """Whether no file has been edited since import, and no constant or kernel patched."""
    return (
        all(namespace.get(name) is value for namespace, name, value in _globals)
        and _files <= source_files.AT_IMPORT.keys()
        and source_files.survey() == source_files.AT_IMPORT
    )
