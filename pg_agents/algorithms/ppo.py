"""Proximal policy optimisation: Schulman et al. (2017)."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pg_agents.agent import Agent
from pg_agents.algorithms.ppo_tally import Tally
from pg_agents.algorithms.rollout import (
    LIKE_SB3,
    RolloutAlgorithm,
    RolloutConfig,
    as_in_sb3,
    mean_and_std,
)
from pg_agents.config import kinds
from pg_agents.config.base import Sizes
from pg_agents.config.keywords import keywords_of
from pg_agents.config.kinds import Automatic, Fixed
from pg_agents.config.schedule import DefaultRate, Line, Schedule
from pg_agents.interop.sb3 import SB3_ADAM_EPS
from pg_agents.jit.numbers import clip
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.nn.step_rules import Adam, PlainAscent

PPO_LIKE_SB3 = LIKE_SB3 | {
    "learning_rate": 3e-4,
    "n_steps": 2048,
    "batch_size": 64,
    "n_epochs": 10,
    "gae_lambda": 0.95,
    "clip_range": 0.2,
    "normalize_advantage": True,
    "rare_advantage": None,
    "recompute_advantages": False,
    "sequence_length": None,
    "adam_eps": SB3_ADAM_EPS,
}


@dataclass
class PPOConfig(RolloutConfig):
    SETTLING_STEPS: ClassVar[int] = 50_000

    learning_rate: kinds.Scheduled = DefaultRate(7e-4)
    _: KW_ONLY
    batch_size: kinds.Count = 64
    n_epochs: kinds.Count = 10
    gae_lambda: Automatic[kinds.Share] = None
    clip_range: kinds.Scheduled = 0.2
    clip_range_vf: kinds.MaybeScheduled = None
    rare_advantage: kinds.Limit = 3.0
    normalize_advantage: kinds.Flag = False
    target_kl: kinds.Limit = None
    recompute_advantages: kinds.Flag = True
    sequence_length: kinds.MaybeCount = 16
    adam_eps: Fixed[kinds.Positive] = 1e-8
    std_rate_factor: kinds.Weight = 2.0

    def usual_rollout(self, sizes: Sizes) -> int:
        """A Gaussian's gradient is the noisier."""
        return 2048 if sizes.reals else 1024

    def choose(self, sizes: Sizes) -> dict[str, Any]:
        """A lone real action gained from relying on the critic sooner. Robots' gaits did not."""
        return super().choose(sizes) | {"gae_lambda": 0.8 if sizes.reals == 1 else 0.9}

    def step_rule(self) -> PlainAscent:
        return Adam(self.adam_eps)

    def shown(self) -> dict[str, Any]:
        values = super().shown()
        for name in "clip_range", "clip_range_vf":  # SB3's can be called, even if constant.
            if type(values[name]) is float:
                values[name] = Line(values[name])
        return values


