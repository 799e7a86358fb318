"""Environments whose dynamics are compiled, so that the whole training loop can be."""

import functools
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.envs.window import Screen
from pg_agents.jit.random import Random
from pg_agents.jit.struct import Struct, compiled, virtual


class Dynamics(Struct):
    """An environment's rules, written once for the Gymnasium class and for the compiled loop.

    `reset` and `step` leave their results in the fields.

    Attributes:
        action: What `step` carries out. A discrete action is its only entry.
        observation: A discrete observation is its only entry.
        mask: Which options of the action are allowed, in sb3-contrib's layout. Empty if the env
            has no masks.
    """

    random: Random
    state: np.ndarray
    action: np.ndarray
    observation: np.ndarray
    mask: np.ndarray
    reward: float
    terminated: bool

    def __init__(
        self, state_size: int, observation_size: int, action_size: int = 1, mask_size: int = 0
    ) -> None:
        self.random = Random(np.random.default_rng())
        self.state, self.action = np.zeros(state_size), np.zeros(action_size)
        self.observation = np.zeros(observation_size, np.float32)
        self.mask = np.ones(mask_size, np.uint8)

    def reset(self) -> None:
        raise NotImplementedError

    def step(self) -> None:
        raise NotImplementedError

    @virtual
    def advance(self, reset: bool) -> None:
        """The one entry point for both, which Python and the compiled loop share."""
        if reset:
            self.reset()
        else:
            self.step()

    def uniform(self, low: float, high: float) -> float:
        """The same number as ``np_random.uniform(low, high)``."""
        return low + (high - low) * self.random.uniform()


def parameter(
    name: str,
    encode: Callable[[Any], Any] = lambda value: value,
    decode: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """An attribute of an env that lives in its dynamics, so that both loops see any change.

    Args:
        name: The field of the dynamics.
        encode: From what users assign to what the field holds; `decode` is the way back.
    """
    return property(
        lambda env: decode(getattr(env.dynamics, name)),
        lambda env, value: setattr(env.dynamics, name, encode(value)),
    )


class CompiledEnv(gym.Env):
    """The Gymnasium side of a `Dynamics`. A subclass gives the spaces and `draw`."""

    def __init__(self, dynamics: Dynamics, render_mode: str | None) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(
                f"render_mode should be None or one of {self.metadata['render_modes']}, "
                f"not {render_mode!r}"
            )
        self.dynamics: Any = dynamics
        self.render_mode = render_mode

    @functools.cached_property
    def _advance(self) -> Any:
        return compiled(self.dynamics.advance)

    @functools.cached_property
    def _window(self) -> Screen:
        return Screen(self.spec.id if self.spec else type(self).__name__)

    def attach_generator(self) -> None:
        """Have the dynamics draw from `np_random`, which seeding replaces."""
        if self.dynamics.random.generator is not self._np_random:
            self.dynamics.random.use(self.np_random)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ValueError(f"{type(self).__name__}.reset takes no options, not {options!r:.100}")
        gym.Env.reset(self, seed=seed)
        return self._run(reset=True), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        dynamics, space = self.dynamics, self.action_space
        if type(space) is gym.spaces.Discrete:
            usual = type(action) in (int, np.int64) and 0 <= action < space.n
            if not (usual or space.contains(action)):
                raise ValueError(f"the action {action!r} is not in {space}")
            dynamics.action[0] = action
        elif np.shape(action) == space.shape:
            if not all(map(math.isfinite, action)):
                raise ValueError(f"the action {action!r} is not finite")
            dynamics.action[:] = action
        else:
            raise ValueError(f"the action {action!r} does not have the shape {space.shape}")
        return self._run(reset=False), dynamics.reward, dynamics.terminated, False, {}

    def _run(self, reset: bool) -> Any:
        self.attach_generator()
        self._advance(reset)
        if self.render_mode == "human":
            self.render()
        return self._observation()

    def _observation(self) -> Any:
        observation = self.dynamics.observation
        discrete = type(self.observation_space) is gym.spaces.Discrete
        return int(observation[0]) if discrete else observation.copy()

    def draw(self) -> np.ndarray:
        """The present state as an RGB image."""
        raise NotImplementedError

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return self.draw()
        if self.render_mode == "human":
            self._window.show(self.draw(), self.metadata["render_fps"])
        else:
            gym.logger.warn('render() needs gym.make(..., render_mode="rgb_array") or "human"')
        return None

    def close(self) -> None:
        """Close this env's window. pygame itself stays up, for whoever else is using it."""
        if "_window" in vars(self):
            vars(self).pop("_window").close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in vars(self).keys() - {"_advance", "_window"}}
