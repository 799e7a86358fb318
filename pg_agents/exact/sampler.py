"""Runs an agent's update code while its weights stand still, and records the steps."""

import copy
import math
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from pg_agents.agent import Agent, copy_with_model, model_of, status_of
from pg_agents.algorithms.a2c import A2CUpdate
from pg_agents.algorithms.custom import CustomAgent
from pg_agents.algorithms.rollout import RolloutConfig
from pg_agents.algorithms.trpo import TRPOConfig
from pg_agents.config.base import Config
from pg_agents.config.schedule import Asked
from pg_agents.envs.tabular import TabularEnv
from pg_agents.jit.lanes import lanes, zeros
from pg_agents.jit.random import Random
from pg_agents.jit.struct import compiled, in_python
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.loop.loop import Learner
from pg_agents.model.model import Model
from pg_agents.model.parameters import get_parameters, set_parameters
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.sources.compiled_envs import CompiledEnvs
from pg_agents.training.stream import Stream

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


class Sampler(Learner):
    """Stands between the loop and the agent's update.

    It cuts the updates into blocks, each with a summed gradient G from N episodes.

    The mean per episode is m = sum(G) / sum(N), and its variance sum((G - m N)^2) / sum(N). Where
    an agent updates after every episode, N is 1, and these are the usual mean and variance.

    Attributes:
        block_episodes: A block ends with the first update that gives it this many episodes.
        episodes: The sum of N.
        sums: For each stored weight, the sums of G, G^2 and G N.
    """

    learner: Learner
    counts: Counts
    recorder: Recorder
    block_episodes: int
    wanted_episodes: int
    blocks: int
    episodes: int
    squared_episodes: float
    sums: np.ndarray

    def __init__(self, agent: Agent, stream: Stream) -> None:
        config, model = status_of(agent).settings, stream.model
        self.learner, self.counts = stream.algorithm, stream.counts
        self.network = model.theta.network
        self.recorder = model.theta.rule  # type: ignore[assignment]
        self.sums = np.zeros((3, len(self.recorder.total)))
        self.block_episodes = ROLLOUT_BLOCK_EPISODES if isinstance(config, RolloutConfig) else 1
        self.scale = _batch_divisor(config)
        if isinstance(agent, CustomAgent):  # It works in the env's units.
            self.scale = 1.0
        elif not getattr(config, "normalize_advantage", False):  # Which leaves no units to restore.
            self.scale *= model.reward_scaler.unit()

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance per episode, in the order of theta."""
        g, squares, products = map(self.network.read, self.sums)
        mean = g / self.episodes
        deviations = squares - 2 * mean * products + mean**2 * self.squared_episodes
        variance = np.maximum(deviations, 0) / self.episodes * self.blocks / (self.blocks - 1)
        return self.scale * mean, self.scale**2 * variance

    def take_steps(self) -> bool:
        due = self.learner.take_steps()
        self.cramped = self.learner.cramped
        return due

    @in_python
    def make_room(self) -> None:
        self.learner.make_room()
        self.cramped = False

    def learn(self, leftovers: bool) -> None:
        if not self.has_enough():
            self.learner.learn(leftovers)
            if self.counts.episodes - self.episodes >= self.block_episodes:
                self._end_block(self.counts.episodes - self.episodes)
        if self.has_enough():
            self.counts.total_steps = 0  # Which stops the loop.

    def has_enough(self) -> bool:
        return self.episodes >= self.wanted_episodes and self.blocks >= MIN_BLOCKS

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


def sample_updates(
    agent: Agent, mdp: TabularEnv, horizon: int | None, n_episodes: int, rng: np.random.Generator
) -> Sampler:
    stream, mdp.np_random = _frozen_stream(agent, rng), rng
    env = mdp if horizon is None else TimeLimit(mdp, horizon)
    env.reset()
    stream.buffer.obs[0] = np.r_[mdp.dynamics.observation, mdp.dynamics.mask]
    stream.loop.learner = sampler = Sampler(agent, stream)
    envs = CompiledEnvs(stream.buffer, [env], stream.model.observations, stream.model.actions)
    stream.loop.use(stream.actor, envs)
    sampler.wanted_episodes, run = n_episodes, compiled(stream.loop.run, long=True)
    while not sampler.has_enough():
        run(STEPS_PER_CALL)
    return sampler


def _frozen_stream(agent: Agent, rng: np.random.Generator) -> Stream:
    """The agent's algorithm, on a float64 copy of its model in which nothing can change."""
    own, config = model_of(agent), status_of(agent).settings
    for name, setting in config.settings().items():
        # A mechanism is no part of the estimator, unless it is fixed and so defines the objective.
        if setting.mechanism and not setting.fixed:
            setattr(config, name, 0)
    # At fixed weights, PPO's further epochs would repeat the first.
    vars(config).update(dtype="float64", max_grad_norm=None, n_epochs=1)
    for name, value in list(vars(config).items()):
        if isinstance(value, Asked):  # Calls could change its state.
            setattr(config, name, value.latest)
    model = Model(own.observations, own.actions, config, Recorder)
    parameters = get_parameters(own)
    set_parameters(model, {group: parameters[group] for group in ("policy", "scaling")}, True)
    model.scaler.held, model.reward_scaler.enabled = True, False
    # TRPO's estimate is A2C's. Its Fisher matrix does the work of an optimiser.
    update: Any = A2CUpdate if isinstance(config, TRPOConfig) else type(agent).algorithm
    algorithm = update(model, Actor(model, Random(rng), 1), Counts())
    if isinstance(agent, CustomAgent):
        twin, config.learning_rate = _recording_twin(agent, model), config.learning_rate or 1.0
        algorithm.owner = lambda: twin
    algorithm.configure(config)
    return Stream(model, algorithm)


def _recording_twin(agent: CustomAgent, model: Model) -> CustomAgent:
    """Each of its updates is recorded, over the learning rate, and then undone."""
    twin = copy_with_model(agent, model)
    twin.max_grad_norm = None
    starts = [(one, one.network.weights.copy()) for one in model.optimisers.values()]

    def update(episodes: Any) -> None:
        type(agent).update(twin, episodes)
        recorder: Any = model.theta.rule
        recorder.total += (model.theta.network.weights - starts[0][1]) / twin.learning_rate
        for optimiser, weights in starts:
            optimiser.move_to(weights)
        twin.state = copy.deepcopy(agent.state)

    twin.update = update
    return twin


def _batch_divisor(config: Config) -> float:
    """What the agent's update divides its sum over time steps by."""
    n_steps = getattr(config, "n_steps", 1)
    if isinstance(config, TRPOConfig):  # Its minibatches are only the critic's.
        return n_steps
    batch_size = getattr(config, "batch_size", n_steps)
    if isinstance(config, RolloutConfig):  # It takes the mean of each minibatch.
        return n_steps / math.ceil(n_steps / batch_size)
    return batch_size
