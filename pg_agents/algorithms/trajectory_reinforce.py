"""REINFORCE on whole trajectories: Williams (1992), section 5."""

import numpy as np

from pg_agents import checks
from pg_agents.algorithms.episodic import Episodic, EpisodicAgent
from pg_agents.checks import Setting
from pg_agents.nn.network import CHUNK


class TrajectoryUpdate(Episodic):
    """Once per episode, with the weights that played it::

        G = r_1 + gamma r_2 + ...
        delta = G - v(s_0)                    (just G without a baseline)
        w += alpha_w delta grad v(s_0)
        theta += alpha delta (psi_0 + ... + psi_T)

    The episodes that make up `n_steps` steps share one gradient step.
    """

    def update(self) -> None:
        experience = self.experience
        rows = experience.rows[: experience.list_closed()]
        experience.compute_returns(self.gamma, 1.0, self.reward_scaler.unit())
        episode_start = batch_start = 0
        for stop in range(1, len(rows) + 1):
            if experience.ends[rows[stop - 1]]:
                self._add_gradients(rows[episode_start:stop])
                episode_start = stop
                if stop - batch_start >= self.n_steps or stop == len(rows):
                    self._step()
                    batch_start = stop
        experience.discard_closed()
        self.updates += 1

    def _add_gradients(self, episode: np.ndarray) -> None:
        experience, policy, critic = self.experience, self.policy, self.critic
        delta = experience.returns[episode[0]]
        if self.baseline:
            critic.forward(experience.features, episode[:1])
            delta -= critic.outputs[0, 0]
            critic.d_outputs[0, 0] = delta
            critic.backward()
        for start in range(0, len(episode), CHUNK):
            rows = episode[start : start + CHUNK]
            policy.network.forward(experience.features, rows)
            for i in range(len(rows)):
                policy.select(i)
                policy.add_score(experience.actions, rows[i], delta)
            policy.network.backward()

    def _step(self) -> None:
        if self.baseline:
            self.critic.clipped_step(self.alpha_w(), 1.0 / self.n_steps, self.max_grad_norm)
        self.policy.network.clipped_step(self.alpha(), 1.0 / self.n_steps, self.max_grad_norm)


class TrajectoryREINFORCE(EpisodicAgent):
    """The simplest policy gradient: every action is credited with its episode's whole return.

    Args:
        baseline: Subtract a learnt v(s_0) from each return.
        n_steps: Whole episodes are collected until they hold this many steps.
        bootstrap: With a baseline, add v(s') to the return of an episode that was cut short.
    """

    algorithm = TrajectoryUpdate

    learning_rate = checks.policy_rate(1e-3)
    critic_learning_rate = checks.critic_rate(1e-2)
    n_steps = Setting(200, checks.whole(1))
