"""REINFORCE on whole trajectories: Williams (1992), section 5."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from pg_agents.agent import Agent
from pg_agents.algorithms.episodic import MONTE_CARLO, Episodic, PlainConfig
from pg_agents.algorithms.textbook import as_in_the_book
from pg_agents.config.keywords import keywords_of
from pg_agents.config.kinds import MaybeScheduled, Scheduled, Weight
from pg_agents.config.schedule import DefaultRate


@dataclass
class TrajectoryConfig(PlainConfig):
    learning_rate: Scheduled = DefaultRate(2e-3)
    _: KW_ONLY
    critic_learning_rate: MaybeScheduled = DefaultRate(1.5e-2)
    std_rate_factor: Weight = 5.0


class TrajectoryUpdate(Episodic):
    """Once per episode, with the weights that played it::

        G = r_1 + gamma r_2 + ...
        delta = G - v(s_0)                    (just G without a baseline)
        w += alpha_w delta grad v(s_0)
        theta += alpha delta (psi_0 + ... + psi_T)

    The episodes that make up `n_steps` steps share one gradient step.
    """

    def learn_from(self, rows: np.ndarray) -> None:
        self.experience.compute_returns(self.gamma, 1.0, self.reward_scaler)
        episode_start = batch_start = 0
        for stop in range(1, len(rows) + 1):
            if self.experience.ends[rows[stop - 1]]:
                self._add_gradients(rows[episode_start:stop])
                episode_start = stop
                if stop - batch_start >= self.n_steps or stop == len(rows):
                    self._step()
                    batch_start = stop
        self.updates += 1

    def _add_gradients(self, episode: np.ndarray) -> None:
        steps, policy, critic = self.experience, self.policy, self.critic
        delta = steps.returns[episode[0]]
        if self.baseline:
            critic.forward_one(steps.features, episode[0])
            delta -= critic.outputs[0, 0]
            critic.d_outputs[0, 0] = delta
            self.w.backward()
        for i in range(len(episode)):
            policy.select(policy.network.forward_row(steps.features, episode, i))
            policy.add_score(steps.actions, episode[i], delta)
            self.theta.backward_row(episode, i)

    def _step(self) -> None:
        if self.baseline:
            self.w.clipped_step(self.alpha_w, 1.0 / self.n_steps, self.max_grad_norm)
        self.theta.clipped_step(self.alpha, 1.0 / self.n_steps, self.max_grad_norm)


class TrajectoryREINFORCE(Agent):
    """The simplest policy gradient: every action is credited with its episode's whole return.

    Args:
        baseline: Subtract a learnt v(s_0) from each return.
        n_steps: Whole episodes are collected until they hold this many steps.
        bootstrap: With a baseline, add v(s') to the return of an episode that was cut short.
    """

    Config, algorithm = TrajectoryConfig, TrajectoryUpdate

    @keywords_of(TrajectoryConfig)
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)

    @classmethod
    @keywords_of(TrajectoryConfig, **MONTE_CARLO)
    def textbook(cls, **keywords: Any) -> Self:
        """Exactly Williams's rule. With a `baseline`, `critic_learning_rate` must be given."""
        return as_in_the_book(cls, keywords)
