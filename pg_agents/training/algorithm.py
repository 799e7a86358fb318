"""What an algorithm must provide, and what it has to work with."""

import math
from typing import Any

import numpy as np

from pg_agents.adapt.horizon import Horizon
from pg_agents.adapt.novelty import Novelty
from pg_agents.adapt.reward_scaling import RewardScaler
from pg_agents.adapt.zoom import Zoom
from pg_agents.config.schedule import Schedule
from pg_agents.distributions.policy import Policy
from pg_agents.jit.threads import ThreadPool
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.loop.loop import Learner
from pg_agents.loop.steps import Steps
from pg_agents.model.model import Model
from pg_agents.nn.features import Features
from pg_agents.nn.network import Network
from pg_agents.nn.optimiser import Optimiser
from pg_agents.sources.step_buffer import StepBuffer


class Algorithm(Learner):
    """An update rule. A subclass gives `configure`, `observe`, `end_episode`, `due` and `update`.

    Attributes:
        theta: Steps the weights of the policy, at the rate `alpha`.
        w: Steps the weights of the critic, at the rate `alpha_w`.
        latest: Each env's latest step.
        elapsed: The steps of each env's episode so far.
        progress: The progress remaining at which the schedules are read.
        stage: The share of this call of `learn` that remained when the rollout began.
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
    novelty: Novelty
    zoom: Zoom
    horizon: Horizon
    latest: Steps
    elapsed: np.ndarray
    next_features: Features
    progress: float
    stage: float
    alpha: float
    alpha_w: float
    updates: int

    learning_rate: Schedule
    critic_learning_rate: Schedule
    one_rate: bool
    settling_steps: int
    gamma: float
    given_gamma: float
    adaptive_gamma: bool
    adapts: bool
    novelty_bonus: float
    discounted_gradient: bool
    bootstraps: bool

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        self.actor, self.buffer, self.latest = actor, actor.buffer, actor.latest
        self.policy, self.critic, self.theta, self.w = (
            model.policy,
            model.critic,
            model.theta,
            model.w,
        )
        self.counts, self.reward_scaler, n_envs = counts, model.reward_scaler, len(actor.envs)
        self.novelty, self.zoom, self.horizon = model.novelty, model.zoom, model.horizon
        self.elapsed = np.zeros(n_envs, np.int64)
        self.next_features = self.latest.layout.features(n_envs, self.latest.dtype)
        self.latest.discounts[:], self.bootstraps = 1.0, True
        self.learning_rate, self.critic_learning_rate = Schedule(), Schedule()
        self.progress = self.stage = 1.0
        self.owner: Any = None  # Gives the agent, for an update that calls it.

    def configure(self, config: Any) -> None:
        """Take the settings in force. Called at every change, so it must replace no array."""
        self.learning_rate.follow(config.learning_rate)
        self.critic_learning_rate.follow(config.critic_learning_rate or 0.0)
        self.one_rate = config.critic_learning_rate is None
        self.given_gamma, self.adaptive_gamma = config.gamma, config.adaptive_gamma
        self.gamma = self.horizon.fitted(config.gamma) if self.adaptive_gamma else config.gamma
        self.settling_steps, self.novelty_bonus = config.settling_steps, config.novelty_bonus
        self.adapts = config.normalize or config.novelty_bonus > 0 or config.adaptive_gamma
        self.theta.free_rate_factor = config.std_rate_factor
        self.actor.noise_correlation = config.noise_correlation
        self.actor.correlated_steps = config.correlated_steps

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
        for env in range(len(buffer.live)):
            if buffer.live[env]:
                latest.rewards[env] = buffer.rewards[env]
                if self.adapts or self.reward_scaler.enabled:  # As after `from_sb3`.
                    self._adapt(env)
                self.observe(env)
                if self.discounted_gradient:
                    latest.discounts[env] *= self.gamma
                if buffer.ended(env):
                    self.leave_episode(env)
        return self.due()

    def _adapt(self, env: int) -> None:
        """Show the env's latest step to the mechanisms that fit the agent to its task."""
        latest = self.latest
        self.reward_scaler.add(env, latest.rewards[env], self.gamma, self.is_final(env))
        latest.rewards[env] = self.reward_scaler.clipped(latest.rewards[env])
        self.zoom.add(latest.actions, self.buffer.env_actions, env)
        if self.novelty_bonus > 0.0:
            latest.bonuses[env] = self.novelty_bonus * self.novelty.visit(latest.features, env)
        self.elapsed[env] += 1

    def leave_episode(self, env: int) -> None:
        self.end_episode(env)
        self.policy.episode_ended(env)
        self.reward_scaler.episode_ended(env)
        if self.adaptive_gamma:
            self.horizon.note(self.elapsed[env], self.buffer.terminated[env])
            self.gamma = self.horizon.fitted(self.given_gamma)
        self.latest.discounts[env], self.elapsed[env] = 1.0, 0

    def learn(self, leftovers: bool) -> None:
        """Leftovers keep the progress from the start of their rollout: by now a rate may be 0."""
        if not leftovers:
            self.progress = self.counts.progress()
        elif not self.close_rollout():
            return
        self.update()
        self.stage = self.counts.call_progress()
        self.policy.rollout_ended()
        if self.adapts:
            self.reward_scaler.review()
            self.zoom.review(self.policy)

    def thread_pools(self, n_threads: int) -> dict[ThreadPool, int]:
        """Share out threads for `learn`. It is empty where they would find no work."""
        large = [one for one in (self.theta, self.w) if one.network.gains_from_threads]
        pool = ThreadPool()
        for optimiser in large:
            optimiser.network.work_with(pool, optimiser.gradient)
        return {pool: n_threads} if large else {}

    def read_rates(self) -> None:
        """Once for each update, since a schedule may count its calls."""
        self.alpha = self._rate(self.learning_rate)
        self.alpha_w = self.alpha if self.one_rate else self._rate(self.critic_learning_rate)

    def _rate(self, schedule: Schedule) -> float:
        """A default rate falls within each call, so that a late call still learns."""
        if self.settling_steps > 0 and schedule.drop > 0.0 and not schedule.asks:
            return schedule.at(self.stage) * self.youth()
        return schedule.at(self.progress)

    def youth(self) -> float:
        """Falls from 1 with the steps of the agent's whole life, so it needs no budget."""
        age = self.actor.scaler.count / self.settling_steps if self.settling_steps > 0 else 0.0
        return 1.0 / math.sqrt(1.0 + age)

    def is_final(self, env: int) -> bool:
        """Whether the return stops with the env's latest step."""
        return self.buffer.terminated[env] if self.bootstraps else self.buffer.ended(env)

    def reward(self, env: int) -> float:
        """That of the env's latest step, in the critic's units and with its bonus."""
        scaler = self.reward_scaler
        scaled = (self.latest.rewards[env] - scaler.upkeep(self.gamma)) / scaler.unit()
        return scaled + self.latest.bonuses[env]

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
        report, network = (
            {"learning_rate": self.alpha, "n_updates": self.updates},
            self.policy.network,
        )
        if self.adaptive_gamma:
            report["gamma"] = self.gamma
        if network.free.size:
            report["std"] = float(np.exp(network.free_view(network.free)).mean())
        return report

    def in_flight(self) -> dict[str, np.ndarray]:
        """What a single env has collected, but that is not in the weights yet."""
        return {}

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        pass
