"""The finished episodes, and the counts of steps and episodes."""

import math
import threading
from array import array

import numpy as np

from pg_agents.jit.struct import Struct, in_python

_RING = 4096  # A power of two.
_LOCK = threading.RLock()  # Another thread may read a history while it grows.


class History:
    """Arrays over the finished training episodes, in order. Each episode takes 24 bytes."""

    def __init__(self) -> None:
        self._values = array("d")

    def extend(self, episodes: np.ndarray) -> None:
        """Add rows of (return, length, timestep)."""
        with _LOCK:
            self._values.frombytes(np.asarray(episodes, np.float64).ravel().view(np.uint8).data)

    def table(self, last: int | None = None) -> np.ndarray:
        """Rows of (return, length, timestep), for all the episodes or for the `last` few."""
        return self.since(0 if last is None else -last)

    def since(self, first: int, most: int = 2**60) -> np.ndarray:
        """Up to `most` rows of `table` from `first` on. A negative one counts from the end."""
        with _LOCK:
            return np.array(self._values[3 * first : 3 * (first + most)]).reshape(-1, 3)

    def _column(self, index: int, dtype: type) -> np.ndarray:
        with _LOCK:
            return np.frombuffer(self._values)[index::3].astype(dtype)

    @property
    def returns(self) -> np.ndarray:
        """Undiscounted sums of raw rewards."""
        return self._column(0, np.float64)

    @property
    def lengths(self) -> np.ndarray:
        return self._column(1, np.int64)

    @property
    def timesteps(self) -> np.ndarray:
        """The agent's `num_timesteps` as each episode ended."""
        return self._column(2, np.int64)

    def __len__(self) -> int:
        return len(self._values) // 3

    def __repr__(self) -> str:
        return f"History({len(self):,} episodes)"


class Counts(Struct):
    """How far a run has got. The loop only ever adds, so any thread may read.

    Attributes:
        earlier_steps: With `steps`, all that the agent has ever taken: its age.
        total_steps: The count at which the budget is spent; likewise `total_episodes`.
        first_step: The count at which the present call of `learn` began; likewise `first_episode`.
        ring: The latest episodes. The first `taken` of all episodes are in the history already.
        repeats: One less than the age, as long as every reward and every return has been the same.
    """

    steps: int
    earlier_steps: int
    episodes: int
    total_steps: float
    total_episodes: float
    first_step: int
    first_episode: int
    ring: np.ndarray
    taken: int
    last_reward: float
    last_return: float
    repeats: int

    def __init__(self) -> None:
        self.ring, self._history = np.zeros((_RING, 3)), History()
        self.total_steps = self.total_episodes = math.inf
        self.last_reward = self.last_return = math.nan

    def count_step(self, reward: float) -> None:
        self.steps += 1
        self.repeats += reward == self.last_reward
        self.last_reward = reward

    def log(self, total: float, length: float) -> None:
        if self.episodes - self.taken == _RING:
            self._take()
        row = self.episodes & (_RING - 1)
        self.ring[row, 0], self.ring[row, 1], self.ring[row, 2] = total, length, self.steps
        self.episodes += 1
        self.repeats -= abs(total - self.last_return) > 0.0
        self.last_return = total

    def age(self) -> int:
        return self.earlier_steps + self.steps

    def spent(self) -> bool:
        return (self.steps >= self.total_steps) | (self.episodes >= self.total_episodes)

    def progress(self) -> float:
        """The share that remains of whichever budget is nearer its end."""
        return self._remaining(0, 0)

    def call_progress(self) -> float:
        """The same, but of this call's own budget, where `progress` counts earlier calls too."""
        return self._remaining(self.first_step, self.first_episode)

    def _remaining(self, first_step: int, first_episode: int) -> float:
        if self.spent():
            return 0.0
        by_steps = (self.steps - first_step) / (self.total_steps - first_step)
        by_episodes = (self.episodes - first_episode) / (self.total_episodes - first_episode)
        return 1.0 - (by_steps if by_steps > by_episodes else by_episodes)

    @in_python
    def _take(self) -> None:
        with _LOCK:
            taken, episodes = self.taken, self.episodes
            self._history.extend(self.ring[np.arange(taken, episodes) % _RING])
            self.taken = episodes

    @property
    def history(self) -> History:
        if self.taken < self.episodes:
            self._take()
        return self._history

    def restart(self, history: History, steps: int) -> None:
        with _LOCK:
            self._take()
            self.earlier_steps += self.steps - steps
            self._history, self.steps = history, steps
            self.episodes = self.taken = len(history)
