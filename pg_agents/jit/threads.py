"""Sharing work among threads, from compiled code or from Python.

A `ThreadPool` has its helper threads only inside a `running` block. There they wait for work by
spinning, so that handing out a `Job` needs no call to the operating system.
"""

import contextlib
import ctypes
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types

from pg_agents.jit.boundary import STRUCT
from pg_agents.jit.compiler import primitive
from pg_agents.jit.lanes import zeros
from pg_agents.jit.machine import WORD
from pg_agents.jit.struct import Struct, compiled, in_python, virtual

MAX_THREADS = 16
SPINS = 20_000  # Some microseconds. After these, a thread offers its core to others.
_IDLE, _OFFERED, _DONE, _FAILED, _DISMISSED = range(5)
_STATE, _JOB, _TASK, _ROWS = range(4)

_yield_core = getattr(os, "sched_yield", functools.partial(time.sleep, 0))


class Job(Struct):
    """Work that can be split into any number of parts."""

    @virtual
    def work(self, task: int, rows: int, part: int, parts: int) -> None:
        """Do one of the `parts` of a task. No result may depend on how many there are."""
        raise NotImplementedError


class ThreadPool(Struct):
    """The calling thread does part 0 of a job, and any other that no helper has taken up.

    Attributes:
        size: Its threads, the caller included. It is 1 outside `running`.
        mailboxes: A row for each helper, with its state and its job, on cache lines of its own.
        any_job: Only its type is used, to read a job from its address.
    """

    size: int
    mailboxes: np.ndarray
    any_job: Job

    def __init__(self) -> None:
        self.size, self.mailboxes, self.any_job = 1, zeros((MAX_THREADS, 16), np.int64), Job()
        self.errors: dict[int, BaseException] = {}

    def share(self, job: Any, task: int, rows: int) -> None:
        """Call ``job.work`` for each of `size` parts, and wait for them all."""
        mailboxes = self.mailboxes
        for part in range(1, self.size):
            mailboxes[part, _JOB] = _address(job)
            mailboxes[part, _TASK], mailboxes[part, _ROWS] = task, rows
            _swap(mailboxes, part, _OFFERED)
        erased = _struct_at(_address(job), self.any_job)
        erased.work(task, rows, 0, self.size)
        for part in range(1, self.size):
            state = _swap(mailboxes, part, _IDLE)
            if state == _OFFERED:
                erased.work(task, rows, part, self.size)
            elif (self._wait(part, _IDLE) if state == _IDLE else state) == _FAILED:
                self._raise_error(part)

    def _wait(self, part: int, while_state: int) -> int:
        while True:
            for _ in range(SPINS):
                state = _peek(self.mailboxes, part)
                if state != while_state:
                    return state
            self._offer_core()

    def serve(self, part: int) -> None:
        mailboxes, state = self.mailboxes, _peek(self.mailboxes, part)
        while state != _DISMISSED:
            if state == _OFFERED:
                state = _swap(mailboxes, part, _IDLE)
                if state == _OFFERED:
                    job = _struct_at(mailboxes[part, _JOB], self.any_job)
                    job.work(mailboxes[part, _TASK], mailboxes[part, _ROWS], part, self.size)
                    state = _DISMISSED if _swap(mailboxes, part, _DONE) == _DISMISSED else _DONE
            else:
                state = self._wait(part, state)

    def dismiss(self, part: int) -> None:
        _swap(self.mailboxes, part, _DISMISSED)

    @in_python
    def _offer_core(self) -> None:
        _yield_core()

    @in_python
    def _raise_error(self, part: int) -> None:
        raise self.errors.pop(part)


NO_HELPERS = ThreadPool()


class PythonJob(Job):
    """Lets Python code use a pool. It gains where that code spends its time in `long` kernels."""

    pool: ThreadPool

    def __init__(self) -> None:
        self.pool = ThreadPool()

    def run(self, function: Callable[[int], None], n_threads: int) -> None:
        """Call `function` with each number below `n_threads`, side by side."""
        self._function = function
        try:
            with running({self.pool: n_threads}, spread=False):
                compiled(self._share, long=True)()
        finally:
            del self._function  # It may hold a large batch.

    def _share(self) -> None:
        self.pool.share(self, 0, 0)

    @in_python
    def work(self, task: int, rows: int, part: int, parts: int) -> None:
        self._function(part)


def _way_to_other_cores() -> Callable[[], None]:
    """A function that moves a helper off this thread's core, where Linux may otherwise leave it."""
    if not hasattr(os, "sched_setaffinity"):
        return lambda: None
    allowed = os.sched_getaffinity(0)
    others = allowed - {ctypes.PyDLL(None).sched_getcpu()}
    return functools.partial(os.sched_setaffinity, 0, others or allowed)


@contextlib.contextmanager
def running(sizes: dict[ThreadPool, int], spread: bool = True) -> Iterator[None]:
    """Give pools their threads, which end with this block. Kernels in it must be `long`.

    Args:
        spread: Keep helpers off the caller's core. It pays where they are handed many small jobs.
    """
    move_aside = _way_to_other_cores() if spread else lambda: None

    def help_out(pool: ThreadPool, serve: Any, part: int) -> None:
        try:
            move_aside()
            serve(part)
        except BaseException as error:
            pool.errors[part], pool.mailboxes[part, _STATE] = error, _FAILED

    with contextlib.ExitStack() as stack:
        for pool, size in sizes.items():
            serve, dismiss = compiled(pool.serve, long=True), compiled(pool.dismiss)
            stack.callback(setattr, pool, "size", 1)
            pool.size, pool.mailboxes[:] = min(size, MAX_THREADS), _IDLE
            for part in range(1, pool.size):
                helper = threading.Thread(target=help_out, args=(pool, serve, part), daemon=True)
                stack.callback(_end, helper, dismiss, part)
                helper.start()
        yield


def _end(helper: threading.Thread, dismiss: Any, part: int) -> None:
    """Dismiss it until it ends, since an offer of work from another thread can undo a dismissal."""
    dismiss(part)
    while helper.is_alive():
        helper.join(0.01)
        dismiss(part)


def _state_of(builder: Any, mailboxes: Any, part: Any) -> Any:
    row = builder.mul(part, builder.extract_value(mailboxes, 2))
    return builder.gep(builder.extract_value(mailboxes, 0), [row])


@primitive(lambda mailboxes, part, state: None)
def _swap(typing_context: Any, mailboxes: Any, part: Any, state: Any) -> Any:
    """Atomically set a helper's state, and return the old one. It publishes earlier writes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _state_of(builder, *arguments[:2])
        return builder.atomic_rmw("xchg", place, arguments[2], "acq_rel")

    return types.int64(mailboxes, types.int64, types.int64), generate


@primitive(lambda mailboxes, part: None)
def _peek(typing_context: Any, mailboxes: Any, part: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_state_of(builder, *arguments), "acquire", 8)

    return types.int64(mailboxes, types.int64), generate


@primitive(lambda struct: struct)
def _address(typing_context: Any, struct: Any) -> Any:
    return types.int64(struct), lambda _, builder, __, given: builder.ptrtoint(given[0], WORD)


@primitive(lambda address, like: address)
def _struct_at(typing_context: Any, address: Any, like: Any) -> Any:
    return like(types.int64, like), lambda _, builder, __, given: builder.inttoptr(given[0], STRUCT)
