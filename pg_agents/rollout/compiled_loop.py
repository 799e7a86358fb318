"""The whole loop in compiled code, for our own environments."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from pg_agents.envs.dynamics import CompiledEnv, Dynamics
from pg_agents.jit.struct import Struct
from pg_agents.rollout.actor import EXPLORE
from pg_agents.rollout.learner import UPDATE_DUE, Learner
from pg_agents.rollout.wrapping import is_time_limit, layers, time_limits

_NO_LIMIT = 2**62
_CHECKERS = OrderEnforcing, PassiveEnvChecker


def _runs_compiled(env: Any) -> bool:
    """Whether skipping Python's `step` changes nothing: only ``gym.make`` has touched the env."""
    *wrappers, core = layers(env)
    return (
        isinstance(core, CompiledEnv)
        and type(core).__module__.startswith("pg_agents.envs.")
        and core.render_mode != "human"
        and all(type(w) in _CHECKERS or is_time_limit(w) for w in wrappers)
        and not any(map(_is_patched, layers(env)))
    )


def _is_patched(env: Any) -> bool:
    return "step" in vars(env) or "reset" in vars(env)


def compiled_envs(env: Any) -> list[gym.Env] | None:
    """The envs to step in compiled code, or None where Python must step them."""
    plain_vector = type(env) is gym.vector.SyncVectorEnv and not _is_patched(env)
    envs = env.envs if plain_vector else [env]
    if all(map(_runs_compiled, envs)) and len({type(one.unwrapped) for one in envs}) == 1:
        return envs
    return None


class CompiledLoop(Struct):
    """Act, step, observe and update, with the same results as when Python steps the envs.

    Attributes:
        elapsed: The steps so far in each env's episode, which is truncated at its `limits`.
        stops_for_updates: Leave each update to the caller, who has something to do first.
    """

    learner: Learner
    dynamics: tuple[Dynamics, ...]
    elapsed: np.ndarray
    limits: np.ndarray
    stops_for_updates: bool

    def __init__(self, learner: Learner, envs: list[Any], stops_for_updates: bool) -> None:
        self.learner, self.stops_for_updates = learner, stops_for_updates
        self.dynamics = tuple(env.unwrapped.dynamics for env in envs)
        self.timers = [time_limits(env) for env in envs]
        self.elapsed, self.limits = np.zeros(len(envs), np.int64), np.full(len(envs), _NO_LIMIT)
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
        exchange = self.learner.algorithm.exchange
        if exchange.resets_next_step:
            env._autoreset_envs = exchange.terminated | exchange.truncated

    def run(self, steps: int) -> int:
        """Step every env `steps` times, or until there are flags for Python, which are returned."""
        for _ in range(steps):
            self.learner.algorithm.actor.act(len(self.dynamics), EXPLORE)
            for env in range(len(self.dynamics)):
                self._step(env)
            flags = self.learner.observe()
            if flags == UPDATE_DUE and not self.stops_for_updates:
                self.learner.update(False)
            elif flags:
                return flags
        return 0

    def _step(self, env: int) -> None:
        exchange, dynamics = self.learner.algorithm.exchange, self.dynamics[env]
        if not exchange.live[env]:
            exchange.terminated[env] = exchange.truncated[env] = False
            self._reset(env, exchange.next_obs)
            return
        dynamics.action[0] = np.float32(exchange.env_actions[env, 0])  # As Python would pass it.
        dynamics.step()
        self.elapsed[env] += 1
        self._copy_observation(env, exchange.next_obs)
        exchange.rewards[env], exchange.terminated[env] = dynamics.reward, dynamics.terminated
        exchange.truncated[env] = self.elapsed[env] >= self.limits[env]
        if exchange.ended(env) and not exchange.resets_next_step:
            self._reset(env, exchange.obs)

    def _reset(self, env: int, rows: np.ndarray) -> None:
        self.dynamics[env].reset()
        self.elapsed[env] = 0
        self._copy_observation(env, rows)

    def _copy_observation(self, env: int, rows: np.ndarray) -> None:
        for k in range(rows.shape[1]):
            rows[env, k] = self.dynamics[env].observation[k]
