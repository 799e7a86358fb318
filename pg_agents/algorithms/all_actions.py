"""The all-actions method: Sutton and Barto, equation 13.7, with an Expected Sarsa critic."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from gymnasium.spaces import Discrete

from pg_agents.agent import Agent
from pg_agents.algorithms.online import Online, OnlineConfig
from pg_agents.algorithms.textbook import TEXTBOOK, as_in_the_book
from pg_agents.config.keywords import keywords_of
from pg_agents.config.kinds import MaybeScheduled, Scheduled, Share
from pg_agents.config.schedule import DefaultRate
from pg_agents.distributions.softmax import Softmax
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.network import Network
from pg_agents.spaces.actions import Actions


@dataclass
class AllActionsConfig(OnlineConfig):
    learning_rate: Scheduled = DefaultRate(1e-4)
    _: KW_ONLY
    critic_learning_rate: MaybeScheduled = DefaultRate(4e-4)
    trace_decay: Share = 0.6

    def networks(self, actions: Actions) -> dict[str, int]:
        if not isinstance(actions.space, Discrete):
            raise ValueError(
                f"AllActionsActorCritic sums over the actions, so it needs a Discrete action "
                f"space, not {actions.space}. Use ActorCritic"
            )
        return {"critic": int(actions.space.n)}


class AllActionsUpdate(Online):
    """After every step, with I = gamma^t and a trace z that starts each episode at zero::

    delta = r + gamma (sum over a' of pi(a' | s') q(s', a')) - q(s, a)
    theta += alpha I (sum over b of q(s, b) grad pi(b | s))
    z_w = gamma lambda z_w + grad q(s, a)
    w += alpha_w delta z_w
    """

    policy: Softmax
    z_w: tuple[Gradient, ...]

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        (self.z_w,) = self.new_traces(self.critic)

    def learn_from(self, env: int) -> None:
        policy, critic, step = self.policy, self.critic, self.latest
        reward, next_value = self.reward(env), self.next_value(env)
        critic.forward_one(step.features, env)
        q, action = critic.outputs, int(step.actions[env, 0])
        delta = reward + self.gamma * next_value - q[0, action]

        policy.network.forward_one(step.features, env)
        policy.select(0)
        policy.add_expectation_gradient(q, 0, step.discounts[env])
        self.mechanisms.on_gradient(abs(delta))
        self.theta.backward()
        self.theta.step(self.alpha, 1.0)

        critic.d_outputs[0, action] = 1.0
        critic.backward(self.z_w[env])
        self.w.ascend(self.z_w[env], self.alpha_w, delta, self.gamma * self.trace_decay)

    def end_episode(self, env: int) -> None:
        self.episode_ended = True
        self.z_w[env].clear()

    def saved_traces(self) -> dict[str, tuple[Gradient, Network]]:
        return {"z_w": (self.z_w[0], self.critic)}

    def next_value(self, env: int) -> float:
        if self.buffer.terminated[env]:
            return self.reward_scaler.end_value()
        self.forward_next(self.critic, env)
        self.forward_next(self.policy.network, env)
        self.policy.select(0)
        return self.policy.expectation(self.critic.outputs, 0)


class ValuesActions(Agent):
    """An agent whose critic gives q(s, a)."""

    def action_values(self, obs: Any, actions: Any = None) -> Any:
        """q in the env's units: of these `actions` or, if they are discrete, of every action."""
        return self._trainer.predictor.action_values(obs, actions)


class AllActionsActorCritic(ValuesActions):
    """Learns q(s, a), and moves the policy by every action's value, not just the one taken.

    Args:
        trace_decay: The critic's lambda. At 0 it fails where states look alike.
        discounted_gradient: Weight step t by gamma^t, as the discounted return's gradient does.
    """

    Config, algorithm = AllActionsConfig, AllActionsUpdate

    @keywords_of(AllActionsConfig)
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)

    @classmethod
    @keywords_of(AllActionsConfig, **TEXTBOOK, discounted_gradient=True, trace_decay=0.0)
    def textbook(cls, **keywords: Any) -> Self:
        """Exactly the book's equations. Both learning rates must be given."""
        return as_in_the_book(cls, keywords)
