"""The task's own returns, whatever an agent's wrappers do to the rewards."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from pg_agents.sources.compiled_envs import compiled_envs
from pg_agents.sources.source import TASK_EPISODE
from pg_agents.sources.wrapping import is_single_env, is_vec_env, layers, single_envs


def with_raw_returns(env: Any, task: gym.Env) -> Any:
    """`env`, or a wrapper around it, with the task's returns in ``info[TASK_EPISODE]``."""
    if env is task or compiled_envs(env):
        return env  # Nothing changes them, and a wrapper would cost the compiled loop.
    if is_single_env(env):
        return RawReturns(env, task)
    *wrappers, core = layers(env)
    if in_reach := single_envs(env):
        in_reach[:] = [RawReturns(one, task) for one in in_reach]
    elif wrappers and is_vec_env(env):
        from pg_agents.analysis.raw_vec_returns import VecTally  # Late, because it imports SB3.

        wrappers[-1].venv = VecTally(core)
    elif wrappers:
        wrappers[-1].env = _VectorTally(core, stats_key=TASK_EPISODE)
    return env


class _VectorTally(RecordEpisodeStatistics):
    """Reports each episode of envs in other processes, unless their monitors do."""

    def step(self, actions: Any) -> Any:
        result: Any = super().step(actions)
        if "episode" in (infos := result[4]).get("final_info", infos):
            infos.pop(TASK_EPISODE, None)
        return result


class _Tally(gym.Wrapper):
    def reset(self, **options: Any) -> Any:
        self.total, self.length = np.float64(0), 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        self.total, self.length = self.total + result[1], self.length + 1
        return result


class RawReturns(gym.Wrapper):
    """Reports each return from below any wrappers that change the rewards.

    Args:
        task: A copy of the env as ``gym.make`` gives it. Its wrappers are part of the task.
    """

    def __init__(self, env: gym.Env, task: gym.Env) -> None:
        own = {type(layer) for layer in layers(task)}
        added = [layer for layer in layers(env)[:-1] if type(layer) not in own]
        if added:
            self.tally = added[-1].env = _Tally(added[-1].env)
        else:
            self.tally = env = _Tally(env)
        super().__init__(env)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            report = {"r": np.asarray(self.tally.total).item(), "l": self.tally.length}
            info = {**info, TASK_EPISODE: report}
        return observation, reward, terminated, truncated, info
