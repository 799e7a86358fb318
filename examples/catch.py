"""Convolutions: catching a falling ball, seen as a 36 x 36 image."""

import gymnasium as gym
import numpy as np

import pg_agents as pg

CELLS, PIXELS = 12, 3  # The image has 12 x 12 cells, each of 3 x 3 pixels.


class Catch(gym.Env):
    """A paddle of three cells moves left or right, or stays. A catch pays 1."""

    observation_space = gym.spaces.Box(0, 255, (CELLS * PIXELS, CELLS * PIXELS, 1), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height, self.ball, self.paddle = 0, self.np_random.integers(CELLS), CELLS // 2
        return self.picture(), {}

    def step(self, action):
        self.height += 1
        self.paddle = min(max(self.paddle + action - 1, 1), CELLS - 2)
        landed = self.height == CELLS - 1
        return (
            self.picture(),
            float(landed and abs(self.ball - self.paddle) <= 1),
            landed,
            False,
            {},
        )

    def picture(self):
        cells = np.zeros((CELLS, CELLS, 1), np.uint8)
        cells[self.height, self.ball] = cells[-1, self.paddle - 1 : self.paddle + 2] = 255
        return cells.repeat(PIXELS, 0).repeat(PIXELS, 1)


if __name__ == "__main__":
    agent = pg.PPO("CnnPolicy", Catch(), seed=0).learn(12_000)
    print(f"It catches {pg.evaluate(agent, Catch(), 200, seed=0).mean:.0%}.")
