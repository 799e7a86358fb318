"""Our agents and SB3's models on the same env, seeds, budget and evaluation."""

import contextlib
import dataclasses
import functools
import itertools
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import joblib
import numpy as np
from joblib.externals.loky import get_reusable_executor
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend

from pg_agents import checks, progress
from pg_agents.analysis.comparison import Comparison
from pg_agents.analysis.evaluate import check_keys
from pg_agents.analysis.runs import Failure, RunResult, keep, kept_runs, plain
from pg_agents.analysis.trial import Trial, attempt, is_baseline
from pg_agents.files import check_writable
from pg_agents.sources.wrapping import is_single_env

_warn = functools.partial(warnings.warn, stacklevel=2)


def compare(
    agents: Mapping[str, Any],
    env_id: str | Callable[..., gym.Env],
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
    deterministic: bool = False,
    info_keys: Iterable[str] = (),
) -> Comparison:
    """Train every agent with every seed, and evaluate it.

    A run that fails is reported in the result and in a warning, and the others go on.

    Args:
        agents: Each name's ``make_agent(env, seed)``, which returns an untrained agent of ours or
            an SB3 model. It may wrap `env`, or make more copies with ``gym.make(env.spec)``.
            A baseline, an object with only `predict`, can be returned too, or be given directly.
        env_id: A registered id, or a class or function that makes a new env.
        seeds: How many, counting from 0, or the seeds themselves.
        n_jobs: joblib's: -1 for all the cores, or all of a Dask cluster; 1 for this process.
        output: A folder that keeps each run as it ends, beside any that are there already.
        resume: Take the newest run in `output` with the same env, budget, evaluation, settings
            and versions, in place of training. An edit to your code goes unnoticed.
        threshold: The return to reach, on average over `window` training episodes in a row.
            By default, the env's `reward_threshold`.
        score: ``score(agent, env)`` gives the final return, in place of playing episodes.
        env_kwargs: For ``gym.make``, or for that function.
        deterministic: As in `evaluate`. So is `info_keys`, and each key gets a column.
    """
    _check_functions(agents, score)
    total_timesteps, seeds = checks.whole(1)("total_timesteps", total_timesteps), _list_seeds(seeds)
    if (n_jobs := checks.optional(checks.whole(-(2**20)))("n_jobs", n_jobs)) == 0:
        raise ValueError("n_jobs should be a number of workers, or -1 for all the cores, not 0")
    threshold = checks.optional(checks.number())("threshold", threshold)
    window = checks.whole(1)("window", window)
    evaluation = {
        "n_episodes": checks.whole(1)("n_eval_episodes", n_eval_episodes),
        "deterministic": checks.flag("deterministic", deterministic),
        "info_keys": check_keys(info_keys),
    }
    if checks.flag("resume", resume) and output is None:
        raise ValueError("resume=True needs output, the folder that holds the runs")
    make_env, spec, env_name, task = _task(env_id, dict(env_kwargs or {}))
    if threshold is None and spec:
        threshold = spec.reward_threshold
    setup = plain(task | {"total_timesteps": total_timesteps, "evaluation": [score, evaluation]})
    if folder := output is not None and Path(checks.folder("output", output)).expanduser():
        check_writable(folder / "a run")
    kept = kept_runs(folder)[::-1] if folder and resume else []

    # Seed by seed, so that a comparison that is cut short has some runs of every agent.
    trials, shared = {}, (make_env, spec and gym.registry.get(spec.id), setup, evaluation, score)
    for seed, name in itertools.product(seeds, agents):
        earlier = [run for run in kept if (run.name, run.seed) == (name, seed)]
        trials[name, seed] = Trial(name, agents[name], seed, earlier, *shared)
    outcomes, reused, changes = {}, 0, dict[str, None]()
    bar = progress.progress_bar(len(trials), "runs", disable=not progress_bar)
    with bar, contextlib.closing(_run_trials(dict(trials), n_jobs)) as ending:
        for new in ending:
            outcomes[new.name, new.seed], earlier = new, trials[new.name, new.seed].kept
            if isinstance(new, RunResult) and new.setup in [run.setup for run in earlier]:
                reused += 1
            elif isinstance(new, RunResult) and folder:
                try:
                    keep(new, folder)
                except OSError as error:  # A full disk must not lose what is in memory too.
                    _warn(f"a run could not be kept in {folder}: {error}")
                for old in [run.setup for run in earlier[:1]]:
                    keys = [key for key in old | new.setup if old.get(key) != new.setup.get(key)]
                    changes[f"{new.name!r} differs in {', '.join(keys)}"] = None
            bar.update()

    ordered = [outcomes[name, seed] for name in agents for seed in seeds]
    runs = [one for one in ordered if isinstance(one, RunResult)]
    failures = [one for one in ordered if isinstance(one, Failure)]
    if changes:
        _warn(f"new runs are kept in {folder}, beside others that differ: {'; '.join(changes)}")
    for first in failures[:1]:
        _warn(
            f"{len(failures)} of {len(trials)} runs failed, the first being {first.name!r} with "
            f"seed {first.seed}: {first.error}. The result's .failures has the tracebacks"
        )
    return Comparison(
        env_name, total_timesteps, list(agents), seeds, runs, failures, threshold, window, reused
    )


def _task(given: Any, keywords: dict[str, Any]) -> tuple[Any, Any, str, dict[str, Any]]:
    """What makes the env, its spec and name, and the facts that a kept run must share."""
    make = functools.partial(gym.make, given) if isinstance(given, str) else given
    if not (callable(make) and is_single_env(env := make(**keywords))):
        wanted = "the id of a registered env, or a function that makes one gym.Env"
        raise TypeError(f"env_id should be {wanted}, not {given!r:.100}")
    with env:
        spec: Any = env.spec
    if not isinstance(given, str):
        name = spec.id if spec else type(env.unwrapped).__name__
        return functools.partial(make, **keywords), spec, name, {"env": [given, keywords]}
    # A vector env of another class would lack the wrapper that reports the returns.
    make = functools.partial(gym.make, dataclasses.replace(spec, vector_entry_point=None))
    facts = {"env": spec.id, "env_kwargs": spec.kwargs, "max_episode_steps": spec.max_episode_steps}
    return make, spec, spec.id, facts


def _run_trials(waiting: dict[Any, Trial], n_jobs: int | None) -> Generator[Any, None, None]:
    """Each trial's outcome, as it ends."""
    backend, n_jobs, alone = get_active_backend()[0], joblib.effective_n_jobs(n_jobs), False
    if isinstance(backend, LokyBackend | MultiprocessingBackend) and n_jobs > 1:
        backend = LokyBackend()  # Multiprocessing cannot send a lambda.
        get_reusable_executor(reuse=True).shutdown()  # Its idle workers hold modules from before.
    return_as = "generator_unordered" if backend.supports_return_generator else "list"
    while batch := list(waiting)[: 1 if alone else None]:
        parallel = joblib.Parallel(n_jobs, backend, return_as, batch_size=1, max_nbytes=None)
        try:
            for outcome in parallel([joblib.delayed(attempt)(waiting[key]) for key in batch]):
                del waiting[outcome.name, outcome.seed]
                yield outcome
        except Exception as error:
            if alone:
                yield waiting.pop(batch[0]).fail(error)
        alone = not alone  # joblib does not say whose worker died, so the next is tried alone.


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
