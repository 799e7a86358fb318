"""The natural gradient (Kakade, 2001), and trust region policy optimisation (Schulman, 2015)."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from pg_agents.adapt.fading_entropy import FadingEntropy
from pg_agents.agent import Agent
from pg_agents.algorithms.rollout import (
    LIKE_SB3,
    RolloutAlgorithm,
    RolloutConfig,
    as_in_sb3,
)
from pg_agents.config import kinds
from pg_agents.config.keywords import keywords_of
from pg_agents.distributions.fisher import add_fisher_product
from pg_agents.interop.sb3 import SB3_ADAM_EPS
from pg_agents.jit.struct import compiled, in_python
from pg_agents.jit.threads import ThreadPool
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.step_rules import Adam, PlainAscent
from pg_agents.training.algorithm import Algorithm

SOLVED = 1e-10  # The squared residual at which conjugate gradients stop.


@dataclass
class TRPOConfig(RolloutConfig):
    ONE_OBJECTIVE: ClassVar[bool] = False
    SETTLING_STEPS: ClassVar[int] = 0

    learning_rate: kinds.Scheduled = 1e-3  # The critic's. `target_kl` sizes the policy's step.
    _: KW_ONLY
    gamma: kinds.Share = 0.99
    target_kl: kinds.Positive = 0.01
    kl_per_dimension: kinds.Flag = False
    line_search: kinds.Flag = True
    line_search_shrinking_factor: kinds.Share = 0.8
    line_search_max_iter: kinds.Count = 10
    cg_max_steps: kinds.Count = 15
    cg_damping: kinds.Weight = 0.1
    sub_sampling_factor: kinds.Count = 1
    batch_size: kinds.Count = 128
    n_critic_updates: kinds.CountOrZero = 10
    gae_lambda: kinds.Share = 0.95
    normalize_advantage: kinds.Flag = True
    vf_coef: kinds.Weight = 1.0
    fading_entropy: Annotated[kinds.Weight, FadingEntropy] = 0.0
    std_rate_factor: kinds.Weight = 1.0

    def step_rule(self) -> PlainAscent:
        return Adam(SB3_ADAM_EPS)


class TRPOUpdate(RolloutAlgorithm):
    """With g the gradient of the surrogate, the mean of A pi(a | s) / pi_old(a | s)::

        solve (F + damping I) x = g
        theta += sqrt(2 target_kl / x.(F + damping I)x) x

    A line search shrinks that step until the divergence is within `target_kl` and the surrogate
    has risen. The vectors are in NumPy, as they are stored, and the passes are compiled.

    Attributes:
        n_rows: How many of the experience's `order` the policy's step is taken on.
    """

    sub_sampling_factor: int
    n_critic_updates: int
    batch_size: int
    n_rows: int
    vector: Gradient
    descriptions: np.ndarray

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        self.vector = self.policy.network.new_gradient()
        self.descriptions = np.zeros((0, self.policy.description_size))
        self.report: dict[str, float] = {}

    def configure(self, config: TRPOConfig) -> None:
        super().configure(config)
        self.largest_batch = 0  # It takes its own passes, which are not split by rows.
        self.config, self.sub_sampling_factor = config, config.sub_sampling_factor
        self.n_critic_updates, self.batch_size = config.n_critic_updates, config.batch_size

    def thread_pools(self, n_threads: int) -> dict[ThreadPool, int]:
        return Algorithm.thread_pools(self, n_threads)  # The two networks take their steps in turn.

    def called_from_python(self) -> list[Any]:
        return [self._sweep, self._multiply]

    def learn_from(self, rows: np.ndarray) -> None:
        self.estimate_advantages(rows)
        self.explain_variance(rows)
        if self.sub_sampling_factor > 1:
            self.actor.random.shuffle(rows)
        self.n_rows = 0
        for i in range(0, len(rows), self.sub_sampling_factor):
            self.experience.order[self.n_rows] = rows[i]
            self.n_rows += 1
        self.set_training(False)  # A line search needs the same function at each try.
        self.step_policy()
        self.set_training(True)
        self._fit_critic(rows, self.batch_size)
        self.updates += 1

    def policy_objective(self, t: int, advantage: float) -> tuple[float, float]:
        weighted = advantage * self.ratio(self.log_ratio(t))
        return weighted, weighted

    @in_python
    def step_policy(self) -> None:
        config, network, gradient = self.config, self.policy.network, self.theta.gradient.values
        sweep, multiply = compiled(self._sweep, long=True), compiled(self._multiply, long=True)
        averaged = config.kl_per_dimension and isinstance(self.policy.space, Box | MultiBinary)
        share = 1 / (self.n_rows * (self.policy.action_size if averaged else 1))

        def damped_fisher(vector: np.ndarray) -> np.ndarray:
            self.theta.forget_gradient()
            self.vector.values[:] = vector
            multiply()
            return share * gradient + config.cg_damping * vector

        self.descriptions = np.zeros((self.n_rows, self.policy.description_size))
        surrogate, old_policy = sweep(True), self.descriptions.copy()
        x = conjugate_gradients(damped_fisher, gradient.copy(), config.cg_max_steps)
        curvature, start = _dot(x, damped_fisher(x)), network.weights.copy()
        size = math.sqrt(2 * config.target_kl / curvature) if 0 < curvature < math.inf else 0.0
        self._note(surrogate, 0.0, False)
        try:
            for _ in range(config.line_search_max_iter if size else 0):
                self.theta.move_to(start + size * x)
                new_surrogate = sweep(False)
                kl = float(self.policy.divergence(self.descriptions, old_policy).sum()) * share
                if (kl < config.target_kl and new_surrogate > surrogate) or not config.line_search:
                    return self._note(new_surrogate, kl, True)
                size *= config.line_search_shrinking_factor
        finally:
            self.theta.forget_gradient()
            if not self.report["is_line_search_success"]:
                self.theta.move_to(start)

    def _note(self, surrogate: float, kl: float, success: bool) -> None:
        self.report = {"policy_objective": surrogate, "kl_divergence_loss": kl}
        self.report["is_line_search_success"] = float(success)

    def _sweep(self, backward: bool) -> float:
        """The surrogate, with the policy in each state and, if asked, the gradient."""
        batch, total = self.experience.order[: self.n_rows], 0.0
        self.begin_batch(batch)
        for i in range(len(batch)):
            total += self.add_policy_term(batch, i) + self.ent_coef * self.policy.entropy()
            self.policy.describe(self.descriptions, i)
            if backward:
                self.theta.backward_row(batch, i)
        return total / len(batch)

    def _multiply(self) -> None:
        rows = self.experience.order[: self.n_rows]
        add_fisher_product(self.policy, self.theta, self.experience.features, rows, self.vector)

    def _fit_critic(self, rows: np.ndarray, batch_size: int) -> None:
        losses, batches = 0.0, 0
        for _ in range(self.n_critic_updates):
            self.actor.random.shuffle(rows)
            for first in range(0, len(rows), batch_size):
                batch, batches = rows[first : first + batch_size], batches + 1
                self.share = 1.0 / len(batch)
                for i in range(len(batch)):
                    losses += self.add_critic_term(batch, i)
                self.w.clipped_step(self.alpha_w, 1.0, self.max_grad_norm)
        self.value_loss = losses / batches if batches else 0.0

    def statistics(self) -> dict[str, float]:
        critic = {"value_loss": self.value_loss, "explained_variance": self.explained_variance}
        return super().statistics() | self.report | critic


def conjugate_gradients(times: Callable[[Any], Any], b: np.ndarray, steps: int) -> np.ndarray:
    """An x for which ``times(x)`` is near `b`."""
    x, residual, direction, squared = np.zeros_like(b), b, b, _dot(b, b)
    for _ in range(steps):
        if squared < SOLVED or not (curvature := _dot(direction, image := times(direction))) > 0:
            break
        x, residual = x + squared / curvature * direction, residual - squared / curvature * image
        squared, before = _dot(residual, residual), squared
        direction = residual + squared / before * direction
    return x


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    """BLAS would round differently with another number of threads."""
    return float((a * b).sum(dtype=np.float64))


class TRPO(Agent):
    """TRPO with sb3-contrib's keywords. `like_sb3` gives its defaults too.

    Args:
        line_search: False takes the whole step, which is the plain natural gradient.
        kl_per_dimension: For Box and MultiBinary actions, divide the divergence by their number
            of values, as sb3-contrib does.
    """

    Config, algorithm = TRPOConfig, TRPOUpdate
    LOG_INTERVAL = 1

    @keywords_of(TRPOConfig)
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)

    @classmethod
    @keywords_of(
        TRPOConfig,
        **LIKE_SB3 | {"vf_coef": 1.0, "max_grad_norm": None},
        learning_rate=1e-3,
        n_steps=2048,
        batch_size=128,
        gae_lambda=0.95,
        target_kl=0.01,
        kl_per_dimension=True,
        cg_max_steps=15,
        cg_damping=0.1,
        n_critic_updates=10,
    )
    def like_sb3(cls, **keywords: Any) -> Self:
        """Exactly sb3-contrib's algorithm and defaults. Any keyword overrides them."""
        return as_in_sb3(cls, keywords)
