"""The task's own returns under the wrappers of an SB3 `VecEnv`. This module imports SB3."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper, VecMonitor

from pg_agents.sources.wrapping import layers


class _VecTally(VecEnvWrapper):
    """Goes beneath the other wrappers, and reports each episode that its env has not reported."""

    def reset(self) -> Any:
        self.totals, self.lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.totals += rewards
        self.lengths += 1
        for env in np.flatnonzero(dones):
            own = {"r": self.totals[env].item(), "l": self.lengths[env].item()}
            infos[env]["raw_episode"] = infos[env].setdefault("episode", own)
            self.totals[env] = self.lengths[env] = 0
        return observations, rewards, dones, infos


class _VecRawReturns(VecEnvWrapper):
    """Goes above a `VecMonitor`, which replaces the report with a sum of the rewards it sees."""

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        result = self.venv.step_wait()
        for info in result[3]:
            if "raw_episode" in info:
                info["episode"] = info["episode"] | info.pop("raw_episode")
        return result


def with_raw_vec_returns(env: Any) -> Any:
    """`env`, which has wrappers, or one more around it."""
    *wrappers, core = layers(env)
    wrappers[-1].venv = _VecTally(core)
    return _VecRawReturns(env) if any(isinstance(one, VecMonitor) for one in wrappers) else env