class PPOUpdate(RolloutAlgorithm):
    """Several epochs of minibatch steps per rollout, on the policy objective::

    ratio = pi(a | s) / pi_old(a | s)
    min(ratio A, clip(ratio, 1 - epsilon, 1 + epsilon) A)

    Attributes:
        rare: The size of A beyond which epsilon grows with it.
    """

    batch_size: int
    n_epochs: int
    clip_range: Schedule
    clip_range_vf: Schedule
    rare_advantage: float
    target_kl: float
    recompute_advantages: bool
    sequence_length: int
    scaled: bool
    epsilon: float
    epsilon_vf: float
    rare: float
    tally: Tally

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        self.clip_range, self.clip_range_vf, self.tally = Schedule(), Schedule(), Tally()
        self.stays_on_device = model.blueprint.has_device  # It takes many steps on the same rows.

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.batch_size, self.n_epochs = config.batch_size, config.n_epochs
        self.clip_range.follow(config.clip_range)
        self.clip_range_vf.follow(math.inf if (vf := config.clip_range_vf) is None else vf)
        self.rare_advantage = config.rare_advantage or math.inf
        self.target_kl, self.scaled = config.target_kl or math.inf, config.normalize
        self.recompute_advantages = config.recompute_advantages
        self.sequence_length = config.sequence_length or 0

    def learn_from(self, rows: np.ndarray) -> None:
        self.estimate_advantages(rows)
        self._prepare(rows)
        for epoch in range(self.n_epochs):
            if epoch > 0 and self.recompute_advantages:
                self.estimate_advantages(rows)
            shuffled = self._begin_epoch(rows)
            for first in range(0, len(rows), self.batch_size):
                minibatch = shuffled[first : first + self.batch_size]
                self.add_gradients(minibatch)
                if self._has_moved_too_far(minibatch):
                    return
                self.step()

    def policy_objective(self, t: int, advantage: float) -> tuple[float, float]:
        log_ratio = self.log_ratio(t)
        ratio = self.ratio(log_ratio)
        epsilon = self.epsilon * (abs(advantage) / self.rare if abs(advantage) > self.rare else 1.0)
        clipped = clip(ratio, 1.0 - epsilon, 1.0 + epsilon)
        self.tally.add_step(ratio, log_ratio, epsilon)
        if clipped * advantage < ratio * advantage:
            return clipped * advantage, 0.0
        return ratio * advantage, ratio * advantage

    def value_error(self, t: int, value: float) -> tuple[float, float]:
        target, old_value = self.experience.returns[t], self.experience.old_values[t]
        if abs(value - old_value) > self.epsilon_vf:
            return target - (old_value + math.copysign(self.epsilon_vf, value - old_value)), 0.0
        return target - value, 1.0

    def _prepare(self, rows: np.ndarray) -> None:
        """Note what stays the same through the epochs."""
        steps = self.experience
        self.epsilon = self.clip_range.at(self.progress)
        self.epsilon_vf = self.clip_range_vf.at(self.progress)
        for i in range(len(rows)):
            steps.old_values[rows[i]] = steps.values[rows[i]]
        spread = 1.0 if self.normalize_advantage else mean_and_std(steps.advantages, rows)[1]
        self.rare = self.rare_advantage * spread if spread > 0.0 else math.inf
        # The usual values of ent_coef are weights beside standardised advantages.
        self.entropy_unit = spread if self.scaled and spread > 0.0 else 1.0
        self.explain_variance(rows)
        self.tally.clear()

    def _begin_epoch(self, rows: np.ndarray) -> np.ndarray:
        """The rows in a new order. An LSTM's stay together in runs."""
        self.updates += 1
        self.tally.begin_epoch()
        if self.policy.network.memory > 0:
            return self.experience.in_sequences(rows, self.sequence_length, self.actor.random)
        self.actor.random.shuffle(rows)
        return rows

    def _has_moved_too_far(self, minibatch: np.ndarray) -> bool:
        """If the policy has passed `target_kl`, the minibatch's gradients are dropped."""
        size, tally = len(minibatch), self.tally
        kl = tally.add_minibatch(size, self.policy_loss, self.value_loss, self.entropy_loss)
        too_far = kl > 1.5 * self.target_kl
        if too_far:
            self.theta.gradient.clear()
            self.w.gradient.clear()
        return too_far

    def work_apart(self) -> None:
        self.tally = Tally()

    def take_tallies(self, worker: Any) -> None:
        self.tally.batch_kl += worker.tally.batch_kl
        self.tally.batch_clipped += worker.tally.batch_clipped
        worker.tally.begin_epoch()

    def statistics(self) -> dict[str, float]:
        loss = self.policy_loss + self.ent_coef * self.entropy_loss + self.vf_coef * self.value_loss
        report = {"loss": loss, "explained_variance": self.explained_variance}
        report["clip_range"] = self.epsilon
        if self.epsilon_vf < math.inf:
            report["clip_range_vf"] = self.epsilon_vf
        return super().statistics() | self.tally.means() | report


class PPO(Agent):
    """PPO with the clipped objective and SB3's keywords. `like_sb3` gives SB3's defaults too.

    Args:
        rare_advantage: In deviations. A larger advantage gets a clip range that is wider in
            proportion, or a rare event would count for no more than a usual one. None is off.
        recompute_advantages: Before each epoch, with the critic as it then stands.
        sequence_length: With an LSTM, minibatches are made of shuffled runs of this many steps.
            None leaves the steps in order, from a random start, as sb3-contrib does.
    """

    Config, algorithm = PPOConfig, PPOUpdate
    LOG_INTERVAL = 1

    @keywords_of(PPOConfig)
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)

    @classmethod
    @keywords_of(PPOConfig, **PPO_LIKE_SB3)
    def like_sb3(cls, **keywords: Any) -> Self:
        """Exactly SB3's algorithm and defaults. Any keyword overrides them."""
        return as_in_sb3(cls, keywords)
