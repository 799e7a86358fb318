"""The task's own returns under the wrappers of an SB3 `VecEnv`. This module imports SB3."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper

from pg_agents.sources.source import TASK_EPISODE


class VecTally(VecEnvWrapper):
    """Reports each episode of envs in other processes: their monitors' return, or else its own."""

    def reset(self) -> Any:
        self.totals, self.lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.totals += rewards
        self.lengths += 1
        for env in np.flatnonzero(dones):
            own = {"r": self.totals[env].item(), "l": self.lengths[env].item()}
            infos[env][TASK_EPISODE] = infos[env].get("episode", own)
            self.totals[env] = self.lengths[env] = 0
        return observations, rewards, dones, infos
