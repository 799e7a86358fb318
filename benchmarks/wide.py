"""Every agent through every interface, on small and large inputs, beside SB3."""

import contextlib
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

import pg_agents as pg
from benchmarks.envs import Replay, box, mixed
from benchmarks.options import Options, progress
from benchmarks.peers import ROLLOUT
from benchmarks.timing import Timer, Work, calling, training
from benchmarks.workloads import idle_eval_callback, sb3_model
from pg_agents.analysis.comparison import markdown_table
from pg_agents.jit.thread_count import usable_cores

CARTPOLE, COMPILED = "CartPole-v1", "pg_agents/CartPole-v1"
SHARED = ("A2C", "PPO")
OURS = (*pg.AGENTS, *(f"{name}.like_sb3" for name in SHARED))
THEIRS = tuple(f"SB3 {name}" for name in SHARED)


# Each interface takes an agent, its env and a scratch folder.


def learn(agent: Any, env: Any, folder: Path, callback: Callable[[], Any] = lambda: None) -> Work:
    steps = max(2 * ROLLOUT, 32 * agent.n_envs) if isinstance(agent, pg.Agent) else 100
    return training(agent, steps, callback=callback())


def own_loop(agent: Any, env: Any, folder: Path) -> Work:
    obs = env.reset(seed=0)[0]

    def work() -> int:
        nonlocal obs
        for _ in range(2 * ROLLOUT):
            obs, reward, terminated, truncated, _ = env.step(agent.act(obs))
            agent.observe(reward, obs, terminated, truncated)
            if terminated or truncated:
                obs = env.reset()[0]
        return 2 * ROLLOUT

    return work


def predict(agent: Any, env: Any, folder: Path, batch: int | None = None) -> Work:
    space = env.observation_space
    space = space if batch is None else gym.vector.utils.batch_space(space, batch)
    return calling(agent.predict, *(space.sample() for _ in range(20)))


def evaluate(agent: Any, env: Any, folder: Path) -> Work:
    """Each side's own function, with sampled actions."""
    if isinstance(agent, pg.Agent):
        return lambda: int(pg.evaluate(agent, env, 64).lengths.sum())
    play = partial(evaluate_policy, deterministic=False, return_episode_rewards=True)
    return lambda: int(np.sum(play(agent, agent.get_env(), max(8, agent.n_envs))[1]))


def save(agent: Any, env: Any, folder: Path) -> Work:
    agent.learn(1)  # Until its first update, SB3's optimiser has no state to save.
    return calling(agent.save, folder / "agent.zip")


def load(agent: Any, env: Any, folder: Path) -> Work:
    save(agent, env, folder)()
    return calling(type(agent).load, folder / "agent.zip")


def record(agent: Any, env: Any, folder: Path, frames: int = 50) -> Work:
    """An MP4 of the env's picture. SB3's users make theirs with Gymnasium's RecordVideo."""

    def ours() -> int:
        pg.record(agent, env, folder / "run.mp4", max_episode_steps=frames, panel=False)
        return frames

    def theirs() -> int:
        recorder = gym.wrappers.RecordVideo(env, str(folder), episode_trigger=lambda _: True)
        obs = recorder.reset()[0]
        for _ in range(frames):
            obs = recorder.step(agent.predict(obs)[0])[0]
        recorder.stop_recording()
        return frames

    return ours if isinstance(agent, pg.Agent) else theirs


def cartpole() -> gym.Env:
    return gym.make(CARTPOLE)


@dataclass(frozen=True)
class Case:
    """One row of a table.

    Attributes:
        sb3_env: The nearest env that SB3 takes, where it refuses `env`.
    """

    name: str
    env: Callable[[], Any] = cartpole
    interface: Callable[[Any, Any, Path], Work] = learn
    sb3_env: Callable[[], Any] | None = None
    net_arch: list[int] | None = None


def vector(name: str, env_id: str, n_envs: int, mode: str) -> Case:
    ours, theirs = (
        partial(gym.make_vec, env_id, n_envs, mode),
        partial(make_vec_env, env_id, n_envs),
    )
    return Case(f"{name}, {n_envs:,} envs", ours, sb3_env=theirs)


def in_processes() -> Any:
    return make_vec_env(CARTPOLE, 2, 0, vec_env_cls=partial(SubprocVecEnv, start_method="fork"))


def replay(space: gym.Space) -> Callable[[], Replay]:
    return partial(Replay, space)


