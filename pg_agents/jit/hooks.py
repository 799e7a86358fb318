"""All that we take from Numba's private interface. docs/compiling.md says why each is needed."""

import pkgutil
from typing import Any

import llvmlite
import numba


class UnsupportedNumba(ImportError):
    """The installed Numba lacks something that the compile layer relies on."""


def _hook(name: str, *members: str) -> Any:
    try:
        found = pkgutil.resolve_name(name)
        for member in members:
            getattr(found, member)
    except (ImportError, AttributeError) as error:
        raise UnsupportedNumba(
            f"pg_agents needs {name.replace(':', '.')}, which Numba {numba.__version__} with "
            f"llvmlite {llvmlite.__version__} has changed ({error}). Run `pip check` to see which "
            "releases are supported"
        ) from error
    return found


# The stages of translation.
run_frontend = _hook("numba.core.compiler:run_frontend")
numba_ir = _hook("numba.core.ir", "Assign", "Global")
rewrites = _hook("numba.core.rewrites:rewrite_registry", "apply")
infer_types = _hook("numba.core.typed_passes:type_inference_stage")
describe = _hook("numba.core.funcdesc:PythonFunctionDescriptor.from_specialized_function")
Lower = _hook("numba.core.lowering:Lower", "alloca_lltype", "loadvar", "lower", "lower_expr")

# What they run in.
cpu_target = _hook("numba.core.registry:cpu_target")
create_error_model = _hook("numba.core.callconv:create_error_model")
Flags = _hook("numba.core.compiler:Flags", "error_model", "nrt")
ConfigStack = _hook("numba.core.targetconfig:ConfigStack", "enter")
compiler_lock = _hook("numba.core.compiler_lock:global_compiler_lock")

# Our own types, and their code.
templates = _hook("numba.core.typing.templates", "infer_global", "signature")
AbstractTemplate = _hook("numba.core.typing.templates:AbstractTemplate")
AttributeTemplate = _hook("numba.core.typing.templates:AttributeTemplate")
ConcreteTemplate = _hook("numba.core.typing.templates:ConcreteTemplate")
cgutils = _hook("numba.core.cgutils", "alloca_once", "do_boundscheck", "normalize_ir_text")
FunctionAttributes = _hook("llvmlite.ir.values:FunctionAttributes", "_to_list")

# The settings, and the cache.
config = _hook("numba.core.config", "CACHE_DIR", "CPU_FEATURES", "CPU_NAME", "reload_config")
host_features = _hook("numba.core.codegen:get_host_cpu_features")
AppDirs = _hook("numba.misc.appdirs:AppDirs")

# Methods of the objects that Numba hands us.
_hook("numba.core.codegen:CPUCodeLibrary", "_get_module_for_linking")
_hook("numba.core.cpu:CPUContext", "call_internal", "push_code_library", "refresh", "subtarget")
_hook("numba.core.callconv:CPUCallConv", "call_function", "raise_error", "return_exc")
_hook("numba.core.pythonapi:PythonAPI", "c_api_error", "gil_ensure", "save_thread")
