"""A user's functions as one C function, compiled by Numba.

It takes whether to reset, and the addresses of the state, the action, the generator's words and
the row of results. It returns 1 if it has filled the row, and 0 if anything went wrong.
"""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Hashable
from typing import Any

import click
import numba
import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from pg_agents.envs.functions import rehearsal
from pg_agents.envs.functions.frozen import Jitted
from pg_agents.envs.functions.generators import GENERATOR, generator_at
from pg_agents.envs.functions.guards import WITHOUT_WRAPPERS
from pg_agents.envs.functions.rules import STEP_RESULT, Rules

_FLOATS, _VECTOR = types.CPointer(types.float64), types.float64[::1]
_SIGNATURE = types.int64(types.int64, _FLOATS, _FLOATS, types.CPointer(types.int64), _FLOATS)
_NUMBER = types.Boolean | types.Integer | types.Float

_compiled: dict[Hashable, Any] = {}  # Numba never frees machine code, so nothing is lost.


def address_of(rules: Rules) -> int:
    """0 if the code would not do what Python does. Envs with equal functions share the code."""
    jitted = Jitted(rules.functions)
    key = jitted.key, rules.layout, rules.discrete, rules.whole_actions, rules.action_shape
    if key not in _compiled:
        # What the functions print is hidden, since the user did not ask for the rehearsal's steps.
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
            _compile_each(jitted, rules)
            code = numba.cfunc(_SIGNATURE)(_joined(jitted.functions, rules))
            _compiled[key] = code, rehearsal.first_difference(rules, code)
    code, difference = _compiled[key]
    if difference:
        warnings.warn(
            f"this FunctionEnv runs as Python, which is slow, because {difference}. Draw only from "
            "rng, and avoid huge integers and negative powers of integers",
            stacklevel=6,
        )
    return 0 if difference else code.address


def _compile_each(jitted: Jitted, rules: Rules) -> None:
    """One at a time, so that an error is about the user's function and not about its caller."""
    element = types.int64 if rules.whole_actions else types.float64
    action = element if rules.discrete else types.Array(element, len(rules.action_shape), "C")
    arguments = {"reset": (GENERATOR,), "step": (_VECTOR, action, GENERATOR)}
    for name, function in jitted.functions.items():
        try:
            function.compile(arguments.get(name, (_VECTOR,)))
        except Exception as error:  # Not all of Numba's refusals are of its own classes.
            mistake = rehearsal.first_error(rules)
            reason = textwrap.shorten(click.unstyle(str(error)), 400)
            raise TypeError(
                f"Numba cannot compile {name}, and as Python it raises {mistake!r}"
                if mistake
                else f"Numba cannot compile {name}: {reason}\nRewrite it in the Python that Numba "
                "supports, with int(...) around an index that is a float, or pass compile=False"
            ) from mistake or error
        result = function.nopython_signatures[0].return_type
        parts = result if isinstance(result, types.BaseTuple) else ()
        if not _is_numbers(result) or (name == "step" and len(parts) != 3):
            wanted = STEP_RESULT if name == "step" else "numbers"
            raise ValueError(f"{name} should always return {wanted}, but returns {result}")


def _is_numbers(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return all(map(_is_numbers, kind.types))  # type: ignore[attr-defined]
    if isinstance(kind, types.Array | types.List):
        return _is_numbers(kind.dtype)
    return isinstance(kind, _NUMBER)


def _put(value: Any, row: Any, start: int, end: int) -> int:
    """Write the numbers in `value` from `start` on, but none past `end`. Returns where they end."""
    raise NotImplementedError


@overload(_put, strict=False, jit_options=WITHOUT_WRAPPERS)
def _put_for(value: Any, row: Any, start: Any, end: Any) -> Any:
    def number(value: Any, row: Any, start: int, end: int) -> int:
        if start < end:
            row[start] = value
        return start + 1

    def vector(value: Any, row: Any, start: int, end: int) -> int:
        for k in range(len(value) if start + len(value) <= end else 0):
            row[start + k] = value[k]
        return start + len(value)

    def array(value: Any, row: Any, start: int, end: int) -> int:
        return _put(value.ravel(), row, start, end)

    def alike(value: Any, row: Any, start: int, end: int) -> int:
        for part in value:
            start = _put(part, row, start, end)
        return start

    def unlike(value: Any, row: Any, start: int, end: int) -> int:
        return _put(value[1:], row, _put(value[0], row, start, end), end)

    if isinstance(value, _NUMBER):
        return number
    if isinstance(value, types.Array) and value.ndim != 1:
        return array
    if isinstance(value, types.Array | types.List | types.UniTuple | types.NamedUniTuple):
        return vector if isinstance(value.dtype, _NUMBER) else alike
    return unlike if len(value) else lambda value, row, start, end: start


@register_jitable
def _itself(state: np.ndarray) -> np.ndarray:
    return state


def _joined(functions: dict[str, Any], rules: Rules) -> Any:
    """The branches on what is fixed here are dropped before Numba looks at them."""
    reset, step = functions["reset"], functions["step"]
    observes, masks = "observe" in functions, "action_masks" in functions
    observe, action_masks = (functions.get(name, _itself) for name in ("observe", "action_masks"))
    state_end, reward_end, terminated_end, observation_end, mask_end = rules.layout
    discrete, whole, shape = rules.discrete, rules.whole_actions, rules.action_shape

    def advance(restart: int, given: Any, chosen: Any, generator: Any, row: Any) -> int:
        # Each function gets `state`, which it may change, and never the row's own copy.
        state, entered = numba.carray(given, state_end), numba.carray(row, state_end)
        rng: Any = generator_at(generator)  # type: ignore[call-arg]
        try:
            if restart:
                fits = _put(reset(rng), row, 0, state_end) == state_end
                row[state_end] = row[reward_end] = 0.0
            else:
                if discrete:
                    result = step(state, np.int64(chosen[0]), rng)
                elif whole:
                    result = step(state, numba.carray(chosen, shape).astype(np.int64), rng)
                else:
                    result = step(state, numba.carray(chosen, shape), rng)
                fits = _put(result[0], row, 0, state_end) == state_end
                fits &= _put(result[1], row, state_end, reward_end) == reward_end
                fits &= _put(result[2], row, reward_end, terminated_end) == terminated_end
            if observes:
                _put(entered, given, 0, state_end)
                end = _put(observe(state), row, terminated_end, observation_end)
                fits &= end == observation_end
            else:
                _put(entered, row, terminated_end, observation_end)
            if masks:
                _put(entered, given, 0, state_end)
                fits &= _put(action_masks(state), row, observation_end, mask_end) == mask_end
        except:  # noqa: E722  Python takes the step again, and raises it with its line.
            return 0
        return fits

    return advance
