"""What more threads add, and the peers with each side at its own best. By the wall clock."""

import contextlib
import operator
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import pg_agents as pg
from benchmarks.envs import Replay, box
from benchmarks.features import image_env, table
from benchmarks.options import Options, progress
from benchmarks.peers import (
    PUFFER_BATCH,
    PUFFER_ENVS,
    PUFFER_STEPS,
    ROLLOUT,
    SEED_STEPS,
    SEEDS,
)
from benchmarks.processes import on_one_core, peer, pinned_to
from benchmarks.targets import Row, beside_peer
from benchmarks.timing import Sample, training
from benchmarks.workloads import sb3_model
from pg_agents.analysis.comparison import figure, markdown_table

CARTPOLE = "pg_agents/CartPole-v1"
PENDULUM_STEPS = 50_000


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
    "PPO, 1,024 compiled CartPoles, batches of 4,096": (
        lambda **more: pg.PPO(env=gym.make_vec(CARTPOLE, 1024, "sync"), batch_size=4096, **more),
        65_536,
    ),
    "SAC, compiled Pendulum": (partial(pg.SAC, env="pg_agents/Pendulum-v1"), 2000),
}


def row(name: str, options: Options) -> list[str]:
    make, steps = ROWS[name]
    works = (training(make(n_threads=count, seed=0), steps) for count in (1, "auto"))
    one, auto = options.timer.rates(*works)
    cells = [name, figure(one), figure(auto), f"{auto / one:.2f} times"]
    progress(" | ".join(cells))
    return cells


def at_best(measure: Callable[[Options], list[float]], options: Options) -> list[float]:
    """For each side, the better of its rates on every core and on one. More can be slower."""
    return list(map(max, measure(options), on_one_core(measure, options)))


def many_seeds(options: Options) -> list[float]:
    """Our side includes starting its workers, and evaluating one episode of each run.

    rejax has a process on each core, as we do, and the better of a seed at a time and ``vmap``.
    """

    def ours() -> int:
        agents = {"PPO": lambda env, seed: pg.PPO.like_sb3(env=env, seed=seed)}
        result = pg.compare(agents, CARTPOLE, SEED_STEPS, SEEDS, -1, n_eval_episodes=1)
        return sum(run.steps for run in result.runs)

    with contextlib.ExitStack() as stack:

        def on_each_core(name: str) -> Sample:
            samplers = []
            for core in os.sched_getaffinity(0):
                with pinned_to(core):
                    samplers.append(stack.enter_context(peer(options, name)))
            pool = stack.enter_context(ThreadPoolExecutor(len(samplers)))
            return lambda: sum(pool.map(operator.call, samplers))

        theirs = [on_each_core(name) for name in ("rejax", "rejax seeds")]
        rate, *rates = options.timer.medians(options.timer.sampler(ours), *theirs)
    return [rate, max(rates)]


def beside_puffer(options: Options) -> list[float]:
    """Its policy and critic share one layer of 128. Ours have one each."""
    env = gym.make_vec("CartPole-v1", PUFFER_ENVS, "vector_entry_point")
    sizes: dict[str, Any] = {"n_steps": PUFFER_STEPS, "batch_size": PUFFER_BATCH, "n_epochs": 1}
    agent = pg.PPO.like_sb3(env=env, policy_kwargs={"net_arch": [128]}, seed=0, **sizes)
    ours = options.timer.sampler(training(agent, PUFFER_ENVS * PUFFER_STEPS))
    with peer(replace(options, peers=Path(f"{options.peers}-puffer")), "puffer") as theirs:
        return options.timer.medians(ours, theirs)


def wide_beside_sb3(options: Options) -> list[float]:
    settings = {"policy_kwargs": {"net_arch": [512, 512]}}
    ours = training(pg.PPO.like_sb3(env="CartPole-v1", seed=0, **settings), ROLLOUT)
    theirs = training(sb3_model("PPO", gym.make("CartPole-v1"), **settings), ROLLOUT)
    return options.timer.rates(ours, theirs)


def time_to_swing_up(options: Options) -> list[float]:
    """Until the last 20 training episodes average -200: the median over seeds."""

    def seconds(seed: int) -> float:
        agent, began = pg.PPO(env="pg_agents/Pendulum-v1", seed=seed), time.perf_counter()
        history = agent.learn(PENDULUM_STEPS).history
        elapsed, means = (
            time.perf_counter() - began,
            np.convolve(history.returns, [0.05] * 20, "valid"),
        )
        steps = history.timesteps[19:][means >= -200]
        return elapsed * steps[0] / PENDULUM_STEPS if len(steps) else np.inf

    seconds(100)
    return [float(np.median([seconds(seed) for seed in range(5)]))]


PEER_ROWS = [
    *(
        Row(work, partial(at_best, measure), other=other)
        for work, measure, other in (
            ("PPO.like_sb3, compiled CartPole", partial(beside_peer, "rejax", CARTPOLE), "rejax"),
            (
                "PPO.like_sb3, Pendulum-v1",
                partial(beside_peer, "rltools", "Pendulum-v1"),
                "RLtools",
            ),
            (f"PPO, {PUFFER_ENVS:,} of Gymnasium's NumPy CartPoles", beside_puffer, "PufferLib"),
            ("PPO.like_sb3, 512 x 512", wide_beside_sb3, "SB3"),
        )
    ),
    Row(f"{SEEDS} seeds on the compiled CartPole, through compare", many_seeds, other="rejax"),
    Row("PPO, time to -200 on the compiled Pendulum", time_to_swing_up, "s"),
]


def measure(options: Options) -> Iterator[str]:
    if rows := [row(name, options) for name in ROWS if options.wants(name)]:
        yield markdown_table(["Work", "Steps/s, one thread", 'With "auto"', "Gain"], rows)
    yield from table(PEER_ROWS, options)
