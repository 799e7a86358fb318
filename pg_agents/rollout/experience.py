"""Steps that wait to be learnt from."""

from typing import Any

import numpy as np

from pg_agents.jit.struct import Struct
from pg_agents.nn.features import FeatureLayout, Features

MAX_BYTES = 8 * 2**30
_COLUMNS = ("actions", "rewards", "log_probs", "discounts", "ends", "tails")


class Experience(Struct):
    """Each env has a track of `capacity` rows, and fills it in time order.

    A segment is an episode, or the part of one up to a cut. Only closed segments are learnt from.

    Attributes:
        discounts: gamma^t, with t counted from the start of the episode.
        ends: Whether a row is the last of its segment.
        tails: Where it is, the value of the state that follows: 0 at the end of an episode.
        filled: How many rows of each track are in use.
        closed: How many of those belong to closed segments.
        rows: Room for a list of row numbers.
        full: A track has no room for another step; Python must call `reserve`.
    """

    capacity: int
    features: Features
    actions: np.ndarray
    rewards: np.ndarray
    log_probs: np.ndarray
    discounts: np.ndarray
    ends: np.ndarray
    tails: np.ndarray
    values: np.ndarray
    returns: np.ndarray
    advantages: np.ndarray
    rows: np.ndarray
    filled: np.ndarray
    closed: np.ndarray
    n_filled: int
    n_closed: int
    full: bool

    def __init__(self, layout: FeatureLayout, action_size: int, n_envs: int, dtype: Any) -> None:
        self.layout, self.action_size, self.dtype = layout, action_size, dtype
        self.filled, self.closed = np.zeros(n_envs, np.int64), np.zeros(n_envs, np.int64)
        self._allocate(16)

    def _allocate(self, capacity: int) -> None:
        size = len(self.filled) * capacity
        features, actions = (
            Features(self.layout, size, self.dtype),
            np.zeros((size, self.action_size)),
        )
        self.capacity, self.features, self.actions = capacity, features, actions
        for name in "rewards", "log_probs", "discounts", "tails", "values", "returns", "advantages":
            setattr(self, name, np.zeros(size))
        self.ends, self.rows = np.zeros(size, np.bool_), np.zeros(size, np.int64)

    def columns(self) -> dict[str, np.ndarray]:
        """What is stored for each step, as views of shape (envs, capacity, ...)."""
        columns = {name: getattr(self, name) for name in _COLUMNS}
        columns["dense"] = self.features.dense[:, : self.layout.dense]
        columns["indices"] = self.features.indices
        shape = len(self.filled), self.capacity
        return {name: rows.reshape(*shape, *rows.shape[1:]) for name, rows in columns.items()}

    def reserve(self, steps: int) -> None:
        """Make room for `steps` steps in each track, and one more."""
        if steps >= self.capacity:
            old = self.columns()
            step_bytes = sum(column[:, 0].nbytes for column in old.values())
            if (steps + 1) * step_bytes > MAX_BYTES:
                raise ValueError(
                    f"{steps:,} steps from each of {len(self.filled):,} envs would take more than "
                    f"{MAX_BYTES >> 30} GiB before the next update. Use fewer envs, a smaller "
                    "n_steps, or a time limit (gymnasium.wrappers.TimeLimit)"
                )
            self._allocate(steps + 1)
            for name, column in self.columns().items():
                for env, filled in enumerate(self.filled):
                    column[env, :filled] = old[name][env, :filled]
        self.full = False

    def append(self, env: int) -> int:
        """Take the next row of a track, for the caller to fill."""
        row = env * self.capacity + self.filled[env]
        self.ends[row] = False
        self.filled[env] += 1
        self.n_filled += 1
        if self.filled[env] == self.capacity:
            self.full = True
        return row

    def open_length(self, env: int) -> int:
        return self.filled[env] - self.closed[env]

    def close(self, env: int, tail: float) -> None:
        """End the env's open segment, which must not be empty."""
        row = env * self.capacity + self.filled[env] - 1
        self.ends[row], self.tails[row] = True, tail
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

    def compute_returns(self, gamma: float, lambda_: float, reward_unit: float) -> None:
        """The lambda-return of each closed row, in multiples of `reward_unit`.

        G_t = r_(t+1) + gamma ((1 - lambda) v_(t+1) + lambda G_(t+1)), with v from `values`.
        At lambda = 1 that is the Monte Carlo return. G_t - v_t, which goes into `advantages`,
        is the generalised advantage estimate of Schulman et al. (2016).
        """
        for env in range(len(self.closed)):
            first, future = env * self.capacity, 0.0
            for t in range(first + self.closed[env] - 1, first - 1, -1):
                if self.ends[t]:
                    future = self.tails[t]
                g = self.rewards[t] / reward_unit + gamma * future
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
                    self.store(row, self, row + shift)
                    self.ends[row] = False
        self.n_filled -= self.n_closed
        self.n_closed = 0

    def store(self, row: int, source: Any, source_row: int) -> None:
        """Copy a step from anything that has the same columns."""
        self.features.copy_row(row, source.features, source_row)
        for k in range(self.actions.shape[1]):
            self.actions[row, k] = source.actions[source_row, k]
        self.rewards[row] = source.rewards[source_row]
        self.log_probs[row] = source.log_probs[source_row]
        self.discounts[row] = source.discounts[source_row]
