"""What a second thread adds, by the wall clock."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pg_agents as pg
from benchmarks.envs import Replay, box
from benchmarks.features import image_env
from benchmarks.options import Options, progress
from benchmarks.timing import training
from pg_agents.analysis.comparison import figure, markdown_table

CARTPOLE = "pg_agents/CartPole-v1"


def wide(width: int, **settings: Any) -> pg.Agent:
    return pg.PPO(env=CARTPOLE, policy_kwargs={"net_arch": [width] * 2}, **settings)


# Each makes an agent, which then takes so many steps at a time.
ROWS = {
    "PPO, compiled CartPole": (partial(pg.PPO, env=CARTPOLE), 20_480),
    "PPO.like_sb3, compiled CartPole": (partial(pg.PPO.like_sb3, env=CARTPOLE), 20_480),
    "PPO, 256 x 256": (partial(wide, 256), 4096),
    "PPO, 512 x 512": (partial(wide, 512), 2048),
    "RecurrentPPO": (lambda **more: pg.RecurrentPPO(env=Replay(box(8), 50), **more), 4096),
    "PPO, CnnPolicy, 36 x 36 x 1": (
        lambda **more: pg.PPO("CnnPolicy", image_env(36, 36, 1), **more),
        2048,
    ),
    "PPO.like_sb3, CnnPolicy, 84 x 84 x 4": (
        lambda **more: pg.PPO.like_sb3("CnnPolicy", image_env(84, 84, 4), n_steps=64, **more),
        64,
    ),
    "A2C, compiled CartPole": (partial(pg.A2C, env=CARTPOLE), 40_960),
}


def row(name: str, options: Options) -> list[str]:
    make, steps = ROWS[name]
    works = (training(make(n_threads=count, seed=0), steps) for count in (1, "auto"))
    one, auto = options.timer.rates(*works)
    cells = [name, figure(one), figure(auto), f"{auto / one:.2f} times"]
    progress(" | ".join(cells))
    return cells


def measure(options: Options) -> Iterator[str]:
    rows = [row(name, options) for name in ROWS if options.wants(name)]
    yield markdown_table(["Work", "Steps/s, one thread", 'With "auto"', "Gain"], rows)
