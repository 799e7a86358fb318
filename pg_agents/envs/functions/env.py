"""The Gymnasium side of a user's functions."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents import checks
from pg_agents.envs.dynamics import CompiledEnv
from pg_agents.envs.functions.dynamics import FunctionDynamics
from pg_agents.envs.functions.layout import assemble
from pg_agents.envs.functions.rules import Rules
from pg_agents.jit.compiler import JIT_DISABLED
from pg_agents.jit.struct import compiled

_PARAMETERS = {"reset": ("rng",), "step": ("state", "action", "rng")}


class FunctionEnv(CompiledEnv):
    """An env made of plain functions, which Numba compiles into the training loop.

    The state is a vector of floats, whose length never changes. The functions, and the globals
    that they read, are fixed as they stand when the env is made, and compiled at the first reset.

    Args:
        reset: ``reset(rng)`` gives the first state. `rng` is the env's `np_random`.
        step: ``step(state, action, rng)`` gives ``(next_state, reward, terminated)``. A Discrete
            action is an integer, and any other is an array of int64 or float64. For a Tuple
            or a Dict, that is one vector of the parts in the space's order.
        max_episode_steps: Where an episode is truncated. By default, nowhere.
        observe: ``observe(state)`` gives the observation; by default it is the state. For a Tuple
            or a Dict, it gives a tuple of the parts in the space's order.
        action_masks: ``action_masks(state)`` gives a flag for each option, True if it is allowed.
        draw: ``draw(state)`` gives an RGB array. It is never compiled.
        compile: False runs the functions themselves as Python, for a debugger.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(
        self,
        reset: Callable[..., Any],
        step: Callable[..., Any],
        observation_space: gym.Space,
        action_space: gym.Space,
        max_episode_steps: int | None = None,
        *,
        observe: Callable[..., Any] | None = None,
        action_masks: Callable[..., Any] | None = None,
        draw: Callable[..., Any] | None = None,
        compile: bool = True,
        render_mode: str | None = None,
        render_fps: float = 30,
    ) -> None:
        optional = {"observe": observe, "action_masks": action_masks, "draw": draw}
        functions = {"reset": reset, "step": step}
        functions |= {name: one for name, one in optional.items() if one is not None}
        for name, function in functions.items():
            _check_parameters(name, function)
        compiles = checks.flag("compile", compile) and not JIT_DISABLED
        self.observation_space, self.action_space = observation_space, action_space
        # Named as in Gymnasium's TimeLimit, so that both are read in one way.
        limit = checks.optional(checks.whole(1))("max_episode_steps", max_episode_steps)
        self._max_episode_steps, self._elapsed_steps = limit, 0
        self._started = False
        self.metadata = {
            "render_modes": list(self.metadata["render_modes"]) if draw else [],
            "render_fps": checks.number(0, above=True)("render_fps", render_fps),
        }
        if render_mode == "rgb_array" and draw is None:
            render_mode = None  # SB3 asks every env for it, whether or not it will draw.
        rules = Rules(functions, observation_space, action_space, limit, compiles)
        super().__init__(FunctionDynamics(rules), render_mode)

    @functools.cached_property
    def _advance(self) -> Any:
        advance = self.dynamics.advance
        return compiled(advance) if self.dynamics.compiles else advance

    def attach_generator(self) -> None:
        if not self.dynamics.is_linked_to(self._np_random):
            self.dynamics.link(self.np_random)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        result = super().reset(seed=seed, options=options)
        self._started, self._elapsed_steps = True, 0
        return result

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        dynamics, limit = self._running("step"), self._max_episode_steps
        space: Any = self.action_space
        usual = dynamics.rules.discrete and type(action) in (int, np.int64)
        valid = usual and space.start <= action < space.start + space.n  # A quick check first.
        dynamics.action[:] = action if valid else dynamics.rules.action_vector(action)
        observation = self._run(reset=False)
        self._elapsed_steps += 1
        truncated = limit is not None and self._elapsed_steps >= limit
        return observation, dynamics.reward, dynamics.terminated, truncated, {}

    def _observation(self) -> Any:
        return assemble(self.observation_space, self.dynamics.observation)

    def _running(self, need: str) -> FunctionDynamics:
        if not self._started:
            raise gym.error.ResetNeeded(f"call reset() before {need}")
        return self.dynamics

    @property
    def state(self) -> np.ndarray | None:
        """A copy of the state, or None before the first reset. Assign to it to go elsewhere."""
        return self.dynamics.state.copy() if self._started else None

    @state.setter
    def state(self, value: Any) -> None:
        dynamics = self._running("assigning the state")
        dynamics.row[:] = dynamics.rules.enter(value)
        dynamics.accept_row()

    @property
    def action_masks(self) -> Callable[[], np.ndarray]:
        """``action_masks()`` gives the present flags. Without masks, there is no such attribute."""
        if not len(self.dynamics.mask):
            raise AttributeError("this FunctionEnv was made without action_masks")
        return self._action_masks

    def _action_masks(self) -> np.ndarray:
        return self._running("action_masks").mask.astype(np.bool_)

    def draw(self) -> np.ndarray:
        draw = self.dynamics.rules.draw
        if draw is None:
            raise ValueError("this FunctionEnv cannot be drawn: it was made without draw")
        picture = np.asarray(draw(self.dynamics.state.copy()))
        if picture.ndim != 3 or picture.shape[2] != 3 or picture.dtype.kind not in "iu":
            raise ValueError(
                "draw should return whole numbers from 0 to 255, of shape (height, width, 3), "
                f"not {picture.dtype} of shape {picture.shape}"
            )
        return picture.astype(np.uint8)

    def render(self) -> Any:
        if not len(self.dynamics.state):
            self._running("render")
        return super().render()


def _check_parameters(name: str, function: Any) -> None:
    parameters = _PARAMETERS.get(name, ("state",))
    try:
        inspect.signature(function).bind(*parameters)
    except ValueError:  # A function written in C need not have a signature.
        pass
    except TypeError:
        raise TypeError(
            f"{name} should be a function of ({', '.join(parameters)}), not {function!r:.100}"
        ) from None
