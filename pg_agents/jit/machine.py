"""The processor that code is built for: optimising for it, assembling and loading."""

import functools
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir

from pg_agents.jit.hooks import cgutils, config, cpu_target, get_host_cpu_features

# As Numba chooses them, so that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES hold here too.
CPU_NAME: str = llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
CPU_FEATURES: str = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
TRIPLE: str = llvm.get_process_triple()

WORD = ir.IntType(64)


@functools.cache
def _target_machine() -> Any:
    _ = cpu_target.target_context  # Making it starts LLVM, and registers Numba's C helpers.
    target = llvm.Target.from_triple(TRIPLE)
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(CPU_NAME, CPU_FEATURES, 3, relocation, jit=True)


@functools.cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())


def new_module(name: str) -> Any:
    module = ir.Module(cgutils.normalize_ir_text(name))
    module.triple, module.data_layout = TRIPLE, str(_target_machine().target_data)
    return module


def optimise(module: Any, vectorise: bool) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = vectorise
    tuning.slp_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    builder = llvm.create_pass_builder(_target_machine(), tuning)
    builder.getModulePassManager().run(module, builder)


def assemble(module: Any) -> bytes:
    return _target_machine().emit_object(module)


def load(code: bytes, *symbols: str) -> list[int]:
    """Put assembled code into this process, permanently, and give the addresses of `symbols`."""
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return [engine.get_function_address(symbol) for symbol in symbols]
