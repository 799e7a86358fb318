"""Masks, memory, images, TRPO and users' own updates, on one core, beside their peers."""

import tempfile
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
from benchmarks.targets import CARTPOLE, Row
from benchmarks.timing import calling, training
from pg_agents.analysis.comparison import markdown_table


class MaskedReplay(Replay):
    def action_masks(self) -> np.ndarray:
        return np.array([True, self.steps % 3 > 0])


def image_env(*shape: int) -> gym.Env:
    return Replay(gym.spaces.Box(0, 255, shape, np.uint8))


def both_sides(name: str, policy: str, env: Callable[[], gym.Env], **settings: Any) -> list[Any]:
    theirs = (getattr(sb3, name, None) or getattr(sb3_contrib, name))(policy, env(), **settings)
    theirs.set_logger(Logger(None, []))
    return [getattr(pg, name).like_sb3(policy, env(), **settings), theirs]


def learning(sides: Callable[[], list[Any]], options: Options) -> list[float]:
    return options.timer.rates(*(training(one, one.n_steps) for one in sides()))


def predicting(sides: Callable[[], list[Any]], batch: int | None, options: Options) -> list[float]:
    ours, theirs = sides()
    space = theirs.get_env().envs[0].observation_space
    space = space if batch is None else gym.vector.utils.batch_space(space, batch)
    masks = {"action_masks": np.ones((batch or 1, 2), bool)} if ours.use_masks else {}
    observations = [space.sample() for _ in range(5)]
    works = (calling(partial(one.predict, **masks), *observations) for one in (ours, theirs))
    return options.timer.rates(*works)


def converting(options: Options) -> list[float]:
    model = sb3.PPO("MlpPolicy", CARTPOLE)
    return options.timer.rates(calling(pg.from_sb3, model))


def exporting(options: Options) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        return options.timer.rates(calling(pg.PPO(env=CARTPOLE).export, f"{folder}/policy.onnx"))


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


def _peer_rows(
    work: str, name: str, policy: str, env: Any, predicts: bool = True, **settings: Any
) -> Iterator[Row]:
    other, work = "SB3" if hasattr(sb3, name) else "sb3-contrib", f"{name}.like_sb3, {work}"
    sides = partial(both_sides, name, policy, env, **settings)
    yield Row(work, partial(learning, sides), other=other)
    for batch in (None, 100) if predicts else ():
        size = f"{work}: predict on {batch or 'one'}"
        yield Row(size, partial(predicting, sides, batch), "calls/s", other)


def _lstm_rows(units: int) -> Iterator[Row]:
    env, sizes = partial(Replay, box(8), 50), {"lstm_hidden_size": units}
    return _peer_rows(f"{units} units", "RecurrentPPO", "MlpLstmPolicy", env, policy_kwargs=sizes)


def _image_rows(shape: tuple[int, ...], n_steps: int) -> Iterator[Row]:
    work = f"CnnPolicy, {' x '.join(map(str, shape))}"
    return _peer_rows(work, "PPO", "CnnPolicy", partial(image_env, *shape), n_steps=n_steps)


ROWS = [
    *_peer_rows(CARTPOLE, "TRPO", "MlpPolicy", partial(gym.make, CARTPOLE), False),
    *_peer_rows("a free env", "MaskablePPO", "MlpPolicy", partial(MaskedReplay, box(8))),
    *_lstm_rows(64),
    *_lstm_rows(256),
    *_image_rows((36, 36, 1), 256),
    *_image_rows((84, 84, 4), 64),
    *_peer_rows(
        "ten times the rollout and batch",
        "PPO",
        "MlpPolicy",
        partial(Replay, box(8)),
        False,
        n_steps=20_480,
        batch_size=640,
    ),
    Row("from_sb3", converting, "calls/s"),
    Row("export", exporting, "calls/s"),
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
