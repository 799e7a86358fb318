"""A Numba compiler that adds the checks which Numba's own bounds check leaves out.

After Numba has inferred the types, a call of a guard goes in before each operation that needs one.
What a guard raises is never seen, because Python then takes the step and raises its own error.
"""

import functools
from typing import Any
from unittest import mock

import numba
import numpy as np
from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonTypeInference

# For functions that Python never calls: the code for such calls is slow to compile.
WITHOUT_WRAPPERS: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_guard = numba.njit(**WITHOUT_WRAPPERS)
_UNCHECKABLE = np.lib.stride_tricks.as_strided, numba.carray, numba.farray


@_guard
def _bytes_spanned(array: Any) -> tuple[Any, Any]:
    first = last = np.int64(array.ctypes.data)
    for axis in range(array.ndim):
        span = (array.shape[axis] - 1) * array.strides[axis]
        first, last = first + min(span, 0), last + max(span, 0)
    return first, last + array.itemsize


@_guard
def _operand(array: Any, output: Any) -> Any:
    """As NumPy takes an operand: it must broadcast to the output, and is copied if they overlap."""
    if array.ndim > output.ndim:
        raise ValueError
    for axis in range(-array.ndim, 0):
        if array.shape[axis] != 1 and array.shape[axis] != output.shape[axis]:
            raise ValueError
    (first, last), (start, end) = _bytes_spanned(array), _bytes_spanned(output)
    return array.copy() if first < end and start < last else array


@_guard
def _flat_index(index: int, flat: Any) -> int:
    if not -len(flat) <= index < len(flat):
        raise IndexError
    return index + len(flat) if index < 0 else index


@functools.cache
def _mask_guard(place: int | None, axis: int) -> Any:
    """For a boolean array that is the whole index, or is at `place` in a tuple of them."""

    def check(index: Any, array: Any) -> Any:
        mask = index if place is None else index[place]
        for k in range(mask.ndim):
            if mask.shape[k] != array.shape[axis + k]:
                raise IndexError
        return index

    return _guard(check)


def _is_mask(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.dtype == types.boolean


def _index_guards(indexed: Any, index: Any) -> list[Any]:
    """The guards of an index, given its type and that of what it indexes."""
    if isinstance(indexed, types.NumpyFlatType):
        return [_flat_index]
    if not isinstance(index, types.BaseTuple):
        return [_mask_guard(None, 0)] if _is_mask(index) else []
    parts, guards, axis = list(index), [], 0  # type: ignore[call-overload]
    used = [one.ndim if _is_mask(one) else one not in (types.none, types.ellipsis) for one in parts]
    for place, part in enumerate(parts):
        if _is_mask(part):
            guards.append(_mask_guard(place, axis))
        axis += indexed.ndim - sum(used) if part == types.ellipsis else used[place]
    return guards


class _Rewriter:
    """Goes through the statements of one block of typed code."""

    def __init__(self, block: Any, kinds: Any) -> None:
        self.scope, self.kinds = block.scope, kinds
        self.body: list[Any] = []
        for statement in block.body:
            if isinstance(statement, ir.SetItem | ir.StaticSetItem):
                statement = self._assignment(statement)
            elif isinstance(getattr(statement, "value", None), ir.Expr):
                statement.value = self._expression(statement.value)
            self.body.append(statement)

    def _assignment(self, item: Any) -> Any:
        target = self._kind(item.target)
        if isinstance(target, types.NumpyFlatType) and not target.array_type.mutable:
            raise numba.TypingError("a global array is read-only", item.loc)
        given = getattr(item, "index_var", item.index)
        index = self._index(item.target, given)
        return item if index is given else ir.SetItem(item.target, index, item.value, item.loc)

    def _expression(self, node: Any) -> Any:
        if node.op in ("getitem", "static_getitem"):
            given = node.index if node.op == "getitem" else node.index_var
            if (index := self._index(node.value, given)) is not given:
                return ir.Expr.getitem(node.value, index, node.loc)
        elif node.op == "inplace_binop":
            node.rhs = self._operand(node.rhs, node.lhs)
        elif node.op == "call":
            kind = self.kinds[node.func.name]
            function = getattr(kind, "typing_key", None)
            if isinstance(kind, types.RecursiveCall) or function in _UNCHECKABLE:
                cause = "recursion, or a view of raw memory, could crash compiled code"
                raise numba.TypingError(cause, node.loc)
            if isinstance(function, np.ufunc) and len(node.args) > function.nin:
                node.args = [*node.args]
                for output in node.args[function.nin :]:
                    for k in range(function.nin):
                        node.args[k] = self._operand(node.args[k], output)
        return node

    def _operand(self, array: Any, output: Any) -> Any:
        if not all(isinstance(self._kind(one), types.Array) for one in (array, output)):
            return array
        return self._call(_operand, array, output)

    def _index(self, indexed: Any, index: Any) -> Any:
        if index is not None:
            for guard in _index_guards(self._kind(indexed), self._kind(index)):
                index = self._call(guard, index, indexed)
        return index

    def _kind(self, variable: Any) -> Any:
        kind = self.kinds.get(variable.name)
        return kind.type if isinstance(kind, types.Optional) else kind

    def _call(self, guard: Any, *arguments: Any) -> Any:
        loc = arguments[0].loc
        function, result = (self.scope.redefine("$guard", loc) for _ in range(2))
        self.body.append(ir.Assign(ir.Global("guard", guard, loc), function, loc))
        self.body.append(ir.Assign(ir.Expr.call(function, arguments, (), loc), result, loc))
        return result


@register_pass(mutates_CFG=False, analysis_only=False)
class _AddGuards(FunctionPass):
    _name = "pg_agents_guards"

    def __init__(self) -> None:  # Numba declares it abstract.
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        added = 0
        for block in state.func_ir.blocks.values():
            body = _Rewriter(block, state.typemap).body
            added, block.body = added + len(body) - len(block.body), body
        if added:
            state.return_type = None
            NopythonTypeInference().run_pass(state)
        return added > 0


class GuardedCompiler(CompilerBase):
    def compile_extra(self, function: Any) -> Any:
        """Only this setting brings bounds checks into Numba's versions of NumPy's functions."""
        with mock.patch.object(numba.config, "BOUNDSCHECK", True):
            return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_AddGuards, NopythonTypeInference)
        passes.finalize()
        return [passes]
