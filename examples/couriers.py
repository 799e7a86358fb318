"""Choose one of 20 couriers. A SetPolicy learns it in seconds, and a flat network hardly at all."""

import gymnasium as gym
import numpy as np

import pg_agents as pg


class Couriers(gym.Env):
    """Each row is a courier's place and queue. Sending the one who is ready first pays 1."""

    observation_space = gym.spaces.Box(0, 10, (20, 3))
    action_space = gym.spaces.Discrete(20)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rows = self.np_random.uniform(0, 10, (20, 3)).astype(np.float32)
        return self.rows, {}

    def step(self, action):
        x, y, queue = self.rows.T
        minutes = np.hypot(x - 5, y - 5) + 0.5 * queue
        return self.rows, float(action == minutes.argmin()), True, False, {}


if __name__ == "__main__":
    for policy in "MlpPolicy", "SetPolicy":
        agent = pg.PPO(policy, Couriers(), seed=0).learn(20_000)
        result = pg.evaluate(agent, Couriers(), 500, deterministic=True, seed=0)
        print(f"{policy} sends the best courier {result.mean:.0%} of the time")
