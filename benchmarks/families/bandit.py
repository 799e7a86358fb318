"""Contextual bandits: choose an arm, or a dose, from what is seen. No choice affects the next."""

import numpy as np
from gymnasium.spaces import Discrete

from benchmarks.families.task import Task

CONTEXTS = 2000


class Bandit(Task):
    """Contexts may be sparse or skewed. Some arms pay rarely, in large sums.

    Attributes:
        targets: For each context, each arm's mean reward, or else the best doses.
    """

    contexts: np.ndarray
    targets: np.ndarray
    chances: np.ndarray
    doses: bool
    row: int

    def __init__(self, rng: np.random.Generator) -> None:
        size, self.doses = int(rng.integers(2, 11)), rng.random() < 0.4
        n = int(rng.integers(1, 4) if self.doses else rng.integers(2, 11))
        sizes = 1, size, n if self.doses else 1
        super().__init__(rng, int(rng.choice([1, 10, 100])), sizes, timed=bool(rng.integers(2)))
        x = rng.normal(size=(CONTEXTS, size))
        x *= rng.random(x.shape) < rng.choice([1, 1, 0.1], size)
        self.contexts = np.where(rng.random(size) < 0.2, np.exp(x), x)
        x = np.tanh(x @ rng.normal(size=(size, 8)) / np.sqrt(size)) if rng.integers(2) else x
        targets = x @ rng.normal(size=(x.shape[1], n))
        self.targets = targets / targets.std() + 0.3 * rng.normal(size=n)
        self.chances = np.where(rng.random(n) < 0.3, rng.choice([1, 0.02]), 1.0)
        if self.doses:
            self.take_reals(rng, -(bound := rng.choice([2, 4, 10])), bound)
            missed = np.abs(self.targets - self.targets.clip(-bound, bound)).mean()
            doses = np.linspace(-bound, bound, 101)
            best, chance = -missed, -np.abs(self.targets[..., None] - doses).mean()
            self.idle = -self.limit * np.abs(self.targets).mean()
        else:
            self.action_space = Discrete(n)
            best, chance = self.targets.max(axis=1).mean(), self.targets.mean()
        self.best, self.chance = self.limit * best, self.limit * chance

    def begin(self) -> None:
        self.row = int(self.random.uniform() * CONTEXTS)
        for k in range(self.contexts.shape[1]):
            self.seen[k] = self.contexts[self.row, k]

    def move(self) -> float:
        reward = 0.0
        if self.doses:
            for k in range(len(self.action)):
                reward -= abs(self.chosen(k) - self.targets[self.row, k]) / len(self.action)
        else:
            arm = int(self.action[0])
            reward = self.rarely(self.targets[self.row, arm], self.chances[arm])
        self.begin()
        return reward
