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
    """The arrays of outcomes have the row ``s * n_actions + a``, and a column for each outcome.

    Attributes:
        starts: The chance of starting in each state, as the only row.
        observations: A row for each state, and likewise `masks`.
    """

    n_actions: int
    starts: np.ndarray
    probabilities: np.ndarray
    next_states: np.ndarray
    rewards: np.ndarray
    endings: np.ndarray
    observations: np.ndarray
    masks: np.ndarray
    previous: int

    def reset(self) -> None:
        self.previous, self.terminated = NO_MOVE, False
        self._enter(self._choose(self.starts, 0))

    def step(self) -> None:
        self.previous = int(self.state[0])
        row = self.n_actions * self.previous + int(self.action[0])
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
        for k in range(len(self.mask)):
            self.mask[k] = self.masks[state, k]


class TabularEnv(CompiledEnv):
    """Any finite MDP.

    Args:
        table: ``table[s][a]`` lists the outcomes of action a in state s.
        starts: The chance of starting in each state.
        observations: What the agent sees in each state, as a list of numbers.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        table: Sequence[Sequence[Sequence[Any]]],
        starts: Any,
        observations: Any,
        observation_space: gym.Space,
        render_mode: str | None = None,
    ) -> None:
        rules = Tabular(1, len(observations[0]))
        rules.n_actions, rules.previous = len(table[0]), NO_MOVE
        rules.probabilities, rules.next_states, rules.rewards, rules.endings = _columns(table)
        rules.starts = np.zeros((1, len(table)))
        rules.observations = np.array(observations, np.float32)
        rules.masks = np.zeros((len(table), 0), np.uint8)
        super().__init__(rules, render_mode)
        self.initial_state_distrib = starts
        self.observation_space = observation_space
        self.action_space = gym.spaces.Discrete(rules.n_actions)

    @property
    def P(self) -> Mapping[int, Mapping[int, tuple[Outcome, ...]]]:
        """``P[s][a]`` lists what can follow action a in state s. It is read-only."""
        rules = self.dynamics
        columns = rules.probabilities, rules.next_states, rules.rewards, rules.endings
        lists = (column.tolist() for column in columns)
        rows = [tuple(map(Outcome, *row)) for row in zip(*lists, strict=True)]
        n = rules.n_actions
        by_state = (dict(enumerate(rows[row : row + n])) for row in range(0, len(rows), n))
        return MappingProxyType(dict(enumerate(map(MappingProxyType, by_state))))

    @property
    def initial_state_distrib(self) -> np.ndarray:
        """The chance of starting in each state. Assign to it to start elsewhere."""
        return self.dynamics.starts[0]

    @initial_state_distrib.setter
    def initial_state_distrib(self, chances: Any) -> None:
        array, size = np.array(chances, np.float64), len(self.initial_state_distrib)
        if not (array.shape == (size,) and _is_distribution(array)):
            raise ValueError(
                f"initial_state_distrib should be {size} probabilities that sum to 1, "
                f"not {chances!r:.200}"
            )
        self.dynamics.starts[0] = array / array.sum()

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


def _is_distribution(chances: np.ndarray) -> Any:
    return (chances >= 0).all(axis=-1) & (abs(chances.sum(axis=-1) - 1) < 1e-6)


def _columns(table: Sequence[Sequence[Sequence[Any]]]) -> tuple[np.ndarray, ...]:
    """The table's checked arrays. Short lists are filled up with outcomes that cannot happen."""
    rows = [outcomes for actions in table for outcomes in actions]
    longest = max(map(len, rows))
    padded = [[*row, *[(0.0, *row[-1][1:])] * (longest - len(row))] for row in rows]
    chances, next_states, rewards, endings = np.array(padded, np.float64).transpose(2, 0, 1).copy()
    demands = {
        "probabilities that sum to 1": _is_distribution(chances),
        "next states that exist": np.isin(next_states, range(len(table))).all(axis=1),
        "finite rewards": np.isfinite(rewards).all(axis=1),
    }
    for demand, met in demands.items():
        if not met.all():
            s, a = divmod(int(met.argmin()), len(table[0]))
            raise ValueError(f"P[{s}][{a}] should have {demand}, but is {table[s][a]!r:.200}")
    chances /= chances.sum(axis=1, keepdims=True)
    return chances, next_states.astype(np.int64), rewards, endings != 0
