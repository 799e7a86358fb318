"""Our agents and SB3's models on the same env, seeds, budget and evaluation."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents import checks, progress
from pg_agents.analysis.comparison import Comparison
from pg_agents.analysis.runs import Failure, RunResult, keep, kept_runs
from pg_agents.analysis.trial import Trial, is_baseline
from pg_agents.analysis.workers import run_trials
from pg_agents.files import check_writable


def compare(
    agents: Mapping[str, Any],
    env_id: str,
    total_timesteps: int,
    seeds: int | Iterable[int] = 10,
    n_jobs: int | None = -1,
    *,
    output: str | os.PathLike[str] | None = None,
    resume: bool = False,
    threshold: float | None = None,
    window: int = 20,
    n_eval_episodes: int = 100,
    score: Callable[[Any, Any], float] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    progress_bar: bool = False,
) -> Comparison:
    """Train every agent with every seed, and evaluate it with sampled actions.

    A run that fails is reported in the result and in a warning, and the others go on.

    Args:
        agents: Each name's ``make_agent(env, seed)``, which returns an untrained agent of ours or
            an SB3 model. It may wrap `env`, or make more copies with ``gym.make(env.spec)``.
            A baseline, an object with only `predict`, can be returned too, or be given directly.
        seeds: How many, counting from 0, or the seeds themselves.
        n_jobs: joblib's: -1 for all the cores, or all of a Dask cluster; 1 for this process.
        output: A folder that keeps each run as it ends, beside any that are there already.
        resume: Take the newest run in `output` with the same env, budget, evaluation, settings
            and versions, in place of training. An edit to your code goes unnoticed.
        threshold: The return to reach, on average over `window` training episodes in a row.
            By default, the env's `reward_threshold`.
        score: ``score(agent, env)`` gives the final return, in place of playing episodes.
        env_kwargs: For ``gym.make``.
    """
    _check_functions(agents, score)
    total_timesteps = checks.whole(1)("total_timesteps", total_timesteps)
    seeds = _list_seeds(seeds)
    n_jobs = checks.optional(checks.whole(-(2**20)))("n_jobs", n_jobs)
    if n_jobs == 0:
        raise ValueError("n_jobs should be a number of workers, or -1 for all the cores, not 0")
    threshold = checks.optional(checks.number())("threshold", threshold)
    window = checks.whole(1)("window", window)
    n_eval_episodes = checks.whole(1)("n_eval_episodes", n_eval_episodes)
    if checks.flag("resume", resume) and output is None:
        raise ValueError("resume=True needs output, the folder that holds the runs")
    if not isinstance(env_id, str):
        raise TypeError(f"env_id should be the id of a registered env, not {env_id!r:.100}")
    with gym.make(env_id, **(env_kwargs or {})) as env:
        spec: Any = env.spec
    folder, kept = None, dict[tuple[str, int], list[RunResult]]()
    if output is not None:
        folder = Path(checks.folder("output", output)).expanduser()
        check_writable(folder / "a run")
        for run in reversed(kept_runs(folder) if resume else []):
            kept.setdefault((run.name, run.seed), []).append(run)

    # Seed by seed, so that a comparison that is cut short has some runs of every agent.
    order = [(name, seed) for seed in seeds for name in agents]
    earlier = [kept.get(key, []) for key in order]
    shared = spec, gym.registry.get(spec.id, spec), total_timesteps, n_eval_episodes, score
    trials = [
        Trial(name, agents[name], seed, *shared, kept=[run.setup for run in runs])
        for (name, seed), runs in zip(order, earlier, strict=True)
    ]
    outcomes: dict[tuple[str, int], RunResult | Failure] = {}
    reused, changes = 0, dict[str, None]()
    with (
        contextlib.closing(run_trials(trials, n_jobs)) as ending,
        progress.progress_bar(len(trials), "runs", disable=not progress_bar) as bar,
    ):
        for index, outcome in ending:
            if isinstance(outcome, int):
                outcome, reused = earlier[index][outcome], reused + 1
            elif isinstance(outcome, RunResult) and folder is not None:
                try:
                    keep(outcome, folder)
                except OSError as error:  # A full disk must not lose what is in memory too.
                    warnings.warn(f"a run could not be kept in {folder}: {error}", stacklevel=2)
                if earlier[index]:
                    changes[_what_changed(earlier[index][0], outcome)] = None
            outcomes[order[index]] = outcome
            bar.update()

    ordered = [outcomes[name, seed] for name in agents for seed in seeds]
    failures = [one for one in ordered if isinstance(one, Failure)]
    if changes:
        warnings.warn(
            f"{folder} holds runs that were made differently, so new ones were made and are kept "
            f"beside them: {'; '.join(changes)}",
            stacklevel=2,
        )
    if failures:
        first = failures[0]
        warnings.warn(
            f"{len(failures)} of {len(trials)} runs failed, the first being {first.name!r} with "
            f"seed {first.seed}: {first.error}. The result's .failures has the tracebacks",
            stacklevel=2,
        )
    return Comparison(
        env_id=spec.id,
        total_timesteps=total_timesteps,
        names=list(agents),
        seeds=seeds,
        runs=[one for one in ordered if isinstance(one, RunResult)],
        failures=failures,
        threshold=spec.reward_threshold if threshold is None else threshold,
        window=window,
        reused=reused,
    )


def _check_functions(agents: Any, score: Any) -> None:
    example = '{"PPO": lambda env, seed: pg.PPO(env=env, seed=seed)}'
    if not (isinstance(agents, Mapping) and agents):
        raise ValueError(f"agents should be a dict such as {example}, not {agents!r:.100}")
    for name, make_agent in agents.items():
        if not (isinstance(name, str) and name):
            raise TypeError(f"an agent's name should be some text, not {name!r:.100}")
        if hasattr(make_agent, "learn") or not (callable(make_agent) or is_baseline(make_agent)):
            raise TypeError(
                f"{name!r} should be a function of (env, seed), as in {example}, "
                f"or a baseline that has predict and no learn, not {make_agent!r:.100}"
            )
    if not (score is None or callable(score)):
        raise TypeError(f"score should be a function of (agent, env), not {score!r:.100}")


def _list_seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, str) or not np.iterable(seeds):
        return list(range(checks.whole(1, 100_000)("seeds", seeds)))
    listed = [checks.whole(0, 2**32 - 1)("a seed", seed) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds should be a count, or a list without repeats, not {listed}")
    return listed


def _what_changed(old: RunResult, new: RunResult) -> str:
    keys = [key for key in old.setup | new.setup if old.setup.get(key) != new.setup.get(key)]
    return f"{new.name!r} differs in {', '.join(keys)}"
