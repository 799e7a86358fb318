"""Finite MDPs that step by their table, so that `pg.exact` and `step` cannot disagree."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from pg_agents.envs.dynamics import CompiledEnv, Dynamics

LEFT, RIGHT = 0, 1
NO_MOVE = -1  # In place of the previous cell, at the start of an episode.


class Outcome(NamedTuple):
    """An entry of ``P[s][a]``, in the form of Gymnasium's toy-text envs."""

    probability: float
    next_state: int
    reward: float
    terminated: bool


class Tabular(Dynamics):
    """The arrays of outcomes have the row ``2 * s + a``, and a column for each outcome.

    Attributes:
        starts: The chance of starting in each state, as the only row.
        observations: A row for each state.
    """

    starts: np.ndarray
    probabilities: np.ndarray
    next_states: np.ndarray
    rewards: np.ndarray
    endings: np.ndarray
    observations: np.ndarray
    previous: int

    def reset(self) -> None:
        self.previous, self.terminated = NO_MOVE, False
        self._enter(self._choose(self.starts, 0))

    def step(self) -> None:
        self.previous = int(self.state[0])
        row = 2 * self.previous + int(self.action[0])
        outcome = self._choose(self.probabilities, row)
        self.reward, self.terminated = self.rewards[row, outcome], self.endings[row, outcome]
        self._enter(self.next_states[row, outcome])

    def _choose(self, chances: np.ndarray, row: int) -> int:
        chosen = 0
        if chances[row, 0] < 1.0:
            remaining = self.random.uniform()
            for k in range(chances.shape[1] - 1):
                remaining -= chances[row, k]
                chosen += remaining >= 0.0
        return chosen

    def _enter(self, state: int) -> None:
        self.state[0] = state
        for k in range(len(self.observation)):
            self.observation[k] = self.observations[state, k]


class TabularEnv(CompiledEnv):
    """A row of cells with two actions. A subclass gives `outcomes`, as many for every move.

    Args:
        starts: The chance of starting in each state.
        observations: What the agent sees in each state, as a list of numbers.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self, starts: Sequence[float], observations: Sequence[Any], render_mode: str | None
    ) -> None:
        rules = Tabular(1, len(observations[0]))
        table = np.array([self.outcomes(s, a) for s in range(len(starts)) for a in (LEFT, RIGHT)])
        rules.probabilities, rules.next_states, rules.rewards, rules.endings = (
            np.array(table[..., k], kind) for k, kind in enumerate((float, np.int64, float, bool))
        )
        rules.starts, rules.previous = np.array([starts], float), NO_MOVE
        rules.observations = np.array(observations, np.float32)
        super().__init__(rules, render_mode)
        self.action_space = gym.spaces.Discrete(2)

    def outcomes(self, cell: int, action: int) -> list[Outcome]:
        raise NotImplementedError

    @property
    def P(self) -> Mapping[int, Mapping[int, tuple[Outcome, ...]]]:
        """``P[s][a]`` lists what can follow action a in state s. It is read-only."""
        rules = self.dynamics
        columns = rules.probabilities, rules.next_states, rules.rewards, rules.endings
        rows = [
            tuple(map(Outcome, *row)) for row in zip(*(c.tolist() for c in columns), strict=True)
        ]
        by_state = (dict(enumerate(rows[row : row + 2])) for row in range(0, len(rows), 2))
        return MappingProxyType(dict(enumerate(map(MappingProxyType, by_state))))

    @property
    def initial_state_distrib(self) -> np.ndarray:
        """The chance of starting in each state. Assign to it to start elsewhere."""
        return self.dynamics.starts[0]

    @initial_state_distrib.setter
    def initial_state_distrib(self, chances: Any) -> None:
        self.dynamics.starts[0] = checked_distribution(chances, self.dynamics.starts.shape[1])

    @property
    def s(self) -> int:
        """The present state. It can be assigned."""
        return int(self.dynamics.state[0])

    @s.setter
    def s(self, state: int) -> None:
        states = range(len(self.initial_state_distrib))
        if state not in states:
            raise ValueError(f"s should be a state from 0 to {states[-1]}, not {state!r:.200}")
        self.dynamics.state[0], self.dynamics.previous = state, NO_MOVE
        self.dynamics.terminated = False

    def observation_of(self, state: int) -> Any:
        """What the agent sees in a state."""
        row = self.dynamics.observations[state]
        return int(row[0]) if type(self.observation_space) is gym.spaces.Discrete else row.copy()


def checked_distribution(chances: Any, size: int) -> np.ndarray:
    array = np.array(chances, np.float64)
    if not (array.shape == (size,) and (array >= 0).all() and abs(array.sum() - 1) < 1e-6):
        raise ValueError(
            f"initial_state_distrib should be {size} probabilities that sum to 1, "
            f"not {chances!r:.200}"
        )
    return array / array.sum()
