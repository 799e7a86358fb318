"""Linear systems with quadratic costs. The optimum, with no bound on actions, is Riccati's."""

import numpy as np
from scipy.linalg import block_diag

from benchmarks.families.task import Task, log_uniform


class LinearSystem(Task):
    """x' = A x + B u + noise, at the cost x.Qx + u.Ru. The last two of x are the season.

    Attributes:
        n: How many of x are to be controlled.
        kicks: The chance that a step has noise. It is the larger for being rare.
    """

    a: np.ndarray
    b: np.ndarray
    n: int
    effort: float
    kicks: float
    cost_unit: float

    def __init__(self, rng: np.random.Generator) -> None:
        n = int(rng.integers(1, 6))
        m = int(rng.integers(1, min(n, 3) + 1))
        super().__init__(rng, int(rng.choice([30, 100, 200])), (n + 2, n + 2, m), timed=False)
        plant = np.eye(n) + 0.3 * rng.normal(size=(n, n))
        plant *= rng.uniform(0.85, 1.0) / np.abs(np.linalg.eigvals(plant)).max()
        turn = 2 * np.pi / rng.uniform(12, 100)
        self.a = block_diag(plant, [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        self.a[:n, n] = rng.choice([0, 0.2]) * rng.normal(size=n)
        self.b = np.r_[0.5 * rng.normal(size=(n, m)), np.zeros((2, m))]
        self.n, self.effort, self.kicks = n, log_uniform(rng, 0.03, 1), rng.choice([1, 1, 0.05])
        gains = self._riccati()
        best, largest = self._cost(gains)
        bound = largest * rng.choice([3, 3, 6, 20])
        self.take_reals(rng, -bound, bound)
        self.cost_unit, self.best = best / self.limit, -self.limit
        self.idle = -self._cost(0 * gains)[0] / self.cost_unit
        self.chance = -self._cost(0 * gains, noise=bound**2 / 3)[0] / self.cost_unit

    def _costs(self) -> np.ndarray:
        return np.diag(np.arange(len(self.a)) < self.n).astype(float)

    def _riccati(self) -> np.ndarray:
        """K for each step, with u = -K x."""
        a, b, ahead, gains = self.a, self.b, np.zeros_like(self.a), []
        for _ in range(self.limit):
            gain = np.linalg.solve(
                self.effort * np.eye(b.shape[1]) + b.T @ ahead @ b, b.T @ ahead @ a
            )
            ahead = self._costs() + a.T @ ahead @ (a - b @ gain)
            gains.append(gain)
        return np.array(gains[::-1])

    def _cost(self, gains: np.ndarray, noise: float = 0.0) -> tuple[float, float]:
        """An episode's expected cost, and the largest deviation of an action before `noise`."""
        costs, total, largest = self._costs(), 0.0, 0.0
        covariance = (np.eye(len(costs)) + costs) / 2
        for gain in gains:
            actions, closed = np.diag(gain @ covariance @ gain.T), self.a - self.b @ gain
            total += np.trace(costs @ covariance) + self.effort * (actions + noise).sum()
            covariance = closed @ covariance @ closed.T + 0.04 * costs + noise * self.b @ self.b.T
            largest = max(largest, actions.max())
        return total, np.sqrt(largest)

    def begin(self) -> None:
        for k in range(self.n):
            self.seen[k] = self.random.normal()
        angle = 2 * np.pi * self.random.uniform()
        self.seen[self.n], self.seen[self.n + 1] = np.cos(angle), np.sin(angle)

    def move(self) -> float:
        x, cost = self.seen, 0.0
        kick = 0.2 / np.sqrt(self.kicks) * (self.random.uniform() < self.kicks)
        for i in range(len(x)):
            self.state[i] = kick * self.random.normal() if i < self.n else 0.0
            for j in range(len(x)):
                self.state[i] += self.a[i, j] * x[j]
            for j in range(len(self.action)):
                self.state[i] += self.b[i, j] * self.chosen(j)
        for j in range(len(self.action)):
            cost += self.effort * self.chosen(j) * self.chosen(j)
        for i in range(len(x)):
            cost += x[i] * x[i] * (i < self.n)
            x[i] = self.state[i]
        return -cost / self.cost_unit
