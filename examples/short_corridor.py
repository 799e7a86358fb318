"""Sutton and Barto's short corridor: Example 13.1, and Figures 13.1 and 13.2."""

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import pg_agents as pg

RUNS, EPISODES, WINDOW = 100, 1000, 10
env = gym.make("pg_agents/ShortCorridor-v0")
figure, (landscape, rates, baselines) = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")

# The cells look alike, so a policy is one number, p = P(right). The best is not near 0 or 1.
coin = pg.REINFORCE.textbook(env=env, learning_rate=1.0)


def exact_return(p):
    coin.theta = np.log([1 - p, p])
    return pg.exact.expected_return(coin, env)


best = 2 - np.sqrt(2)
grid = np.linspace(0.04, 0.98, 95)
landscape.plot(grid, [exact_return(p) for p in grid], color="black")
for name, p in {"epsilon-greedy left": 0.05, "best": best, "epsilon-greedy right": 0.95}.items():
    print(f"{name}: p = {p:.3f}, J = {exact_return(p):.3f}")
    landscape.plot(p, exact_return(p), "o", label=f"{name}: {exact_return(p):.1f}")
landscape.set(title="Example 13.1", xlabel="probability of right", ylabel="expected return")


def learning_curve(name, **settings):
    """The median run, because a rare run collapses to the time limit and would ruin a mean.

    Returns are skewed, so a median can lie a little above the best expected return.
    """
    runs = []
    for seed in range(RUNS):
        agent = pg.REINFORCE.textbook(env=env, seed=seed, **settings)
        agent.theta = [1.47, -1.47]  # p = 0.05
        runs.append(agent.learn(total_episodes=EPISODES).history.returns)
    medians = np.median(np.reshape(runs, (RUNS, -1, WINDOW)).mean(axis=2), axis=0)
    print(f"{name}: {medians[-10:].mean():.1f} at the end")
    return np.arange(WINDOW / 2, EPISODES, WINDOW), medians


curves = {n: learning_curve(f"alpha 2^-{n}", learning_rate=2**-n) for n in (12, 13, 14)}
for n, curve in curves.items():
    rates.plot(*curve, label=rf"$\alpha = 2^{{-{n}}}$")
helped = learning_curve("baseline", baseline=True, learning_rate=2**-9, critic_learning_rate=2**-6)
baselines.plot(*helped, "C3", label=r"with a baseline, $\alpha = 2^{-9}$, $\alpha_w = 2^{-6}$")
baselines.plot(*curves[13], "C1", label=r"without, $\alpha = 2^{-13}$")
for panel, title in (rates, "Figure 13.1: REINFORCE"), (baselines, "Figure 13.2: a baseline"):
    panel.axhline(exact_return(best), color="grey", linestyle="--", label="best")
    panel.set(title=title, xlabel="episode", ylabel=f"return, median of {RUNS} runs")
for panel in figure.axes:
    panel.legend(loc="lower center")
figure.savefig("short_corridor.png")
