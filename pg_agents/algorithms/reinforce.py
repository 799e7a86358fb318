"""REINFORCE: Williams (1992); Sutton and Barto, sections 13.3 and 13.4."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from pg_agents.agent import Agent
from pg_agents.algorithms.episodic import MONTE_CARLO, Episodic, EpisodicConfig
from pg_agents.algorithms.textbook import as_in_the_book
from pg_agents.config.keywords import keywords_of
from pg_agents.config.kinds import Count, Flag, Limit, MaybeScheduled, Scheduled
from pg_agents.config.schedule import DefaultRate


@dataclass
class ReinforceConfig(EpisodicConfig):
    learning_rate: Scheduled = DefaultRate(1.5e-3)
    _: KW_ONLY
    critic_learning_rate: MaybeScheduled = DefaultRate(2e-3)
    n_steps: Count = 1000
    batch_size: Count = 16
    max_importance: Limit = 2.0
    discounted_gradient: Flag = False


class ReinforceUpdate(Episodic):
    """After each episode, for t = 0, 1, ... in turn, at the weights as they then stand::

        G = r_(t+1) + gamma r_(t+2) + ...
        delta = G - v(s_t)                    (just G without a baseline)
        w += alpha_w delta grad v(s_t)
        theta += alpha gamma^t delta psi_t

    With a `batch_size` above 1, the steps are shuffled and taken that many at a time. With
    `max_importance`, psi_t is weighted by how much likelier a_t has become since it was taken.
    """

    batch_size: int
    max_importance: float

    def configure(self, config: ReinforceConfig) -> None:
        super().configure(config)
        self.batch_size, self.max_importance = config.batch_size, config.max_importance or 0.0
        self.discounted_gradient = config.discounted_gradient

    def learn_from(self, rows: np.ndarray) -> None:
        size = self.batch_size
        self.experience.compute_returns(self.gamma, 1.0, self.reward_scaler)
        if size > 1:
            self.actor.random.shuffle(rows)
        for first in range(0, len(rows), size):
            self._add_gradients(rows[first : first + size])
            if self.baseline:
                self.w.clipped_step(self.alpha_w, 1.0 / size, self.max_grad_norm)
            self.theta.clipped_step(self.alpha, 1.0 / size, self.max_grad_norm)
        self.updates += 1

    def _add_gradients(self, batch: np.ndarray) -> None:
        steps, policy, critic = self.experience, self.policy, self.critic
        for i in range(len(batch)):
            t = batch[i]
            delta = steps.returns[t]
            if self.baseline:
                row = critic.forward_row(steps.features, batch, i)
                delta -= critic.outputs[row, 0]
                critic.d_outputs[row, 0] = delta
                self.w.backward_row(batch, i)
            policy.select(policy.network.forward_row(steps.features, batch, i))
            policy.add_score(steps.actions, t, self._importance(t) * steps.discounts[t] * delta)
            self.mechanisms.on_gradient(abs(delta))
            self.theta.backward_row(batch, i)

    def _importance(self, t: int) -> float:
        """Without this, steps on stale actions with a negative delta can run away."""
        if self.max_importance == 0.0:
            return 1.0
        ratio = math.exp(self.log_ratio(t))
        return ratio if ratio < self.max_importance else self.max_importance


class REINFORCE(Agent):
    """Monte Carlo policy gradient: each action is credited with the rewards that followed it.

    Args:
        baseline: Subtract a learnt v(s) from each return.
        n_steps: Whole episodes are collected until they hold this many steps.
        batch_size: Steps per gradient step.
        max_importance: The cap on a step's importance weight. None gives every step a weight of 1.
        discounted_gradient: Weight step t by gamma^t, as the discounted return's gradient does.
        bootstrap: With a baseline, add v(s') to the return of an episode that was cut short.
    """

    Config, algorithm = ReinforceConfig, ReinforceUpdate

    @keywords_of(ReinforceConfig)
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)

    @classmethod
    @keywords_of(
        ReinforceConfig, **MONTE_CARLO, batch_size=1, discounted_gradient=True, max_importance=None
    )
    def textbook(cls, **keywords: Any) -> Self:
        """Exactly the algorithm box. With a `baseline`, `critic_learning_rate` must be given."""
        return as_in_the_book(cls, keywords)
