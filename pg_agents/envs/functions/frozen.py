"""Copies of a user's functions, which later edits to them and to their globals do not reach."""

import io
import marshal
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numba
from numba.extending import is_jitted

from pg_agents.envs.functions.guards import WITHOUT_WRAPPERS, GuardedCompiler
from pg_agents.jit.user_code import Snapshot


class Frozen(Snapshot):
    """`functions` holds the copies, which are plain Python."""

    def __init__(self, functions: dict[str, Any]) -> None:
        plain: Any = {key: one.py_func if is_jitted(one) else one for key, one in functions.items()}
        for name, function in plain.items():
            if not isinstance(function, FunctionType):
                raise TypeError(
                    f"only a plain function can be compiled, but {name} is {function!r:.100}. "
                    "Write it with def or lambda, or pass compile=False"
                )
        super().__init__(plain)

    def _module(self, module: ModuleType, names: tuple[str, ...]) -> Any:
        twin = super()._module(module, names)
        # Under the name of an imported module, it would be pickled as that name alone.
        twin.__name__ = f"{module.__name__.removesuffix(' copy')} copy"
        return twin


class Jitted(Frozen):
    """Each copy compiles when it is first needed, with bounds checks, and so do those it calls."""

    def _function(self, function: FunctionType) -> Any:
        twin = super()._function(function)
        if not is_jitted(twin):
            twin.__defaults__ = function.__defaults__  # Numba reads the signature at once.
            jit = numba.njit(boundscheck=True, pipeline_class=GuardedCompiler, **WITHOUT_WRAPPERS)
            twin = self._copies[function] = jit(twin)
        return twin


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, CodeType):  # cloudpickle may drop the file name, which tracebacks need.
            return marshal.loads, (marshal.dumps(part),)
        return super().reducer_override(part)


def pickled(value: Any) -> bytes:
    """Plain pickle would refuse a lambda, and store any other function by its name alone."""
    _Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()
