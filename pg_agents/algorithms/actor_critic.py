"""Actor-critic, one-step and with eligibility traces: Sutton and Barto, section 13.5."""

import numpy as np

from pg_agents import checks
from pg_agents.algorithms.online import Online, OnlineAgent
from pg_agents.checkpoint.parameters import checked
from pg_agents.checks import Setting
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.network import Network
from pg_agents.policies.scaling import RewardScaler
from pg_agents.rollout.actor import Actor
from pg_agents.rollout.experience import MAX_BYTES


class ActorCriticUpdate(Online):
    """After every step, with I = gamma^t and traces z that start each episode at zero::

    delta = r + gamma v(s') - v(s)
    z_w = gamma lambda z_w + grad v(s)
    z_theta = gamma lambda z_theta + I psi
    w += alpha_w delta z_w
    theta += alpha delta z_theta
    """

    trace_decay: float
    z_w: tuple[Gradient, ...]
    z_theta: tuple[Gradient, ...]

    def __init__(self, actor: Actor, critic: Network, reward_scaler: RewardScaler) -> None:
        super().__init__(actor, critic, reward_scaler)
        n_envs = len(actor.envs)
        if n_envs * (critic.weights.nbytes + actor.policy.network.weights.nbytes) > MAX_BYTES:
            raise ValueError(
                f"traces for {n_envs:,} envs would pass {MAX_BYTES >> 30} GiB: use fewer envs"
            )
        self.z_w = tuple(critic.gradient.blank() for _ in actor.envs)
        self.z_theta = tuple(actor.policy.network.gradient.blank() for _ in actor.envs)

    def learn_from(self, env: int) -> None:
        policy, critic = self.policy, self.critic
        reward, next_value = self.rewards[env] / self.reward_scaler.unit(), self.next_value(env)
        critic.forward_one(self.features, env)
        delta = reward + self.gamma * next_value - critic.outputs[0, 0]
        decay = self.gamma * self.trace_decay  # Applied after each step, ready for the next.

        critic.d_outputs[0, 0] = 1.0
        critic.backward_into(self.z_w[env])
        critic.ascend(self.z_w[env], self.alpha_w(), delta, decay)

        policy.network.forward_one(self.features, env)
        policy.select(0)
        policy.add_score(self.actions, env, self.discounts[env])
        policy.network.backward_into(self.z_theta[env])
        policy.network.ascend(self.z_theta[env], self.alpha(), delta, decay)

    def end_episode(self, env: int) -> None:
        self.episode_ended = True
        self.z_w[env].clear()
        self.z_theta[env].clear()

    def _traces(self) -> dict[str, tuple[Gradient, np.ndarray]]:
        return {
            "z_w": (self.z_w[0], self.critic.architecture.order),
            "z_theta": (self.z_theta[0], self.policy.network.architecture.order),
        }

    def in_flight(self) -> dict[str, np.ndarray]:
        return {name: z.values[order] for name, (z, order) in self._traces().items()}

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        for name, (z, order) in self._traces().items():
            z.values[order] = checked(name, arrays[name], z.values[order])
            z.mark_nonzero_rows()


class ActorCritic(OnlineAgent):
    """Learns after every step, from the critic's temporal-difference error.

    Args:
        trace_decay: The traces' lambda. 0 is the one-step algorithm.
        discounted_gradient: Weight step t by gamma^t, as the discounted return's gradient does.
    """

    algorithm = ActorCriticUpdate
    TEXTBOOK = OnlineAgent.TEXTBOOK | {"trace_decay": 0.0}

    learning_rate = checks.policy_rate(5e-5)
    critic_learning_rate = checks.critic_rate(3e-4)
    trace_decay = Setting(0.8, checks.number(0, 1))
