"""The return of an agent, by playing episodes."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.agent import Agent
from pg_agents.rollout.exchange import Exchange
from pg_agents.rollout.origin import origin_of
from pg_agents.rollout.sources import SingleSource, Source, open_source
from pg_agents.rollout.wrapping import find_vec_normalize

STEPS_WITHOUT_A_LIMIT = 10_000

Episode = tuple[float, int, bool]  # The return, the length, and whether it was cut.
Choose = Callable[[Any, Any], Any]  # From observations, and whether each starts an episode.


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
    n_episodes, deterministic, seed, limit = check_options(
        checks.whole(1)("n_episodes", n_episodes), deterministic, seed, max_episode_steps
    )
    if isinstance(agent, type) or not hasattr(agent, "predict"):
        raise TypeError(f"agent should be an agent or an SB3 model, not {agent!r:.200}")
    source = open_source(env)
    with contextlib.ExitStack() as stack:
        if isinstance(env, str):
            stack.callback(source.env.close)
        if isinstance(agent, Agent):
            agent.check_fit(source)
        if normalizer := find_vec_normalize(source.env):
            stack.callback(setattr, normalizer, "training", normalizer.training)
            normalizer.training = False
        stack.enter_context(borrowed(agent, source.env, seed))
        ends_by_itself = origin_of(source.env).time_limited
        cut_at = limit or (math.inf if ends_by_itself else STEPS_WITHOUT_A_LIMIT)
        source.start(Exchange(source.n_envs, source.observations.width, source.actions.width), seed)
        play = _play_one_env if isinstance(source, SingleSource) else _play_many_envs
        episodes = play(chooser(agent, deterministic), source, n_episodes, cut_at)
    returns, lengths, cut = map(np.array, zip(*episodes, strict=True))
    if limit is None and cut.any():
        warnings.warn(
            f"{cut.sum()} of {n_episodes} episodes had not ended after {cut_at:,} steps and were "
            "cut there. max_episode_steps sets that limit",
            stacklevel=2,
        )
    return Evaluation(returns, lengths)


def check_options(
    n_episodes: Any, deterministic: Any, seed: Any, max_episode_steps: Any
) -> tuple[Any, ...]:
    """How to play, checked before anything is opened. No `n_episodes` means for ever."""
    return (
        checks.optional(checks.whole(1))("n_episodes", n_episodes),
        checks.flag("deterministic", deterministic),
        checks.optional(checks.whole(0))("seed", seed),
        checks.optional(checks.whole(1))("max_episode_steps", max_episode_steps),
    )


def chooser(agent: Any, deterministic: bool) -> Choose:
    if isinstance(agent, Agent):
        return lambda obs, starts: agent.predict(obs, None, None, deterministic)[0]
    state = None

    def choose(obs: Any, starts: Any) -> Any:
        nonlocal state
        action, state = agent.predict(
            obs, state=state, episode_start=np.atleast_1d(starts), deterministic=deterministic
        )
        return np.asarray(action)[()]  # Toy-text envs refuse SB3's 0-d array, but take a scalar.

    return choose


def _play_one_env(choose: Choose, source: Source, n_episodes: int, limit: float) -> list[Episode]:
    exchange, step, episodes = source.exchange, source.step, []
    reward = exchange.rewards.data
    terminated, truncated = exchange.terminated.data, exchange.truncated.data
    for _ in range(n_episodes):
        total, length, ended = 0.0, 0, False
        while not ended and length < limit:
            step(choose(source.observation, length == 0))
            total += reward[0]
            length += 1
            ended = bool(terminated[0] or truncated[0])
        episodes.append((exchange.take_return(0, total, length), length, not ended))
        if not ended:
            source.start(exchange, None)
    return episodes


def _play_many_envs(choose: Choose, source: Source, n_episodes: int, limit: float) -> list[Episode]:
    """Each env plays a fixed share, since the first episodes to end would be the short ones."""
    exchange, n_envs = source.exchange, source.n_envs
    episodes: list[Episode] = []
    owed = (n_episodes + np.arange(n_envs)) // n_envs
    totals, lengths = np.zeros(n_envs), np.zeros(n_envs, np.int64)
    live, overdue = np.ones(n_envs, np.bool_), np.zeros(n_envs, np.bool_)
    while len(episodes) < n_episodes:
        source.step(choose(source.observation, lengths == 0))
        np.add(totals, exchange.rewards, out=totals, where=live)
        lengths += live
        ended = exchange.terminated | exchange.truncated
        live = ~ended if exchange.resets_next_step else live
        finished = (ended | (lengths == limit)).nonzero()[0].tolist()
        for env in finished:
            total = exchange.take_return(env, totals[env], lengths[env])
            if owed[env] and not overdue[env]:
                episodes.append((total, lengths[env], not ended[env]))
                owed[env] -= 1
            totals[env], lengths[env], overdue[env] = 0.0, 0, not ended[env]
        if finished and owed.any() and overdue[owed > 0].all():
            source.start(exchange, None)  # A vector env can only be reset as a whole.
            totals[:], lengths[:], live[:], overdue[:] = 0.0, 0, True, False
    return episodes
