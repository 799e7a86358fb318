"""Our own environments, stepped without leaving compiled code."""

from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.envs.dynamics import CompiledEnv, Dynamics
from pg_agents.rollout.exchange import Exchange
from pg_agents.rollout.loop import NO_LIMIT, Stepper
from pg_agents.rollout.wrapping import Role, layers, role_of, time_limits


def _runs_compiled(env: Any) -> bool:
    """Whether skipping Python's `step` changes nothing: only ``gym.make`` has touched the env."""
    *wrappers, core = layers(env)
    return (
        isinstance(core, CompiledEnv)
        and type(core).__module__.startswith("pg_agents.envs.")
        and core.render_mode != "human"
        and all(role_of(type(one)) in (Role.CHECKS, Role.LIMITS_TIME) for one in wrappers)
        and not any(map(_is_patched, layers(env)))
    )


def _is_patched(env: Any) -> bool:
    return "step" in vars(env) or "reset" in vars(env)


def compiled_envs(env: Any) -> list[gym.Env] | None:
    """The envs to step in compiled code, or None where Python must step them."""
    plain_vector = type(env) is gym.vector.SyncVectorEnv and not _is_patched(env)
    envs = env.envs if plain_vector else [env]
    return envs if all(map(_runs_compiled, envs)) else None


class CompiledEnvs(Stepper):
    """Gives the same results as when Python steps the envs.

    Attributes:
        elapsed: The steps so far in each env's episode, which is truncated at its `limits`.
    """

    exchange: Exchange
    dynamics: tuple[Dynamics, ...]
    elapsed: np.ndarray
    limits: np.ndarray

    def __init__(self, exchange: Exchange, envs: list[Any]) -> None:
        self.exchange, self.dynamics = exchange, tuple(env.unwrapped.dynamics for env in envs)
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
        if self.exchange.resets_next_step:
            env._autoreset_envs = self.exchange.terminated | self.exchange.truncated

    def step(self) -> None:
        exchange = self.exchange
        for env in range(len(self.dynamics)):
            dynamics = self.dynamics[env]
            dynamics.action[0] = np.float32(exchange.env_actions[env, 0])  # As Python passes it.
            self._advance(env, not exchange.live[env], exchange.next_obs)
            exchange.rewards[env] = dynamics.reward if exchange.live[env] else 0.0
            exchange.terminated[env] = dynamics.terminated & exchange.live[env]
            exchange.truncated[env] = self.elapsed[env] >= self.limits[env]
            if exchange.ended(env) & (not exchange.resets_next_step):
                self._advance(env, exchange.live[env], exchange.obs)

    def _advance(self, env: int, reset: bool, rows: np.ndarray) -> None:
        self.dynamics[env].advance(reset)
        self.elapsed[env] = 0 if reset else self.elapsed[env] + 1
        for k in range(rows.shape[1]):
            rows[env, k] = self.dynamics[env].observation[k]
