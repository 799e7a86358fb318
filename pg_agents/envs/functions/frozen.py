"""Copies of a user's functions, which later edits to them and to their globals do not reach."""

import io
import marshal
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numba
from numba.extending import is_jitted

from pg_agents.envs.functions import lines
from pg_agents.jit.user_code import Snapshot

# For functions that Python never calls: the code for such calls is slow to compile.
WITHOUT_WRAPPERS: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class Frozen(Snapshot):
    """The copies are plain Python."""

    def __init__(self, functions: dict[str, Any]) -> None:
        plain: Any = {key: one.py_func if is_jitted(one) else one for key, one in functions.items()}
        for name, function in plain.items():
            if not isinstance(function, FunctionType):
                raise TypeError(
                    f"only a plain function can be compiled, but {name} is {function!r:.100}. "
                    "Write it with def or lambda, or pass compile=False"
                )
        super().__init__(plain)
        self.functions: dict[str, Any] = self._functions
        self.codes = [one.__code__ for one in self._copies if isinstance(one, FunctionType)]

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
            twin = self._copies[function] = numba.njit(boundscheck=True, **WITHOUT_WRAPPERS)(twin)
        return twin

    def _fill(self, twin: FunctionType, function: FunctionType) -> None:
        super()._fill(twin, function)
        cells = [cell for cell in twin.__closure__ or () if _is_filled(cell)]
        read = [*twin.__globals__.values(), *(cell.cell_contents for cell in cells)]
        if any(value is self._copies[function] for value in read):
            raise TypeError(
                f"{function.__name__} calls itself, which can overflow the stack of compiled code"
                f"{lines.first_line(function)}\nWrite it as a loop, or pass compile=False"
            )


def _is_filled(cell: CellType) -> bool:
    return cell != CellType()  # An empty cell equals only another, and no contents are compared.


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, CodeType):  # cloudpickle may drop its file's name, which errors quote.
            return marshal.loads, (marshal.dumps(part),)
        return super().reducer_override(part)


def pickled(functions: Any) -> bytes:
    """Plain pickle would refuse a lambda, and store any other function by its name alone."""
    _Pickler(stream := io.BytesIO()).dump(functions)
    return stream.getvalue()
