"""Deciding how many threads a piece of work gets. That changes its speed, and never its result."""

import functools
import os
import time
from collections.abc import Callable
from typing import Any

from pg_agents.jit.compiler import JIT_DISABLED
from pg_agents.jit.team import Team, staffed

WORTH_THREADS = 1e-3  # In seconds. Starting and ending them takes about a tenth of this.
FAIR_SHARE = 0.8  # Threads that get less of their cores than this are competing for them.
LONGEST_REST = 64


@functools.cache
def _cores_for(affinity: Any) -> int:
    import joblib  # It knows of containers' quotas, and is slow to import.

    return joblib.cpu_count(only_physical_cores=True)


def usable_cores() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(asked) if asked.isdigit() and int(asked) else None
    affinity = frozenset(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    if limit == 1 or (affinity and len(affinity) == 1):
        return 1
    return min(_cores_for(affinity), limit or _cores_for(affinity))


def thread_count(n_threads: Any) -> int:
    return usable_cores() if n_threads == "auto" else n_threads


class Crew:
    """Runs work that comes again and again, with threads while they pay.

    Attributes:
        shared: How often threads have been used.
        pays: The latest work was long enough for threads.
        rest: How many more times to go without, because the cores were found to be busy.
    """

    def __init__(self) -> None:
        self.pays, self.rest, self._last_rest, self.shared = False, 0, 0, 0

    def run_remainder(self, *arguments: Any) -> Any:
        """`run`, for what is left at the end. It may be nothing, which says nothing of the next."""
        pays, rests = self.pays, (self.rest, self._last_rest)
        result = self.run(*arguments)
        if not self.pays:
            self.pays, (self.rest, self._last_rest) = pays, rests
        return result

    def run(
        self, work: Callable[[], Any], n_threads: Any, teams: Callable[[int], dict[Team, int]]
    ) -> Any:
        """`teams` says how to share out a number of threads."""
        count = 1
        if self.pays and not (self.rest or JIT_DISABLED):
            count = thread_count(n_threads)
        sizes = teams(count) if count > 1 else {}
        began, used = time.perf_counter(), time.thread_time()
        if not sizes:
            result, self.rest = work(), max(self.rest - 1, 0)
            self.pays = time.perf_counter() - began > WORTH_THREADS
            return result
        with staffed(sizes) as seconds:
            result = work()
        elapsed, self.shared = time.perf_counter() - began, self.shared + 1
        self.pays = elapsed > 0.7 * WORTH_THREADS
        if n_threads == "auto":
            busy = min(time.thread_time() - used, *seconds) < FAIR_SHARE * elapsed
            self.rest = self._last_rest = min(2 * self._last_rest + 1, LONGEST_REST) if busy else 0
        return result
