"""How kernels are compiled and cached. Every Numba option lives here.

A kernel never allocates and checks no bounds: Python sizes its buffers and checks its input.
With ``NUMBA_DISABLE_JIT=1`` the same code runs as plain Python, so it can be stepped through.
"""

import contextlib
import functools
import gc
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar

from llvmlite import binding as llvm
from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

JIT_DISABLED = bool(config.DISABLE_JIT)  # type: ignore[attr-defined]


class _NoLibraryCalls(ir.values.FunctionAttributes):
    """Keeps LLVM from turning a loop over a row or two into a call to memset or memmove."""

    def __bool__(self) -> bool:
        return True

    def _to_list(self, return_type: Any) -> list[str]:
        return [*super()._to_list(return_type), '"no-builtins"']


def _optimise(module: Any, codegen: Any, vectorise: bool) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = vectorise
    tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    builder = llvm.create_pass_builder(codegen._tm, tuning)
    builder.getModulePassManager().run(module, builder)


class _Fragment(JITCodeLibrary):
    """Code that is only ever linked into an entry point, so it needs no machine code of its own.

    Numba would optimise and assemble it again at every level of the call tree.
    """

    vectorised = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                function.attributes = _NoLibraryCalls(function.attributes)
        JITCodeLibrary.add_ir_module(self, module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        if self.vectorised:
            _optimise(module, self._codegen, vectorise=True)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, env: None)  # There is no address to write to.


class _EntryPoint(JITCodeLibrary):
    """A kernel that Python calls, optimised once together with its fragments."""

    add_ir_module = _Fragment.add_ir_module
    _optimize_functions = _Fragment._optimize_functions

    def add_linking_library(self, library: Any) -> None:
        if library not in self._linking_libraries:
            super().add_linking_library(library)
            if isinstance(library, _Fragment):
                for called in library._linking_libraries:
                    self.add_linking_library(called)

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"  # Lets a function with one caller be inlined.
        # Most loops are too short to gain from vectorising, and the rest are written in lanes.
        _optimise(self._final_module, self._codegen, vectorise=False)


# These serve closures, array expressions and variables that change type, which no kernel has.
_UNUSED_PASSES = {
    "InlineClosureLikes",
    "InlineOverloads",
    "NopythonRewrites",
    "PreLowerStripPhis",
    "ReconstructSSA",
}


def _pipeline(library_class: type) -> type:
    class Pipeline(Compiler):
        def define_pipelines(self) -> list[Any]:
            (manager,) = super().define_pipelines()
            manager.passes = [p for p in manager.passes if p[0].__name__ not in _UNUSED_PASSES]
            manager.finalize()
            return [manager]

        def compile_extra(self, function: Any) -> Any:
            codegen = self.state.targetctx.codegen()
            self.state.library = library_class(codegen, function.__qualname__)
            self.state.library.vectorised = hasattr(function, "vectorised")
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return Pipeline


# No reference counts, which would dominate small kernels. No fastmath: NaN must stay detectable,
# and a result must not depend on which loop a function was inlined into.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_FRAGMENT_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": _pipeline(_Fragment)}


def kernel(function: Function) -> Function:
    """Let compiled code call a plain function."""
    return register_jitable(**_FRAGMENT_OPTIONS)(function)


def vectorised(function: Function) -> Function:
    """Have LLVM vectorise a kernel's loops, for long rows that are not padded into lanes."""
    function.vectorised = True  # type: ignore[attr-defined]
    return function


def primitive(in_python: Callable[..., Any]) -> Callable[[Any], Any]:
    """Define an operation by its LLVM code, with `in_python` for when nothing is compiled."""
    return lambda definition: in_python if JIT_DISABLED else intrinsic(definition)


@functools.cache
def source_digest() -> str:
    """A digest of every module that holds kernels. Numba itself watches just one file."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256()
    for folder in ("jit", "nn", "policies", "rollout", "algorithms", "envs", "exact"):
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


@functools.cache
def _announce_compiling() -> None:
    print("pg_agents: compiling (a few seconds, then cached)", file=sys.stderr, flush=True)


@functools.cache
def entry_point(function: FunctionType, signature: tuple[Any, ...], nogil: bool) -> Any:
    """`function` as machine code, from the disk cache if it is there. The call checks no types."""
    # Numba names cache files after the function. One name per signature and source means that
    # stale code is never found, and that two processes never write different code to one file.
    key = repr((source_digest(), signature, nogil, config.BOUNDSCHECK))  # type: ignore[attr-defined]
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:20]}"
    dispatcher = njit(nogil=nogil, pipeline_class=_pipeline(_EntryPoint), **_OPTIONS)(renamed)
    with contextlib.suppress(RuntimeError):  # Raised when no folder at all is writable.
        dispatcher.enable_caching()
        # Numba's own look-up would first import all that compiling needs: half a second.
        if cached := dispatcher._cache._load_overload(signature, dispatcher.targetctx):
            return cached.entry_point
    _announce_compiling()
    # Compiling makes millions of small objects, and the collector would walk them again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return dispatcher.compile(signature)
    finally:
        if collecting:
            gc.enable()


@primitive(lambda: None)
def answer_signals(typing_context: Any) -> Any:
    """Run Python's signal handlers, so that Ctrl-C can stop a long kernel."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        check = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.IntType(32), []), "PyErr_CheckSignals"
        )
        lock = python.gil_ensure()
        raised = builder.call(check, [])
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, raised)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(), generate
