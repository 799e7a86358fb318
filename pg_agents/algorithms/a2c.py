"""A2C: the synchronous form of Mnih et al. (2016)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from pg_agents.agent import Agent
from pg_agents.algorithms.rollout import (
    LIKE_SB3,
    RolloutAlgorithm,
    RolloutConfig,
    as_in_sb3,
)
from pg_agents.config.base import Sizes
from pg_agents.config.keywords import keywords_of
from pg_agents.config.kinds import Count, Fixed, Flag, Positive, Scheduled, Share, Weight
from pg_agents.config.schedule import DefaultRate
from pg_agents.interop.sb3 import SB3_ADAM_EPS
from pg_agents.nn.step_rules import Adam, PlainAscent, RMSProp


@dataclass
class A2CConfig(RolloutConfig):
    learning_rate: Scheduled = DefaultRate(1.5e-3)
    _: KW_ONLY
    min_n_steps: Count = 4
    std_rate_factor: Weight = 3.0
    gae_lambda: Share = 0.92
    normalize_advantage: Flag = False
    use_rms_prop: Fixed[Flag] = False
    rms_prop_eps: Fixed[Positive] = 1e-5

    def usual_rollout(self, sizes: Sizes) -> int:
        return 32

    def rate_factor(self, sizes: Sizes) -> float:
        """Adam's steps may grow with the root of the batch, up to a point."""
        return super().rate_factor(sizes) * min(self.fewer_updates(sizes) ** 0.5, 4.0)

    def step_rule(self) -> PlainAscent:
        if self.use_rms_prop:
            return RMSProp(0.99, self.rms_prop_eps, debiased=False)
        return Adam(SB3_ADAM_EPS)


class A2CUpdate(RolloutAlgorithm):
    """One gradient step per rollout, on the policy objective A ln pi(a | s)."""

    def learn_from(self, rows: np.ndarray) -> None:
        self.estimate_advantages(rows)
        self.explain_variance(rows)
        self.add_gradients(rows)
        self.step()
        self.updates += 1

    def policy_objective(self, t: int, advantage: float) -> tuple[float, float]:
        return advantage * self.policy.log_prob(self.experience.actions, t), advantage

    def statistics(self) -> dict[str, float]:
        names = "policy_loss", "value_loss", "entropy_loss", "explained_variance"
        return super().statistics() | {name: getattr(self, name) for name in names}


class A2C(Agent):
    """Advantage actor-critic, with SB3's keywords. `like_sb3` gives SB3's defaults too."""

    Config, algorithm = A2CConfig, A2CUpdate
    LOG_INTERVAL = 100

    @keywords_of(A2CConfig)
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)

    @classmethod
    @keywords_of(
        A2CConfig,
        **LIKE_SB3,
        learning_rate=7e-4,
        n_steps=5,
        gae_lambda=1.0,
        normalize_advantage=False,
        use_rms_prop=True,
    )
    def like_sb3(cls, **keywords: Any) -> Self:
        """Exactly SB3's algorithm and defaults. Any keyword overrides them."""
        return as_in_sb3(cls, keywords)
