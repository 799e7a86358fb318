"""What the families share: changes of units, noise and delay that leave the best policy alone."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import TimeLimit

import pg_agents as pg
from pg_agents.envs.dynamics import CompiledEnv, Dynamics

EVALUATION_STEPS = 50_000


def log_uniform(rng: np.random.Generator, low: float, high: float, size: Any = None) -> Any:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


class Task(Dynamics):
    """A subclass gives `begin` and `move`, which write `seen`, and two returns.

    Attributes:
        best: The return of the best policy, and `chance` that of random actions.
        idle: That of doing nothing. Where random actions are ruinous, it is the harder test.
        seen: The observation in the family's own units. The agent gets `shifts + units * seen`.
        timed: The episode terminates at its `limit`, and the time is observed. Else it is cut.
        owed: The rewards that are on their way, where they come `delay` steps late.
        clean: Pay the expected reward at once, in the family's own units, for scoring.
    """

    seen: np.ndarray
    units: np.ndarray
    shifts: np.ndarray
    action_unit: float
    action_shift: float
    reward_unit: float
    reward_shift: float
    noise: float
    delay: int
    owed: np.ndarray
    limit: int
    timed: bool
    t: int
    clean: bool

    def __init__(self, rng: np.random.Generator, limit: int, sizes: Any, timed: bool) -> None:
        """`sizes` are the numbers of values in a state, an observation and an action."""
        state, seen, action = sizes
        super().__init__(state, seen + timed, action)
        self.limit, self.timed, self.seen = limit, timed, np.zeros(seen + timed)
        self.units = log_uniform(rng, 1e-3, 1e3, seen + timed)
        self.shifts = self.units * rng.choice([0, 0, 3, 100]) * rng.normal(size=seen + timed)
        self.reward_unit = log_uniform(rng, 1e-3, 1e4)
        self.reward_shift = rng.choice([0, 0, 10, 100]) * rng.normal()
        self.noise = rng.choice([0, 0.3, 1])
        self.delay, self.owed = rng.choice([0, 0, 0, 3]) * (limit > 10), np.zeros(4)
        self.idle = -np.inf
        self.action_unit, self.n_envs = 1.0, int(rng.choice([1, 1, 4, 16, 64]))
        self.observation_space: gym.Space = Box(-np.inf, np.inf, self.seen.shape)

    def take_reals(self, rng: np.random.Generator, low: float, high: float) -> None:
        """Actions are a Box, which is from `low` to `high` in the family's own units."""
        self.action_unit = log_uniform(rng, 1e-2, 1e3)
        self.action_shift = self.action_unit * rng.choice([0, 0, 5]) * rng.normal()
        bounds = np.float32(self.action_shift + self.action_unit * np.array([low, high]))
        self.action_space: gym.Space = Box(*bounds, self.action.shape)

    def begin(self) -> None:
        raise NotImplementedError

    def move(self) -> float:
        """Take a step, and give its reward."""
        raise NotImplementedError

    def chosen(self, k: int) -> float:
        return (self.action[k] - self.action_shift) / self.action_unit

    def rarely(self, mean: float, chance: float) -> float:
        """`mean` on average, paid with this `chance` in large sums."""
        return mean if self.clean else mean / chance * (self.random.uniform() < chance)

    def pick(self, chances: np.ndarray, row: int) -> int:
        left, k = self.random.uniform() - chances[row, 0], 0
        while left > 0.0 and k + 1 < chances.shape[1]:
            k += 1
            left -= chances[row, k]
        return k

    def reset(self) -> None:
        self.t, self.terminated = 0, False
        self.begin()
        self._show()

    def step(self) -> None:
        self.t += 1
        self.reward = self.move()
        self.terminated = self.timed and self.t == self.limit
        self._show()
        if not self.clean:
            self.owed[(self.t + self.delay) % 4] += self.reward
            due = self.reward_shift + self.noise * self.random.normal()
            for k in range(4):
                if k == self.t % 4 or self.t == self.limit:
                    due, self.owed[k] = due + self.owed[k], 0.0
            self.reward = self.reward_unit * due

    def _show(self) -> None:
        if self.timed:
            self.seen[len(self.seen) - 1] = self.t / self.limit
        for k in range(len(self.seen)):
            self.observation[k] = self.shifts[k] + self.units[k] * self.seen[k]

    def make_env(self, clean: bool = False) -> gym.Env:
        env = CompiledEnv(copy.deepcopy(self), None)
        env.dynamics.clean = clean
        env.observation_space, env.action_space = self.observation_space, self.action_space
        return TimeLimit(env, self.limit)

    def training_env(self) -> Any:
        many = self.n_envs > 1
        return gym.vector.SyncVectorEnv([self.make_env] * self.n_envs) if many else self.make_env()

    def mean_return(self, agent: Any) -> float:
        episodes = EVALUATION_STEPS // self.limit
        return pg.evaluate(agent, self.make_env(clean=True), episodes, seed=0).mean

    def shares_of_optimum(self, agent: Any) -> list[float]:
        """Each is 1 for the best policy. The first is 0 for chance, and the second for `idle`."""
        earned, zeros = self.mean_return(agent), (self.chance, max(self.chance, self.idle))
        return [max((earned - zero) / (self.best - zero), 0.0) for zero in zeros]
