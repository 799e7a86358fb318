"""SAC swings a pendulum up after a few thousand steps, and goes on later from its replay buffer."""

import pg_agents as pg

for kind in pg.PPO, pg.SAC:
    agent = kind(env="Pendulum-v1", seed=0).learn(4000)
    result = pg.evaluate(agent, "Pendulum-v1", 20, deterministic=True, seed=0)
    print(f"{kind.__name__} after 4,000 steps: {result.mean:.0f}")

agent.save("pendulum")
agent.save_replay_buffer("pendulum-steps")

agent = pg.SAC.load("pendulum", env="Pendulum-v1")
agent.load_replay_buffer("pendulum-steps")
agent.learn(1000, reset_num_timesteps=False)
print(f"It now holds {agent.replay_buffer.size():,} steps")
print("q of pushing left and right:", agent.action_values([[0, 1, 0]] * 2, [[-2], [2]]))