LARGE = [512, 512]
TABLES = {
    "learn, steps/s": [
        Case("CartPole"),
        Case("Pendulum", partial(gym.make, "Pendulum-v1")),
        Case("Compiled CartPole", partial(gym.make, COMPILED)),
        *(vector("Compiled CartPole", COMPILED, n, "sync") for n in (16, 1024)),
        vector("SyncVectorEnv", CARTPOLE, 8, "sync"),
        Case(
            "AsyncVectorEnv, 2 envs",
            partial(gym.make_vec, CARTPOLE, 2, "async"),
            learn,
            in_processes,
        ),
        *(vector("Native vector env", CARTPOLE, n, "vector_entry_point") for n in (64, 1024)),
        Case("DummyVecEnv, 1 env", partial(make_vec_env, CARTPOLE)),
        Case("DummyVecEnv, 256 envs", partial(make_vec_env, CARTPOLE, 256)),
        Case("VecNormalize, 8 envs", lambda: VecNormalize(make_vec_env(CARTPOLE, 8))),
        Case("SubprocVecEnv, 2 envs", in_processes),
        Case("Function callback", interface=partial(learn, callback=lambda: lambda *_: True)),
        Case("EvalCallback, not due", interface=partial(learn, callback=idle_eval_callback)),
        *(Case(f"{n:,} observation values", replay(box(n))) for n in (2, 300, 3000)),
        Case("Dict observation", replay(mixed())),
        Case("Discrete(5,000) observation", replay(gym.spaces.Discrete(5000))),
        Case("Linear", net_arch=[]),
        Case("100 x 37", net_arch=[100, 37]),
        Case("256 x 256", net_arch=[256, 256]),
        Case("512 x 512", net_arch=LARGE),
        Case("act and observe", interface=own_loop),
    ],
    "predict, calls/s": [
        Case("One observation", interface=predict),
        Case("One, Pendulum", partial(gym.make, "Pendulum-v1"), predict),
        Case("One of 3,000 values", replay(box(3000)), predict),
        Case("One Dict", replay(mixed()), predict),
        Case("One, 512 x 512", interface=predict, net_arch=LARGE),
        *(Case(f"Batch of {n:,}", interface=partial(predict, batch=n)) for n in (16, 1024)),
        Case("Batch of 1,024 x 3,000 values", replay(box(3000)), partial(predict, batch=1024)),
        Case("Batch of 1,024, 512 x 512", interface=partial(predict, batch=1024), net_arch=LARGE),
    ],
    "The rest": [
        Case("evaluate, steps/s", interface=evaluate),
        Case("evaluate, compiled env", partial(gym.make, COMPILED), evaluate),
        Case("evaluate, DummyVecEnv of 64", partial(make_vec_env, CARTPOLE, 64), evaluate),
        Case("save, calls/s", interface=save),
        Case("save, 512 x 512", interface=save, net_arch=LARGE),
        Case("load, calls/s", interface=load),
        Case("load, 512 x 512", interface=load, net_arch=LARGE),
        Case(
            "record, frames/s", partial(gym.make, "MountainCar-v0", render_mode="rgb_array"), record
        ),
    ],
}


def make_agent(column: str, case: Case, env: Any) -> Any:
    """None where the agent has no such case."""
    algorithm = column.removeprefix("SB3 ").removesuffix(".like_sb3")
    settings = {} if case.net_arch is None else {"policy_kwargs": {"net_arch": case.net_arch}}
    if column in pg.AGENTS:
        if column == "AllActionsActorCritic" and isinstance(env.action_space, gym.spaces.Box):
            return None
        if column == "SAC" and (isinstance(env, VecNormalize) or case.net_arch == []):
            return None
        return getattr(pg, column)(env=env, seed=0, **settings)
    if algorithm == "PPO":  # On both sides, or one rollout of many envs would take SB3 minutes.
        settings["n_steps"] = max(ROLLOUT // getattr(env, "num_envs", 1), 2)
    if column in THEIRS:
        return None if case.interface is own_loop else sb3_model(algorithm, env, **settings)
    return getattr(pg, algorithm).like_sb3(env=env, seed=0, **settings)


def rate(column: str, case: Case, timer: Timer) -> float | None:
    """The better of one thread and all, since more threads can be slower."""
    return max(rate_with(threads, column, case, timer) for threads in (1, usable_cores())) or None


def rate_with(threads: int, column: str, case: Case, timer: Timer) -> float:
    """It is 0 where the agent has no such case."""
    make_env = case.sb3_env or case.env if column in THEIRS else case.env
    with contextlib.closing(make_env()) as env, tempfile.TemporaryDirectory() as folder:
        agent = make_agent(column, case, env)
        if agent is None:
            return 0.0
        if column in THEIRS:
            torch.set_num_threads(threads)
        else:
            agent.n_threads = 1 if threads == 1 else "auto"
        work = case.interface(agent, env, Path(folder))
        # This rollout takes seconds, and SB3's A2C has just warmed up the same code.
        return timer.rate(work) if column == "SB3 PPO" else timer.sampler(work)()


def row(case: Case, timer: Timer) -> list[str]:
    rates, cells = {}, []
    for column in OURS + THEIRS:
        try:
            with warnings.catch_warnings(action="ignore"):
                rates[column] = found = rate(column, case, timer)
            cells.append("-" if found is None else f"{float(f'{found:.3g}'):,.10g}")
        except Exception:
            progress(f"{column} failed on {case.name}:\n{traceback.format_exc()}")
            cells.append("FAILED")
    # An agent that SB3 lacks is held against SB3's A2C, which also uses each step once.
    ratios = {
        column: rates[column] / theirs
        for column in OURS
        if column != "SAC"  # It uses each step 64 times, and has rows of its own elsewhere.
        and rates.get(column)
        and (theirs := rates.get(THEIRS[column.startswith("PPO")]))
    }
    worst = min(ratios, key=ratios.get, default=None)
    return [case.name, *cells, f"{ratios[worst]:.2f} ({worst})" if worst else "-"]


def measure(options: Options) -> Iterator[str]:
    timer = Timer(options.timer.clock, seconds=options.timer.seconds / 3)
    for title, cases in TABLES.items():
        rows = []
        for case in cases:
            if options.wants(f"{title} {case.name}"):
                rows.append(row(case, timer))
                progress(" | ".join(rows[-1]))
        if rows:
            yield markdown_table([title, *OURS, *THEIRS, "Least ratio to SB3"], rows)
