"""A linear actor-critic gets up MountainCar, given features that can tell the states apart."""

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import pg_agents as pg

positions, velocities = np.linspace(-1.2, 0.5, 60), np.linspace(-0.07, 0.07, 60)
figure, (curve, hill) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")

env = pg.TileCoding(gym.make("pg_agents/MountainCar-v0"), tilings=8, tiles=8)
agent = pg.ActorCritic.textbook(
    learning_rate=0.003, critic_learning_rate=0.01, trace_decay=0.9, seed=0
)
# Zero weights are optimistic where every step costs 1, so the car tries what it has not seen.
returns = agent.learn(env, total_episodes=400).history.returns
print(f"first 50 episodes: {returns[:50].mean():.0f}; last 50: {returns[-50:].mean():.0f}")

curve.plot(returns, ".", markersize=4)
curve.set(title="Training (-200 means that time ran out)", xlabel="episode", ylabel="return")
tiles = np.array([env.observation([x, v]) for v in velocities for x in positions])
figure.colorbar(hill.pcolormesh(positions, velocities, -agent.value(tiles).reshape(60, 60)))
hill.set(title="The critic's estimate of the steps to go", xlabel="position", ylabel="velocity")
figure.savefig("mountain_car.png")
