"""The LLVM code of calls between Python and compiled code, and between entry points.

An entry point takes a place for its result, then a struct, then numbers or structs. It returns
true if it has set a Python exception. A struct is the address of its words, of which the first
holds its Python object.
"""

from typing import Any

from llvmlite import ir
from numba import types

from pg_agents.jit.compiler import primitive
from pg_agents.jit.hooks import cgutils
from pg_agents.jit.machine import WORD

FLAG, INT, DOUBLE = ir.IntType(1), ir.IntType(32), ir.DoubleType()
OBJECT = ir.IntType(8).as_pointer()
STRUCT = WORD.as_pointer()
_CARRIERS = {types.none: WORD, types.boolean: FLAG, types.int64: WORD, types.float64: DOUBLE}


def word_at(builder: Any, struct: Any, index: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(struct, [WORD(index)], inbounds=True), kind.as_pointer())


def _carrier(kind: Any) -> Any:
    """The LLVM type in which a value of this Numba type crosses over."""
    return _CARRIERS.get(kind, STRUCT)


def _entry_type(signature: Any) -> Any:
    result = _carrier(signature.return_type).as_pointer()
    return ir.FunctionType(FLAG, [result, *map(_carrier, signature.args)])


def _box(builder: Any, python: Any, kind: Any, value: Any) -> Any:
    if kind in _CARRIERS:
        return python.from_native_value(kind, value)
    python.incref(owner := builder.load(word_at(builder, value, 0, OBJECT)))
    return owner


def _unbox(builder: Any, python: Any, kind: Any, value: Any) -> Any:
    """A struct comes as its address."""
    if kind == types.none:
        return WORD(0)
    if kind == types.boolean:
        return builder.icmp_signed(">", python.object_istrue(value), INT(0))
    if kind == types.float64:
        return python.float_as_double(value)
    number = python.long_as_longlong(value)
    return number if kind == types.int64 else builder.inttoptr(number, STRUCT)


def define_entry(context: Any, module: Any, name: str, kernel: Any, signature: Any) -> Any:
    """The entry point that runs a translated `kernel`."""
    own = kernel.signature
    entry = ir.Function(module, _entry_type(signature), name)
    entry.attributes.add("noinline")
    builder = ir.IRBuilder(entry.append_basic_block())
    body = context.declare_function(module, kernel.description)
    status, value = context.call_conv.call_function(
        builder, body, own.return_type, own.args, entry.args[1:]
    )
    python = context.get_python_api(builder)
    with cgutils.if_unlikely(builder, status.is_error):
        lock = python.gil_ensure()
        context.call_conv.raise_error(builder, python, status)
        python.gil_release(lock)
        builder.ret(FLAG(1))
    if signature.return_type == types.none:
        builder.ret(FLAG(0))
    elif isinstance(own.return_type, types.Number | types.Boolean):
        value = context.cast(builder, value, own.return_type, signature.return_type)
        builder.store(value, entry.args[0])
        builder.ret(FLAG(0))
    else:  # Not refused sooner, since a method that only raises has no result either.
        lock = python.gil_ensure()
        message = f"{kernel.description.qualname} should return a number, not {own.return_type}"
        python.err_set_string("PyExc_TypeError", message)
        python.gil_release(lock)
        builder.ret(FLAG(1))
    return entry


def define_builtin(context: Any, name: str, entry: Any, signature: Any) -> None:
    """The C function of a Python builtin that calls `entry`.

    Its ``self`` is the struct's address, plus 1 if other threads may run meanwhile.
    """
    kind = ir.FunctionType(OBJECT, [OBJECT, OBJECT.as_pointer(), WORD])
    function = ir.Function(entry.module, kind, name)
    builder = ir.IRBuilder(function.append_basic_block())
    python, (this, given, count) = context.get_python_api(builder), function.args
    expected = len(signature.args) - 1
    with cgutils.if_unlikely(builder, builder.icmp_signed("!=", count, WORD(expected))):
        python.err_set_string("PyExc_TypeError", f"this kernel takes {expected} arguments")
        builder.ret(OBJECT(None))
    address = python.long_as_longlong(this)
    arguments = [builder.inttoptr(builder.and_(address, WORD(-2)), STRUCT)]
    for index, argument in enumerate(signature.args[1:]):
        value = builder.load(builder.gep(given, [WORD(index)]))
        arguments.append(_unbox(builder, python, argument, value))
        with cgutils.if_unlikely(builder, python.c_api_error()):
            builder.ret(OBJECT(None))
    result = cgutils.alloca_once(builder, _carrier(signature.return_type))
    thread, unlocks = cgutils.alloca_once(builder, OBJECT), builder.trunc(address, FLAG)
    with builder.if_then(unlocks):
        builder.store(python.save_thread(), thread)
    failed = builder.call(entry, [result, *arguments])
    with builder.if_then(unlocks):
        python.restore_thread(builder.load(thread))
    with cgutils.if_unlikely(builder, failed):
        builder.ret(OBJECT(None))
    builder.ret(_box(builder, python, signature.return_type, builder.load(result)))


def _python_entry(context: Any, module: Any, word: int, signature: Any) -> Any:
    """An entry point that calls the Python function which the struct holds in this `word`."""
    kinds = (signature.return_type, *signature.args)
    label = "_".join(str(kind) if _carrier(kind) != STRUCT else "struct" for kind in kinds)
    entry = cgutils.get_or_insert_function(module, _entry_type(signature), f"python{word}_{label}")
    if not entry.is_declaration:
        return entry
    entry.linkage = "linkonce_odr"
    entry.attributes.add("noinline")
    builder = ir.IRBuilder(entry.append_basic_block())
    python, (result, *arguments) = context.get_python_api(builder), entry.args
    lock = python.gil_ensure()
    boxed = [_box(builder, python, *pair) for pair in zip(signature.args, arguments, strict=True)]
    function = builder.load(word_at(builder, arguments[0], word, OBJECT))
    answer = python.call_function_objargs(function, boxed)
    for one in boxed:
        python.decref(one)
    with builder.if_then(cgutils.is_not_null(builder, answer)):
        builder.store(_unbox(builder, python, signature.return_type, answer), result)
        python.decref(answer)
    failed = python.c_api_error()  # From the call, or from an answer that is no number.
    python.gil_release(lock)
    builder.ret(failed)
    return entry


def call_slot(context: Any, builder: Any, word: int, signature: Any, arguments: Any) -> Any:
    """Call the entry point in a struct's `word` or, if there is none, the function in the next."""
    in_python = _python_entry(context, builder.module, word + 1, signature)
    native = builder.load(word_at(builder, arguments[0], word, in_python.type))
    callee = builder.select(cgutils.is_null(builder, native), in_python, native)
    result = cgutils.alloca_once(builder, _carrier(signature.return_type))
    with cgutils.if_unlikely(builder, builder.call(callee, [result, *arguments])):
        context.call_conv.return_exc(builder)
    nothing = signature.return_type == types.none
    return context.get_dummy_value() if nothing else builder.load(result)


@primitive(lambda: None)
def answer_signals(typing_context: Any) -> Any:
    """Run Python's signal handlers, so that Ctrl-C can stop a long kernel."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        kind = ir.FunctionType(INT, [])
        check = cgutils.get_or_insert_function(builder.module, kind, "PyErr_CheckSignals")
        raised = builder.call(check, [])
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, raised)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(), generate
