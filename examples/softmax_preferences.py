"""A softmax turns preferences into probabilities. Only their differences matter."""

import matplotlib.pyplot as plt
import numpy as np

import pg_agents as pg

ACTIONS = ["left", "down", "right", "up"]
preferences = np.array([2.0, -1.0, 0.0, 1.0])
cases = {
    "h = (2, -1, 0, 1)": preferences,
    "h + 100: the same": preferences + 100,
    "h / 4: nearly uniform": preferences / 4,
    "4 h: nearly greedy": preferences * 4,
}

# With one-hot states, theta is the table of preferences: a row of 16 states for each action.
agent = pg.REINFORCE.textbook(env="FrozenLake-v1", learning_rate=0.1)
figure, panels = plt.subplots(1, len(cases), figsize=(11, 3), sharey=True, layout="constrained")
for panel, (title, h) in zip(panels, cases.items(), strict=True):
    agent.theta = np.repeat(h, 16)
    probs = agent.distribution(0).probs
    print(f"{title:22} {probs.round(6).tolist()}")
    panel.bar_label(panel.bar(ACTIONS, probs), fmt="%.3f")
    panel.set(title=title, ylim=(0, 1.1))
panels[0].set_ylabel("probability")
figure.savefig("softmax_preferences.png")
