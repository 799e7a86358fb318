"""Random numbers for kernels, drawn from a NumPy generator that Python also holds."""

import ctypes
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from pg_agents.jit.compiler import primitive
from pg_agents.jit.struct import Struct


@primitive(lambda call, state: ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(call)(state))
def _next_double(typing_context: Any, call: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [ir.IntType(8).as_pointer()])
        pointer = builder.inttoptr(arguments[1], function.args[0])
        return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), [pointer])

    return types.float64(call, state), generate


class Random(Struct):
    """Draws through the bit generator's C interface, so `generator` moves on with every draw."""

    next_double: int
    state: int

    def __init__(self, generator: np.random.Generator) -> None:
        self.use(generator)

    def __reduce__(self) -> tuple[Any, ...]:
        return Random, (self.generator,)

    def use(self, generator: np.random.Generator) -> None:
        """Switch to `generator`. The old one is kept, since another thread may be drawing."""
        self._replaced, self.generator = vars(self).get("generator"), generator
        interface: Any = generator.bit_generator.ctypes
        self.next_double = ctypes.cast(interface.next_double, ctypes.c_void_p).value or 0
        self.state = interface.state_address

    def uniform(self) -> float:
        """The same number as ``generator.random()``."""
        return _next_double(self.next_double, self.state)

    def normal(self) -> float:
        radius = math.sqrt(-2.0 * math.log(1.0 - self.uniform()))  # Box and Muller's transform.
        return radius * math.cos(2.0 * math.pi * self.uniform())

    def gamma(self, shape: float) -> float:
        """For a `shape` of 1 or more, by Marsaglia and Tsang's (2000) rejection method."""
        d = shape - 1.0 / 3.0
        while True:
            z = self.normal()
            v = (1.0 + z / math.sqrt(9.0 * d)) ** 3.0
            if v > 0.0:
                limit = 0.5 * z * z + d * (1.0 - v + math.log(v))
                if math.log(1.0 - self.uniform()) < limit:
                    return d * v

    def shuffle(self, items: np.ndarray) -> None:
        for i in range(len(items) - 1, 0, -1):
            j = int(self.uniform() * (i + 1))
            items[i], items[j] = items[j], items[i]
