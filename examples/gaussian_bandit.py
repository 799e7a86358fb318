"""A Gaussian policy moves its mean to the bandit's target, and narrows as it gets there."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import pg_agents as pg

agent = pg.REINFORCE.textbook(env="pg_agents/ContinuousBandit-v0", learning_rate=0.002, seed=0)
obs, actions = np.ones(1, np.float32), np.linspace(-3, 4, 700)
checkpoints = [0, 100, 300, 1000, 3000, 10_000]

figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
for steps, colour in zip(checkpoints, plt.cm.viridis_r(np.linspace(0.1, 1, 6)), strict=True):
    if steps:
        agent.learn(steps - agent.num_timesteps, reset_num_timesteps=False)
    policy = agent.distribution(obs)
    mean, std = policy.mean[0], policy.std[0]
    print(f"after {steps:6,} pulls: mean {mean:.3f}, standard deviation {std:.3f}")
    axes.plot(actions, norm.pdf(actions, mean, std), color=colour, label=f"{steps:,} pulls")
axes.axvline(2.0, color="grey", linestyle="--", label="target")
axes.set(xlabel="action", ylabel="density")
axes.legend()
figure.savefig("gaussian_bandit.png")
