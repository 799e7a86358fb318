"""Trial steps for `diagnose`. Unlike the loop of training, they refuse no value."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pg_agents.sources.source import Source
from pg_agents.sources.step_buffer import StepBuffer

LONGEST_HOLD, UNITS = 64, 256
MOST_FEATURES = 24  # With more, a regression is too weak to tell what the present leaves out.


class Steps(NamedTuple):
    """A row for each step. `ages` counts the steps before it in its episode."""

    obs: np.ndarray
    next_obs: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray
    ages: np.ndarray
    envs: np.ndarray


def joined(parts: Iterable[Steps]) -> Steps:
    return Steps(*map(np.concatenate, zip(*parts, strict=True)))


class Probe:
    """Plays on a source, and counts the `steps`."""

    def __init__(self, source: Source) -> None:
        self.source, self.steps = source, 0

    def start(self, seed: int | None, buffer: StepBuffer | None = None) -> StepBuffer:
        source = self.source
        widths = source.observations.width, source.actions.width
        source.start(buffer := buffer or StepBuffer(source.n_envs, *widths), seed)
        return buffer

    def play(self, actions: Iterable[Any], columns: slice = slice(None)) -> Iterator[Steps]:
        """Step the envs with each row of `actions`. Keep these `columns` of the observations."""
        buffer, envs = self.source.buffer, np.arange(self.source.n_envs)
        ages = np.zeros_like(envs)
        for buffer.env_actions[:] in actions:
            live = buffer.live.copy()
            obs = buffer.obs[live, columns]
            self.source.step()
            ended = buffer.terminated | buffer.truncated
            # What follows a termination is never read, so it may be anything.
            after = np.where(buffer.terminated[live, None], obs, buffer.next_obs[live, columns])
            rest = buffer.env_actions, buffer.rewards, ended, ages, envs
            self.steps += len(obs)
            yield Steps(obs, after, *(one[live] for one in rest))
            np.copyto(buffer.obs, buffer.next_obs, where=~ended[:, None])
            ages = np.where(ended | ~live, 0, ages + 1)
            buffer.obs[ages == 0, buffer.first_memory :] = 0.0
            buffer.live[:] = ~(ended & buffer.resets_next_step)

    def random_actions(self, altered: Any = slice(0), holds: bool = False) -> Iterator[np.ndarray]:
        """The same each time, but for the `altered` columns.

        With `holds`, half of the time is spent holding actions, which then do not cancel out.
        """
        source, rng, actions = self.source, np.random.default_rng(0), self.source.actions
        scaler, reals, options = actions.scaler(True), actions.reals, source.observations.options
        low = np.r_[(scaler.centre - scaler.radius)[:reals], actions.low[reals:]]
        span = np.r_[2 * scaler.radius[:reals], actions.sizes or []]
        edges = source.observations.mask_columns.start + np.cumsum([0, *options])
        for draw in itertools.count():
            shares, others = rng.random((2, source.n_envs, actions.width))
            shares[:, altered] = others[:, altered]
            rows = low + shares * span
            rows[:, reals:] = np.floor(rows[:, reals:])
            for _ in range(int(LONGEST_HOLD ** rng.random()) if holds and draw % 400 < 25 else 1):
                for k, (first, stop) in enumerate(itertools.pairwise(edges), reals):
                    allowed = source.buffer.obs[:, first:stop].cumsum(axis=1)
                    picked = allowed > shares[:, [k]] * allowed[:, -1:]
                    rows[:, k] = low[k] + picked.argmax(axis=1)
                yield rows


def telling_past(steps: Steps) -> tuple[str, int] | None:
    """What in the past tells much that the present does not, and of which column's next change.

    The column after the observation's is the reward's. Each episode's steps must lie together.
    """
    obs, actions, now = _one_hot(steps.obs), _one_hot(steps.actions), np.arange(len(steps.obs))
    if not obs.size or obs.shape[1] + actions.shape[1] > MOST_FEATURES:
        return None
    changes = np.ma.array(np.c_[steps.next_obs - steps.obs, steps.rewards])
    changes[steps.ended, :-1] = np.ma.masked
    rounding = 1e-4 * abs(np.c_[steps.obs, steps.rewards]).max(axis=0) + 1e-12
    targets = (changes - changes.mean(axis=0)) / (changes.std(axis=0) + rounding)
    back = [np.maximum(now - lag, now - steps.ages) for lag in (1, 2, 3)]
    sums, first, began = obs.cumsum(axis=0), now - steps.ages, steps.ages[:, None] > 0
    pasts = {
        "the previous step": np.c_[obs - obs[back[0]], actions[back[0]] * began],
        "the two observations before the last": np.c_[obs[back[1]], obs[back[2]]],
        "the episode's first observation": obs[first],
        "the sum of the episode's observations": sums - sums[first] + obs[first],
    }
    # A weak model of the present would gain from the past even where nothing is hidden.
    present = _standardised(np.c_[obs, actions])
    pairs = present[:, np.triu_indices(present.shape[1])].prod(axis=1)
    known = np.c_[pairs, _features(obs, actions)]
    unaided = _errors(known, targets)
    unexplained = unaided.mean(axis=0) > 0.2
    for name, past in pasts.items() if unexplained.any() else ():
        gains = unaided / 2 - _errors(np.c_[known, _features(np.c_[obs, past], actions)], targets)
        halved = gains.mean(axis=0) > 3 * gains.std(axis=0) / np.sqrt(len(gains))
        if (columns := np.flatnonzero(halved & unexplained)).size:
            return name, int(columns[-1])
    return None


def _one_hot(rows: np.ndarray) -> np.ndarray:
    """With a flag for each value of any column that takes only a few."""
    values = [np.unique(column) for column in rows.T]
    flags = [rows[:, [k]] == one for k, one in enumerate(values) if 2 < len(one) <= 16]
    return np.hstack([rows, *flags])


def _standardised(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-12)


def _features(obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The inputs, and random products of two of them with a part of the action."""
    rng, gates = np.random.default_rng(0), np.c_[_standardised(actions), np.ones(len(obs))]
    inputs = np.c_[_standardised(obs), gates]
    pairs = np.tanh(inputs)[:, rng.integers(inputs.shape[1], size=(2, UNITS))].prod(axis=1)
    return np.c_[inputs, pairs * gates[:, rng.integers(gates.shape[1], size=UNITS)]]


def _errors(features: np.ndarray, targets: Any) -> np.ndarray:
    """The squared errors of a ridge regression, on rows that it did not see."""
    seen = np.arange(len(features)) // 500 % 2 == 0
    x, y = features[seen], targets[seen].filled(0)
    weights = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
    return ((targets - features @ weights) ** 2)[~seen].filled(0)
