"""Stable-Baselines3's vector envs, wrappers, callbacks, logger and evaluation, as they are."""

from stable_baselines3.common.callbacks import (
    CheckpointCallback,
    EvalCallback,
    StopTrainingOnRewardThreshold,
)
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecFrameStack

from pg_agents import PPO  # In place of: from stable_baselines3 import PPO


def make_env(n_envs):
    return VecFrameStack(make_vec_env("CartPole-v1", n_envs, seed=0), n_stack=2)


model = PPO("MlpPolicy", make_env(4), n_steps=256, seed=0)
model.set_logger(configure("logs", ["csv"]))
evaluation = EvalCallback(
    make_env(1),
    callback_on_new_best=StopTrainingOnRewardThreshold(475, verbose=1),
    eval_freq=1000,
    best_model_save_path="logs",
)
model.learn(50_000, callback=[evaluation, CheckpointCallback(1000, "logs")])

mean, std = evaluate_policy(PPO.load("logs/best_model"), make_env(1))
print(
    f"Stopped after {model.num_timesteps:,} steps. The best model scores {mean:.0f} +/- {std:.0f}."
)
