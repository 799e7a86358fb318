"""Sutton and Barto's short corridor: Example 13.1, and Figures 13.1 and 13.2."""

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import pg_agents as pg

RUNS, EPISODES = 100, 1000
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
    """Each episode's mean return over all the runs, as in the book, and a note for the legend.

    With a large step a rare run collapses to one action, and then every episode lasts until the
    time limit. One such run in 100 lowers the mean by 10. It stays in, and the note says so.
    """
    runs = []
    for seed in range(RUNS):
        agent = pg.REINFORCE.textbook(env=env, seed=seed, **settings)
        agent.theta = [1.47, -1.47]  # p = 0.05
        runs.append(agent.learn(total_episodes=EPISODES).history.returns)
    returns = np.array(runs)
    collapsed = (returns[:, -10:] == -env.spec.max_episode_steps).all(axis=1).sum()
    note = f" ({collapsed} of {RUNS} runs collapsed)" if collapsed else ""
    print(f"{name}: {returns[:, -100:].mean():.1f} at the end{note}")
    return returns.mean(axis=0), note


def draw(panel, curve, colour, label):
    means, note = curve
    panel.plot(np.arange(1, EPISODES + 1), means, colour, linewidth=0.8, label=label + note)


curves = {n: learning_curve(f"alpha 2^-{n}", learning_rate=2**-n) for n in (12, 13, 14)}
for n, curve in curves.items():
    draw(rates, curve, f"C{n - 12}", rf"$\alpha = 2^{{-{n}}}$")
helped = learning_curve("baseline", baseline=True, learning_rate=2**-9, critic_learning_rate=2**-6)
draw(baselines, helped, "C3", r"with a baseline, $\alpha = 2^{-9}$, $\alpha_w = 2^{-6}$")
draw(baselines, curves[13], "C1", r"without, $\alpha = 2^{-13}$")
for panel, title in (rates, "Figure 13.1: REINFORCE"), (baselines, "Figure 13.2: a baseline"):
    panel.axhline(exact_return(best), color="grey", linestyle="--", label="best")
    panel.set(title=title, xlabel="episode", ylabel=f"return, mean of {RUNS} runs")
for panel in figure.axes:
    panel.legend(loc="lower center")
figure.savefig("short_corridor.png")
