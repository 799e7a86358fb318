"""The return of an agent, by playing episodes."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pg_agents.agents import settings as checks
from pg_agents.agents.base import Agent
from pg_agents.training.exchange import Exchange
from pg_agents.training.sources import SingleSource, Source, env_spec, open_source

STEPS_WITHOUT_A_LIMIT = 10_000


@dataclass(frozen=True)
class Evaluation:
    """The undiscounted return and the length of each episode."""

    returns: np.ndarray
    lengths: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())

    def __repr__(self) -> str:
        return f"Evaluation(mean={self.mean:.4g}, std={self.std:.3g}, {len(self.returns)} episodes)"


@contextlib.contextmanager
def borrowed(agent: Any, env: Any, seed: int | None) -> Iterator[None]:
    """Play on `env` with actions drawn from `seed`, leaving the agent's generators as they were."""
    if not isinstance(agent, Agent):  # An SB3 model, say.
        yield
        return
    agent.note_reset(env)
    random = agent._random["predict"]
    own = random.generator
    random.use(np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0]))
    try:
        yield
    finally:
        random.use(own)


def evaluate(
    agent: Any,
    env: Any,
    n_episodes: int = 100,
    deterministic: bool = False,
    seed: int | None = None,
    max_episode_steps: int | None = None,
) -> Evaluation:
    """Play `n_episodes` episodes. Actions are sampled, because the best policy can be stochastic.

    Args:
        agent: Ours, or anything with SB3's `predict`.
        env: An id, or an env of any kind that `learn` takes. Many envs share the episodes evenly.
        seed: For the env and for our agents' actions.
        max_episode_steps: Where to cut an episode. By default the env's own time limit or, where
            it declares none, 10,000 steps with a warning.
    """
    n_episodes = checks.whole(1)("n_episodes", n_episodes)
    seed = checks.optional(checks.whole(0))("seed", seed)
    limit = checks.optional(checks.whole(1))("max_episode_steps", max_episode_steps)
    source = open_source(env)
    with contextlib.ExitStack() as stack:
        if isinstance(env, str):
            stack.callback(source.env.close)
        if isinstance(agent, Agent):
            agent.check_spaces(source.observations.space, source.actions.space)
        stack.enter_context(borrowed(agent, source.env, seed))
        source.start(Exchange(source.n_envs, source.observations.width, source.actions.width), seed)
        declared = getattr(env_spec(source.env), "max_episode_steps", None)
        play = _play_one_env if isinstance(source, SingleSource) else _play_many_envs
        episodes = np.array(
            play(
                agent, source, n_episodes, deterministic, limit or declared or STEPS_WITHOUT_A_LIMIT
            )
        )
    if limit is None and (cut := int(episodes[:, 2].sum())):
        warnings.warn(
            f"{cut} of {n_episodes} episodes had not ended after {int(episodes[:, 1].max()):,} steps "
            "and were cut there. max_episode_steps sets that limit",
            stacklevel=2,
        )
    return Evaluation(episodes[:, 0].copy(), episodes[:, 1].astype(np.int64))


def _play_one_env(
    agent: Any, source: Source, n_episodes: int, deterministic: bool, limit: int
) -> list[tuple[float, int, bool]]:
    """The return and length of each episode, and whether it was cut."""
    exchange, episodes = source.exchange, []
    rewards, terminated, truncated = map(
        memoryview, (exchange.rewards, exchange.terminated, exchange.truncated)
    )
    for _ in range(n_episodes):
        total, length, ended = 0.0, 0, False
        while not ended and length < limit:
            # [()] turns SB3's 0-d action, which toy-text envs refuse, into a scalar.
            source.step(agent.predict(source.observation, deterministic=deterministic)[0][()])
            total, length, ended = (
                total + rewards[0],
                length + 1,
                bool(terminated[0] or truncated[0]),
            )
        episodes.append((exchange.take_return(0, total, length), length, not ended))
        if not ended:
            source.start(exchange, None)
    return episodes


def _play_many_envs(
    agent: Any, source: Source, n_episodes: int, deterministic: bool, limit: int
) -> list[tuple[float, int, bool]]:
    """Each env plays a fixed share, since the first episodes to end would be the short ones."""
    exchange, n_envs, episodes = source.exchange, source.n_envs, []
    owed = (n_episodes + np.arange(n_envs)) // n_envs
    totals, lengths = np.zeros(n_envs), np.zeros(n_envs, np.int64)
    resetting, overdue = np.zeros((2, n_envs), np.bool_)
    while owed.any():
        if (overdue | (owed == 0)).all():  # A vector env can only be reset as a whole.
            source.start(exchange, None)
            totals[:] = lengths[:] = resetting[:] = overdue[:] = False
        source.step(agent.predict(source.observation, deterministic=deterministic)[0])
        totals += exchange.rewards
        lengths += ~resetting
        ended = exchange.terminated | exchange.truncated
        for env in np.flatnonzero(ended | (lengths == limit)):
            total = exchange.take_return(env, totals[env], lengths[env])
            if owed[env] and not overdue[env]:
                episodes.append((total, lengths[env], not ended[env]))
                owed[env] -= 1
            totals[env], lengths[env], overdue[env] = 0.0, 0, not ended[env]
        resetting = ended & exchange.resets_next_step
    return episodes
