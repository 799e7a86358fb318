"""Taking a batch through a model piece by piece, and sharing a large one among threads."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pg_agents.errors import BadMask, BadObservation, Diverged, DivergenceError
from pg_agents.jit.crew import thread_count
from pg_agents.jit.random import Random
from pg_agents.jit.struct import compiled
from pg_agents.jit.team import MAX_TEAM
from pg_agents.loop.actor import DESCRIBE, Actor
from pg_agents.loop.faults import describe_refusal
from pg_agents.model.model import Model
from pg_agents.nn.one_hot import OneHot

PIECE_VALUES = 2**16
BLOCK_WORK = 2**24  # In multiplications: about as long as it takes to start a thread.
FEWEST_BLOCKS = 6
WORK_PER_PIXEL = 100  # Roughly, for usual convolutions.

Result = TypeVar("Result")
Answer = Callable[["Desk", int, int], Any]


class Batch(NamedTuple):
    """Checked input. `length` is None for one observation."""

    length: int | None
    parts: list[tuple[slice, np.ndarray]]

    @property
    def size(self) -> int:
        return 1 if self.length is None else self.length

    def shaped(self, rows: np.ndarray) -> Any:
        """An answer for each row, as the caller expects it."""
        return rows[0] if self.length is None else rows


class Desk:
    """Buffers for one thread, on the model's weights. A `helper` lets other threads run."""

    def __init__(self, model: Model, random: Random, helper: bool) -> None:
        row_values = 16 + model.observations.width + model.policy.description_size
        rows = 16 * math.ceil(PIECE_VALUES / row_values / 16)
        self.actor, self.helper = Actor(model, random, rows, private=True), helper
        self.act = compiled(self.actor.act, helper)

    def describe(self, first: int, n: int) -> np.ndarray:
        self.act(n, DESCRIBE)
        return self.actor.descriptions[:n].copy()

    def walk(self, batch: Batch, rows: range, answer: Answer) -> list[Any]:
        """`answer` takes this desk, a piece's first row in the batch, and the piece's length."""
        obs, answers = self.actor.buffer.obs, []
        for first in range(rows.start, max(rows.stop, 1), len(obs)):
            n = min(len(obs), rows.stop - first)
            for columns, values in batch.parts:
                obs[:n, columns] = values[first : first + n]
            try:
                answers.append(answer(self, first, n))
            except BadMask as fault:
                raise ValueError(f"an action mask {fault}") from None
            except BadObservation as fault:
                values = obs[0] if batch.length is None else obs[:n]
                raise ValueError(f"the observation {describe_refusal(fault, values)}") from None
            except Diverged as fault:
                raise DivergenceError(str(fault)) from None
        return answers


class Desks:
    """The blocks of a batch depend only on its size, so no result depends on the threads."""

    def __init__(self, model: Model, random: Random, n_threads: Callable[[], Any]) -> None:
        self.model, self.n_threads = model, n_threads
        self.main, self._helpers = Desk(model, random, False), list[Desk]()
        layers = [one for one in model.policy.network.layers if not isinstance(one, OneHot)]
        self._row_work = sum(math.prod(shape) for one in layers for shape in one.stored_shapes)
        self._row_work += WORK_PER_PIXEL * model.observations.layout.pixels

    def share(
        self, size: int, work: Callable[[Desk, range], Result], draws: bool = False
    ) -> list[Result]:
        """The result of each block of rows. If it `draws`, each has its own random numbers."""
        count = min(size * self._row_work // BLOCK_WORK, size // 16, MAX_TEAM)
        if count < FEWEST_BLOCKS:
            return [work(self.main, range(size))]
        length = 16 * math.ceil(size / count / 16)
        blocks = [range(first, min(first + length, size)) for first in range(0, size, length)]
        seeds = self.main.actor.random.generator.integers(2**63, size=len(blocks) * draws)
        waiting, results = deque(enumerate(blocks)), dict[int, Result]()

        def serve(desk: Desk) -> None:
            try:
                while taken := _take(waiting):
                    if draws:
                        desk.actor.random.use(np.random.default_rng(seeds[taken[0]]))
                    results[taken[0]] = work(desk, taken[1])
            finally:
                waiting.clear()  # After an error, the others stop too.

        own, *others = self._desks(min(thread_count(self.n_threads()), len(blocks)))
        with ThreadPoolExecutor(MAX_TEAM) as pool:
            helping = [pool.submit(serve, desk) for desk in others]
            serve(own)
        for future in helping:
            future.result()
        return [results[index] for index in range(len(blocks))]

    def _desks(self, count: int) -> list[Desk]:
        while len(self._helpers) < count:
            self._helpers.append(Desk(self.model, Random(np.random.default_rng(0)), True))
        return self._helpers[:count]


def _take(waiting: deque[Result]) -> Result | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
