"""Sharing a kernel's work among threads. While they are there, they wait for it by spinning."""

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

MAX_TEAM = 8
SPINS = 20_000  # Some microseconds. After these, a thread offers its core to others.
_IDLE, _OFFERED, _DONE, _FAILED, _DISMISSED = range(5)
_STATE, _JOB, _TASK, _ROWS = range(4)

_yield_core = getattr(os, "sched_yield", functools.partial(time.sleep, 0))


class Job(Struct):
    @virtual
    def work(self, task: int, rows: int, part: int, parts: int) -> None:
        """Do one of the `parts` of a task. No result may depend on how many there are."""
        raise NotImplementedError


class Team(Struct):
    """The calling thread does part 0 of a job, and any other that no helper has taken up.

    Attributes:
        size: Its threads, the caller included. It is 1 outside `staffed`.
        board: A row for each helper, on cache lines of its own.
    """

    size: int
    board: np.ndarray
    any_job: Job

    def __init__(self) -> None:
        self.size, self.board, self.any_job = 1, zeros((MAX_TEAM, 16), np.int64), Job()
        self.errors: dict[int, BaseException] = {}

    def share(self, job: Any, task: int, rows: int) -> None:
        board = self.board
        for part in range(1, self.size):
            board[part, _JOB], board[part, _TASK], board[part, _ROWS] = _address(job), task, rows
            _swap(board, part, _OFFERED)
        erased = _struct_at(_address(job), self.any_job)
        erased.work(task, rows, 0, self.size)
        for part in range(1, self.size):
            state = _swap(board, part, _IDLE)
            if state == _OFFERED:
                erased.work(task, rows, part, self.size)
            elif (self._wait(part, _IDLE) if state == _IDLE else state) == _FAILED:
                self._raise_error(part)

    def _wait(self, part: int, while_state: int) -> int:
        while True:
            for _ in range(SPINS):
                state = _peek(self.board, part)
                if state != while_state:
                    return state
            self._offer_core()

    def serve(self, part: int) -> None:
        board, state = self.board, _peek(self.board, part)
        while state != _DISMISSED:
            if state == _OFFERED:
                state = _swap(board, part, _IDLE)
                if state == _OFFERED:
                    job = _struct_at(board[part, _JOB], self.any_job)
                    job.work(board[part, _TASK], board[part, _ROWS], part, self.size)
                    state = _DISMISSED if _swap(board, part, _DONE) == _DISMISSED else _DONE
            else:
                state = self._wait(part, state)

    def dismiss(self, part: int) -> None:
        _swap(self.board, part, _DISMISSED)

    @in_python
    def _offer_core(self) -> None:
        _yield_core()

    @in_python
    def _raise_error(self, part: int) -> None:
        raise self.errors.pop(part)


ALONE = Team()


def way_to_other_cores() -> Callable[[], None]:
    """For a helper to call first. Linux may otherwise leave it to share its leader's core."""
    if not hasattr(os, "sched_setaffinity"):
        return lambda: None
    allowed = os.sched_getaffinity(0)
    return functools.partial(os.sched_setaffinity, 0, allowed - {_libc().sched_getcpu()} or allowed)


@functools.cache
def _libc() -> Any:
    return ctypes.PyDLL(None)


@contextlib.contextmanager
def staffed(sizes: dict[Team, int]) -> Iterator[list[float]]:
    """Give teams their threads, which end with this block. Kernels in it must be `long`.

    The list then gets the processor time of each helper.
    """
    seconds: list[float] = []
    move_aside = way_to_other_cores()

    def help_out(team: Team, serve: Any, part: int) -> None:
        try:
            move_aside()
            serve(part)
        except BaseException as error:
            team.errors[part], team.board[part, _STATE] = error, _FAILED
        seconds.append(time.thread_time())

    with contextlib.ExitStack() as stack:
        for team, size in sizes.items():
            serve, dismiss = compiled(team.serve, long=True), compiled(team.dismiss)
            stack.callback(setattr, team, "size", 1)
            team.size, team.board[:] = min(size, MAX_TEAM), _IDLE
            for part in range(1, team.size):
                helper = threading.Thread(target=help_out, args=(team, serve, part), daemon=True)
                stack.callback(_end, helper, dismiss, part)
                helper.start()
        yield seconds


def _end(helper: threading.Thread, dismiss: Any, part: int) -> None:
    """Until it has ended, since a thread that is still sharing work can overwrite a dismissal."""
    dismiss(part)
    while helper.is_alive():
        helper.join(0.01)
        dismiss(part)


def _state_of(builder: Any, board: Any, part: Any) -> Any:
    row = builder.mul(part, builder.extract_value(board, 2))
    return builder.gep(builder.extract_value(board, 0), [row])


@primitive(lambda board, part, state: None)
def _swap(typing_context: Any, board: Any, part: Any, state: Any) -> Any:
    """Atomically. What was written before is seen by whoever then reads this state."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _state_of(builder, *arguments[:2])
        return builder.atomic_rmw("xchg", place, arguments[2], "acq_rel")

    return types.int64(board, types.int64, types.int64), generate


@primitive(lambda board, part: None)
def _peek(typing_context: Any, board: Any, part: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_state_of(builder, *arguments), "acquire", 8)

    return types.int64(board, types.int64), generate


@primitive(lambda struct: None)
def _address(typing_context: Any, struct: Any) -> Any:
    return types.int64(struct), lambda _, builder, __, given: builder.ptrtoint(given[0], WORD)


@primitive(lambda address, like: None)
def _struct_at(typing_context: Any, address: Any, like: Any) -> Any:
    return like(types.int64, like), lambda _, builder, __, given: builder.inttoptr(given[0], STRUCT)
