"""A Dict action: choose one of three tools, and how hard to use it."""

import gymnasium as gym
from gymnasium.spaces import Box, Dict, Discrete

import pg_agents as pg


class Workshop(gym.Env):
    """Job j needs tool j, with a force of 10 (j + 1)."""

    observation_space = Discrete(3)
    action_space = Dict(tool=Discrete(3), force=Box(0, 40, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.job = int(self.np_random.integers(3))
        return self.job, {}

    def step(self, action):
        miss = abs(action["force"][0] - 10 * (self.job + 1)) / 10
        return self.job, float((action["tool"] == self.job) - miss), True, False, {}


agent = pg.PPO(env=Workshop(), seed=0).learn(20_000)
for job in range(3):
    print(f"Job {job}:", agent.predict(job, deterministic=True)[0])
