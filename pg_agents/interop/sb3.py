"""The SB3 objects that SB3's tools insist on. Importing SB3 loads torch, so it is put off."""

import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from pg_agents.extras import require


def sb3_in_use() -> bool:
    return sys.modules.get("stable_baselines3") is not None


def as_vec_env(env: gym.Env, on_reset: Callable[[], None]) -> Any:
    """A `DummyVecEnv` around a plain env. Training goes on stepping the env directly."""
    try:
        vec_env = require("stable_baselines3.common.vec_env", "sb3").DummyVecEnv([lambda: env])
    except NotImplementedError:  # SB3 takes no nested spaces, but its callbacks want `num_envs`.
        vec_env = gym.vector.SyncVectorEnv([lambda: env])
    reset = vec_env.reset

    def reset_and_tell(**options: Any) -> Any:
        on_reset()
        return reset(**options)

    vec_env.reset = reset_and_tell
    if env.render_mode is None and "rgb_array" in env.metadata.get("render_modes", ()):
        vec_env.render_mode, vec_env.get_images = "rgb_array", lambda: [_picture(env)]
    return vec_env


def _picture(env: gym.Env) -> Any:
    """SB3 makes an id's env with a render mode, but that alone slows LunarLander many times."""
    env.unwrapped.render_mode = "rgb_array"
    try:
        return env.render()
    finally:
        env.unwrapped.render_mode = None


def sb3_logger(verbose: int, tensorboard_log: str | None, name: str, new_run: bool) -> Any:
    if tensorboard_log is not None:
        utils = require("stable_baselines3.common.utils", "sb3")
        return utils.configure_logger(verbose, tensorboard_log, name, new_run)
    # `configure_logger` would leave an empty temporary folder behind for every run.
    logger = require("stable_baselines3.common.logger", "sb3")
    return logger.Logger(None, [logger.HumanOutputFormat(sys.stdout)] if verbose else [])
