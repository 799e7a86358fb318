"""How far an agent's own gradient estimates are from the truth."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.agent import Agent
from pg_agents.exact.objective import Objective
from pg_agents.exact.sampler import sample_updates

MAX_STEPS = 1e9


@dataclass(frozen=True, repr=False)
class EstimatorReport:
    """Arrays are in the order of ``theta``. An estimate is what one episode adds to the update.

    Attributes:
        gradient: The exact dJ/dtheta.
        mean: The mean estimate.
        variance: The variance of one estimate. The mean of n has 1 / n of it.
        n_episodes: How many were played.
    """

    gradient: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    n_episodes: int

    @property
    def bias(self) -> np.ndarray:
        return self.mean - self.gradient

    @property
    def standard_error(self) -> np.ndarray:
        """Of `mean`, and so of `bias`. A bias within two or three of these may be chance."""
        return np.sqrt(self.variance / self.n_episodes)

    @property
    def total_variance(self) -> float:
        """The expected squared distance of one estimate from `mean`."""
        return float(self.variance.sum())

    @property
    def cosine(self) -> float:
        """Of the angle between `mean` and `gradient`. NaN if either is zero."""
        lengths = np.linalg.norm(self.mean) * np.linalg.norm(self.gradient)
        return float(self.mean @ self.gradient / lengths) if lengths else math.nan

    def __repr__(self) -> str:
        norm = np.linalg.norm
        return (
            f"|gradient| {norm(self.gradient):.4g}, |bias| {norm(self.bias):.3g} "
            f"(standard error {norm(self.standard_error):.3g}), "
            f"variance {self.total_variance:.4g}, from {self.n_episodes:,} episodes"
        )


def measure_estimator(
    agent: Agent,
    env: Any,
    n_episodes: int = 10_000,
    *,
    gamma: float | None = None,
    horizon: int | None = None,
    seed: int | None = None,
) -> EstimatorReport:
    """The bias and variance of the agent's own update, with all its weights held where they are.

    The agent's update code runs on a copy of its networks, and each step is recorded instead of
    taken: summed over time, in the env's reward units, and before any clipping, learning rate or
    optimiser. Neither the agent nor the env changes.

    Args:
        n_episodes: Play at least this many. An agent with large batches plays more.
        gamma: The discount of the true gradient. By default the agent's, which it keeps anyway.
        horizon: Truncate the episodes, and the true return, after this many steps.
    """
    n_episodes = checks.whole(1)("n_episodes", n_episodes)
    seed = checks.optional(checks.whole(0, 2**128))("seed", seed)
    objective = Objective(agent, env, checks.optional(checks.whole(1))("horizon", horizon))
    if hasattr(agent, "replay_buffer"):
        raise ValueError("SAC's update is no estimate from episodes, so it cannot be measured")
    truth = objective.gradient(agent.gamma if gamma is None else gamma)
    try:
        length = objective.chain(1.0).visits().sum()
    except ValueError:
        length = math.inf
    if length * n_episodes > MAX_STEPS:
        raise ValueError(
            f"this policy's episodes last {length:.3g} steps on average, so {n_episodes:,} of them "
            f"would pass {MAX_STEPS:.0e} steps. Give a horizon, or fewer episodes"
        )
    rng = np.random.default_rng(seed)
    sampler = sample_updates(agent, objective.mdp, objective.horizon, n_episodes, rng)
    return EstimatorReport(truth, *sampler.moments(), sampler.episodes)
