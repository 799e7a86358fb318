import gymnasium as gym

from pg_agents.envs.dynamics import CompiledEnv, Dynamics


class Corridor(Dynamics):
    observe_cell: bool

    def reset(self) -> None:
        self.state[0] = 0
        self.observation[0] = 0 if self.observe_cell else 1

    def step(self) -> None:
        cell = self.state[0]
        cell += 1 if (self.action[0] == 1) != (cell == 1) else -1
        self.state[0] = cell = cell if cell > 0 else 0
        self.observation[0] = cell if self.observe_cell else 1
        self.reward, self.terminated = -1.0, cell == 3


class ShortCorridorEnv(CompiledEnv):
    def __init__(self, observe_cell=False):
        self.dynamics = Corridor(1, 1)
        self.dynamics.observe_cell = observe_cell
        self.action_space = gym.spaces.Discrete(2)
        self.observation_space = (
            gym.spaces.Discrete(4) if observe_cell else gym.spaces.Box(0, 1, (1,))
        )
