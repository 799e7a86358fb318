"""Your own update: the natural gradient, from the agent's Fisher products."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

import pg_agents as pg


class NaturalGradient(pg.CustomAgent):
    def update(self, episodes):
        obs = np.concatenate([one.observations for one in episodes])
        actions = np.concatenate([one.actions for one in episodes])
        returns = np.concatenate(
            [pg.discounted_returns(one.rewards, self.gamma) for one in episodes]
        )
        gradient = self.policy_gradient(obs, actions, (returns - returns.mean()) / len(obs))

        def damped_fisher(vector):
            return self.fisher_product(obs, vector) + 1e-3 * vector

        step, _ = cg(LinearOperator((len(gradient),) * 2, damped_fisher), gradient, maxiter=10)
        if (curvature := step @ damped_fisher(step)) > 0:  # The rate is the step's divergence.
            self.theta += np.sqrt(2 * self.learning_rate / curvature) * step


ENV = "pg_agents/CartPole-v1"
agent = NaturalGradient.textbook(env=ENV, learning_rate=0.01, gamma=0.99, n_steps=1000, seed=0)
print(pg.evaluate(agent.learn(30_000), ENV, seed=0))
