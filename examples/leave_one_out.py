"""Your own update: each episode's baseline is the mean return of the others in its batch."""

import numpy as np

import pg_agents as pg


class LeaveOneOut(pg.CustomAgent):
    baseline_share = 1.0

    def update(self, episodes):
        returns = np.array([episode.rewards.sum() for episode in episodes])
        others = (returns.sum() - returns) / max(len(episodes) - 1, 1)
        errors = returns - self.baseline_share * others
        gradients = [
            self.policy_gradient(episode.observations, episode.actions, error)
            for episode, error in zip(episodes, errors, strict=True)
        ]
        self.theta += self.learning_rate * np.sum(gradients, axis=0)


ENV = "pg_agents/ShortCorridor-v0"
agent = LeaveOneOut.textbook(env=ENV, learning_rate=2**-10, n_steps=400, seed=0)
agent.theta = [0.5, -0.5]
for agent.baseline_share in 0.0, 1.0:
    report = pg.exact.measure_estimator(agent, ENV, 2000, seed=0)
    print(f"With {agent.baseline_share:.0%} of the baseline: {report}")

agent.learn(total_episodes=2000)
print(f"The expected return is now {pg.exact.expected_return(agent, ENV):.2f}; the best is -11.66.")
