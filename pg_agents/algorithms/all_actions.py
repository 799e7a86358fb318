"""The all-actions method: Sutton and Barto, equation 13.7, with an Expected Sarsa critic."""

from gymnasium.spaces import Discrete

from pg_agents import checks
from pg_agents.algorithms.online import Online, OnlineAgent
from pg_agents.policies.softmax import Softmax
from pg_agents.rollout.spaces import Actions


class AllActionsUpdate(Online):
    """After every step, with I = gamma^t::

    delta = r + gamma (sum over a' of pi(a' | s') q(s', a')) - q(s, a)
    theta += alpha I (sum over b of q(s, b) grad pi(b | s))
    w += alpha_w delta grad q(s, a)
    """

    policy: Softmax

    def learn_from(self, env: int) -> None:
        policy, critic, action = self.policy, self.critic, int(self.actions[env, 0])
        reward, next_value = self.rewards[env] / self.reward_scaler.unit(), self.next_value(env)
        critic.forward_one(self.features, env)
        q = critic.outputs
        delta = reward + self.gamma * next_value - q[0, action]

        policy.network.forward_one(self.features, env)
        policy.select(0)
        policy.add_expectation_gradient(q, 0, self.discounts[env])
        policy.network.backward()
        policy.network.step(self.alpha(), 1.0)

        critic.d_outputs[0, action] = delta
        critic.backward()
        critic.step(self.alpha_w(), 1.0)

    def next_value(self, env: int) -> float:
        if self.exchange.terminated[env]:
            return 0.0
        self.forward_next(self.critic, env)
        self.forward_next(self.policy.network, env)
        self.policy.select(0)
        return self.policy.expectation(self.critic.outputs, 0)


class AllActionsActorCritic(OnlineAgent):
    """Learns q(s, a), and moves the policy by every action's value, not just the one taken.

    Args:
        discounted_gradient: Weight step t by gamma^t, as the discounted return's gradient does.
    """

    algorithm = AllActionsUpdate

    learning_rate = checks.policy_rate(2e-5)
    critic_learning_rate = checks.critic_rate(1e-3)

    def _critic_outputs(self, actions: Actions) -> int:
        if not isinstance(actions.space, Discrete):
            raise ValueError(
                f"AllActionsActorCritic sums over the actions, so it needs a Discrete action "
                f"space, not {actions.space}. Use ActorCritic"
            )
        return int(actions.space.n)
