"""Masks, memory, images, TRPO and users' own updates, on one core, beside their peers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger

import pg_agents as pg
from benchmarks.envs import Replay, box
from benchmarks.options import Options, progress
from benchmarks.speed import CARTPOLE, Row
from benchmarks.timing import calling, training
from pg_agents.analysis.comparison import markdown_table


class MaskedReplay(Replay):
    def action_masks(self) -> np.ndarray:
        return np.array([True, self.steps % 3 > 0])


def image_env(*shape: int) -> gym.Env:
    return Replay(gym.spaces.Box(0, 255, shape, np.uint8))


def beside_peer(
    name: str, policy: str, env: Callable[[], gym.Env], options: Options, **settings: Any
) -> list[float]:
    theirs = (getattr(sb3, name, None) or getattr(sb3_contrib, name))(policy, env(), **settings)
    theirs.set_logger(Logger(None, []))
    ours = getattr(pg, name).like_sb3(policy, env(), **settings)
    return options.timer.rates(*(training(one, one.n_steps) for one in (ours, theirs)))


class OwnREINFORCE(pg.CustomAgent):
    def update(self, episodes: list[pg.Episode]) -> None:
        for one in episodes:
            errors = pg.discounted_returns(one.rewards, self.gamma) - self.value(one.observations)
            self.ascend(
                self.policy_gradient(one.observations, one.actions, errors),
                self.value_gradient(one.observations, errors),
            )


def own_update(options: Options) -> list[float]:
    def run(cls: Any) -> int:
        return cls(env=gym.make(CARTPOLE), seed=0).learn(20_000).num_timesteps

    return options.timer.rates(partial(run, OwnREINFORCE), partial(run, pg.REINFORCE))


def policy_gradient(options: Options) -> list[float]:
    rng, nn = np.random.default_rng(0), torch.nn
    obs, weights = rng.normal(size=(2048, 4)).astype(np.float32), rng.random(2048, np.float32)
    actions, agent = rng.integers(2, size=2048), pg.PPO.like_sb3(env=CARTPOLE)
    net = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2))

    def autograd(obs: np.ndarray) -> None:
        logs = (
            net(torch.from_numpy(obs)).log_softmax(1).gather(1, torch.from_numpy(actions[:, None]))
        )
        torch.autograd.grad(logs[:, 0] @ torch.from_numpy(weights), list(net.parameters()))

    ours = partial(agent.policy_gradient, actions=actions, weights=weights)
    return options.timer.rates(calling(ours, obs), calling(autograd, obs))


def _peer_row(work: str, name: str, policy: str, env: Any, **settings: Any) -> Row:
    other = "SB3" if hasattr(sb3, name) else "sb3-contrib"
    return Row(
        f"{name}.like_sb3, {work}", partial(beside_peer, name, policy, env, **settings), other=other
    )


ROWS = [
    _peer_row(CARTPOLE, "TRPO", "MlpPolicy", partial(gym.make, CARTPOLE)),
    _peer_row("a free env", "MaskablePPO", "MlpPolicy", partial(MaskedReplay, box(8))),
    *(
        _peer_row(
            f"{units} units",
            "RecurrentPPO",
            "MlpLstmPolicy",
            partial(Replay, box(8), 50),
            policy_kwargs={"lstm_hidden_size": units},
        )
        for units in (64, 256)
    ),
    _peer_row(
        "CnnPolicy, 36 x 36 x 1", "PPO", "CnnPolicy", partial(image_env, 36, 36, 1), n_steps=256
    ),
    _peer_row(
        "CnnPolicy, 84 x 84 x 4", "PPO", "CnnPolicy", partial(image_env, 84, 84, 4), n_steps=64
    ),
    Row(f"A CustomAgent's REINFORCE, {CARTPOLE}", own_update, other="built in"),
    Row("policy_gradient, 2,048 steps", policy_gradient, "calls/s", "torch"),
]


def table(rows: list[Row], options: Options) -> Iterator[str]:
    measured = []
    for row in rows:
        if options.wants(f"{row.work} {row.other}"):
            measured.append(row.cells(options))
            progress(" | ".join(measured[-1]))
    if measured:
        yield markdown_table(["Work", "Ours", "Beside", "Result"], measured)


def measure(options: Options) -> Iterator[str]:
    return table(ROWS, options)
