"""What the loop asks of an algorithm, and what an algorithm has to work with."""

import math

import numpy as np

from pg_agents.jit.struct import Struct
from pg_agents.nn.features import Features
from pg_agents.nn.network import Network
from pg_agents.policies.policy import Policy
from pg_agents.policies.scaling import RewardScaler
from pg_agents.rollout.actor import Actor
from pg_agents.rollout.exchange import Exchange
from pg_agents.rollout.schedule import look_up


class Algorithm(Struct):
    """An update rule. A field that is named like one of the agent's settings follows that setting.

    `features`, `actions`, `log_probs`, `rewards` and `discounts` (gamma^t, or 1 without
    `discounted_gradient`) hold the latest step of each env.

    Attributes:
        progress: The progress remaining at which the schedules are read.
        learns_every_step: Whether `observe` itself moves the weights.
    """

    actor: Actor
    exchange: Exchange
    policy: Policy
    critic: Network
    reward_scaler: RewardScaler
    features: Features
    next_features: Features
    actions: np.ndarray
    log_probs: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    progress: float
    learns_every_step: bool
    updates: int

    learning_rate: np.ndarray
    critic_learning_rate: np.ndarray
    gamma: float
    discounted_gradient: bool

    def __init__(self, actor: Actor, critic: Network, reward_scaler: RewardScaler) -> None:
        self.actor, self.critic, self.reward_scaler = actor, critic, reward_scaler
        self.exchange, self.policy = actor.exchange, actor.policy
        self.features, self.actions, self.log_probs = actor.features, actor.actions, actor.log_probs
        self.rewards, self.discounts = actor.exchange.rewards, np.ones(len(actor.envs))
        self.next_features = Features(
            critic.architecture.inputs, len(actor.envs), critic.architecture.dtype
        )
        self.progress = 1.0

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

    def needs_room(self) -> bool:
        """Whether Python must call `make_room` before the next step."""
        return False

    def make_room(self) -> None:
        pass

    def statistics(self) -> dict[str, float]:
        """What the logger shows under ``train/`` after an update."""
        report = {"learning_rate": float(self.alpha()), "n_updates": self.updates}
        if self.policy.network.free.size:
            places = self.policy.network.architecture.places["free"]
            report["std"] = float(np.exp(self.policy.network.weights[places]).mean())
        return report

    def in_flight(self) -> dict[str, np.ndarray]:
        """What a single env has collected, but that is not in the weights yet."""
        raise NotImplementedError

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        raise NotImplementedError

    def alpha(self) -> float:
        return look_up(self.learning_rate, self.progress)

    def alpha_w(self) -> float:
        table = self.critic_learning_rate
        return self.alpha() if math.isnan(table[0]) else look_up(table, self.progress)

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
