"""Our own environments, stepped without leaving compiled code."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.envs.dynamics import CompiledEnv, Dynamics
from pg_agents.jit.struct import Struct
from pg_agents.sources.source import Source
from pg_agents.sources.step_buffer import NO_LIMIT, StepBuffer, Stepper
from pg_agents.sources.wrapping import Role, layers, role_of, time_limits
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Observations
from pg_agents.spaces.trees import leaves_of


def _runs_compiled(env: Any) -> bool:
    """Whether skipping Python's `step` changes nothing: only ``gym.make`` has touched the env."""
    *wrappers, core = layers(env)
    return (
        isinstance(core, CompiledEnv)
        and type(core).__module__.startswith("pg_agents.envs.")
        and core.render_mode != "human"
        and getattr(core.dynamics, "compiles", True)
        and not _has_float16(core)
        and all(role_of(type(one)) in (Role.CHECKS, Role.LIMITS_TIME) for one in wrappers)
        and not any(map(_is_patched, layers(env)))
    )


def _has_float16(env: Any) -> bool:
    """Kernels cannot round to float16, so Python must step such an env."""
    both = gym.spaces.Tuple([env.observation_space, env.action_space])
    return any(space.dtype == np.float16 for _, space in leaves_of(both, "observation"))


def _is_patched(env: Any) -> bool:
    return "step" in vars(env) or "reset" in vars(env)


def compiled_envs(env: Any, masks: int = 0) -> list[gym.Env] | None:
    """The envs to step in compiled code, or None where Python must step them.

    Args:
        masks: How many flags the agent needs in a mask, if it uses them.
    """
    plain_vector = type(env) is gym.vector.SyncVectorEnv and not _is_patched(env)
    envs = env.envs if plain_vector else [env]
    if not all(map(_runs_compiled, envs)):
        return None
    if masks and any(len(one.unwrapped.dynamics.mask) != masks for one in envs):
        return None
    alike = len({one.unwrapped.dynamics.observation.dtype for one in envs}) == 1
    return envs if alike else None


def compiled_stepper(source: Source, buffer: StepBuffer) -> "CompiledEnvs | None":
    envs = compiled_envs(source.env, source.observations.layout.masks)
    return CompiledEnvs(buffer, envs, source.observations, source.actions) if envs else None


class Columns(Struct):
    """How the values of an env's observation or action relate to a row of the step buffer.

    Attributes:
        places: The column of each value. An agent may hold a Dict's parts in an order of its own.
        single: Which values Python would round to float32, and which to `whole` numbers.
    """

    places: np.ndarray
    single: np.ndarray
    whole: np.ndarray

    def __init__(self, space: gym.Space, kind: str, leaves: Iterable[Any]) -> None:
        found = {path: np.r_[columns] for path, _, columns in leaves}
        parts = [(found[path], part.dtype) for path, part in leaves_of(space, kind)]
        self.places = np.concatenate([places for places, _ in parts])
        self.single = np.concatenate([np.full(len(at), one == np.float32) for at, one in parts])
        self.whole = np.concatenate([np.full(len(at), one.kind != "f") for at, one in parts])

    def as_python_passes(self, value: float, k: int) -> float:
        if self.single[k]:
            return np.float64(np.float32(value))
        return np.rint(value) if self.whole[k] else np.float64(value)


class CompiledEnvs(Stepper):
    """Steps the envs' dynamics in compiled code, with the same results as their `step` gives.

    Attributes:
        elapsed: The steps so far in each env's episode, which is truncated at its `limits`.
    """

    buffer: StepBuffer
    dynamics: tuple[Dynamics, ...]
    elapsed: np.ndarray
    limits: np.ndarray
    observed: Columns
    chosen: Columns
    n_masks: int

    def __init__(
        self, buffer: StepBuffer, envs: list[Any], observations: Observations, actions: Actions
    ) -> None:
        self.buffer, self.dynamics = buffer, tuple(env.unwrapped.dynamics for env in envs)
        first, self.n_masks = envs[0], observations.layout.masks
        self.observed = Columns(first.observation_space, "observation", observations.leaves)
        self.chosen = Columns(first.action_space, "action", actions.leaves)
        self.timers = [time_limits(env) for env in envs]
        self.elapsed, self.limits = np.zeros(len(envs), np.int64), np.full(len(envs), NO_LIMIT)
        for index, env in enumerate(envs):
            env.unwrapped.attach_generator()
            for timer in self.timers[index]:
                self.elapsed[index] = timer._elapsed_steps or 0
                self.limits[index] = min(self.limits[index], timer._max_episode_steps)

    def update_wrappers(self, env: Any) -> None:
        """Tell the wrappers that were skipped how far their episodes have got."""
        for timers, elapsed in zip(self.timers, self.elapsed.tolist(), strict=True):
            for timer in timers:
                timer._elapsed_steps = elapsed
        if self.buffer.resets_next_step:
            env._autoreset_envs = self.buffer.terminated | self.buffer.truncated

    def step(self) -> None:
        buffer = self.buffer
        for env in range(len(self.dynamics)):
            dynamics = self.dynamics[env]
            for k in range(len(dynamics.action)):
                value = buffer.env_actions[env, self.chosen.places[k]]
                dynamics.action[k] = self.chosen.as_python_passes(value, k)
            self._advance(env, not buffer.live[env], buffer.next_obs)
            buffer.rewards[env] = dynamics.reward if buffer.live[env] else 0.0
            buffer.terminated[env] = dynamics.terminated & buffer.live[env]
            buffer.truncated[env] = self.elapsed[env] >= self.limits[env]
            if buffer.ended(env) & (not buffer.resets_next_step):
                self._advance(env, buffer.live[env], buffer.obs)

    def _advance(self, env: int, reset: bool, rows: np.ndarray) -> None:
        self.dynamics[env].advance(reset)
        self.elapsed[env] = 0 if reset else self.elapsed[env] + 1
        observed, observation = self.observed, self.dynamics[env].observation
        for k in range(len(observation)):
            rows[env, observed.places[k]] = observed.as_python_passes(observation[k], k)
        if self.n_masks > 0:
            mask, allowed = self.dynamics[env].mask, 0
            for k in range(self.n_masks):
                allowed += mask[k]
            unused = allowed == 0 and self.elapsed[env] >= self.limits[env]
            for k in range(self.n_masks):
                rows[env, len(observation) + k] = 1 if unused else mask[k]
