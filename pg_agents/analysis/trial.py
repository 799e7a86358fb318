"""One agent and one seed of a comparison: build, compile, train against the clock, evaluate."""

import contextlib
import copy
import multiprocessing
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from pg_agents.agent import Agent, compile_ahead, status_of
from pg_agents.analysis.evaluate import evaluate
from pg_agents.analysis.facts import facts_of, plain
from pg_agents.analysis.raw_returns import with_raw_returns
from pg_agents.analysis.runs import Failure, RunResult
from pg_agents.sources.recipe import recipe_of
from pg_agents.sources.source import TASK_EPISODE
from pg_agents.sources.wrapping import frozen_statistics

EVALUATION_SEEDS_FROM = 2**30  # Clear of the seeds that training gives to its envs.
SECONDS_PER_READING = 0.02

# Threads would share the clock and torch's one generator, so a process runs one trial at a time.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Trial:
    """All that a worker needs to make one run.

    Attributes:
        make_agent: The factory, or a baseline that was given as it is.
        spec: The task. `registered` is its entry in the caller's registry, without `env_kwargs`.
        kept: The `RunResult.setup` of each kept run that has this name and seed, newest first.
    """

    name: str
    make_agent: Any
    seed: int
    spec: EnvSpec
    registered: EnvSpec
    total_timesteps: int
    n_eval_episodes: int
    score: Callable[[Any, Any], float] | None
    kept: list[dict[str, Any]]

    def fail(self, error: BaseException) -> Failure:
        cause = f"{type(error).__name__}: {error}"
        return Failure(self.name, self.seed, cause, "".join(traceback.format_exception(error)))


def attempt(index: int, trial: Trial) -> tuple[int, RunResult | Failure | int]:
    """`index`, and the outcome: a new run, a failure, or the position of a match in `kept`."""
    try:
        with _ONE_AT_A_TIME, contextlib.ExitStack() as cleanup:
            return index, _run(trial, cleanup)
    except (Exception, SystemExit) as error:
        return index, trial.fail(error)


def _run(trial: Trial, cleanup: contextlib.ExitStack) -> RunResult | int:
    began = time.perf_counter()
    if multiprocessing.get_start_method(allow_none=True) == "loky":
        # joblib's workers default to a method that subprocess vector envs cannot start with.
        multiprocessing.set_start_method(None, force=True)
    task = cleanup.enter_context(gym.make(trial.spec))
    # A worker may never have seen this id, or may know an earlier env by it.
    gym.registry[trial.spec.id] = trial.registered
    task.action_space.seed(trial.seed)  # For a baseline that samples from it.
    agent, env = _build(trial, task)
    cleanup.callback(env.close)
    setup = plain(
        {
            "env": trial.spec.id,
            "env_kwargs": trial.spec.kwargs,
            "max_episode_steps": trial.spec.max_episode_steps,
            "total_timesteps": trial.total_timesteps,
            "evaluation": trial.score or trial.n_eval_episodes,
        }
    ) | facts_of(agent, env)
    if setup in trial.kept:
        return trial.kept.index(setup)

    if is_baseline(agent):
        setup_seconds, none = time.perf_counter() - began, np.zeros(0)
        final_return = _final_return(trial, agent, env)
        no_training = 0, 0.0, 0.0, setup_seconds, none, none.astype(np.int64), none
        return RunResult(trial.name, trial.seed, setup, final_return, *no_training)

    if (reporting := with_raw_returns(env, task)) is not env:
        agent.set_env(env := reporting)
    if isinstance(agent, Agent):
        compile_ahead(agent)
    else:
        torch = sys.modules["torch"]
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # Each side gets one core.
    setup_seconds, cpu_began = time.perf_counter() - began, time.process_time()
    with _stopwatch(agent) as readings:
        returns, timesteps = _train(agent, trial.total_timesteps)
    cpu_seconds = time.process_time() - cpu_began
    steps, seconds = np.transpose(readings)
    return RunResult(
        name=trial.name,
        seed=trial.seed,
        setup=setup,
        final_return=_final_return(trial, agent, env),
        steps=int(steps[-1]),
        train_seconds=float(seconds[-1]),
        cpu_seconds=cpu_seconds,
        setup_seconds=setup_seconds,
        returns=returns,
        timesteps=timesteps,
        seconds=np.interp(timesteps, steps, seconds),
    )


def _final_return(trial: Trial, agent: Any, env: Any) -> float:
    if trial.score is None:
        seed = EVALUATION_SEEDS_FROM + trial.seed
        final_return = evaluate(agent, env, trial.n_eval_episodes, seed=seed).mean
    else:
        with frozen_statistics(env):
            final_return = float(trial.score(agent, env))
    if not np.isfinite(final_return):
        raise ValueError(f"the final return is {final_return}")
    return final_return


def is_baseline(agent: Any) -> bool:
    """Whether it can act but not learn, as a hand-written rule."""
    return hasattr(agent, "predict") and not (isinstance(agent, type) or hasattr(agent, "learn"))


def _build(trial: Trial, task: gym.Env) -> tuple[Any, Any]:
    """The agent, and the env that it trains on, with whatever the factory has wrapped it in."""
    if is_baseline(trial.make_agent):
        return copy.deepcopy(trial.make_agent), task  # Its state must not pass from run to run.
    agent = trial.make_agent(task, trial.seed)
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
    return agent, env


@contextlib.contextmanager
def _stopwatch(agent: Any) -> Iterator[list[tuple[int, float]]]:
    """Read (steps, seconds) from a thread. A callback would slow a fast agent down."""
    readings, stop = [(0, 0.0)], threading.Event()

    def read() -> None:
        readings.append((agent.num_timesteps, time.perf_counter() - began))

    def keep_reading() -> None:
        while not stop.wait(SECONDS_PER_READING):
            read()

    reader = threading.Thread(target=keep_reading)
    began = time.perf_counter()
    reader.start()
    try:
        yield readings
    finally:
        stop.set()
        reader.join()
    read()


def _train(agent: Any, total_timesteps: int) -> tuple[np.ndarray, np.ndarray]:
    """The return of each training episode, and the step at which it ended."""
    if isinstance(agent, Agent):
        history = agent.learn(total_timesteps).history
        return history.returns, history.timesteps
    returns, timesteps = [], []
    totals, normalizer = np.zeros(agent.n_envs), agent.get_vec_normalize_env()

    def note_episodes(step: dict[str, Any], _: Any) -> bool:
        totals[:] += step["rewards"] if normalizer is None else normalizer.old_reward
        for env in step["dones"].nonzero()[0]:
            info = step["infos"][env]
            returns.append(info.get(TASK_EPISODE, info.get("episode", {"r": totals[env]}))["r"])
            timesteps.append(agent.num_timesteps)
            totals[env] = 0.0
        return True

    agent.learn(total_timesteps, callback=note_episodes)
    return np.array(returns, np.float64), np.array(timesteps, np.int64)
