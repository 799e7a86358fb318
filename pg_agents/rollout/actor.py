"""From observations to actions, for training and for `predict` alike."""

import numpy as np

from pg_agents.jit.random import Random
from pg_agents.jit.struct import Struct
from pg_agents.nn.features import Features
from pg_agents.nn.network import CHUNK
from pg_agents.policies.policy import Policy
from pg_agents.policies.scaling import ActionScaler, ObservationScaler
from pg_agents.rollout.exchange import Exchange

EXPLORE, SAMPLE, MODE, DESCRIBE = range(4)


class Actor(Struct):
    """Acts for the envs of an exchange, and keeps what an update needs to know of it.

    Attributes:
        actions: As drawn, before any scaling or clipping.
        envs: 0, 1, 2, ..., to be sliced into lists of rows.
    """

    policy: Policy
    scaler: ObservationScaler
    action_scaler: ActionScaler
    random: Random
    exchange: Exchange
    features: Features
    actions: np.ndarray
    log_probs: np.ndarray
    keeps_log_probs: bool
    max_importance: float
    descriptions: np.ndarray
    envs: np.ndarray
    noise_correlation: float
    correlated_steps: int

    def __init__(
        self,
        policy: Policy,
        scaler: ObservationScaler,
        action_scaler: ActionScaler,
        random: Random,
        n_envs: int,
    ) -> None:
        self.policy, self.random = policy, random
        self.scaler, self.action_scaler = scaler, action_scaler
        inputs, dtype = policy.network.architecture.inputs, policy.network.architecture.dtype
        self.exchange = Exchange(n_envs, inputs.dense + len(inputs.sizes), policy.action_size)
        self.features = Features(inputs, n_envs, dtype)
        self.actions, self.log_probs = np.zeros((n_envs, policy.action_size)), np.zeros(n_envs)
        self.descriptions = np.zeros((n_envs, policy.description_size))
        self.envs = np.arange(n_envs)

    def act(self, n_envs: int, purpose: int) -> None:
        """Answer the first `n_envs` observations. Only `EXPLORE` moves the running statistics."""
        exchange, policy, scaler = self.exchange, self.policy, self.scaler
        for env in range(n_envs):
            scaler.check(exchange.obs, env)
            exchange.live[env] = not (exchange.resets_next_step and exchange.ended(env))
        if purpose == EXPLORE:
            for env in range(n_envs):
                if exchange.live[env]:
                    scaler.add(exchange.obs, env)
            scaler.refresh()
        for env in range(n_envs):
            scaler.transform(exchange.obs, env, self.features)
        for first in range(0, n_envs, CHUNK):
            stop = first + CHUNK if first + CHUNK < n_envs else n_envs
            policy.network.forward(self.features, self.envs[first:stop])
            for env in range(first, stop):
                if not exchange.live[env]:
                    continue
                policy.select(env - first)
                if purpose == EXPLORE:
                    policy.explore(self.actions, env, self.random, self._correlation())
                    if self.keeps_log_probs or self.max_importance > 0.0:
                        self.log_probs[env] = policy.log_prob(self.actions, env)
                elif purpose == SAMPLE:
                    policy.sample(self.actions, env, self.random)
                elif purpose == MODE:
                    policy.mode(self.actions, env)
                else:
                    policy.describe(self.descriptions, env)
                self.action_scaler.transform(self.actions, env, exchange.env_actions)

    def _correlation(self) -> float:
        """Fades over the agent's first `correlated_steps`, however they are split into runs."""
        if self.scaler.count >= self.correlated_steps:
            return 0.0
        return self.noise_correlation * (1.0 - (self.scaler.count / self.correlated_steps) ** 2.0)
