"""The `Dynamics` of every `FunctionEnv`. It calls the user's code by its address, so it is
compiled once for them all."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from pg_agents.envs.dynamics import Dynamics
from pg_agents.envs.functions import generators, machine_code
from pg_agents.envs.functions.rules import Rules
from pg_agents.errors import LARGEST_INPUT
from pg_agents.jit.compiler import kernel, primitive
from pg_agents.jit.struct import compiled, in_python
from pg_agents.jit.views import open_view

MAX_RETRIES = 1_000_000


@primitive(lambda address, restart, arrays: 0)
def _call(typing_context: Any, address: Any, restart: Any, arrays: Any) -> Any:
    """Call a C function with a whole number, and then the address of each array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, restart, views = arguments
        parts = (builder.extract_value(views, k) for k in range(len(arrays)))
        given = [restart, *(open_view(builder, view)[0] for view in parts)]
        function = ir.FunctionType(address.type, [one.type for one in given])
        return builder.call(builder.inttoptr(address, function.as_pointer()), given)

    return types.int64(types.int64, types.int64, arrays), generate


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(target)):
        target[k] = source[k]


class FunctionDynamics(Dynamics):
    """A step that fails changes nothing but the generator.

    Attributes:
        code: The address of the functions' machine code, or 0 to run them as Python.
        given_state: Like `given_action`, a copy that the functions may change.
        row: The results, as `Layout` orders them, before they are accepted.
    """

    code: int
    given_state: np.ndarray
    given_action: np.ndarray
    row: np.ndarray
    limits: np.ndarray
    generator_addresses: np.ndarray

    def __init__(self, rules: Rules) -> None:
        super().__init__(0, 0, rules.actions.width, rules.mask_size)
        self.rules, self.compiles = rules, rules.compiles
        self.observation = np.zeros(rules.observation_limits.shape[1])  # A space may be float64.
        self.given_action = self.action.copy()

    def __getstate__(self) -> dict[str, Any]:
        """Addresses mean nothing in a copy, which links itself again."""
        state = super().__getstate__().items()
        return {name: one for name, one in state if not name.startswith(("code", "generator"))}

    def link(self, generator: np.random.Generator) -> None:
        """Get ready to draw from `generator`. The first call compiles."""
        if not len(self.state):
            self.rules.measure(generator)
            layout, self.limits = self.rules.layout, self.rules.limits.copy()
            self.state, self.given_state = np.zeros((2, layout.state))
            self.row = np.zeros(layout.mask)
        if self.compiles and not self.is_linked_to(self.random.generator):
            self.code = machine_code.address_of(self.rules)
        self.random.use(generator)
        self.generator_addresses = generators.addresses_of(generator)

    def is_linked_to(self, generator: np.random.Generator | None) -> bool:
        return self.random.generator is generator and "generator_addresses" in vars(self)

    def advance(self, reset: bool) -> None:
        if not (self.code != 0 and self.fill_row(reset)):
            self.fill_row_in_python(reset)
        self.accept_row()

    def fill_row(self, reset: bool) -> bool:
        """Run the machine code, and say whether it gave a valid row."""
        _copy(self.state, self.given_state)
        _copy(self.action, self.given_action)
        arrays = self.given_state, self.given_action, self.generator_addresses, self.row
        return _call(self.code, reset, arrays) != 0 and self._row_is_valid()

    def _row_is_valid(self) -> bool:
        row, limits, valid = self.row, self.limits, True
        first = len(self.state) + 2  # Of the observation, which is free after a termination.
        last = first + len(self.observation) * (row[first - 1] == 1.0)
        for k in range(len(row)):
            if first <= k < last:
                valid &= abs(row[k]) <= LARGEST_INPUT
            else:
                valid &= (limits[0, k] <= row[k]) & (row[k] <= limits[1, k])
                valid &= (limits[2, k] == 0.0) | (row[k] == np.floor(row[k]))
        return valid

    @in_python
    def fill_row_in_python(self, reset: bool) -> None:
        rules, rng = self.rules, self.random.generator
        if self.code:
            self._draw_until_failure(reset)
        self.row[:] = rules.reset(rng) if reset else rules.step(self.state, self.action, rng)

    def _draw_until_failure(self, reset: bool) -> None:
        """Move the generator to numbers with which the machine code fails again.

        Those of the first failure are spent, and any others might hide a rare mistake.
        """
        fill_row, bits = compiled(self.fill_row), self.random.generator.bit_generator
        for _ in range(MAX_RETRIES):
            before = bits.state
            if not fill_row(reset):
                bits.state = before
                return
        raise RuntimeError(
            f"the compiled env failed at the state {self.state}, with random numbers too rare to "
            "find again. For the traceback, run with compile=False and the same seed"
        )

    def accept_row(self) -> None:
        row, size = self.row, len(self.state)
        _copy(row, self.state)
        self.reward, self.terminated = row[size], row[size + 1] != 0.0
        _copy(row[size + 2 :], self.observation)
        _copy(row[size + 2 + len(self.observation) :], self.mask)
