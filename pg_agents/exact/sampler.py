"""Runs an agent's update code while its weights stand still, and records the steps."""

import math
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from pg_agents.agent import Agent
from pg_agents.algorithms.rollout import RolloutAgent
from pg_agents.checkpoint.parameters import get_parameters, set_parameters
from pg_agents.envs.tabular import TabularEnv
from pg_agents.jit.lanes import lanes, zeros
from pg_agents.jit.random import Random
from pg_agents.jit.struct import Struct, compiled
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.policies.scaling import ObservationScaler
from pg_agents.rollout.compiled_loop import CompiledLoop
from pg_agents.rollout.history import History
from pg_agents.rollout.learner import NEEDS_ROOM, UPDATE_DUE
from pg_agents.rollout.model import Model
from pg_agents.rollout.stream import Stream

MIN_BLOCKS = 30  # Fewer would say little about the variance.
ROLLOUT_BLOCK_EPISODES = 20  # Rollouts cut across episodes. Blocks this long hardly overlap.
STEPS_PER_CALL = 10_000


class Recorder(PlainAscent):
    """A step rule that adds up the gradients, and moves nothing."""

    total: np.ndarray

    def allocate(self, size: int, dtype: Any) -> None:
        self.total = zeros(size, dtype)

    def direction(self, i: int, gradient: Any, epsilon: float) -> Any:
        total = lanes(self.total)
        total[i] += gradient
        return 0.0 * gradient


class FrozenScaler(ObservationScaler):
    def add(self, raw: np.ndarray, row: int) -> None:
        pass

    def refresh(self) -> None:
        pass


class Sampler(Struct):
    """Cuts the updates into blocks, each with a summed gradient G from N episodes.

    The mean per episode is m = sum(G) / sum(N), and its variance sum((G - m N)^2) / sum(N). Where
    an agent updates after every episode, N is 1, and these are the usual mean and variance.

    Attributes:
        block_episodes: A block ends with the first update that gives it this many episodes.
        episodes: The sum of N.
        sums: For each stored weight, the sums of G, G^2 and G N.
    """

    loop: CompiledLoop
    recorder: Recorder
    block_episodes: int
    blocks: int
    episodes: int
    squared_episodes: float
    sums: np.ndarray

    def __init__(
        self, agent: Agent, mdp: TabularEnv, horizon: int | None, rng: np.random.Generator
    ) -> None:
        self.stream = _frozen_stream(agent, rng)
        mdp.np_random = rng
        env = mdp if horizon is None else TimeLimit(mdp, horizon)
        self.stream.exchange.obs[0] = env.reset()[0]
        self.loop = CompiledLoop(self.stream.learner, [env], stops_for_updates=True)
        self.recorder = self.stream.model.policy.network.rule  # type: ignore[assignment]
        self.sums = np.zeros((3, len(self.recorder.total)))
        self.block_episodes = ROLLOUT_BLOCK_EPISODES if isinstance(agent, RolloutAgent) else 1
        self.scale = _batch_divisor(agent)
        if not getattr(agent, "normalize_advantage", False):  # Which leaves no units to restore.
            self.scale *= self.stream.model.reward_scaler.unit()

    def measure(self, n_episodes: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance per episode, in the order of theta."""
        play = compiled(self._play, int, long=True)
        while not self._has_enough(n_episodes):
            play(n_episodes)
            self.stream.make_room()
        g, squares, products = self.sums[:, self.stream.model.policy.network.architecture.order]
        mean = g / self.episodes
        deviations = squares - 2 * mean * products + mean**2 * self.squared_episodes
        variance = np.maximum(deviations, 0) / self.episodes * self.blocks / (self.blocks - 1)
        return self.scale * mean, self.scale**2 * variance

    def _has_enough(self, n_episodes: int) -> bool:
        return self.episodes >= n_episodes and self.blocks >= MIN_BLOCKS

    def _play(self, n_episodes: int) -> None:
        learner = self.loop.learner
        last_step = learner.steps + STEPS_PER_CALL
        while learner.steps < last_step and not self._has_enough(n_episodes):
            flags = self.loop.run(STEPS_PER_CALL)
            if flags & UPDATE_DUE:
                learner.update(False)
                if learner.episodes - self.episodes >= self.block_episodes:
                    self._end_block(learner.episodes - self.episodes)
            if flags & NEEDS_ROOM:
                return

    def _end_block(self, episodes: int) -> None:
        total, sums = self.recorder.total, self.sums
        for k in range(len(total)):
            sums[0, k] += total[k]
            sums[1, k] += total[k] * total[k]
            sums[2, k] += total[k] * episodes
            total[k] = 0.0
        self.blocks += 1
        self.episodes += episodes
        self.squared_episodes += episodes * episodes


def _frozen_stream(agent: Agent, rng: np.random.Generator) -> Stream:
    """The agent's algorithm, on a float64 copy of its model in which nothing can change."""
    own = agent._model
    settings = {**own.settings, "dtype": "float64"}
    outputs = agent._critic_outputs(own.actions)
    model = Model(own.observations, own.actions, settings, outputs, Recorder)
    model.scaler = FrozenScaler(own.observations.layout, own.observations.starts)
    parameters = get_parameters(own)
    set_parameters(model, {group: parameters[group] for group in ("policy", "scaling")}, True)
    model.reward_scaler.enabled = False

    actor = model.actor(model.policy, Random(rng), 1)
    algorithm: Any = agent.algorithm(actor, model.critic, model.reward_scaler)
    agent._copy_settings_into(algorithm)
    algorithm.max_grad_norm, algorithm.n_steps = math.inf, getattr(agent, "n_steps", 1)
    algorithm.n_epochs = 1  # At fixed weights, PPO's further epochs would repeat the first.
    algorithm.make_room()
    return Stream(model, algorithm, History())


def _batch_divisor(agent: Agent) -> float:
    """What the agent's update divides its sum over time steps by."""
    n_steps = getattr(agent, "n_steps", 1)
    batch_size = getattr(agent, "batch_size", n_steps)
    if isinstance(agent, RolloutAgent):  # It takes the mean of each minibatch.
        return n_steps / math.ceil(n_steps / batch_size)
    return batch_size
