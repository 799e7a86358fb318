"""An LSTM: a cue is shown at the first step, and must be named ten steps later."""

import gymnasium as gym
import numpy as np

import pg_agents as pg


class Cue(gym.Env):
    """The observation is the cue, or 0 once it has gone, and whether the answer is due."""

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.steps += 1
        answered = self.steps > 10
        reward = float(answered and action == self.cue)
        return np.array([0, self.steps == 10], np.float32), reward, answered, False, {}


if __name__ == "__main__":
    for kind in pg.PPO, pg.RecurrentPPO:
        agent = kind(env=Cue(), seed=0).learn(30_000)
        print(f"{kind.__name__} is right in {pg.evaluate(agent, Cue(), 500, seed=0).mean:.0%}.")
