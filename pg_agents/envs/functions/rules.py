"""A user's functions run as Python, with every result checked.

This is all of ``compile=False``. Python also takes any step that compiled code fails to take.
"""

import copy
import itertools
import math
import pickle
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.envs.functions.frozen import Frozen, pickled
from pg_agents.envs.functions.layout import Layout, limits_of, within
from pg_agents.errors import LARGEST_INPUT
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.trees import leaves_of

STEP_RESULT = "(next_state, reward, terminated)"
_FINITE, _FLAG = (-np.finfo(float).max, np.finfo(float).max, 0), (0, 1, 1)


class _Refused(Exception):
    """What is wrong with a function's result."""


class Rules:
    """The functions, by the names of `FunctionEnv`'s arguments, and the spaces.

    Attributes:
        action_shape: Of the array that `step` gets. A Tuple or a Dict arrives as one vector.
        layout: Where each result lies in a row. It is set by `measure`, as is `limits`.
        limits: What each number of a row may be, in the form that `limits_of` gives.
    """

    def __init__(
        self,
        functions: dict[str, Any],
        observation_space: gym.Space,
        action_space: gym.Space,
        max_episode_steps: int | None,
        compiles: bool,
    ) -> None:
        self.draw = functions.pop("draw", None)  # It is never compiled.
        self.functions = Frozen(functions).functions if compiles else functions
        self.max_episode_steps, self.compiles = max_episode_steps, compiles
        self.observation_space, self.actions = observation_space, Actions(action_space)
        self.observation_limits = limits_of(observation_space)
        self.mask_size = sum(self.actions.sizes or ()) if "action_masks" in functions else 0
        if "action_masks" in functions and not self.mask_size:
            raise ValueError(f"action_masks needs discrete actions, not {action_space}")
        self.discrete = isinstance(action_space, gym.spaces.Discrete)
        self.whole_actions = all(box.dtype.kind != "f" for box in self.actions.boxes)
        shape: Any = action_space.shape
        self.action_shape = (self.actions.width,) if self.actions.nested else shape

    def __getstate__(self) -> bytes:
        return pickled(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))
        if self.compiles:  # So that copies of an env share their tables.
            self.functions = Frozen(self.functions).functions

    def action_vector(self, action: Any) -> np.ndarray:
        """The action's numbers, checked, in the space's order."""
        row = self.actions.rows(action, None)[0]
        return np.concatenate([row[columns] for _, _, columns in self.actions.leaves], dtype=float)

    def measure(self, rng: np.random.Generator) -> None:
        """Try `reset` on a copy of the generator: only its result tells the state's length."""
        size = len(self._call("reset", _first_state, copy.deepcopy(rng)))
        observed = self.observation_limits.shape[1]
        if "observe" not in self.functions and size != observed:
            raise ValueError(
                f"reset returned a state of length {size}, but the observation space "
                f"{self.observation_space} needs {observed}. If the state is not the observation, "
                "pass observe="
            )
        self.layout = Layout(*itertools.accumulate([size, 1, 1, observed, self.mask_size]))
        before = [*[_FINITE] * size, (-LARGEST_INPUT, LARGEST_INPUT, 0), _FLAG]
        self.limits = np.column_stack([*before, self.observation_limits, *[_FLAG] * self.mask_size])
        self._call("reset", self._first_row, copy.deepcopy(rng))  # Compiled code checks no shapes.

    def reset(self, rng: np.random.Generator) -> np.ndarray:
        """A row of results."""
        return self._call("reset", self._first_row, rng)

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row of results, for the action as a vector of floats."""
        given: Any = action.astype(np.int64 if self.whole_actions else np.float64)
        given = given.item() if self.discrete else given.reshape(self.action_shape)
        return self._call("step", self._row_of_step, state, given, rng)

    def enter(self, state: Any) -> np.ndarray:
        """A row of results for a state that was assigned."""
        try:
            return self._first_row(state)
        except _Refused as refusal:
            raise ValueError(f"the env was given {refusal}") from None

    def _first_row(self, state: Any) -> np.ndarray:
        return self._row(state, 0.0, False)

    def _row_of_step(self, result: Any) -> np.ndarray:
        if not (isinstance(result, tuple) and len(result) == 3):
            raise _Refused(f"{result!r:.200}, but should return {STEP_RESULT}")
        return self._row(*result)

    def _row(self, state: Any, reward: Any, terminated: Any) -> np.ndarray:
        state = self._checked("state", state, "a state", "finite")
        reward = self._checked("reward", reward, "a reward", "finite in float32")
        ended = self._checked("terminated", terminated, "a value of terminated", "True or False")
        if "observe" in self.functions:
            observation = self._call("observe", lambda one: self._observed(one, ended), state)
        else:
            observation = self._observed(state, ended)
        mask = self._call("action_masks", self._mask, state) if self.mask_size else np.zeros(0)
        return np.concatenate([state, reward, ended, observation, mask])

    def _observed(self, observation: Any, terminated: np.ndarray) -> np.ndarray:
        space = self.observation_space
        _check_shapes(observation, space)
        # Nothing reads the observation after a termination, so it may lie outside the space.
        ended = bool(terminated[0])
        return self._checked("observation", observation, "an observation", f"in {space}", ended)

    def _mask(self, mask: Any) -> np.ndarray:
        return self._checked("mask", mask, "a mask", "made of True and False")

    def _checked(
        self, name: str, value: Any, noun: str, demand: str, any_finite: bool = False
    ) -> np.ndarray:
        values, limits = _numbers(value, noun), self.limits[:, self.layout.columns(name)]
        if len(values) != limits.shape[1]:
            raise _Refused(f"{noun} of length {len(values)}, not {limits.shape[1]}: {value!r:.200}")
        finite = bool((np.abs(values) <= LARGEST_INPUT).all())
        if not (within(values, limits) or (any_finite and finite)):
            demand = demand if np.isfinite(values).all() else "finite"
            raise _Refused(f"{noun} that is not {demand}: {value!r:.200}")
        return values

    def _call(self, name: str, check: Callable[[Any], np.ndarray], *arguments: Any) -> np.ndarray:
        """A function's checked result. It gets copies of arrays, which it may change."""
        copies = [one.copy() if isinstance(one, np.ndarray) else one for one in arguments]
        try:
            result = self.functions[name](*copies)
        except (IndexError, TypeError) as error:
            if "integer" in str(error):
                error.args = (f"{error}. The state holds floats: for an index, use int(...)",)
            raise
        try:
            return check(result)
        except _Refused as refusal:
            given = "".join(
                f"\nThe {role} was {np.array2string(np.asarray(one), threshold=20)}."
                for role, one in zip(("state", "action"), arguments, strict=False)
                if not isinstance(one, np.random.Generator)
            )
            raise ValueError(f"{name} returned {refusal}{given}") from None


