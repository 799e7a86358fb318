"""Random play as Python, which a new env's machine code must match before it is used."""

import copy
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pg_agents.envs.functions.generators import addresses_of
from pg_agents.envs.functions.layout import within
from pg_agents.envs.functions.rules import Rules

STEPS, SECONDS = 300, 2.0  # It ends at whichever comes first.


class Move(NamedTuple):
    """A reset or a step, the generator as it stood before, and the row or the error that came."""

    reset: bool
    state: np.ndarray
    action: np.ndarray
    rng: np.random.Generator
    outcome: np.ndarray | Exception


def _moves(rules: Rules) -> Iterator[Move]:
    layout, rng, space = rules.layout, np.random.default_rng(0), copy.deepcopy(rules.actions.space)
    space.seed(0)
    row, elapsed, deadline = np.zeros(layout.mask), None, time.monotonic() + SECONDS
    for _ in range(STEPS):
        state, mask = row[: layout.state], row[layout.observation :].astype(np.int8)
        masked = rules.discrete and rules.mask_size
        action = rules.action_vector(space.sample(mask) if masked else space.sample())
        reset, before = elapsed is None, copy.deepcopy(rng)
        try:
            with np.errstate(all="ignore"):
                outcome = row = rules.reset(rng) if reset else rules.step(state, action, rng)
            elapsed = 0 if elapsed is None else elapsed + 1
        except Exception as error:
            outcome, elapsed = error, None  # type: ignore[assignment]
        yield Move(reset, state, action, before, outcome)
        if row[layout.reward] or elapsed == rules.max_episode_steps:
            elapsed = None
        if time.monotonic() > deadline:
            return


def first_error(rules: Rules) -> Exception | None:
    outcomes = (move.outcome for move in _moves(rules))
    return next((one for one in outcomes if isinstance(one, Exception)), None)


def first_difference(rules: Rules, machine_code: Any) -> str:
    """A move whose compiled result is valid but is not Python's, in words. Empty if there is none.

    Both sides start each move from Python's state, so rounding does not build up.
    """
    for reset, state, action, rng, expected in _moves(rules):
        row = np.zeros(rules.layout.mask)
        arrays = state.copy(), action.copy(), addresses_of(rng), row
        pointers = zip(arrays, machine_code.ctypes.argtypes[1:], strict=True)
        filled = machine_code.ctypes(reset, *(a.ctypes.data_as(kind) for a, kind in pointers))
        if not (filled and within(row, rules.limits)):
            continue  # Python would take this step anyway.
        if isinstance(expected, Exception):
            difference = f"raises {expected!r:.200} as Python, but not when compiled"
        elif np.allclose(row, expected, rtol=1e-4, atol=1e-5):
            continue
        else:
            k = np.argmax(abs(row - expected))
            difference = f"gives {expected[k]:g} as Python, but {row[k]:g} when compiled"
        return f"{'reset' if reset else f'a step from {state}'} {difference}"
    return ""
