"""A NumPy generator as words of memory, for code that runs without the interpreter."""

import ctypes
from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import intrinsic

GENERATOR = typeof(np.random.default_rng(0))
_BIT_GENERATOR = typeof(np.random.PCG64(0))
_FIELDS = "state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double"


def addresses_of(generator: np.random.Generator) -> np.ndarray:
    """What `generator_at` needs: the addresses for `_FIELDS`, then the generator's own."""
    c: Any = generator.bit_generator.ctypes
    parts = c.state, c.next_uint64, c.next_uint32, c.next_double
    return np.array([*(ctypes.cast(one, ctypes.c_void_p).value for one in parts), id(generator)])


@intrinsic
def generator_at(typing_context: Any, addresses: Any) -> Any:
    """Numba's view of a generator. Passing one from Python would take longer than a whole step."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def word(index: int) -> Any:
            offset = context.get_constant(types.intp, index)
            return builder.load(builder.gep(arguments[0], [offset]))

        bits = context.make_helper(builder, _BIT_GENERATOR)
        for index, name in enumerate(_FIELDS):
            setattr(bits, name, word(index))
        generator = context.make_helper(builder, GENERATOR)
        generator.bit_generator = bits._getvalue()
        generator.parent = builder.inttoptr(word(len(_FIELDS)), generator.parent.type)
        return generator._getvalue()

    return GENERATOR(addresses), generate
