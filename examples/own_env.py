"""Your own env, with its spaces in the units that suit it. Nothing needs scaling or flattening."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import pg_agents as pg


class Thermostat(gym.Env):
    """Keep a room at 21 degrees by day and 17 by night, by turning the heating down or up."""

    observation_space = spaces.Dict(degrees=spaces.Box(0, 40, (1,)), night=spaces.Discrete(2))
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.degrees, self.night = self.np_random.uniform(12, 26), int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action):
        self.degrees = min(max(self.degrees + action + self.np_random.normal(0, 0.1), 0), 40)
        discomfort = abs(self.degrees - (17 if self.night else 21))
        return self.observe(), -discomfort, False, False, {}

    def observe(self):
        return {"degrees": np.array([self.degrees], np.float32), "night": self.night}


env = gym.wrappers.TimeLimit(Thermostat(), 20)
agent = pg.REINFORCE(env=env, seed=0)
print("before:", pg.evaluate(agent, env, seed=0))
print("after: ", pg.evaluate(agent.learn(50_000), env, seed=0))

for night in 0, 1:
    action, _ = agent.predict({"degrees": [19.0], "night": night}, deterministic=True)
    print(f"At 19 degrees by {'night' if night else 'day'} it chooses {action:+d}.")
