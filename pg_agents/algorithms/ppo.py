"""Proximal policy optimisation: Schulman et al. (2017)."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pg_agents.agent import Agent
from pg_agents.algorithms.rollout import (
    LIKE_SB3,
    RolloutAlgorithm,
    RolloutConfig,
    as_in_sb3,
)
from pg_agents.config import kinds
from pg_agents.config.base import Sizes
from pg_agents.config.keywords import keywords_of
from pg_agents.config.kinds import Automatic, Fixed
from pg_agents.config.schedule import DefaultRate, Line, Schedule
from pg_agents.interop.sb3 import SB3_ADAM_EPS
from pg_agents.jit.struct import Struct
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
    "recompute_advantages": False,
    "sequence_length": None,
    "adam_eps": SB3_ADAM_EPS,
}


@dataclass
class PPOConfig(RolloutConfig):
    learning_rate: kinds.Scheduled = DefaultRate(1.5e-3)
    _: KW_ONLY
    batch_size: Automatic[kinds.Count] = None
    n_epochs: kinds.Count = 10
    gae_lambda: kinds.Share = 0.9
    clip_range: kinds.Scheduled = 0.2
    clip_range_vf: kinds.MaybeScheduled = None
    normalize_advantage: kinds.Flag = False
    target_kl: kinds.Limit = None
    recompute_advantages: kinds.Flag = True
    sequence_length: kinds.MaybeCount = 16
    adam_eps: Fixed[kinds.Positive] = 1e-8
    std_rate_factor: kinds.Weight = 1.0

    def usual_rollout(self, sizes: Sizes) -> int:
        """Each real number in an action adds its own noise to the gradient."""
        return 128 * round(8 * min(max(sizes.reals, 1), 32) ** 0.4)

    def choose(self, sizes: Sizes) -> dict[str, Any]:
        return super().choose(sizes) | {"batch_size": min(self.usual_rollout(sizes) // 16, 128)}

    def step_rule(self) -> PlainAscent:
        return Adam(self.adam_eps)

    def shown(self) -> dict[str, Any]:
        values = super().shown()
        for name in "clip_range", "clip_range_vf":  # SB3's can be called, even if constant.
            if type(values[name]) is float:
                values[name] = Line(values[name])
        return values


class Tally(Struct):
    """Sums over the minibatches of an update; `kl` over an epoch; the last two over a minibatch."""

    MEANS: ClassVar = "policy_gradient_loss", "value_loss", "entropy_loss", "clip_fraction"

    policy_gradient_loss: float
    value_loss: float
    entropy_loss: float
    clip_fraction: float
    minibatches: int
    kl: float
    epoch_minibatches: int
    batch_kl: float
    batch_clipped: int

    def clear(self) -> None:
        self.policy_gradient_loss = self.value_loss = self.entropy_loss = self.clip_fraction = 0.0
        self.minibatches = 0

    def mean_kl(self) -> float:
        return self.kl / (self.epoch_minibatches if self.epoch_minibatches > 0 else 1)

    def means(self) -> dict[str, float]:
        means = {name: getattr(self, name) / max(self.minibatches, 1) for name in self.MEANS}
        return means | {"approx_kl": self.mean_kl()}


class PPOUpdate(RolloutAlgorithm):
    """Several epochs of minibatch steps per rollout, on the policy objective::

    ratio = pi(a | s) / pi_old(a | s)
    min(ratio A, clip(ratio, 1 - epsilon, 1 + epsilon) A)
    """

    batch_size: int
    n_epochs: int
    clip_range: Schedule
    clip_range_vf: Schedule
    target_kl: float
    recompute_advantages: bool
    sequence_length: int
    epsilon: float
    wide: float
    epsilon_vf: float
    tally: Tally

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        self.clip_range, self.clip_range_vf, self.tally = Schedule(), Schedule(), Tally()

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.batch_size, self.n_epochs = config.batch_size, config.n_epochs
        self.clip_range.follow(config.clip_range)
        self.clip_range_vf.follow(math.inf if (vf := config.clip_range_vf) is None else vf)
        self.target_kl = config.target_kl or math.inf
        from pg_agents.adapt.mechanism import K

        self.wide = K.get("wide", 0)
        self.recompute_advantages = config.recompute_advantages
        self.sequence_length = config.sequence_length or 0

    def learn_from(self, rows: np.ndarray) -> None:
        self.epsilon = self.clip_range.at(self.progress)
        self.epsilon_vf = self.clip_range_vf.at(self.progress)
        self.tally.clear()
        for epoch in range(self.n_epochs):
            if epoch == 0 or self.recompute_advantages:
                self.estimate_advantages(rows)
            if epoch == 0:
                self.explain_variance(rows)
                for i in range(len(rows)):
                    self.experience.old_values[rows[i]] = self.experience.values[rows[i]]
            self.updates += 1
            if not self._run_epoch(self._mixed(rows), self.batch_size):
                break

    def _mixed(self, rows: np.ndarray) -> np.ndarray:
        if self.policy.network.memory == 0:
            self.actor.random.shuffle(rows)
            return rows
        return self.experience.in_sequences(rows, self.sequence_length, self.actor.random)

    def _run_epoch(self, rows: np.ndarray, batch_size: int) -> bool:
        """Returns False where the policy has moved too far from the one that collected `rows`."""
        self.tally.kl = self.tally.epoch_minibatches = 0
        for first in range(0, len(rows), batch_size):
            batch = rows[first : first + batch_size]
            self.tally.batch_kl = self.tally.batch_clipped = 0
            self.add_gradients(batch)
            self._count(len(batch))
            if self.tally.batch_kl / len(batch) > 1.5 * self.target_kl:
                self.theta.gradient.clear()
                self.w.gradient.clear()
                return False
            self.step()
        return True

    def policy_objective(self, t: int, advantage: float) -> tuple[float, float]:
        log_ratio = self.log_ratio(t)
        ratio = self.ratio(log_ratio)
        self.tally.batch_kl += ratio - 1.0 - log_ratio
        epsilon = self.epsilon
        if self.wide > 0.0 and abs(advantage) > self.wide * self.size:
            epsilon *= abs(advantage) / (self.wide * self.size)
        if abs(ratio - 1.0) > epsilon:
            self.tally.batch_clipped += 1
            clipped_objective = (1.0 + math.copysign(epsilon, ratio - 1.0)) * advantage
            if clipped_objective < ratio * advantage:
                return clipped_objective, 0.0
        return ratio * advantage, ratio * advantage

    def value_error(self, t: int, value: float) -> tuple[float, float]:
        target, old_value = self.experience.returns[t], self.experience.old_values[t]
        if abs(value - old_value) > self.epsilon_vf:
            return target - (old_value + math.copysign(self.epsilon_vf, value - old_value)), 0.0
        return target - value, 1.0

    def _count(self, size: int) -> None:
        tally = self.tally
        tally.policy_gradient_loss += self.policy_loss
        tally.value_loss += self.value_loss
        tally.entropy_loss += self.entropy_loss
        tally.clip_fraction += self.tally.batch_clipped / size
        tally.kl += self.tally.batch_kl / size
        tally.minibatches += 1
        tally.epoch_minibatches += 1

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