def _check_shapes(value: Any, space: Any) -> None:
    """With the right count of numbers, parts may still be swapped, or an array transposed."""
    if space.shape is not None:
        if getattr(value, "ndim", 0) > 1 and value.shape != space.shape:
            raise _Refused(f"an observation of shape {value.shape}, for the space {space}")
    elif isinstance(value, tuple | list) and len(value) == len(space):
        parts = space.values() if isinstance(space, gym.spaces.Dict) else space
        for given, part in zip(value, parts, strict=True):
            _check_shapes(given, part)
            size = sum(math.prod(one.shape) for _, one in leaves_of(part, "observation"))
            if len(_numbers(given, "an observation")) != size:
                raise _Refused(
                    f"{given!r:.100} for the part {part}. The parts go in the order of {space}"
                )


def _first_state(state: Any) -> np.ndarray:
    values = _numbers(state, "a state")
    if getattr(state, "ndim", 1) > 1 or not len(values):
        raise _Refused(f"{state!r:.200}, but a state should be a vector of one or more floats")
    return values


def _numbers(value: Any, noun: str) -> np.ndarray:
    """A number, an array, or a tuple or list of them, as one vector."""
    if isinstance(value, tuple | list):
        return np.concatenate([[], *(_numbers(part, noun) for part in value)])
    if (array := np.asarray(value)).dtype.kind not in "biuf":
        hint = ". Return a tuple of its parts" if isinstance(value, dict) else ""
        raise _Refused(f"{noun} that is not made of numbers: {value!r:.200}{hint}")
    return array.astype(np.float64).ravel()
