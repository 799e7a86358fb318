"""Train a little in Stable-Baselines3, bring the model over, train on, export, and run the file."""

import gymnasium as gym
import numpy as np
import onnxruntime
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import pg_agents as pg

ENV = "Acrobot-v1"
torch.set_num_threads(1)  # More only slow a network this small.


def mean_return(choose):
    """Over the same ten episodes each time, on the bare env."""
    total = 0.0
    with gym.make(ENV) as env:
        for seed in range(10):
            (obs, _), done = env.reset(seed=seed), False
            while not done:
                obs, reward, terminated, truncated, _ = env.step(choose(obs))
                total, done = total + reward, terminated or truncated
    return total / 10


envs = VecNormalize(make_vec_env(ENV, n_envs=4, seed=0))
model = sb3.PPO("MlpPolicy", envs, n_steps=256, seed=0).learn(4096)
theirs = mean_return(lambda obs: model.predict(envs.normalize_obs(obs), deterministic=True)[0])
print(f"SB3, after {model.num_timesteps:,} steps: {theirs}")

agent = pg.from_sb3(model)  # The statistics come too, so it takes raw observations.
print(f"Brought over: {mean_return(lambda obs: agent.predict(obs, deterministic=True)[0])}")

agent.learn(30_000, reset_num_timesteps=False)
ours = mean_return(lambda obs: agent.predict(obs, deterministic=True)[0])
print(f"After {agent.num_timesteps:,} steps: {ours}")

agent.export("policy.onnx")
session = onnxruntime.InferenceSession("policy.onnx")
exported = mean_return(lambda obs: session.run(["action"], {"obs": obs[np.newaxis]})[0][0])
print(f"In onnxruntime: {exported}")
assert exported == ours
