"""Registers the environments. Their modules load when one is made."""

import gymnasium as gym

gym.register(
    "pg_agents/TwoAction-v0", "pg_agents.envs.two_action:TwoActionEnv", max_episode_steps=100
)
gym.register(
    "pg_agents/ShortCorridor-v0", "pg_agents.envs.corridor:ShortCorridorEnv", max_episode_steps=1000
)
gym.register("pg_agents/ContinuousBandit-v0", "pg_agents.envs.bandit:ContinuousBanditEnv")
