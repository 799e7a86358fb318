"""Marks for the functions that compiled code calls.

A kernel never allocates and checks no bounds: Python sizes its buffers and checks its input.
With ``NUMBA_DISABLE_JIT=1`` the same code runs as plain Python, so it can be stepped through.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from numba import TypingError, typeof, types
from numba.extending import intrinsic, lower_builtin

from pg_agents.jit.hooks import AbstractTemplate, config, templates
from pg_agents.jit.originals import note_kernel
from pg_agents.jit.translator import translate

Function = TypeVar("Function", bound=Callable[..., Any])

JIT_DISABLED = bool(config.DISABLE_JIT)


def kernel(function: Function) -> Function:
    """Let compiled code call a plain function."""
    note_kernel(function)
    function.kernel = True  # type: ignore[attr-defined]

    class Call(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return type_call(function, arguments, keywords)

    templates.infer_global(function, types.Function(Call))
    lower_builtin(function, types.VarArg(types.Any))(functools.partial(call_kernel, function))
    return function


def vectorised(function: Function) -> Function:
    """Have LLVM vectorise a kernel's loops, for long rows that are not padded into lanes."""
    function.vectorised = True  # type: ignore[attr-defined]
    return function


def primitive(as_python: Callable[..., Any]) -> Callable[[Any], Any]:
    """Define an operation by its LLVM code, with `as_python` for when nothing is compiled."""
    return lambda definition: as_python if JIT_DISABLED else intrinsic(definition)


def type_call(function: Any, arguments: Any, keywords: Any) -> Any:
    """The signature of a call of a kernel with arguments of these types."""
    parameters = inspect.signature(function)
    try:
        given = parameters.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise TypingError(f"{function.__qualname__}: {error}") from None
    kinds = [
        types.unliteral(given[name]) if name in given else typeof(parameter.default)
        for name, parameter in parameters.parameters.items()
    ]
    return translate(function, tuple(kinds)).signature.replace(pysig=parameters)


def call_kernel(function: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    callee = translate(function, signature.args)
    context.add_linking_libs([callee])
    return context.call_internal(builder, callee.description, callee.signature, arguments)
