"""The replay buffer: raw observations, once each, in a ring that grows as it fills."""

from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.errors import BadObservation
from pg_agents.jit.compiler import vectorised
from pg_agents.jit.part import Part
from pg_agents.jit.random import Random
from pg_agents.jit.struct import compiled
from pg_agents.spaces.checking import ObservationCheck

NONE = -1
COLUMNS = "numbers", "bytes", "actions", "rewards", "log_probs", "following"


class ReplayBuffer(Part):
    """A row has an observation and the step that was taken from it, once there is one.

    A step's successor is always in a newer row, so overwriting the oldest breaks no link.

    Attributes:
        numbers: The first columns of a raw observation. Images and masks are in `bytes`.
        actions: In the policy's units. `log_probs` are those of the policy that took them.
        following: The successor's row; the row itself after a termination; `NONE` before a step.
        open_rows: For each env, the row of the observation that it has reached.
        used: How many rows are in use, from `oldest` on. `steps` of them have a step.
        limit: The most rows.
        imitation: From 1 after pretraining, down to 0. The policy is held near the stored actions
            meanwhile, or the critics' first guesses about other actions would undo a clone.
    """

    SAVED = NOT_NEGATIVE = ("imitation",)

    numbers: np.ndarray
    bytes: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    log_probs: np.ndarray
    following: np.ndarray
    open_rows: np.ndarray
    checker: ObservationCheck
    raw: np.ndarray
    oldest: int
    used: int
    steps: int
    limit: int
    imitation: float

    def __init__(self, model: Any, limit: int) -> None:
        observations, layout = model.observations, model.observations.layout
        n_bytes = layout.masks + layout.pixels * layout.bytes_suffice
        dtype = np.result_type(np.float32, *(leaf.space.dtype for leaf in observations.leaves))
        self.numbers = np.zeros((0, observations.width - n_bytes), dtype)
        self.bytes, self.actions = (
            np.zeros((0, n_bytes), np.uint8),
            np.zeros((0, model.actions.width)),
        )
        self.rewards, self.log_probs = np.zeros((2, 0))
        self.following, self.open_rows = np.zeros((2, 0), np.int64)
        self.checker, self.raw = observations.checker, np.zeros((1, observations.width))
        self.limit = limit

    def size(self) -> int:
        """How many steps it holds."""
        return self.steps

    __len__ = size

    def check_room(self, rows: float) -> None:
        rows = int(min(self.used + rows, self.limit))
        columns = (getattr(self, name) for name in COLUMNS)
        size = rows * sum(one.itemsize * int(np.prod(one.shape[1:])) for one in columns)
        checks.memory(size, f"a replay buffer of {rows:,} steps", "Use a smaller buffer_size")

    def is_cramped(self, rows: int) -> bool:
        return self.used + rows > len(self.rewards) and len(self.rewards) < self.limit

    def reserve(self, rows: int) -> None:
        if self.is_cramped(rows):
            self.check_room(rows := max(rows, self.used // 4, 256))
            self._take(self.arrays(), min(self.used + rows, self.limit))

    def arrays(self) -> dict[str, np.ndarray]:
        """The rows in use, from the oldest."""
        arrays = {name: getattr(self, name)[: self.used] for name in COLUMNS}
        if self.oldest:
            arrays = {name: np.roll(one, -self.oldest, axis=0) for name, one in arrays.items()}
        for name, links in ("following", arrays["following"]), ("open_rows", self.open_rows):
            arrays[name] = np.where(links == NONE, NONE, (links - self.oldest) % max(self.used, 1))
        return arrays

    def _take(self, arrays: dict[str, np.ndarray], rows: int) -> None:
        self.oldest, self.used, self.open_rows = 0, len(arrays["rewards"]), arrays["open_rows"]
        self.steps = int((arrays["following"] != NONE).sum())
        for name in COLUMNS:
            old = getattr(self, name)
            setattr(self, name, new := np.zeros((rows, *old.shape[1:]), old.dtype))
            new[: self.used] = arrays[name]

    def restore(self, given: dict[str, np.ndarray], policy: Any) -> None:
        """Check and take what `arrays` gave. If the rows do not all fit, the newest stay."""
        rows, arrays = len(given["rewards"]), {}
        for name in COLUMNS:
            own = getattr(self, name)
            like = np.broadcast_to(np.zeros((), own.dtype), (rows, *own.shape[1:]))
            arrays[name] = checks.array_like(f"its {name}", given[name], like)[-self.limit :]
        dropped, links = rows - len(arrays["rewards"]), arrays["following"]
        if not ((links == NONE) | ((np.arange(dropped, rows) <= links) & (links < rows))).all():
            raise ValueError("a step's successor is not among its rows")
        open_rows = np.resize(given["open_rows"], len(self.open_rows) or len(given["open_rows"]))
        for name, values in ("following", links), ("open_rows", open_rows.astype(np.int64)):
            arrays[name] = np.where((dropped <= values) & (values < rows), values - dropped, NONE)
        policy.check_actions(arrays["actions"])
        before = self.arrays()
        self._take(arrays, rows - dropped)
        try:
            compiled(self._check)()
        except BadObservation as fault:
            self._take(before, len(before["rewards"]))
            raise ValueError(f"a stored observation {fault}") from None

    def _check(self) -> None:
        for row in range(self.used):
            self.read(row, self.raw, 0)
            self.checker.check(self.raw, 0)

    def serve(self, n_envs: int) -> None:
        self.open_rows = np.r_[self.open_rows, np.full(n_envs, NONE)][:n_envs]
        self.limit = max(self.limit, 4 * n_envs)

    def _new_row(self, raw: np.ndarray, env: int) -> int:
        row = self.used
        if self.used < len(self.rewards):
            self.used += 1
        else:
            row, self.oldest = self.oldest, (self.oldest + 1) % self.used
            self.steps -= self.following[row] != NONE
        self.following[row] = NONE
        self._write(row, raw, env)
        return row

    def add(self, env: int, obs: np.ndarray, next_obs: np.ndarray, terminated: bool) -> int:
        """Link the env's two observations, and give the row that its step is to go in."""
        row = self.open_rows[env]
        is_last = row == self.oldest and self.used == len(self.rewards)  # It is about to go.
        if row == NONE or is_last or self.following[row] != NONE or not self._holds(row, obs, env):
            row = self._new_row(obs, env)
        successor = row if terminated else self._new_row(next_obs, env)
        self.following[row], self.open_rows[env] = successor, successor
        self.steps += 1
        return row

    @vectorised
    def _write(self, row: int, raw: np.ndarray, t: int) -> None:
        first = self.numbers.shape[1]
        for k in range(first):
            self.numbers[row, k] = raw[t, k]
        for k in range(self.bytes.shape[1]):
            self.bytes[row, k] = raw[t, first + k]

    @vectorised
    def _holds(self, row: int, raw: np.ndarray, t: int) -> bool:
        first, differs = self.numbers.shape[1], False
        for k in range(first):
            differs |= np.float32(self.numbers[row, k]) != np.float32(raw[t, k])
        for k in range(self.bytes.shape[1]):
            differs |= self.bytes[row, k] != raw[t, first + k]
        return not differs

    @vectorised
    def read(self, row: int, raw: np.ndarray, t: int) -> None:
        first = self.numbers.shape[1]
        for k in range(first):
            raw[t, k] = self.numbers[row, k]
        for k in range(self.bytes.shape[1]):
            raw[t, first + k] = self.bytes[row, k]

    def draw(self, random: Random) -> int:
        """The row of a step, each as likely as any other."""
        while True:
            row = (self.oldest + int(random.uniform() * self.used)) % self.used
            if self.following[row] != NONE:
                return row

    def age(self, row: int) -> float:
        """From 0 for the newest row to 1 for the oldest."""
        return 1.0 - (row + self.used - self.oldest) % self.used / self.used
