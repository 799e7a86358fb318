"""The pieces of work that more than one section times."""

from typing import Any

import stable_baselines3 as sb3
from gymnasium import spaces
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger


def sb3_model(algorithm: str, env: Any, **settings: Any) -> Any:
    keyed = isinstance(env.observation_space, spaces.Dict)
    policy = "MultiInputPolicy" if keyed else "MlpPolicy"
    model = getattr(sb3, algorithm)(policy, env, seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, []))  # Or each `learn` would be charged for making a folder.
    return model


def idle_eval_callback() -> EvalCallback:
    return EvalCallback(make_vec_env("CartPole-v1"), eval_freq=2**62, verbose=0)
