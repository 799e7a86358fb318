"""Three estimators of one gradient. All are right on average; some need far fewer episodes."""

import matplotlib.pyplot as plt
import numpy as np

import pg_agents as pg

ENV = "pg_agents/ShortCorridor-v0"
common = {"policy": "LogisticPolicy", "env": ENV, "learning_rate": 0.001}
agents = {
    "whole trajectory": pg.TrajectoryREINFORCE.textbook(**common),
    "return to go": pg.REINFORCE.textbook(**common),
    "with a baseline": pg.REINFORCE.textbook(**common, baseline=True, critic_learning_rate=0.01),
}
for agent in agents.values():
    agent.theta = [1.0]  # The logit of going left.
agents["with a baseline"].w = [pg.exact.expected_return(agent, ENV)]  # v(start) is the baseline.

figure, (means, variances) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
for name, agent in agents.items():
    report = pg.exact.measure_estimator(agent, ENV, n_episodes=100_000, seed=0)
    print(f"{name:17} {report}")
    means.errorbar([name], report.mean, 2 * report.standard_error, fmt="o", capsize=5)
    variances.bar_label(variances.bar(name, report.total_variance), fmt="{:,.0f}")
means.axhline(np.squeeze(report.gradient), color="grey", linestyle="--", label="exact gradient")
means.set(title="Mean of 100,000 estimates, with two standard errors", xmargin=0.2)
means.legend()
variances.set(title="Variance of one episode's estimate", ymargin=0.1)
figure.savefig("estimator_variance.png")
