"""Finite MDPs: a few random successors for each action, and rewards that may be sparse or rare."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

import pg_agents as pg
from benchmarks.families.task import Task
from pg_agents.envs.tabular import TabularEnv


class FiniteMDP(Task):
    """The arrays have the row ``state * n_actions + action``."""

    n_actions: int
    moves: np.ndarray
    rewards: np.ndarray
    chances: np.ndarray

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, int(rng.choice([30, 100, 300])), (1, 1, 1), timed=False)
        n, self.n_actions = int(rng.integers(6, 60)), int(rng.integers(2, 7))
        self.units[:], self.shifts[:], rows = 1, 0, n * self.n_actions
        self.observation_space, self.action_space = Discrete(n), Discrete(self.n_actions)
        self.moves, reach = np.zeros((rows, n)), rng.choice([2, n])  # A ring, or a random graph.
        for row, weights in enumerate(rng.dirichlet(np.ones(rng.integers(1, 4)), rows)):
            steps = rng.integers(-reach, reach + 1, len(weights))
            np.add.at(self.moves[row], (row // self.n_actions + steps) % n, weights)
        paying = rng.permutation(rows) < max(2, rng.choice([0.05, 0.3, 1]) * rows)
        self.rewards = paying * rng.normal(0.5, 1, rows)
        self.chances = np.where(rng.random(rows) < 0.2, rng.choice([1, 1, 0.03]), 1.0)
        self.best, self.chance = self._plan(np.max), self._plan(np.mean)

    def _plan(self, choose: Any) -> float:
        values = np.zeros(self.moves.shape[1])
        for _ in range(self.limit):
            values = choose((self.rewards + self.moves @ values).reshape(len(values), -1), axis=1)
        return values.mean()

    def begin(self) -> None:
        self.seen[0] = int(self.random.uniform() * self.moves.shape[1])

    def move(self) -> float:
        row = int(self.seen[0]) * self.n_actions + int(self.action[0])
        self.seen[0] = self.pick(self.moves, row)
        return self.rarely(self.rewards[row], self.chances[row])

    def mean_return(self, agent: Any) -> float:
        n, size = self.moves.shape[1], self.n_actions
        rows = [
            [(row[after], after, reward, False) for after in np.flatnonzero(row)]
            for row, reward in zip(self.moves, self.rewards, strict=True)
        ]
        table = [rows[state * size : (state + 1) * size] for state in range(n)]
        env = TabularEnv(table, np.full(n, 1 / n), np.arange(n)[:, None], Discrete(n))
        return pg.exact.expected_return(agent, env, horizon=self.limit)
