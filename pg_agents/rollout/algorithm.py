"""What an algorithm must provide, and what it has to work with."""

from typing import Any

import numpy as np

from pg_agents.config.schedule import Schedule
from pg_agents.jit.team import Team
from pg_agents.nn.features import Features
from pg_agents.nn.network import Network
from pg_agents.nn.optimiser import Optimiser
from pg_agents.policies.policy import Policy
from pg_agents.policies.scaling import RewardScaler
from pg_agents.rollout.actor import Actor
from pg_agents.rollout.exchange import Exchange
from pg_agents.rollout.history import Counts
from pg_agents.rollout.loop import Learner
from pg_agents.rollout.model import Model
from pg_agents.rollout.steps import Steps


class Algorithm(Learner):
    """An update rule. A subclass gives `configure`, `observe`, `end_episode`, `due` and `update`.

    Attributes:
        theta: Steps the weights of the policy, at the rate `alpha`.
        w: Steps the weights of the critic, at the rate `alpha_w`.
        latest: Each env's latest step.
        progress: The progress remaining at which the schedules are read.
        discounted_sums: Each env's running discounted sum of rewards, for the reward scaler.
    """

    actor: Actor
    exchange: Exchange
    counts: Counts
    policy: Policy
    critic: Network
    theta: Optimiser
    w: Optimiser
    reward_scaler: RewardScaler
    latest: Steps
    next_features: Features
    discounted_sums: np.ndarray
    progress: float
    alpha: float
    alpha_w: float
    updates: int

    learning_rate: Schedule
    critic_learning_rate: Schedule
    one_rate: bool
    gamma: float
    discounted_gradient: bool

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        self.actor, self.exchange, self.latest = actor, actor.exchange, actor.latest
        self.policy, self.critic, self.theta, self.w = (
            model.policy,
            model.critic,
            model.theta,
            model.w,
        )
        self.counts, self.reward_scaler, n_envs = counts, model.reward_scaler, len(actor.envs)
        self.next_features = self.latest.layout.features(n_envs, self.latest.dtype)
        self.discounted_sums, self.latest.discounts[:] = np.zeros(n_envs), 1.0
        self.learning_rate, self.critic_learning_rate = Schedule(), Schedule()
        self.progress = 1.0
        self.owner: Any = None  # Gives the agent, for an update that calls it.

    def configure(self, config: Any) -> None:
        """Take the settings in force. Called at every change, so it must replace no array."""
        self.learning_rate.follow(config.learning_rate)
        self.critic_learning_rate.follow(config.critic_learning_rate or 0.0)
        self.one_rate, self.gamma = config.critic_learning_rate is None, config.gamma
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
        exchange, latest, sums = self.exchange, self.latest, self.discounted_sums
        for env in range(len(sums)):
            if exchange.live[env]:
                latest.rewards[env] = exchange.rewards[env]
                sums[env] = self.gamma * sums[env] + latest.rewards[env]
                self.reward_scaler.add(sums[env])
                latest.rewards[env] = self.reward_scaler.clipped(latest.rewards[env])
                self.observe(env)
                if self.discounted_gradient:
                    latest.discounts[env] *= self.gamma
                if exchange.ended(env):
                    self.leave_episode(env)
        return self.due()

    def leave_episode(self, env: int) -> None:
        self.end_episode(env)
        self.policy.episode_ended(env)
        self.discounted_sums[env], self.latest.discounts[env] = 0.0, 1.0

    def learn(self, leftovers: bool) -> None:
        """Leftovers keep the progress from the start of their rollout: by now a rate may be 0."""
        if not leftovers:
            self.progress = self.counts.progress()
        elif not self.close_rollout():
            return
        self.update()
        self.policy.rollout_ended()

    def teams(self, n_threads: int) -> dict[Team, int]:
        """Share out threads for `learn`. It is empty where they would find no work."""
        large = [one for one in (self.theta, self.w) if one.network.gains_from_a_team]
        team = Team()
        for optimiser in large:
            optimiser.network.work_with(team, optimiser.gradient)
        return {team: n_threads} if large else {}

    def read_rates(self) -> None:
        """Once for each update, since a schedule may count its calls."""
        self.alpha = self.learning_rate.at(self.progress)
        self.alpha_w = self.alpha if self.one_rate else self.critic_learning_rate.at(self.progress)

    def forward_next(self, network: Network, env: int) -> None:
        """Run a network on the state that followed the env's latest step."""
        self.actor.scaler.transform(self.exchange.next_obs, env, self.next_features)
        network.forward_one(self.next_features, env)

    def next_value(self, env: int) -> float:
        """v(s'), which is 0 once the episode has terminated, but not when it was cut short."""
        if self.exchange.terminated[env]:
            return 0.0
        self.forward_next(self.critic, env)
        return np.float64(self.critic.outputs[0, 0])

    def statistics(self) -> dict[str, float]:
        """What the logger shows under ``train/`` after an update."""
        report, network = (
            {"learning_rate": self.alpha, "n_updates": self.updates},
            self.policy.network,
        )
        if network.free.size:
            report["std"] = float(np.exp(network.free_view(network.free)).mean())
        return report

    def in_flight(self) -> dict[str, np.ndarray]:
        """What a single env has collected, but that is not in the weights yet."""
        return {}

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        pass
