"""SB3's models with the settings that the installed RL Zoo has tuned for each task."""

import functools
import importlib.util
import operator
from pathlib import Path
from typing import Any

import gymnasium as gym
import yaml


@functools.cache
def _all_settings(algorithm: str) -> dict[str, dict[str, Any]]:
    # Importing rl_zoo3 would replace Gymnasium's TimeLimit for the whole process.
    package = Path(importlib.util.find_spec("rl_zoo3").origin).parent
    return yaml.safe_load((package / "hyperparams" / f"{algorithm.lower()}.yml").read_text())


def tuned_settings(algorithm: str, env_id: str) -> dict[str, Any] | None:
    """The entry for the task, in whichever version the Zoo has it."""
    task = env_id.rpartition("-v")[0]
    entries = _all_settings(algorithm).items()
    return next((dict(entry) for key, entry in entries if key.rpartition("-v")[0] == task), None)


def make_tuned(algorithm: str, env: gym.Env, seed: int) -> Any:
    """The model and its envs, as the Zoo's `train` would build them."""
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize
    from torch import nn

    settings = tuned_settings(algorithm, env.spec.id)
    del settings["n_timesteps"]
    envs = make_vec_env(lambda: gym.make(env.spec), settings.pop("n_envs", 1), seed)
    if settings.pop("normalize", False):
        envs = VecNormalize(envs, gamma=settings.get("gamma", 0.99))
    for name, value in settings.items():
        if name == "policy_kwargs":
            settings[name] = eval(value, {"nn": nn})  # The Zoo writes these in Python.
        elif str(value).startswith("lin_"):
            settings[name] = functools.partial(operator.mul, float(value.removeprefix("lin_")))
    return getattr(sb3, algorithm)(env=envs, seed=seed, device="cpu", **settings)
