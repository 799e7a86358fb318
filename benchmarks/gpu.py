"""Atari-sized images, with both sides on one GPU."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv

import pg_agents as pg
from benchmarks.features import image_env, table
from benchmarks.options import Options
from benchmarks.processes import Skipped
from benchmarks.targets import Row
from benchmarks.timing import training

N_ENVS = 8
SIZES: dict[str, Any] = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "device": "cuda"}


def learning(options: Options, **settings: Any) -> list[float]:
    if not torch.cuda.is_available():
        raise Skipped("there is no GPU")
    envs = (DummyVecEnv([partial(image_env, 84, 84, 4)] * N_ENVS) for _ in range(2))
    ours = pg.PPO.like_sb3("CnnPolicy", next(envs), **SIZES, **settings)
    theirs = sb3.PPO("CnnPolicy", next(envs), **SIZES, **settings)
    theirs.set_logger(Logger(None, []))
    return options.timer.rates(
        *(training(one, 4 * N_ENVS * SIZES["n_steps"]) for one in (ours, theirs))
    )


_EXTRACTOR = partial(learning, policy_kwargs={"features_extractor_class": NatureCNN})
ROWS = [
    Row("PPO.like_sb3, CnnPolicy, 84 x 84 x 4", learning, other="SB3"),
    Row("The same, with SB3's NatureCNN as a torch extractor", _EXTRACTOR, other="SB3"),
]


def measure(options: Options) -> Iterator[str]:
    if torch.cuda.is_available():
        yield f"On an {torch.cuda.get_device_name()}."
    yield from table(ROWS, options)
