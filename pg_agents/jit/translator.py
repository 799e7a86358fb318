"""From a Python function to LLVM code, by the four of Numba's stages that a kernel needs.

``njit`` runs some twenty more, and would optimise and assemble a function again at every level of
the call tree. Here the code stays as it is until it is linked into an entry point.
"""

import copy
import functools
from types import SimpleNamespace
from typing import Any

from numba import TypingError

from pg_agents.jit import hooks
from pg_agents.jit.fragment import Fragment
from pg_agents.jit.ranges import lean_range


class _Lowering(hooks.Lower):
    """Numba's lowering, without debug information, and with a loop's pair kept off the stack."""

    def alloca_lltype(self, name: str, kind: Any, datamodel: Any = None) -> Any:
        return hooks.cgutils.alloca_once(self.builder, kind)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op in ("pair_first", "pair_second"):
            pair = self.loadvar(expression.value.name)
            return self.builder.extract_value(pair, int(expression.op == "pair_second"))
        return super().lower_expr(result, expression)


@functools.cache
def _typing_context() -> Any:
    """Numba's typing context with a cache, since each ``+`` is tried on dozens of overloads."""
    context = copy.copy(hooks.cpu_target.typing_context)
    resolve = context.resolve_function_type
    answers: dict[Any, Any] = {}

    def remembering(function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or isinstance(function, str):  # The latter's arguments can be values.
            return resolve(function, arguments, keywords)
        if answers.get(key := (function, *arguments)) is None:
            answers[key] = resolve(function, arguments, keywords)
        return answers[key]

    context.resolve_function_type = remembering
    return context


@functools.cache
def target_context(checked: bool = False) -> Any:
    """No reference counts, which would dominate small kernels, and no checks for a zero divisor.

    No fastmath either: NaN must stay detectable, and a result must not depend on which loop a
    function was inlined into.
    """
    whole = hooks.cpu_target.target_context
    errors = hooks.create_error_model("numpy", whole)
    return whole.subtarget(enable_nrt=False, enable_boundscheck=checked, error_model=errors)


_under_way: set[Any] = set()


@functools.cache
def translate(function: Any, argument_types: tuple[Any, ...]) -> Fragment:
    """The LLVM code of `function` for these types. The caller holds Numba's compiler lock."""
    if (key := (function, argument_types)) in _under_way:
        raise TypingError(f"{function.__qualname__} calls itself, which a kernel cannot")
    _under_way.add(key)
    flags = hooks.Flags()  # Those of Numba's own functions that a kernel calls inherit these.
    flags.nrt, flags.error_model = False, "numpy"
    try:
        with hooks.ConfigStack().enter(flags):
            return _translate(function, argument_types)
    finally:
        _under_way.remove(key)


def _translate(function: Any, argument_types: tuple[Any, ...]) -> Fragment:
    context = target_context(hasattr(function, "boundscheck"))
    code = hooks.run_frontend(function)
    _replace_range(code)
    state = SimpleNamespace(func_ir=code, typemap=None, calltypes=None)
    hooks.rewrite_registry.apply("before-inference", state)  # For constant indices, powers, errors.
    variables, result, calls, _ = hooks.type_inference_stage(
        _typing_context(), context, code, argument_types, None
    )
    description = hooks.PythonFunctionDescriptor.from_specialized_function(
        code, variables, result, calls, context.mangler, inline=False, noalias=False, abi_tags=()
    )
    fragment = Fragment(result(*argument_types), description, hasattr(function, "vectorised"))
    with context.push_code_library(fragment):
        _Lowering(context, fragment, description, code, metadata={}).lower()
    return fragment


def _replace_range(code: Any) -> None:
    for block in code.blocks.values():
        for assignment in block.find_insts(hooks.numba_ir.Assign):
            if isinstance(read := assignment.value, hooks.numba_ir.Global) and read.value is range:
                read.name, read.value = "lean_range", lean_range
