"""Kernels as pieces of LLVM code, and their linking into one module."""

from collections import Counter
from typing import Any

from llvmlite import binding as llvm

from pg_agents.jit import machine
from pg_agents.jit.hooks import FunctionAttributes, cgutils

_MARK = '"pg_agents.kernel"'  # Holds a place among its attributes, until its calls are counted.


class _Attributes(FunctionAttributes):
    """llvmlite refuses the attributes that it does not know."""

    def __bool__(self) -> bool:
        return True

    def _to_list(self, return_type: Any) -> list[str]:
        # Without "no-builtins", a loop over a row or two becomes a call to memset or memmove.
        mark = [] if "noinline" in self else [_MARK]
        return [*super()._to_list(return_type), '"no-builtins"', *mark]


def _text(module: Any) -> str:
    for function in module.functions:
        if not function.is_declaration:
            function.attributes = _Attributes(function.attributes)
    return cgutils.normalize_ir_text(str(module))


class Fragment:
    """A kernel's code for one set of argument types. To Numba it is a code library.

    Attributes:
        description: What Numba needs in order to call it.
        callees: For each of its calls, another fragment or one of Numba's own libraries.
    """

    def __init__(self, signature: Any, description: Any, vectorised: bool) -> None:
        self.signature, self.description, self.vectorised = signature, description, vectorised
        self.callees: list[Any] = []

    def create_ir_module(self, name: str) -> Any:
        return machine.new_module(name)

    def add_ir_module(self, module: Any) -> None:
        self.text = _text(module)
        if self.vectorised:
            machine.optimise(parsed := llvm.parse_assembly(self.text), vectorise=True)
            self.text = str(parsed)

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)


def link(outside: Any, kernel: Fragment) -> Any:
    """Join `outside`, which calls `kernel`, with all that it needs.

    Only the functions that are named after `outside` stay visible.
    """
    calls, reached = Counter([kernel]), [kernel]
    for caller in reached:
        for callee in caller.callees if isinstance(caller, Fragment) else ():
            reached += [] if callee in calls else [callee]
            calls[callee] += 1
    module = llvm.parse_assembly(_text(outside))
    for part, count in calls.items():
        if isinstance(part, Fragment):
            # LLVM would inline a lone call too, but level by level, optimising it again at each.
            text = part.text.replace(_MARK, "alwaysinline") if count == 1 else part.text
            module.link_in(llvm.parse_assembly(text))
        else:
            module.link_in(part._get_module_for_linking(), preserve=True)
    for value in *module.functions, *module.global_variables:
        if not (value.is_declaration or value.name.startswith(outside.name)):
            value.linkage = "internal"
    module.verify()
    return module
