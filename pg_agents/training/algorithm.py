"""What an algorithm must provide, and what it has to work with."""

from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import EPISODE_END, STEP, UPDATE, Context, Mechanisms
from pg_agents.adapt.reward_scaling import RewardScaler
from pg_agents.config.schedule import Schedule
from pg_agents.distributions.policy import Policy
from pg_agents.jit.threads import ThreadPool
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.loop.loop import Learner
from pg_agents.model.model import Model
from pg_agents.nn.features import Features
from pg_agents.nn.network import Network
from pg_agents.nn.optimiser import Optimiser
from pg_agents.sources.step_buffer import StepBuffer
from pg_agents.spaces.steps import Steps


class Algorithm(Learner):
    """An update rule. A subclass gives `configure`, `observe`, `end_episode`, `due` and `update`.

    Attributes:
        theta: Steps the weights of the policy, at the rate `alpha`.
        w: Steps the weights of the critic, at the rate `alpha_w`.
        latest: Each env's latest step.
        context: What the `mechanisms` see.
        progress: The progress remaining at which the schedules are read.
        bootstraps: The critic's value stands in for the rest of an episode that was cut.
    """

    actor: Actor
    buffer: StepBuffer
    counts: Counts
    policy: Policy
    critic: Network
    theta: Optimiser
    w: Optimiser
    reward_scaler: RewardScaler
    mechanisms: Mechanisms
    context: Context
    latest: Steps
    next_features: Features
    progress: float
    alpha: float
    alpha_w: float
    updates: int

    learning_rate: Schedule
    critic_learning_rate: Schedule
    one_rate: bool
    std_rate_factor: float
    gamma: float
    discounted_gradient: bool
    bootstraps: bool
    has_modes: bool

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        self.actor, self.buffer, self.latest = actor, actor.buffer, actor.latest
        self.policy, self.critic = model.policy, model.critic
        self.theta, self.w = model.theta, model.w
        self.counts, self.reward_scaler, n_envs = counts, model.reward_scaler, len(actor.envs)
        self.policy.restart(n_envs)
        self.context = Context(self.policy, self.latest)
        self.mechanisms = Mechanisms(model.mechanisms, self.context)
        self.next_features = self.latest.layout.features(n_envs, self.latest.dtype)
        self.latest.discounts[:], self.bootstraps = 1.0, True
        self.learning_rate, self.critic_learning_rate = Schedule(), Schedule()
        self.progress, self.has_modes = 1.0, model.config.uses_torch
        self.set_training(False)  # An update may have been cut short.
        self.owner: Any = None  # Gives the agent, for an update that calls it.

    def configure(self, config: Any) -> None:
        """Take the settings in force. Called at every change, so it must replace no array."""
        self.learning_rate.follow(config.learning_rate)
        self.critic_learning_rate.follow(config.critic_learning_rate or 0.0)
        self.one_rate = config.critic_learning_rate is None
        self.gamma = self.context.gamma = config.gamma
        self.std_rate_factor, self.context.age = config.std_rate_factor, self.counts.age()
        self.theta.free_rate_factor = config.std_rate_factor
        self.mechanisms.configure(config)

    def begin_call(self) -> None:
        """Take up the budget that the counts now have, if any."""
        counts, self.context.remaining = self.counts, 1.0
        self.progress, self.context.budget = counts.progress(), counts.total_steps - counts.steps

    def observe(self, env: int) -> None:
        """Take in the latest step of one env."""
        raise NotImplementedError

    def end_episode(self, env: int) -> None:
        """The step that was just observed was the last of its episode."""
        raise NotImplementedError

    def due(self) -> bool:
        """Whether a rollout is complete, so that `update` should be called."""
        raise NotImplementedError

    def close_rollout(self) -> bool:
        """Get what has been collected ready for `update`, and say whether there is any."""
        return False

    def update(self) -> None:
        raise NotImplementedError

    def take_steps(self) -> bool:
        buffer, latest = self.buffer, self.latest
        self.context.age = self.counts.age()
        for env in range(len(buffer.live)):
            if buffer.live[env]:
                latest.rewards[env] = buffer.rewards[env]
                if self.mechanisms.hooks:
                    self.context.final[env] = self.is_final(env)
                    self.mechanisms.call(STEP, env)
                self.observe(env)
                if self.discounted_gradient:
                    latest.discounts[env] *= self.gamma
                if buffer.ended(env):
                    self.leave_episode(env)
        return self.due()

    def leave_episode(self, env: int) -> None:
        self.end_episode(env)
        self.policy.episode_ended(env)
        self.mechanisms.call(EPISODE_END, env)
        self.latest.discounts[env] = 1.0

    def learn(self, leftovers: bool) -> None:
        """Leftovers keep the progress from the start of their rollout: by now a rate may be 0."""
        if not leftovers:
            self.progress = self.counts.progress()
        elif not self.close_rollout():
            return
        self.update()
        self.context.remaining = self.counts.call_progress()
        self.policy.rollout_ended()

    def thread_pools(self, n_threads: int) -> dict[ThreadPool, int]:
        """Share out threads for `learn`. It is empty where they would find no work."""
        large = [one for one in (self.theta, self.w) if one.network.gains_from_threads]
        pool = ThreadPool()
        for optimiser in large:
            optimiser.network.work_with(pool, optimiser.gradient)
        return {pool: n_threads} if large else {}

    def begin_update(self) -> None:
        """Read the rates, once for each update, since a schedule may count its calls."""
        self.mechanisms.call(UPDATE, 0)
        rate, context = self.learning_rate, self.context
        given = given_w = rate.at(self.progress)
        self.alpha = given * (context.policy_rate_factor if rate.is_number else 1.0)
        # The deviation is not slowed, so that it can fall as the entropy bonus does.
        self.theta.free_rate_factor = self.std_rate_factor * (given / self.alpha if given else 1.0)
        if not self.one_rate:
            rate = self.critic_learning_rate
            given_w = rate.at(self.progress)
        self.alpha_w = given_w * (context.rate_factor if rate.is_number else 1.0)

    def set_training(self, training: bool) -> None:
        """Where the networks `has_modes`, as torch's do: whether dropout and batch norm are on."""
        if self.has_modes:
            self.policy.network.set_training(training * (1 + self.counts.age()))
            self.critic.set_training(training * (1 + self.counts.age()))

    def is_final(self, env: int) -> bool:
        """Whether the return stops with the env's latest step."""
        return self.buffer.terminated[env] if self.bootstraps else self.buffer.ended(env)

    def reward(self, env: int) -> float:
        """That of the env's latest step, in the critic's units."""
        scaler = self.reward_scaler
        return (self.latest.rewards[env] - scaler.reward_offset(self.gamma)) / scaler.unit()

    def forward_next(self, network: Network, env: int) -> None:
        """Run a network on the state that followed the env's latest step."""
        self.actor.scaler.transform(self.buffer.next_obs, env, self.next_features)
        network.forward_one(self.next_features, env)

    def next_value(self, env: int) -> float:
        """v(s') in the critic's units. It is nothing after a termination, but not after a cut."""
        if self.buffer.terminated[env]:
            return self.reward_scaler.end_value()
        self.forward_next(self.critic, env)
        return np.float64(self.critic.outputs[0, 0])

    def called_from_python(self) -> list[Any]:
        """The kernels that an update runs apart from the loop, for those who compile ahead."""
        return []

    def statistics(self) -> dict[str, float]:
        """What the logger shows under ``train/`` after an update."""
        report = {"learning_rate": self.alpha, "n_updates": self.updates}
        network = self.policy.network
        if network.free.size:
            report["std"] = float(np.exp(network.free_view(network.free)).mean())
        return report

    def in_flight(self) -> dict[str, np.ndarray]:
        """What a single env has collected, but that is not in the weights yet."""
        return {}

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        pass
