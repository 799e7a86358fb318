"""Ordering stock for a seasonal demand. The optimum is from dynamic programming."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from scipy.stats import poisson

from benchmarks.families.task import Task


class Stock(Task):
    """An order arrives after the day's sales. A real action is rounded to whole items.

    Attributes:
        demands: The chance of each demand, a row for each day of the season.
        fee: For any order, beside the `cost` of each item. An item sells for 1.
    """

    demands: np.ndarray
    capacity: int
    cost: float
    fee: float
    holding: float
    typical: float

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, int(rng.choice([30, 100, 300])), (1, 3, 1), bool(rng.integers(2)))
        self.typical, days = rng.uniform(1, 8), int(rng.choice([7, 30]))
        self.capacity, self.most = int(6 * self.typical), int(2.5 * self.typical)
        means = self.typical * (
            1 + rng.choice([0, 0.8]) * np.sin(2 * np.pi * np.arange(days) / days)
        )
        self.demands = poisson.pmf(np.arange(self.capacity + 1), means[:, None])
        self.demands *= 1 - rng.choice([0, 0.02])  # The rest of the time, all the stock is bought.
        self.demands[:, -1] += 1 - self.demands.sum(axis=1)
        self.cost, self.holding = rng.uniform(0.2, 0.6), rng.uniform(0.02, 0.1)
        self.fee = rng.choice([0, 0.3]) * self.typical
        self.noise *= 0.3
        if rng.integers(2):
            self.take_reals(rng, -0.499, self.most + 0.499)
        else:
            self.action_space = Discrete(self.most + 1)
        self.best, self.chance = self._plan(np.max), self._plan(np.mean)

    def _plan(self, choose: Any) -> float:
        """Where the time is hidden, the best policy is the one for a shop that never closes."""
        stock, order = np.arange(self.capacity + 1), np.arange(self.most + 1)
        sold = np.minimum(stock[:, None], stock)  # By stock and demand.
        left = stock[:, None] - sold
        after = np.minimum(left[..., None] + order, self.capacity)
        profit = (
            (sold - self.holding * left)[..., None] - self.cost * order - self.fee * (order > 0)
        )
        ahead, values = np.zeros((2, len(stock)))
        for t in reversed(range(self.limit + (0 if self.timed else 210))):
            chances = self.demands[t % len(self.demands)][:, None]
            q = (chances * (profit + ahead[after])).sum(axis=1)
            ahead = choose(q, axis=1)
            if t < self.limit:
                earned = (chances * (profit + values[after])).sum(axis=1)
                values = (
                    earned[stock, q.argmax(axis=1)] if choose is np.max else earned.mean(axis=1)
                )
        return values[0] / self.typical

    def _show_day(self) -> None:
        angle = 2 * np.pi * self.t / len(self.demands)
        self.seen[1], self.seen[2] = np.sin(angle), np.cos(angle)

    def begin(self) -> None:
        self.seen[0] = 0.0
        self._show_day()

    def move(self) -> float:
        order = np.rint(self.chosen(0))
        sold = min(self.seen[0], self.pick(self.demands, (self.t - 1) % len(self.demands)))
        left = self.seen[0] - sold
        self.seen[0] = min(left + order, self.capacity)
        self._show_day()
        profit = sold - self.holding * left - self.cost * order - self.fee * (order > 0)
        return profit / self.typical
