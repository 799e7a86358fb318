"""Step the env yourself: `act` chooses, and `observe` learns from what followed."""

import gymnasium as gym

import pg_agents as pg

env = gym.make("CartPole-v1")
agent = pg.ActorCritic(env=env, seed=0)  # The env is only asked for its spaces.

obs, _ = env.reset(seed=0)
for step in range(1, 40_001):
    action = agent.act(obs)
    obs, reward, terminated, truncated, _ = env.step(action)
    agent.observe(reward, obs, terminated, truncated)
    if terminated or truncated:
        obs, _ = env.reset()
    if step % 10_000 == 0:
        print(f"{step:6,} steps: return {agent.history.returns[-10:].mean():.0f}")
