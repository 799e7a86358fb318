"""Train on CartPole, evaluate, save, load and play."""

import gymnasium as gym

import pg_agents as pg

env = gym.make("CartPole-v1")
agent = pg.REINFORCE(seed=0).learn(env, progress_bar=True)
print(pg.evaluate(agent, env, n_episodes=20, seed=0))

agent.save("cartpole")
agent = pg.load("cartpole")

obs, _ = env.reset(seed=0)
steps, ended = 0, False
while not ended:
    action, _ = agent.predict(obs)
    obs, reward, terminated, truncated, _ = env.step(action)
    steps, ended = steps + 1, terminated or truncated
print(f"The loaded agent kept the pole up for {steps} steps.")
