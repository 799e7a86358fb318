"""Proximal policy optimisation: Schulman et al. (2017)."""

import math
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.algorithms.rollout import (
    SB3_ADAM_EPS,
    Automatic,
    RolloutAgent,
    RolloutAlgorithm,
    shared_steps,
)
from pg_agents.checks import Scheduled, Setting
from pg_agents.nn.network import Network
from pg_agents.nn.step_rules import Adam, PlainAscent
from pg_agents.policies.scaling import RewardScaler
from pg_agents.rollout.actor import Actor
from pg_agents.rollout.schedule import look_up

LARGEST_LOG_RATIO = 20.0  # Past this the gradient is all one sample's anyway, and could overflow.


class PPOUpdate(RolloutAlgorithm):
    """Several epochs of minibatch steps per rollout, on the policy objective::

        ratio = pi(a | s) / pi_old(a | s)
        min(ratio A, clip(ratio, 1 - epsilon, 1 + epsilon) A)

    Attributes:
        kl: With `clipped`, a sum over the latest minibatch.
        totals: Sums over the update's `minibatches`, in the order of `LOGGED`.
    """

    LOGGED = "policy_gradient_loss", "value_loss", "entropy_loss", "clip_fraction"

    batch_size: int
    n_epochs: int
    clip_range: np.ndarray
    clip_range_vf: np.ndarray
    target_kl: float
    recompute_advantages: bool
    epsilon: float
    epsilon_vf: float
    kl: float
    clipped: int
    approx_kl: float
    totals: np.ndarray
    minibatches: int

    def __init__(self, actor: Actor, critic: Network, reward_scaler: RewardScaler) -> None:
        super().__init__(actor, critic, reward_scaler)
        actor.keeps_log_probs = True
        self.totals = np.zeros(len(self.LOGGED))

    def update(self) -> None:
        self.epsilon = look_up(self.clip_range, self.progress)
        self.epsilon_vf = look_up(self.clip_range_vf, self.progress)
        self.totals[0] = self.totals[1] = self.totals[2] = self.totals[3] = self.minibatches = 0
        self.close_rollout()
        rows = self.experience.rows[: self.experience.list_closed()]
        for epoch in range(self.n_epochs):
            if epoch == 0 or self.recompute_advantages:
                self.estimate_advantages(rows)
            if epoch == 0:
                self.explain_variance(rows)
            self.updates += 1
            if not self._run_epoch(rows):
                break
        self.experience.discard_closed()

    def _run_epoch(self, rows: np.ndarray) -> bool:
        """Returns False where the policy has moved too far from the one that collected `rows`."""
        self.actor.random.shuffle(rows)
        kl_total = 0.0
        for first in range(0, len(rows), self.batch_size):
            batch = rows[first : first + self.batch_size]
            self.kl = self.clipped = 0
            self.add_policy_gradient(batch)
            self.add_critic_gradient(batch)
            self._tally(len(batch))
            kl_total += self.kl / len(batch)
            self.approx_kl = kl_total / (1 + first // self.batch_size)
            if self.kl / len(batch) > 1.5 * self.target_kl:
                self.policy.network.gradient.clear()
                self.critic.gradient.clear()
                return False
            self.step()
        return True

    def policy_objective(self, t: int, advantage: float) -> tuple[float, float]:
        log_ratio = self.log_ratio(t)
        ratio = math.exp(log_ratio if log_ratio < LARGEST_LOG_RATIO else LARGEST_LOG_RATIO)
        self.kl += ratio - 1.0 - log_ratio
        if abs(ratio - 1.0) > self.epsilon:
            self.clipped += 1
            clipped_objective = (1.0 + math.copysign(self.epsilon, ratio - 1.0)) * advantage
            if clipped_objective < ratio * advantage:
                return clipped_objective, 0.0
        return ratio * advantage, ratio * advantage

    def value_error(self, t: int, value: float) -> tuple[float, float]:
        target, old_value = self.experience.returns[t], self.experience.values[t]
        if abs(value - old_value) > self.epsilon_vf:
            return target - (old_value + math.copysign(self.epsilon_vf, value - old_value)), 0.0
        return target - value, 1.0

    def _tally(self, size: int) -> None:
        self.totals[0] += self.policy_loss
        self.totals[1] += self.value_loss
        self.totals[2] += self.entropy_loss
        self.totals[3] += self.clipped / size
        self.minibatches += 1

    def statistics(self) -> dict[str, float]:
        report = dict(
            zip(self.LOGGED, (self.totals / max(self.minibatches, 1)).tolist(), strict=True)
        )
        report["loss"] = (
            self.policy_loss + self.ent_coef * self.entropy_loss + self.vf_coef * self.value_loss
        )
        report["approx_kl"], report["explained_variance"] = self.approx_kl, self.explained_variance
        report["clip_range"] = self.epsilon
        if self.epsilon_vf < math.inf:
            report["clip_range_vf"] = self.epsilon_vf
        return super().statistics() | report


def _minibatch_size(n_envs: int, reals: int) -> int:
    """Each real number in an action adds its own noise to the gradient."""
    return 32 if reals == 1 else 64 if reals < 4 else 128


class PPO(RolloutAgent):
    """PPO with the clipped objective and SB3's keywords. `like_sb3` gives SB3's defaults too.

    Args:
        recompute_advantages: Before each epoch, with the critic as it then stands.
    """

    algorithm = PPOUpdate
    LOG_INTERVAL = 1
    LIKE_SB3 = RolloutAgent.LIKE_SB3 | {
        "learning_rate": 3e-4,
        "n_steps": 2048,
        "batch_size": 64,
        "n_epochs": 10,
        "gae_lambda": 0.95,
        "clip_range": 0.2,
        "normalize_advantage": True,
        "recompute_advantages": False,
        "adam_eps": SB3_ADAM_EPS,
    }

    learning_rate = checks.policy_rate(3e-4)
    critic_learning_rate = checks.critic_rate(None)
    n_steps = shared_steps(total=2048, least=16)
    batch_size = Automatic(checks.whole(1), _minibatch_size)
    n_epochs = Setting(10, checks.whole(1))
    gae_lambda = Automatic(checks.number(0, 1), lambda n_envs, reals: 0.94 if reals else 0.98)
    adam_eps = Setting(1e-8, checks.number(0, above=True), fixed=True)
    clip_range = Scheduled(0.2)
    clip_range_vf = Scheduled(None, for_none=math.inf)
    normalize_advantage = Setting(False, checks.flag)
    target_kl = Setting(None, checks.limit, for_none=math.inf)
    recompute_advantages = Setting(True, checks.flag)
    std_rate_factor = Setting(1.0, checks.number(0))
    noise_correlation = Automatic(checks.number(0, 1), lambda n_envs, reals: 0.9 * (reals == 1))

    def __init__(self, policy: str = "MlpPolicy", env: Any = None, **settings: Any) -> None:
        if settings.get("ent_coef"):
            # Its usual values are weights beside standardised advantages, which are far larger.
            settings.setdefault("normalize_advantage", True)
        super().__init__(policy, env, **settings)

    def _make_rule(self) -> PlainAscent:
        return Adam(self.adam_eps)
