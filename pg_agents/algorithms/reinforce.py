"""REINFORCE: Williams (1992); Sutton and Barto, sections 13.3 and 13.4."""

import math

import numpy as np

from pg_agents import checks
from pg_agents.algorithms.episodic import Episodic, EpisodicAgent
from pg_agents.checks import Setting
from pg_agents.nn.network import CHUNK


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

    def update(self) -> None:
        experience, size = self.experience, self.batch_size
        rows = experience.rows[: experience.list_closed()]
        experience.compute_returns(self.gamma, 1.0, self.reward_scaler.unit())
        if size > 1:
            self.actor.random.shuffle(rows)
        alpha, alpha_w = self.alpha(), self.alpha_w()
        for first in range(0, len(rows), size):
            batch = rows[first : first + size]
            for start in range(0, len(batch), CHUNK):
                self._add_gradients(batch[start : start + CHUNK])
            if self.baseline:
                self.critic.clipped_step(alpha_w, 1.0 / size, self.max_grad_norm)
            self.policy.network.clipped_step(alpha, 1.0 / size, self.max_grad_norm)
        experience.discard_closed()
        self.updates += 1

    def _add_gradients(self, rows: np.ndarray) -> None:
        experience, policy, critic = self.experience, self.policy, self.critic
        policy.network.forward(experience.features, rows)
        if self.baseline:
            critic.forward(experience.features, rows)
        for i in range(len(rows)):
            t = rows[i]
            delta = experience.returns[t]
            if self.baseline:
                delta -= critic.outputs[i, 0]
                critic.d_outputs[i, 0] = delta
            policy.select(i)
            weight = self._importance(t) * experience.discounts[t] * delta
            policy.add_score(experience.actions, t, weight)
        policy.network.backward()
        if self.baseline:
            critic.backward()

    def _importance(self, t: int) -> float:
        """Without this, steps on stale actions with a negative delta can run away."""
        if self.max_importance == 0.0:
            return 1.0
        ratio = math.exp(self.log_ratio(t))
        return ratio if ratio < self.max_importance else self.max_importance


class REINFORCE(EpisodicAgent):
    """Monte Carlo policy gradient: each action is credited with the rewards that followed it.

    Args:
        baseline: Subtract a learnt v(s) from each return.
        n_steps: Whole episodes are collected until they hold this many steps.
        batch_size: Steps per gradient step.
        max_importance: The cap on a step's importance weight. None gives every step a weight of 1.
        discounted_gradient: Weight step t by gamma^t, as the discounted return's gradient does.
        bootstrap: With a baseline, add v(s') to the return of an episode that was cut short.
    """

    algorithm = ReinforceUpdate
    TEXTBOOK = EpisodicAgent.TEXTBOOK | {
        "batch_size": 1,
        "discounted_gradient": True,
        "max_importance": None,
    }

    learning_rate = checks.policy_rate(2e-3)
    critic_learning_rate = checks.critic_rate(3e-3)
    n_steps = Setting(200, checks.whole(1))
    batch_size = Setting(64, checks.whole(1))
    std_rate_factor = Setting(10.0, checks.number(0))
    max_importance = Setting(2.0, checks.limit, for_none=0.0)
    discounted_gradient = Setting(False, checks.flag)
