"""Steps that wait to be learnt from."""

import numpy as np

from pg_agents import checks
from pg_agents.adapt.reward_scaling import RewardScaler
from pg_agents.jit.random import Random
from pg_agents.spaces.steps import Steps


class Experience(Steps):
    """Each env has a track of `capacity` rows, and fills it in time order.

    A segment is an episode, or the part of one up to a cut. Only closed segments are learnt from.

    Attributes:
        ends: Whether a row is the last of its segment.
        finals: Where it is, whether the return stops there.
        tails: Where it does not, the critic's output for the state that follows.
        old_values: The `values` from before the update began.
        filled: How many rows of each track are in use.
        closed: How many of those belong to closed segments.
        rows: Room for a list of row numbers, and `order` and `batch` for others.
    """

    capacity: int
    ends: np.ndarray
    finals: np.ndarray
    tails: np.ndarray
    values: np.ndarray
    old_values: np.ndarray
    returns: np.ndarray
    advantages: np.ndarray
    rows: np.ndarray
    order: np.ndarray
    batch: np.ndarray
    filled: np.ndarray
    closed: np.ndarray
    n_filled: int
    n_closed: int

    def __init__(self, like: Steps) -> None:
        """`like` has a row for each env."""
        self.filled, self.closed = np.zeros((2, len(like.rewards)), np.int64)
        super().__init__(like.layout, like.action_size, like.dtype, 2 * len(self.filled))
        self.reserve(15)

    def allocate(self, rows: int) -> None:
        super().allocate(rows)
        self.capacity = rows // len(self.filled)
        self.tails, self.values, self.old_values = np.zeros((3, rows))
        self.returns, self.advantages = np.zeros((2, rows))
        self.ends, self.finals = np.zeros((2, rows), np.bool_)
        self.rows, self.order, self.batch = np.zeros((3, rows), np.int64)

    def tracks(self) -> dict[str, np.ndarray]:
        """What is stored for each step, as views of shape (envs, capacity, ...)."""
        columns = self.columns() | {"ends": self.ends, "finals": self.finals, "tails": self.tails}
        shape = len(self.filled), self.capacity
        return {name: rows.reshape(*shape, *rows.shape[1:]) for name, rows in columns.items()}

    def row_bytes(self) -> int:
        """The memory that a step takes, with its padding and the update's working space."""
        fields = [getattr(one, name) for one in (self, self.features) for name in one._fields]
        arrays = [field for field in fields if isinstance(field, np.ndarray)]
        return sum(array[0].nbytes for array in arrays if len(array) == len(self.ends))

    def reserve(self, steps: int) -> None:
        """Make room for `steps` steps in each track, and one more."""
        if steps >= self.capacity:
            old = self.tracks()
            checks.memory(
                (steps + 1) * len(self.filled) * self.row_bytes(),
                f"{steps:,} steps from each of {len(self.filled):,} envs, before the next update,",
                "Use fewer envs, a smaller n_steps or observation, or a time limit "
                "(gymnasium.wrappers.TimeLimit)",
            )
            self.allocate((steps + 1) * len(self.filled))
            for name, column in self.tracks().items():
                for env, filled in enumerate(self.filled):
                    column[env, :filled] = old[name][env, :filled]

    def append(self, env: int, latest: Steps) -> bool:
        """Add the env's row of `latest` to its track, and say whether that is now full."""
        if self.filled[env] == self.capacity:
            raise IndexError("no room was made for this step")
        row = env * self.capacity + self.filled[env]
        self.copy_row(row, latest, env)
        self.features.note_sequence(row, self.open_length(env) > 0)
        self.ends[row] = False
        self.filled[env] += 1
        self.n_filled += 1
        return self.filled[env] == self.capacity

    def open_length(self, env: int) -> int:
        return self.filled[env] - self.closed[env]

    def close(self, env: int, final: bool, tail: float) -> None:
        """End the env's open segment, which must not be empty."""
        row = env * self.capacity + self.filled[env] - 1
        self.ends[row], self.finals[row], self.tails[row] = True, final, tail
        self.n_closed += self.open_length(env)
        self.closed[env] = self.filled[env]

    def list_closed(self) -> int:
        """Put the closed rows at the front of `rows`, env by env in time order, and count them."""
        count = 0
        for env in range(len(self.closed)):
            for row in range(env * self.capacity, env * self.capacity + self.closed[env]):
                self.rows[count] = row
                count += 1
        return count

    def in_sequences(self, rows: np.ndarray, length: int, random: Random) -> np.ndarray:
        """`rows` from a random start, in shuffled runs of `length`; with 0, in one run."""
        order, start = self.order[: len(rows)], int(random.uniform() * len(rows))
        for i in range(len(rows)):
            order[i] = rows[start + i if start + i < len(rows) else start + i - len(rows)]
        for run in range(len(rows) // length - 1 if length else 0, 0, -1):
            i, j = run * length, int(random.uniform() * (run + 1)) * length
            for k in range(length):
                order[i + k], order[j + k] = order[j + k], order[i + k]
        return order

    def compute_returns(self, gamma: float, lambda_: float, scaler: RewardScaler) -> None:
        """The lambda-return of each closed row, in the critic's units.

        G_t = r_(t+1) + gamma ((1 - lambda) v_(t+1) + lambda G_(t+1)), with v from `values`.
        At lambda = 1 that is the Monte Carlo return. G_t - v_t, which goes into `advantages`,
        is the generalised advantage estimate of Schulman et al. (2016).
        """
        unit, offset, end_value = scaler.unit(), scaler.reward_offset(gamma), scaler.end_value()
        for env in range(len(self.closed)):
            first, future = env * self.capacity, 0.0
            for t in range(first + self.closed[env] - 1, first - 1, -1):
                if self.ends[t]:
                    future = end_value if self.finals[t] else self.tails[t]
                g = (self.rewards[t] - offset) / unit + gamma * future
                self.returns[t], self.advantages[t] = g, g - self.values[t]
                future = (1.0 - lambda_) * self.values[t] + lambda_ * g

    def discard_closed(self) -> None:
        """Forget the closed segments, and move each open one to the front of its track."""
        for env in range(len(self.closed)):
            shift = self.closed[env]
            if shift > 0:
                self.filled[env] -= shift
                self.closed[env] = 0
                for row in range(env * self.capacity, env * self.capacity + self.filled[env]):
                    self.copy_row(row, self, row + shift)
                    self.ends[row] = False
        self.n_filled -= self.n_closed
        self.n_closed = 0
