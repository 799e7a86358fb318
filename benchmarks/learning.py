"""What every agent learns with its defaults, beside SB3's defaults and RL Zoo's tuned settings."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import pg_agents as pg
from benchmarks import zoo
from benchmarks.options import Options, progress
from pg_agents.analysis.comparison import figure, markdown_table
from pg_agents.analysis.runs import RunResult, kept_runs

EVALUATION_EPISODES = 50
PEERS = ("SB3 A2C", "SB3 PPO", "Zoo A2C", "Zoo PPO")


@dataclass(frozen=True)
class Task:
    """An `exact` one is scored by its expected return, with no sampling."""

    env_id: str
    steps: int = 100_000
    seeds: int = 5
    exact: bool = False

    @property
    def name(self) -> str:
        return self.env_id.rpartition("/")[2].rpartition("-v")[0]


TASKS = [
    Task("CartPole-v1"),
    Task("Pendulum-v1"),
    Task("Acrobot-v1"),
    Task("InvertedPendulum-v5"),
    Task("MountainCarContinuous-v0"),
    Task("LunarLander-v3", 300_000),
    Task("pg_agents/TwoAction-v0", exact=True),
    Task("pg_agents/ShortCorridor-v0", exact=True),
    Task("pg_agents/ContinuousBandit-v0"),
    Task("HalfCheetah-v5", 1_000_000, seeds=3),
    Task("Hopper-v5", 1_000_000, seeds=3),
    Task("Walker2d-v5", 1_000_000, seeds=3),
]


def make_ours(algorithm: str, env: gym.Env, seed: int) -> Any:
    return getattr(pg, algorithm)(env=env, seed=seed)


def make_sb3(algorithm: str, env: gym.Env, seed: int) -> Any:
    import stable_baselines3 as sb3

    return getattr(sb3, algorithm)("MlpPolicy", env, seed=seed, device="cpu")


def contestants(task: Task, side: str) -> dict[str, Callable[[gym.Env, int], Any]]:
    if side == "ours":
        with gym.make(task.env_id) as env:
            discrete = isinstance(env.action_space, gym.spaces.Discrete)
        names = [name for name in pg.AGENTS if discrete or name != "AllActionsActorCritic"]
        return {name: functools.partial(make_ours, name) for name in names}
    return {f"SB3 {name}": functools.partial(make_sb3, name) for name in ("A2C", "PPO")} | {
        f"Zoo {name}": functools.partial(zoo.make_tuned, name)
        for name in ("A2C", "PPO")
        if zoo.tuned_settings(name, task.env_id)
    }


def exact_return(agent: Any, env: Any) -> float:
    """J of the agent's policy. An SB3 model first lends its weights to one of ours."""
    if not isinstance(agent, pg.Agent):
        env = gym.make(env.get_attr("spec")[0].id)
        model, agent = agent, pg.PPO.like_sb3(env=env)
        agent.set_parameters({"policy": model.get_parameters()["policy"]}, exact_match=False)
    return pg.exact.expected_return(agent, env, horizon=env.spec.max_episode_steps)


def train(task: Task, agents: dict[str, Any], options: Options) -> list[RunResult]:
    result = pg.compare(
        agents,
        task.env_id,
        task.steps,
        options.seeds or task.seeds,
        options.jobs,
        output=options.runs / task.name,
        resume=options.resume,
        n_eval_episodes=EVALUATION_EPISODES,
        score=exact_return if task.exact else None,
    )
    progress(f"{result}\n")
    return result.runs


def final_returns(task: Task, folder: Path, current: list[RunResult]) -> dict[str, list[float]]:
    """Of each agent's `current` runs, or else of each seed's last kept run like its newest."""

    def kind(run: RunResult) -> dict[str, Any]:
        return run.setup | {"seed": None}

    kept = [r for r in kept_runs(folder / task.name) if r.setup["total_timesteps"] == task.steps]
    newest = {run.name: kind(run) for run in kept}
    trained = {run.name for run in current}
    earlier = [run for run in kept if run.name not in trained and kind(run) == newest[run.name]]
    by_seed: dict[str, dict[int, float]] = {}
    for run in earlier + current:
        by_seed.setdefault(run.name, {})[run.seed] = run.final_return
    return {name: list(finals.values()) for name, finals in by_seed.items()}


def tables(folder: Path, current: dict[str, list[RunResult]]) -> Iterator[str]:
    """The median returns, and then their range over the seeds."""
    columns, medians, ranges = (*pg.AGENTS, *PEERS), [], []
    for task in TASKS:
        finals = final_returns(task, folder, current.get(task.name, []))
        cells = {name: f"{figure(np.median(one))} ({len(one)})" for name, one in finals.items()}
        medians.append([task.name, f"{task.steps:,}", *(cells.get(name, "-") for name in columns)])
        for name in filter(finals.__contains__, pg.AGENTS):
            spread = f"{figure(min(finals[name]))} to {figure(max(finals[name]))}"
            ranges.append([task.name, name, cells[name], spread])
    yield markdown_table(["Task", "Steps", *columns], medians)
    yield markdown_table(["Task", "Agent", "Median (seeds)", "Range"], ranges)


def measure(options: Options) -> Iterator[str]:
    current = {}
    for task in TASKS:
        if options.tasks and task.name not in options.tasks:
            continue
        # A million steps take SB3 ten minutes or more, so those tasks must be asked for by name.
        sides = [s for s in options.sides if s == "ours" or options.tasks or task.steps < 10**6]
        agents = {
            name: make_agent
            for side in sides
            for name, make_agent in contestants(task, side).items()
            if not options.agents or name in options.agents
        }
        if agents:
            current[task.name] = train(task, agents, options)
    yield from tables(options.runs, current)
