"""The loop's compiled half: what happens to every step, whoever produced it."""

import math

import numpy as np

from pg_agents.errors import LARGEST_INPUT, BadReward
from pg_agents.jit.struct import Struct
from pg_agents.rollout.algorithm import Algorithm

UPDATE_DUE, NEEDS_ROOM, BUDGET_SPENT = 1, 2, 4
_LOG_SIZE = 4096


class Learner(Struct):
    """Checks and counts each step, and hands it to the algorithm.

    Attributes:
        total_steps: The count at which the budget is spent; likewise `total_episodes`.
        discounted_sums: Each env's running discounted sum of rewards, for the reward scaler.
        log: The return, length and last step of the `logged` episodes that Python has yet to take.
    """

    algorithm: Algorithm
    steps: int
    episodes: int
    total_steps: float
    total_episodes: float
    returns: np.ndarray
    lengths: np.ndarray
    discounted_sums: np.ndarray
    log: np.ndarray
    logged: int

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm, n_envs = algorithm, len(algorithm.rewards)
        self.total_steps = self.total_episodes = math.inf
        self.returns, self.lengths, self.discounted_sums = np.zeros((3, n_envs))
        self.log = np.zeros((_LOG_SIZE + n_envs, 3))

    def observe(self) -> int:
        """Take in the exchange's step. Returns the flags of whatever now needs doing."""
        algorithm, exchange = self.algorithm, self.algorithm.exchange
        for env in range(len(self.returns)):
            if not abs(exchange.rewards[env]) <= LARGEST_INPUT:
                raise BadReward("is not finite")
            algorithm.actor.scaler.check(exchange.next_obs, env)
        for env in range(len(self.returns)):
            if exchange.live[env]:
                self._observe_env(env)
            if not exchange.ended(env):
                for k in range(exchange.obs.shape[1]):
                    exchange.obs[env, k] = exchange.next_obs[env, k]
        flags = UPDATE_DUE if algorithm.due() else 0
        if self.logged >= _LOG_SIZE or algorithm.needs_room():
            flags |= NEEDS_ROOM
        if self.steps >= self.total_steps or self.episodes >= self.total_episodes:
            flags |= BUDGET_SPENT
        return flags

    def _observe_env(self, env: int) -> None:
        algorithm, exchange = self.algorithm, self.algorithm.exchange
        self.steps += 1
        self.returns[env] += exchange.rewards[env]
        self.lengths[env] += 1
        self.discounted_sums[env] = (
            algorithm.gamma * self.discounted_sums[env] + exchange.rewards[env]
        )
        algorithm.reward_scaler.add(self.discounted_sums[env])
        if algorithm.learns_every_step:
            algorithm.progress = self.progress()
        algorithm.observe(env)
        if algorithm.discounted_gradient:
            algorithm.discounts[env] *= algorithm.gamma
        if exchange.ended(env):
            self.end_episode(env)

    def end_episode(self, env: int) -> None:
        algorithm, exchange = self.algorithm, self.algorithm.exchange
        algorithm.end_episode(env)
        algorithm.policy.episode_ended(env)
        self.log[self.logged, 0] = exchange.take_return(env, self.returns[env], self.lengths[env])
        self.log[self.logged, 1], self.log[self.logged, 2] = self.lengths[env], self.steps
        self.logged += 1
        self.episodes += 1
        self.returns[env] = self.lengths[env] = self.discounted_sums[env] = 0.0
        algorithm.discounts[env] = 1.0

    def progress(self) -> float:
        """The share that remains of whichever budget is nearer its end."""
        by_steps, by_episodes = self.steps / self.total_steps, self.episodes / self.total_episodes
        used = by_steps if by_steps > by_episodes else by_episodes
        return 1.0 - used if used < 1.0 else 0.0

    def update(self, leftovers: bool) -> None:
        """Learn from a complete rollout, or from the `leftovers` when training stops.

        Leftovers keep the rates from the start of their rollout: by now those may be zero.
        """
        if not leftovers:
            self.algorithm.progress = self.progress()
        elif not self.algorithm.close_rollout():
            return
        self.algorithm.update()
        self.algorithm.policy.rollout_ended()
