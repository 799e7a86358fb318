"""Actor-critic, one-step and with eligibility traces: Sutton and Barto, section 13.5."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Self, cast

from pg_agents.adapt.mechanism import Mechanism
from pg_agents.agent import Agent
from pg_agents.algorithms.online import Online, OnlineConfig
from pg_agents.algorithms.textbook import TEXTBOOK, as_in_the_book
from pg_agents.config.keywords import keywords_of
from pg_agents.config.kinds import Fixed, Flag, MaybeScheduled, Scheduled, Weight
from pg_agents.config.schedule import DefaultRate, Schedule
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.network import Network


class AverageReward(Mechanism):
    """The estimate of the reward per step, in the env's units."""

    SAVED = ("reward",)

    reward: float


@dataclass
class ActorCriticConfig(OnlineConfig):
    learning_rate: Scheduled = DefaultRate(1.5e-4)
    _: KW_ONLY
    critic_learning_rate: MaybeScheduled = DefaultRate(4e-4)
    std_rate_factor: Weight = 10.0
    continuing: Annotated[Fixed[Flag], AverageReward] = False
    reward_learning_rate: Scheduled = 1e-3


class ActorCriticUpdate(Online):
    """After every step, with I = gamma^t and traces z that start each episode at zero::

    delta = r + gamma v(s') - v(s)
    z_w = gamma lambda z_w + grad v(s)
    z_theta = gamma lambda z_theta + I psi
    w += alpha_w delta z_w
    theta += alpha delta z_theta

    For a continuing task (section 13.6), gamma is 1, and r is taken less the average reward R::

    R += alpha_R delta
    """

    average: AverageReward
    reward_learning_rate: Schedule

    continuing: bool
    z_w: tuple[Gradient, ...]
    z_theta: tuple[Gradient, ...]

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        self.average = cast(AverageReward, model.parts["continuing"])
        self.reward_learning_rate = Schedule()
        self.z_w, self.z_theta = self.new_traces(self.critic, self.policy.network)

    def configure(self, config: ActorCriticConfig) -> None:
        super().configure(config)
        self.continuing = config.continuing
        self.reward_learning_rate.follow(config.reward_learning_rate)
        self.discounted_gradient &= not config.continuing

    def learn_from(self, env: int) -> None:
        policy, critic, step = self.policy, self.critic, self.latest
        unit, next_value = self.reward_scaler.unit(), self.next_value(env)
        reward = self.reward(env) - self.average.reward / unit
        gamma = 1.0 if self.continuing else self.gamma
        critic.forward_one(step.features, env)
        delta = reward + gamma * next_value - critic.outputs[0, 0]
        decay = gamma * self.trace_decay  # Applied after each step, ready for the next.
        if self.continuing:
            self.average.reward += self.reward_learning_rate.at(self.progress) * delta * unit

        critic.d_outputs[0, 0] = 1.0
        critic.backward(self.z_w[env])
        self.w.ascend(self.z_w[env], self.alpha_w, delta, decay)

        policy.network.forward_one(step.features, env)
        policy.select(0)
        policy.add_score(step.actions, env, step.discounts[env])
        self.mechanisms.on_gradient(math.copysign(1.0, delta))  # The step multiplies it by delta.
        policy.network.backward(self.z_theta[env])
        self.theta.ascend(self.z_theta[env], self.alpha, delta, decay)

    def end_episode(self, env: int) -> None:
        self.episode_ended = True
        self.z_w[env].clear()
        self.z_theta[env].clear()

    def saved_traces(self) -> dict[str, tuple[Gradient, Network]]:
        return {
            "z_w": (self.z_w[0], self.critic),
            "z_theta": (self.z_theta[0], self.policy.network),
        }


class ActorCritic(Agent):
    """Learns after every step, from the critic's temporal-difference error.

    Args:
        trace_decay: The traces' lambda. 0 is the one-step algorithm.
        discounted_gradient: Weight step t by gamma^t, as the discounted return's gradient does.
        continuing: Maximise the average reward per step, with no discount. `reward_learning_rate`
            is the rate of its estimate.
    """

    Config, algorithm = ActorCriticConfig, ActorCriticUpdate

    @keywords_of(ActorCriticConfig)
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)

    @classmethod
    @keywords_of(ActorCriticConfig, **TEXTBOOK, discounted_gradient=True, trace_decay=0.0)
    def textbook(cls, **keywords: Any) -> Self:
        """Exactly the algorithm box. Both learning rates must be given."""
        return as_in_the_book(cls, keywords)

    @property
    def average_reward(self) -> float:
        """The estimate of the reward per step, in the env's units."""
        if not self.continuing:
            raise AttributeError("average_reward needs continuing=True")
        return float(self.get_parameters()["scaling"]["continuing.reward"])
