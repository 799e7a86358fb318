"""Listed layers, torch modules and SAC, beside SB3 with the same network, on one core."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import pg_agents as pg
from benchmarks.envs import Replay
from benchmarks.features import both_sides, learning, table
from benchmarks.options import Options
from benchmarks.processes import peer
from benchmarks.targets import Row
from benchmarks.timing import Timer, training
from benchmarks.zoo import make_tuned
from pg_agents.layers import Activation, Conv1d, Dense, Pool

WINDOW, ITEMS = (64, 3), (20, 4)


class Patterns(BaseFeaturesExtractor):
    LAYERS = Conv1d(16, 5), Activation("relu"), Pool("max")

    def __init__(self, space: Any) -> None:
        super().__init__(space, 16)
        self.convolution = nn.Conv1d(space.shape[1], 16, 5)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.convolution(obs.mT).relu().amax(2)


class Items(BaseFeaturesExtractor):
    LAYERS = Dense(32), Activation("relu"), Dense(32), Activation("relu"), Pool("mean")

    def __init__(self, space: Any) -> None:
        super().__init__(space, 32)
        self.rows = nn.Sequential(
            nn.Linear(space.shape[1], 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU()
        )

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.rows(obs).mean(1)


class Transformer(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        super().__init__(space, 32)
        self.embed = nn.Linear(space.shape[1], 32)
        self.block = nn.TransformerEncoderLayer(32, 2, 64, dropout=0.0, batch_first=True)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.block(self.embed(obs)).mean(1)


def extracting(kind: Any, shape: tuple[int, int], listed: bool) -> list[Any]:
    def env() -> gym.Env:
        return Replay(gym.spaces.Box(-1, 1, shape))

    options = {"features_extractor_class": kind}
    ours, theirs = both_sides(
        "PPO", "MlpPolicy", env, n_steps=512, policy_kwargs=options, device="cpu"
    )
    if listed:
        ours = pg.PPO.like_sb3(env=env(), n_steps=512, policy_kwargs={"encoder": kind.LAYERS})
    return [ours, theirs]


def soft_actor_critic(options: Options, **settings: Any) -> list[float]:
    theirs = sb3.SAC("MlpPolicy", "Pendulum-v1", device="cpu", **settings)
    theirs.set_logger(Logger(None, []))
    sides = pg.SAC.like_sb3(env="Pendulum-v1", **settings), theirs
    return options.timer.rates(*(training(one.learn(101), 100) for one in sides))


def beside_rltools(options: Options) -> list[float]:
    with peer(options, "rltools sac") as theirs:
        ours = training(pg.SAC.like_sb3(env="Pendulum-v1", **_SMALL), 1000)
        return options.timer.medians(options.timer.sampler(ours), theirs)


def time_to_reach(
    env_id: str, level: float, budget: int, seeds: int, options: Options
) -> list[float]:
    """Until the last five training episodes average `level`: ours, and the better of SB3's two."""

    class Stop(BaseCallback):
        def _on_step(self) -> bool:
            returns = [episode["r"] for episode in self.model.ep_info_buffer][-5:]
            self.reached = len(returns) == 5 and sum(returns) >= 5 * level
            return not self.reached

    def seconds(make: Callable[..., Any], seed: int) -> float:
        agent, stop = make(env=gym.make(env_id), seed=seed), Stop()
        rate = Timer(options.timer.clock, seconds=0).rate(training(agent, budget, callback=stop))
        return agent.num_timesteps / rate if stop.reached else math.inf

    pg.SAC(env=env_id).learn(1010, Stop())  # It compiles.
    sides = [pg.SAC, partial(sb3.SAC, "MlpPolicy", device="cpu"), partial(make_tuned, "SAC")]
    ours, *theirs = (median(seconds(side, seed) for seed in range(seeds)) for side in sides)
    return [ours, min(theirs)]


def _row(work: str, *arguments: Any) -> Row:
    return Row(
        f"PPO.like_sb3, {work}", partial(learning, partial(extracting, *arguments)), other="SB3"
    )


_SMALL: dict[str, Any] = {"policy_kwargs": {"net_arch": [64, 64]}, "batch_size": 100}
ROWS = [
    _row("a 1-D convolution, from our layers", Patterns, WINDOW, True),
    _row("a set network, from our layers", Items, ITEMS, True),
    _row("that convolution as a torch extractor", Patterns, WINDOW, False),
    _row("a transformer block as a torch extractor", Transformer, ITEMS, False),
    Row("SAC.like_sb3, Pendulum-v1", soft_actor_critic, other="SB3"),
    Row("SAC.like_sb3, 64 x 64, batches of 100", partial(soft_actor_critic, **_SMALL), other="SB3"),
    Row("SAC.like_sb3, 64 x 64, batches of 100", beside_rltools, other="RLtools"),
    Row(
        "SAC, time to -200 on Pendulum-v1",
        partial(time_to_reach, "Pendulum-v1", -200, 20_000, 3),
        "s",
        "SB3 or Zoo",
    ),
]


def measure(options: Options) -> Iterator[str]:
    return table(ROWS, options)
