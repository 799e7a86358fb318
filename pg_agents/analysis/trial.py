"""One agent and one seed of a comparison: build, compile, train against the clock, evaluate."""

import contextlib
import copy
import multiprocessing
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.agent import Agent, compile_ahead, status_of
from pg_agents.analysis.evaluate import evaluate
from pg_agents.analysis.runs import Failure, RunResult, facts_of
from pg_agents.interop.callbacks import Periodic
from pg_agents.sources.recipe import recipe_of
from pg_agents.sources.source import TASK_EPISODE
from pg_agents.sources.wrapping import ROLES, Role, frozen_statistics, layers, single_envs

EVALUATION_SEEDS_FROM = 2**30  # Clear of the seeds that training gives to its envs.
SECONDS_PER_READING = 0.02
ROLES["RawReturns"] = Role.CHECKS  # Where the loop is compiled, nothing changes the rewards.

# Threads would share the clock and torch's one generator, so a process runs one trial at a time.
_ONE_AT_A_TIME = threading.Lock()


class RawReturns(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Reports the task's returns from beneath an agent's wrappers. Copies from `spec` have it."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, **options: Any) -> Any:
        self.total: Any = np.float64(0)
        self.length = 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.total, self.length = self.total + reward, self.length + 1
        if terminated or truncated:
            info = {**info, TASK_EPISODE: {"r": np.asarray(self.total).item(), "l": self.length}}
        return observation, reward, terminated, truncated, info


@dataclass(frozen=True)
class Trial:
    """All that a worker needs to make one run."""

    name: str
    make_agent: Any  # Or a baseline that was given as it is.
    seed: int
    kept: list[RunResult]  # Those of this name and seed, newest first.
    make_env: Callable[[], gym.Env]
    registered: Any  # The task's entry in the caller's registry, or None.
    setup: dict[str, Any]
    evaluation: dict[str, Any]
    score: Callable[[Any, Any], float] | None

    def fail(self, error: BaseException) -> Failure:
        cause = f"{type(error).__name__}: {error}"
        return Failure(self.name, self.seed, cause, "".join(traceback.format_exception(error)))


def attempt(trial: Trial) -> RunResult | Failure:
    """A kept run that was made in the same way, or else a new one."""
    try:
        with _ONE_AT_A_TIME, contextlib.ExitStack() as cleanup:
            return _run(trial, cleanup)
    except (Exception, SystemExit) as error:
        return trial.fail(error)


def _run(trial: Trial, cleanup: contextlib.ExitStack) -> RunResult:
    began = time.perf_counter()
    if multiprocessing.get_start_method(allow_none=True) == "loky":
        # joblib's workers default to a method that subprocess vector envs cannot start with.
        multiprocessing.set_start_method(None, force=True)
    if trial.registered:  # A worker may never have seen this id, or may know an earlier env by it.
        gym.registry[trial.registered.id] = trial.registered
    task = cleanup.enter_context(RawReturns(trial.make_env()))
    task.action_space.seed(trial.seed)  # For a baseline that samples from it.
    agent, env = _build(trial, task)
    cleanup.callback(env.close)
    setup = trial.setup | facts_of(agent, env)
    if matches := [run for run in trial.kept if run.setup == setup]:
        return matches[0]

    if isinstance(agent, Agent):
        compile_ahead(agent)
    elif not is_baseline(agent):
        torch = sys.modules["torch"]
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # Each side gets one core.
    setup_seconds, cpu_began = time.perf_counter() - began, time.process_time()
    clock, returns, timesteps = _train(agent, setup["total_timesteps"])
    costs = *clock[-1], time.process_time() - cpu_began, setup_seconds
    curves = returns, timesteps, np.interp(timesteps, *np.transpose(clock))

    if trial.score is None or trial.evaluation["info_keys"]:
        played = evaluate(agent, env, seed=EVALUATION_SEEDS_FROM + trial.seed, **trial.evaluation)
    infos = {key: float(played.infos[key].mean()) for key in trial.evaluation["info_keys"]}
    with frozen_statistics(env):
        final_return = played.mean if trial.score is None else float(trial.score(agent, env))
    if not np.isfinite(final_return):
        raise ValueError(f"the final return is {final_return}")
    return RunResult(trial.name, trial.seed, setup, final_return, *costs, *curves, infos)


def is_baseline(agent: Any) -> bool:
    """Whether it can act but not learn, as a hand-written rule."""
    return hasattr(agent, "predict") and not (isinstance(agent, type) or hasattr(agent, "learn"))


def _build(trial: Trial, task: gym.Env) -> tuple[Any, Any]:
    """The agent, and the env that it trains on, with whatever the factory has wrapped it in."""
    given = trial.make_agent  # A baseline's state must not pass from run to run.
    agent = copy.deepcopy(given) if is_baseline(given) else given(task, trial.seed)
    if is_baseline(agent):
        return agent, task
    if isinstance(agent, Agent):
        if status_of(agent).env is None:
            agent.set_env(task)
        env = status_of(agent).env
    elif hasattr(agent, "policy_class"):
        env = agent.get_env()
    else:
        raise TypeError(
            "make_agent(env, seed) should return one of our agents, an SB3 model, or a baseline "
            f"that has predict and no learn, not {agent!r:.100}"
        )
    if agent.num_timesteps:
        raise ValueError(
            f"make_agent(env, seed) should make a new agent each time, but this one has trained "
            f"for {agent.num_timesteps:,} steps. To start from trained weights on purpose, load "
            "them in make_agent and set num_timesteps to 0"
        )
    used, wanted = recipe_of(env), recipe_of(task)
    if used.id not in (None, wanted.id) or used.kwargs not in (None, wanted.kwargs):
        raise ValueError(
            f"the agent would train on {used.id} {used.kwargs}, but the comparison is on "
            f"{wanted.id} {wanted.kwargs}. Make copies with gym.make(env.spec), and give keywords "
            "or max_episode_steps in env_kwargs"
        )
    reports = any(isinstance(one, RawReturns) for e in single_envs(env)[:1] for one in layers(e))
    added = set(used.wrappers) - {*wanted.wrappers, "VecNormalize"}
    if added and single_envs(env) and not (reports or used.monitored):
        advice = "wrap the env that make_agent is given, or gym.make(env.spec)"
        warnings.warn(f"{trial.name!r} reports the returns of {added}: {advice}", stacklevel=1)
    return agent, env


def _train(agent: Any, budget: int) -> tuple[list[tuple[int, float]], np.ndarray, np.ndarray]:
    """Readings of (steps, seconds), each episode's return, and the step at which it ended."""
    clock, began, returns, timesteps = [(0, 0.0)], time.perf_counter(), list[float](), list[int]()

    def read_clock() -> None:
        clock.append((agent.num_timesteps, time.perf_counter() - began))

    def note_episodes(step: dict[str, Any], _: Any) -> bool:
        totals[:] += step["rewards"] if normalizer is None else normalizer.old_reward
        for env in step["dones"].nonzero()[0]:
            info = step["infos"][env]
            returns.append(info.get(TASK_EPISODE, info.get("episode", {"r": totals[env]}))["r"])
            timesteps.append(agent.num_timesteps)
            totals[env] = 0.0
            read_clock()
        return True

    if isinstance(agent, Agent):
        agent.learn(budget, callback=Periodic(read_clock, seconds=SECONDS_PER_READING))
        return clock, agent.history.returns, agent.history.timesteps
    if not is_baseline(agent):
        totals, normalizer = np.zeros(agent.n_envs), agent.get_vec_normalize_env()
        agent.learn(budget, callback=note_episodes)
        read_clock()
    return clock, np.array(returns, np.float64), np.array(timesteps, np.int64)
