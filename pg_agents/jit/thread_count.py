"""Deciding how many threads a piece of work gets. That changes its speed, and never its result."""

import contextlib
import functools
import os
import time
from collections.abc import Callable
from typing import Any

from pg_agents.jit.compiler import JIT_DISABLED
from pg_agents.jit.threads import ThreadPool, running

WORTH_THREADS = 1e-3  # In seconds. Starting and ending them takes about a tenth of this.
LONGEST_REST = 64  # In updates.
FIRST_CHECK = 16  # After this many updates with threads, one goes without, to compare.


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
    if JIT_DISABLED:
        return 1
    return usable_cores() if n_threads == "auto" else n_threads


class ThreadChooser:
    """Runs an agent's updates, and gives them threads while that is faster.

    Short updates get none. With ``"auto"``, neither do updates that threads have made slower, as
    happens when other programs keep the cores busy. Only wall-clock time is compared, since a
    thread's own clock is too coarse on Windows and stops while it waits for a lock.

    Attributes:
        is_long: The latest update was long enough for threads.
        shared: How many updates have had threads.
        rest: How many more updates go without.
        seconds_alone: The time of the latest update that had no threads.
        losses: How many updates with threads, in a row, took longer than that.
    """

    def __init__(self) -> None:
        self.is_long, self.seconds_alone = False, 0.0
        self.shared = self.rest = self.losses = 0

    def run(
        self,
        update: Callable[[], Any],
        n_threads: Any,
        pools: Callable[[int], dict[ThreadPool, int]],
        leftovers: bool,
    ) -> None:
        """`pools` divides a number of threads among the update's pools, and gives their sizes."""
        count = thread_count(n_threads) if self.is_long and not self.rest else 1
        sizes = pools(count) if count > 1 else {}
        began = time.perf_counter()
        with running(sizes) if sizes else contextlib.nullcontext():
            update()
        seconds = time.perf_counter() - began
        is_long = seconds > WORTH_THREADS * (0.7 if sizes else 1.0)
        if leftovers and not is_long:  # There may have been none, which says nothing of the next.
            return
        self.is_long, self.shared = is_long, self.shared + bool(sizes)
        if not sizes:
            self.seconds_alone, self.rest = seconds, max(self.rest - 1, 0)
        elif n_threads == "auto":
            self.losses = self.losses + 1 if seconds > self.seconds_alone else 0
            if self.losses > 1:  # One may be chance.
                self.rest = min(2 ** (self.losses - 2), LONGEST_REST)
            elif self.shared >= FIRST_CHECK and self.shared.bit_count() == 1:
                self.rest = 1  # `seconds_alone` may be stale, so it is renewed at each doubling.
