"""What every agent learns with its defaults, beside SB3's defaults and RL Zoo's tuned settings."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import pg_agents as pg
from benchmarks import zoo
from benchmarks.options import Options, progress
from pg_agents.analysis.comparison import figure, markdown_table
from pg_agents.analysis.runs import Run, kept_runs

EVALUATION_EPISODES = 50
PEERS = ("SB3 A2C", "SB3 PPO", "Zoo A2C", "Zoo PPO")
_BOOK_AGENTS = pg.AGENTS[:4]


@dataclass(frozen=True)
class Task:
    """`targets` holds the return that each agent is meant to reach. `exact` needs no sampling."""

    env_id: str
    steps: int = 100_000
    targets: dict[str, float] = field(default_factory=dict)
    seeds: int = 5
    exact: bool = False

    @property
    def name(self) -> str:
        return self.env_id.rpartition("/")[2].rpartition("-v")[0]


TASKS = [
    Task("CartPole-v1", targets=dict.fromkeys(("REINFORCE", "ActorCritic", "A2C", "PPO"), 475)),
    Task("Pendulum-v1", targets={"PPO": -200}),
    Task("Acrobot-v1", targets={"REINFORCE": -110, "ActorCritic": -110, "PPO": -100}),
    Task("InvertedPendulum-v5", targets={"A2C": 950, "PPO": 950}),
    Task("MountainCarContinuous-v0", targets={"PPO": 90}),
    Task("LunarLander-v3", 300_000, {"PPO": 200}),
    Task("pg_agents/TwoAction-v0", targets=dict.fromkeys(_BOOK_AGENTS, 0.67), exact=True),
    Task("pg_agents/ShortCorridor-v0", targets=dict.fromkeys(_BOOK_AGENTS[:2], -11.8), exact=True),
    Task("pg_agents/ContinuousBandit-v0", targets=dict.fromkeys(_BOOK_AGENTS[:3], -0.1)),
    Task("HalfCheetah-v5", 1_000_000, {"PPO": 5000}, seeds=3),
    Task("Hopper-v5", 1_000_000, {"PPO": 2400}, seeds=3),
    Task("Walker2d-v5", 1_000_000, {"PPO": 3400}, seeds=3),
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


def train(task: Task, agents: dict[str, Any], options: Options) -> list[Run]:
    result = pg.compare(
        agents,
        task.env_id,
        task.steps,
        options.seeds or task.seeds,
        options.jobs,
        output=options.runs / task.name,
        n_eval_episodes=EVALUATION_EPISODES,
        score=exact_return if task.exact else None,
    )
    progress(f"{result}\n")
    return result.runs


def latest_runs(task: Task, folder: Path, current: list[Run]) -> dict[str, list[Run]]:
    """For each agent, the kept runs that were made like its `current` ones, or else its newest."""

    def kind(run: Run) -> dict[str, Any]:
        return run.setup | {"seed": None, "initial weights": None}

    runs = [r for r in kept_runs(folder / task.name) if r.setup["total_timesteps"] == task.steps]
    newest = {run.name: kind(run) for run in runs + current}
    return {
        name: [run for run in runs if run.name == name and kind(run) == wanted]
        for name, wanted in newest.items()
    }


def tables(folder: Path, current: dict[str, list[Run]]) -> Iterator[str]:
    """The median returns of all the runs kept in `folder`, and then the targets."""
    columns, returns, targets = (*pg.AGENTS, *PEERS), [], []
    for task in TASKS:
        runs = latest_runs(task, folder, current.get(task.name, []))
        finals = {name: [run.final_return for run in runs[name]] for name in runs}
        cells = {name: f"{figure(np.median(one))} ({len(one)})" for name, one in finals.items()}
        returns.append([task.name, f"{task.steps:,}", *(cells.get(name, "-") for name in columns)])
        for name, target in task.targets.items():
            row = ["-", "-", "not run"]
            if values := finals.get(name):
                spread = f"{figure(min(values))} to {figure(max(values))}"
                row = [cells[name], spread, "yes" if np.median(values) >= target else "NO"]
            targets.append([task.name, name, figure(target), *row])
    yield markdown_table(["Task", "Steps", *columns], returns)
    yield markdown_table(["Task", "Agent", "Target", "Median (seeds)", "Range", "Met"], targets)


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
