"""Environments whose dynamics are compiled, so that the whole training loop can be."""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.core.random import Random
from pg_agents.core.struct import Struct, compiled


class Dynamics(Struct):
    """An environment's rules, written once for the Gymnasium class and for the compiled loop.

    `reset` and `step` leave their results in the fields. A subclass's own fields are numbers.

    Attributes:
        action: What `step` carries out. A discrete action is its only entry.
        observation: A discrete observation is its only entry.
    """

    random: Random
    state: np.ndarray
    action: np.ndarray
    observation: np.ndarray
    reward: float
    terminated: bool

    def __init__(self, state_size: int, observation_size: int) -> None:
        self.random = Random(np.random.default_rng())
        self.state, self.action = np.zeros(state_size), np.zeros(1)
        self.observation = np.zeros(observation_size, np.float32)

    def reset(self) -> None:
        raise NotImplementedError

    def step(self) -> None:
        raise NotImplementedError

    def advance(self, reset: bool) -> None:
        """One entry point for both, which halves the wait for the compiler."""
        if reset:
            self.reset()
        else:
            self.step()


def parameter(name: str) -> Any:
    """An attribute of an env that lives in its dynamics, so that both loops see any change."""
    return property(
        lambda env: getattr(env.dynamics, name),
        lambda env, value: setattr(env.dynamics, name, value),
    )


class CompiledEnv(gym.Env):
    """The Gymnasium side of a `Dynamics`."""

    dynamics: Dynamics

    @functools.cached_property
    def _advance(self) -> Any:
        return compiled(self.dynamics.advance, bool)

    def attach_generator(self) -> None:
        """Have the dynamics draw from `np_random`, which seeding replaces."""
        if self.dynamics.random.generator is not self.np_random:
            self.dynamics.random.use(self.np_random)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        gym.Env.reset(self, seed=seed)
        return self._run(reset=True), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        dynamics, space = self.dynamics, self.action_space
        if isinstance(space, gym.spaces.Discrete):
            usual = type(action) in (int, np.int64) and 0 <= action < space.n
            if not (usual or space.contains(action)):
                raise ValueError(f"the action {action!r} is not in {space}")
            dynamics.action[0] = action
        elif np.shape(action) == space.shape:
            dynamics.action[0] = action[0]
        else:
            raise ValueError(f"the action {action!r} does not have the shape {space.shape}")
        return self._run(reset=False), dynamics.reward, dynamics.terminated, False, {}

    def _run(self, reset: bool) -> Any:
        self.attach_generator()
        self._advance(reset)
        if self.render_mode == "human":
            self.render()
        observation = self.dynamics.observation
        discrete = isinstance(self.observation_space, gym.spaces.Discrete)
        return int(observation[0]) if discrete else observation.copy()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_advance"}
