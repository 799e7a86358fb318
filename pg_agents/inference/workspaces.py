"""Taking a batch through a model piece by piece, and sharing a large one among threads."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pg_agents.errors import BadMask, BadObservation, Diverged, DivergenceError
from pg_agents.jit.random import Random
from pg_agents.jit.struct import compiled
from pg_agents.jit.thread_count import thread_count
from pg_agents.jit.threads import MAX_THREADS, PythonJob
from pg_agents.loop.actor import DESCRIBE, Actor
from pg_agents.loop.faults import describe_refusal
from pg_agents.model.model import Model
from pg_agents.nn.one_hot import OneHot

PIECE_VALUES, MOST_VALUES = 2**16, 2**21  # In a piece: usually, and with very long rows.
BLOCK_WORK = 2**24  # In multiplications: about as long as it takes to start a thread.
FEWEST_BLOCKS = 6

Result = TypeVar("Result")
Answer = Callable[["Workspace", int, int], Any]


class Batch(NamedTuple):
    """Checked input. `length` is None for one observation."""

    length: int | None
    parts: list[tuple[slice, np.ndarray]]

    @property
    def size(self) -> int:
        return 1 if self.length is None else self.length

    def shaped(self, rows: np.ndarray) -> Any:
        """The only row if one observation was given, and otherwise all of them."""
        return rows[0] if self.length is None else rows


class Workspace:
    """Buffers for one thread, on the model's weights. A `helper`'s kernels release the GIL."""

    def __init__(self, model: Model, random: Random, helper: bool) -> None:
        row_values = 16 + model.observations.width + model.policy.description_size
        rows = min(16 * math.ceil(PIECE_VALUES / row_values / 16), 1 + MOST_VALUES // row_values)
        self.actor, self.helper = Actor(model, random, rows, private=True), helper
        self.actor.steps_critic = self.actor.critic.memory > 0
        self.act = compiled(self.actor.act, helper)

    def describe(self, first: int, n: int) -> np.ndarray:
        self.act(n, DESCRIBE)
        return self.actor.descriptions[:n].copy()

    def walk(self, batch: Batch, rows: range, answer: Answer) -> list[Any]:
        """Load `rows` piece by piece, and call ``answer(self, first_row, n_rows)`` for each."""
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


class Workspaces:
    """A workspace for each thread. A batch's blocks depend on its size, never on the threads."""

    def __init__(self, model: Model, random: Random, n_threads: Callable[[], Any]) -> None:
        self.model, self.n_threads = model, n_threads
        self.main, self._helpers = Workspace(model, random, False), list[Workspace]()
        self._job = PythonJob()
        layers = [one for one in model.policy.network.layers if not isinstance(one, OneHot)]
        self._row_work = sum(
            one.positions * math.prod(shape) for one in layers for shape in one.stored_shapes
        )
        self._row_work *= not model.config.uses_torch  # It has threads of its own.

    def share(
        self, size: int, work: Callable[[Workspace, range], Result], draws: bool = False
    ) -> list[Result]:
        """The result of each block of rows. If it `draws`, each has its own random numbers."""
        count = min(size * self._row_work // BLOCK_WORK, size // 16, MAX_THREADS)
        if count < FEWEST_BLOCKS:
            return [work(self.main, range(size))]
        length = 16 * math.ceil(size / count / 16)
        blocks = [range(first, min(first + length, size)) for first in range(0, size, length)]
        seeds = self.main.actor.random.generator.integers(2**63, size=len(blocks) * draws)
        numbered, results = list(enumerate(blocks)), dict[int, Result]()
        waiting = iter(numbered)  # All the threads draw from this one iterator.
        n_threads = min(thread_count(self.n_threads()), len(blocks))
        while len(self._helpers) < n_threads:
            self._helpers.append(Workspace(self.model, Random(np.random.default_rng(0)), True))

        def take_blocks(thread: int) -> None:
            workspace = self._helpers[thread]
            try:
                for index, rows in waiting:
                    if draws:
                        workspace.actor.random.use(np.random.default_rng(seeds[index]))
                    results[index] = work(workspace, rows)
            finally:
                numbered.clear()  # After an error, the others stop too.

        self._job.run(take_blocks, n_threads)
        return [results[index] for index in range(len(blocks))]
