"""Our own environments, stepped without leaving compiled code."""

from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.envs.dynamics import CompiledEnv, Dynamics
from pg_agents.rollout.exchange import Exchange
from pg_agents.rollout.loop import NO_LIMIT, Stepper
from pg_agents.rollout.observations import Observations
from pg_agents.rollout.source import Source
from pg_agents.rollout.wrapping import Role, layers, role_of, time_limits


def _runs_compiled(env: Any) -> bool:
    """Whether skipping Python's `step` changes nothing: only ``gym.make`` has touched the env."""
    *wrappers, core = layers(env)
    return (
        isinstance(core, CompiledEnv)
        and type(core).__module__.startswith("pg_agents.envs.")
        and core.render_mode != "human"
        and getattr(core.dynamics, "compiles", True)
        and _suits_kernels(core.observation_space)
        and _suits_kernels(core.action_space)
        and all(role_of(type(one)) in (Role.CHECKS, Role.LIMITS_TIME) for one in wrappers)
        and not any(map(_is_patched, layers(env)))
    )


def _suits_kernels(space: Any) -> bool:
    """Kernels have no float16, and an agent may hold a Dict's parts in an order of its own."""
    if isinstance(space, gym.spaces.Tuple):
        return all(map(_suits_kernels, space))
    return not isinstance(space, gym.spaces.Dict) and space.dtype != np.float16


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


def _timers(env: Any) -> list[Any]:
    """The wrappers that limit its episodes, and the env itself if it has a limit of its own."""
    core = env.unwrapped
    return time_limits(env) + [core] * bool(vars(core).get("_max_episode_steps"))


def compiled_stepper(source: Source, exchange: Exchange) -> "CompiledEnvs | None":
    envs = compiled_envs(source.env, source.observations.layout.masks)
    return CompiledEnvs(exchange, envs, source.observations) if envs else None


class CompiledEnvs(Stepper):
    """Gives the same results as when Python steps the envs.

    Attributes:
        elapsed: The steps so far in each env's episode, which is truncated at its `limits`.
        columns: Where each of the dynamics' observed values goes in a row of the exchange.
        single: Which columns Python would round to float32. `single_actions` says so of actions.
        whole_actions: Python would round the actions to whole numbers.
    """

    exchange: Exchange
    dynamics: tuple[Dynamics, ...]
    elapsed: np.ndarray
    limits: np.ndarray
    columns: np.ndarray
    single: np.ndarray
    n_masks: int
    single_actions: bool
    whole_actions: bool

    def __init__(self, exchange: Exchange, envs: list[Any], observations: Observations) -> None:
        self.exchange, self.dynamics = exchange, tuple(env.unwrapped.dynamics for env in envs)
        leaves, self.n_masks = observations.leaves, observations.layout.masks
        self.columns = np.concatenate([np.r_[leaf.columns] for leaf in leaves])
        self.single = np.zeros(len(self.columns), np.bool_)
        for leaf in leaves:
            self.single[leaf.columns] = leaf.space.dtype == np.float32
        actions = envs[0].action_space
        self.single_actions = actions.dtype == np.float32
        self.whole_actions = actions.dtype.kind != "f"
        self.timers = [_timers(env) for env in envs]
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
        if self.exchange.resets_next_step:
            env._autoreset_envs = self.exchange.terminated | self.exchange.truncated

    def step(self) -> None:
        exchange = self.exchange
        for env in range(len(self.dynamics)):
            dynamics = self.dynamics[env]
            for k in range(len(dynamics.action)):
                dynamics.action[k] = self._as_python_passes(exchange.env_actions[env, k])
            self._advance(env, not exchange.live[env], exchange.next_obs)
            exchange.rewards[env] = dynamics.reward if exchange.live[env] else 0.0
            exchange.terminated[env] = dynamics.terminated & exchange.live[env]
            exchange.truncated[env] = self.elapsed[env] >= self.limits[env]
            if exchange.ended(env) & (not exchange.resets_next_step):
                self._advance(env, exchange.live[env], exchange.obs)

    def _as_python_passes(self, action: float) -> float:
        if self.single_actions:
            return np.float64(np.float32(action))
        return np.rint(action) if self.whole_actions else action

    def _advance(self, env: int, reset: bool, rows: np.ndarray) -> None:
        self.dynamics[env].advance(reset)
        self.elapsed[env] = 0 if reset else self.elapsed[env] + 1
        for k in range(len(self.columns)):
            value, column = self.dynamics[env].observation[k], self.columns[k]
            rows[env, column] = np.float32(value) if self.single[column] else value
        if self.n_masks > 0:
            mask, allowed = self.dynamics[env].mask, 0
            for k in range(self.n_masks):
                allowed += mask[k]
            unused = allowed == 0 and self.elapsed[env] >= self.limits[env]
            for k in range(self.n_masks):
                rows[env, len(self.columns) + k] = 1 if unused else mask[k]
