"""Where the trials of a comparison run: in this process, in new ones, or on a cluster."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import threading
from collections.abc import Generator
from typing import Any

import joblib
from joblib.externals import loky
from joblib.parallel import (
    LokyBackend,
    MultiprocessingBackend,
    ThreadingBackend,
    get_active_backend,
)

from pg_agents.analysis.runs import Failure, Run
from pg_agents.analysis.trial import Trial, attempt

Outcomes = Generator[tuple[int, Run | Failure | int], None, None]


def run_trials(trials: list[Trial], n_jobs: int | None) -> Outcomes:
    """Each trial's position and outcome, as it ends.

    When a worker dies, its pool abandons all that is left and does not say which trial was to
    blame. So those that were under way are tried alone, and then the rest go on together.
    """
    waiting, n_workers = dict(enumerate(trials)), joblib.effective_n_jobs(n_jobs)

    def together(indices: list[int]) -> Outcomes:
        with contextlib.closing(_start({i: trials[i] for i in indices}, n_workers)) as outcomes:
            for index, outcome in outcomes:
                del waiting[index]
                yield index, outcome

    while waiting:
        try:
            yield from together(list(waiting))
        except Exception:
            for index in list(waiting)[:n_workers]:
                try:
                    yield from together([index])
                except Exception as error:
                    yield index, waiting.pop(index).fail(error)


def _start(trials: dict[int, Trial], n_workers: int) -> Outcomes:
    backend, _ = get_active_backend()
    if n_workers == 1 or isinstance(backend, ThreadingBackend):  # Threads would only take turns.
        yield from (attempt(*one) for one in trials.items())
    elif isinstance(backend, LokyBackend | MultiprocessingBackend):
        yield from _in_new_processes(trials, min(n_workers, len(trials)))
    else:
        return_as = "generator_unordered" if backend.supports_return_generator else "list"
        parallel = joblib.Parallel(n_workers, batch_size=1, return_as=return_as)
        yield from parallel(joblib.delayed(attempt)(*one) for one in trials.items())


def _in_new_processes(trials: dict[int, Trial], n_workers: int) -> Outcomes:
    """A pool for this call alone. joblib's outlives a call, and keeps the modules it imported."""
    threads = str(max(joblib.cpu_count() // n_workers, 1))
    limits = {name: os.environ.get(name, threads) for name in LokyBackend.MAX_NUM_THREADS_VARS}
    lifeline, our_end = multiprocessing.Pipe(duplex=False)
    with lifeline, our_end:
        pool = loky.ProcessPoolExecutor(
            n_workers, initializer=_end_with_parent, initargs=(lifeline,), env=limits
        )
        try:
            futures = [pool.submit(attempt, *one) for one in trials.items()]
            for future in concurrent.futures.as_completed(futures):
                yield future.result()
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _end_with_parent(lifeline: Any) -> None:
    """The system closes the parent's end of the pipe however it dies, even by SIGKILL."""

    def watch() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv_bytes()
        for child in multiprocessing.active_children():  # Those of a vector env.
            child.kill()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
