"""From observations to actions, for training and for `predict` alike."""

import numpy as np

from pg_agents.adapt.observation_scaling import ObservationScaler
from pg_agents.distributions.policy import Policy
from pg_agents.jit.random import Random
from pg_agents.loop.loop import Chooser
from pg_agents.model.model import Model
from pg_agents.nn.network import Network
from pg_agents.nn.rows import copy_row
from pg_agents.sources.step_buffer import StepBuffer
from pg_agents.spaces.action_scaler import ActionScaler
from pg_agents.spaces.checking import ObservationCheck
from pg_agents.spaces.steps import Steps

EXPLORE, SAMPLE, MODE, DESCRIBE, VALUE, PREPARE = range(6)


class Actor(Chooser):
    """Acts for the rows of a step buffer, and keeps what an update needs to know of it.

    Args:
        private: Work in buffers of its own, on the model's weights, so as not to disturb training.

    Attributes:
        latest: Each row's latest step.
        descriptions: What `DESCRIBE` finds; `estimates` is what `VALUE` finds.
        raw: A copy of the latest training step's observations, if an algorithm has given it rows.
        steps_critic: Acting must also advance the recurrent state of the critic.
        envs: 0, 1, 2, ..., to be sliced into lists of rows.
    """

    policy: Policy
    critic: Network
    checker: ObservationCheck
    scaler: ObservationScaler
    action_scaler: ActionScaler
    random: Random
    buffer: StepBuffer
    latest: Steps
    descriptions: np.ndarray
    estimates: np.ndarray
    raw: np.ndarray
    steps_critic: bool
    standardises: bool
    envs: np.ndarray

    def __init__(self, model: Model, random: Random, rows: int, private: bool = False) -> None:
        self.policy, self.critic = model.policy, model.critic
        if private:
            self.policy, others = model.new_networks(private)
            self.critic = others["critic"]
        self.checker, self.random = model.observations.checker, random
        self.scaler, self.action_scaler = model.scaler, model.action_scaler
        size, observations = self.policy.action_size, model.observations
        self.buffer = StepBuffer(rows, model.observations.width, size)
        self.buffer.first_memory = model.observations.memory_columns.start
        self.raw, self.steps_critic = np.zeros((0, 0)), self.critic.memory > 0 and not private
        self.latest = Steps(observations.layout, size, self.critic.weights.dtype, rows)
        self.standardises = bool(self.scaler.standardised.any())
        self.descriptions = np.zeros((rows, self.policy.description_size))
        self.estimates, self.envs = np.zeros((rows, self.critic.layers[-1].width)), np.arange(rows)

    def act(self, rows: int, purpose: int) -> None:
        """Answer the first `rows` observations. Only `EXPLORE` moves the running statistics."""
        buffer, scaler, features = self.buffer, self.scaler, self.latest.features
        for env in range(rows):
            if buffer.live[env]:
                self.checker.check(buffer.obs, env)
        if purpose == EXPLORE:
            for env in range(rows):
                if buffer.live[env]:
                    if self.standardises:
                        scaler.add(buffer.obs, env)
                    else:
                        scaler.count += 1.0
                    if len(self.raw) > 0:
                        copy_row(self.raw, buffer.obs, env)
            if self.standardises:
                scaler.refresh()
        for env in range(rows):
            if buffer.live[env]:
                scaler.transform(buffer.obs, env, features)
        envs, network = self.envs[:rows], self.policy.network
        for env in range(rows if purpose == VALUE else 0):
            row = self.critic.forward_row(features, envs, env)
            for k in range(self.estimates.shape[1]):
                self.estimates[env, k] = self.critic.outputs[row, k]
        for env in range(rows if purpose < VALUE else 0):
            row = network.forward_row(features, envs, env)
            if network.memory > 0 and purpose != DESCRIBE:
                network.keep_memory(row, buffer.next_obs, env)
                if self.steps_critic:
                    critic_row = self.critic.forward_row(features, envs, env)
                    self.critic.keep_memory(critic_row, buffer.next_obs, env)
            if buffer.live[env]:
                self.policy.select(row)
                self._choose(env, purpose)

    def _choose(self, env: int, purpose: int) -> None:
        policy, actions = self.policy, self.latest.actions
        if purpose == EXPLORE:
            policy.explore(actions, env, self.random, policy.correlations[env])
            policy.noise_age[env] += 1
            self.latest.log_probs[env] = policy.log_prob(actions, env)
        elif purpose == SAMPLE:
            policy.sample(actions, env, self.random)
        elif purpose == MODE:
            policy.mode(actions, env)
        else:
            policy.describe(self.descriptions, env)
        self.action_scaler.transform(actions, env, self.buffer.env_actions)
