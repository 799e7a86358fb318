"""All that we import from Numba's private interface. docs/compiling.md says why each is needed."""
# ruff: noqa: F401

from llvmlite.ir.values import FunctionAttributes
from numba.core import cgutils, config
from numba.core import ir as numba_ir
from numba.core.callconv import create_error_model
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import Flags, run_frontend
from numba.core.compiler_lock import global_compiler_lock
from numba.core.funcdesc import PythonFunctionDescriptor
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.rewrites import rewrite_registry
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import type_inference_stage
from numba.core.typing import templates
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, ConcreteTemplate
from numba.misc.appdirs import AppDirs
