"""Two ways to share a rollout's update among threads: by network, and by rows."""

import copy
import weakref
from typing import Any

import numpy as np

from pg_agents.jit.compiler import kernel
from pg_agents.jit.lanes import lanes, spread
from pg_agents.jit.struct import Struct
from pg_agents.jit.threads import MAX_THREADS, Job
from pg_agents.nn.optimiser import Optimiser
from pg_agents.nn.products import span
from pg_agents.nn.step_rules import PlainAscent

ADD_GRADIENT, STEP, SUM_GRADIENTS, ESTIMATE_VALUES = range(4)
BLOCK_ROWS = 256  # The fewest in a block. Fewer would not pay for adding up its gradient.


class SideBySide(Job):
    """One thread does the policy's half of an algorithm's task, and another the critic's."""

    algorithm: Any

    def __init__(self, algorithm: Any) -> None:
        self.algorithm = weakref.proxy(algorithm)  # Or a cycle would keep its buffers alive.

    def work(self, task: int, rows: int, part: int, parts: int) -> None:
        self.algorithm.do(task, rows, part == 0, part == 1)


class Mirror(Struct):
    """Keeps the numbers of a struct's copy the same as its own."""

    source: np.ndarray
    target: np.ndarray
    words: np.ndarray

    def __init__(self, original: Any) -> None:
        self.twin = copy.copy(original)
        self.source, self.target, self.words = (
            original._memory,
            self.twin._memory,
            original.number_words(),
        )

    def refresh(self) -> None:
        for i in range(len(self.words)):
            self.target[self.words[i]] = self.source[self.words[i]]


class Worker(Struct):
    """A copy of an algorithm, with its own workspaces and gradients on the same weights."""

    algorithm: Any
    mirrors: tuple[Mirror, ...]

    def __init__(self, algorithm: Any) -> None:
        mechanisms = algorithm.mechanisms
        self.mirrors = tuple(
            map(Mirror, (algorithm, algorithm.context, mechanisms, *mechanisms.members))
        )
        twin, context, mechanisms, *members = (mirror.twin for mirror in self.mirrors)
        context.policy, others = algorithm.model.new_networks(private=True)
        for member in members:
            member.context = context
        mechanisms.members, twin.mechanisms, twin.context = tuple(members), mechanisms, context
        twin.policy, twin.critic, twin.blocks = context.policy, others["critic"], Job()
        twin.theta, twin.w = (
            Optimiser(one, PlainAscent()) for one in (twin.policy.network, twin.critic)
        )
        twin.work_apart()
        self.algorithm = twin


class Blocks(Job):
    """Splits a batch by rows, into blocks that depend on its size and never on the threads."""

    algorithm: Any
    workers: tuple[Worker, ...]

    def __init__(self, algorithm: Any, count: int) -> None:
        self.algorithm = weakref.proxy(algorithm)
        self.workers = tuple(Worker(algorithm) for _ in range(count))

    def work(self, task: int, rows: int, part: int, parts: int) -> None:
        workers, count = self.workers, blocks_in(rows)
        if task == ESTIMATE_VALUES:
            count = len(workers) if len(workers) < parts else parts
        first, stop = span(count, (part, parts))
        for block in range(first, first if task == SUM_GRADIENTS else stop):
            for i in range(len(workers[block].mirrors)):
                workers[block].mirrors[i].refresh()
            start, end = span(rows, (block, count))
            workers[block].algorithm.do_block(task, start, end)
        for block in range(count if task == SUM_GRADIENTS else 0):
            own, other = self.algorithm, workers[block].algorithm
            self._move(own.theta, other.theta, (part, parts))
            self._move(own.w, other.w, (part, parts))
            if part == 0:
                own.policy_loss += other.policy_loss
                own.value_loss += other.value_loss
                own.entropy_loss += other.entropy_loss
                own.take_tallies(other)

    def _move(self, own: Optimiser, other: Optimiser, share: Any) -> None:
        sums, values = lanes(own.gradient.values), lanes(other.gradient.values)
        first, stop = span(len(sums), share)
        for i in range(first, stop):
            sums[i] += values[i]
            values[i] = spread(own.previous, 0.0)


@kernel
def blocks_in(rows: int) -> int:
    return rows // BLOCK_ROWS if rows < MAX_THREADS * BLOCK_ROWS else MAX_THREADS
