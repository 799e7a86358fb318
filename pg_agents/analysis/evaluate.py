"""The return of an agent, by playing episodes."""

import contextlib
import inspect
import itertools
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.agent import Agent, check_env, playing
from pg_agents.analysis.comparison import figure, html_table
from pg_agents.inference.player import Choose, Player
from pg_agents.inference.snapshot import Snapshot
from pg_agents.jit.random import Random
from pg_agents.loop.actor import Actor
from pg_agents.sources.masks import mask_method
from pg_agents.sources.single import open_source
from pg_agents.sources.source import Source
from pg_agents.sources.wrapping import frozen_statistics
from pg_agents.training.env_slot import check_spaces

STEPS_WITHOUT_A_LIMIT = 10_000
_SB3_KEYWORDS = {"state", "episode_start", "deterministic"}


@dataclass(frozen=True)
class Evaluation:
    """The undiscounted return and the length of each episode, and its sums of `info_keys`."""

    returns: np.ndarray
    lengths: np.ndarray
    infos: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def std(self) -> float:
        return float(self.returns.std())

    def __repr__(self) -> str:
        return f"Evaluation(mean={self.mean:.4g}, std={self.std:.3g}, {len(self.returns)} episodes)"

    def _repr_html_(self) -> str:
        figures = {"mean return": self.mean, "std": self.std, "lowest": self.returns.min()}
        figures |= {"highest": self.returns.max(), "mean length": self.lengths.mean()}
        figures |= {f"mean {key}": sums.mean() for key, sums in self.infos.items()}
        cells = {name: figure(value) for name, value in figures.items()}
        return html_table([{"episodes": f"{len(self.returns):,}"} | cells])


def evaluate(
    agent: Any,
    env: Any,
    n_episodes: int = 100,
    deterministic: bool = False,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    info_keys: Iterable[str] = (),
) -> Evaluation:
    """Play `n_episodes` episodes. Actions are sampled, because the best policy can be stochastic.

    Args:
        agent: Ours, or anything with SB3's `predict` or with ``predict(obs)``.
        env: An id, or an env of any kind that `learn` takes. Many envs share the episodes evenly.
        seed: For the env and for our agents' actions.
        max_episode_steps: Where to cut an episode. By default the env's own time limit or, where
            it declares none, 10,000 steps with a warning.
        info_keys: Values in the env's `info` to sum over each episode. A step without one adds 0.
    """
    n_episodes, deterministic, seed, limit = check_options(
        checks.whole(1)("n_episodes", n_episodes), deterministic, seed, max_episode_steps
    )
    if isinstance(agent, type) or not hasattr(agent, "predict"):
        raise TypeError(f"agent should be an agent or an SB3 model, not {agent!r:.200}")
    keys = check_keys(info_keys)
    with source_for(agent, env) as source, policy_of(agent, source, deterministic, seed) as policy:
        cut_at = limit or (None if source.recipe.time_limited else STEPS_WITHOUT_A_LIMIT)
        player = Player(policy, source, n_episodes, deterministic, cut_at, info_keys=keys)
        player.play(seed)
    if absent := [key for key in keys if key not in player.keys_seen]:
        seen = sorted(map(str, player.keys_seen))
        warnings.warn(f"no info had {absent}, so the sums are 0. They had {seen}", stacklevel=2)
    if limit is None and player.loop.cut:
        warnings.warn(
            f"{player.loop.cut} of {n_episodes} episodes had not ended after {cut_at:,} steps and "
            "were cut there. max_episode_steps sets that limit",
            stacklevel=2,
        )
    infos = dict(zip(keys, np.transpose(player.info_sums), strict=True))
    return Evaluation(player.counts.history.returns, player.counts.history.lengths, infos)


def check_keys(keys: Any) -> list[str]:
    if isinstance(keys, str) or not (keys is None or np.iterable(keys)):
        raise TypeError(f"info_keys should be a list of keys, such as ['cost'], not {keys!r:.100}")
    return list(dict.fromkeys(keys or ()))


@contextlib.contextmanager
def source_for(agent: Any, env: Any) -> Iterator[Source]:
    """`env`, checked to fit the agent, with its statistics frozen. An id's env is closed after."""
    source = open_source(env)
    with source.env if isinstance(env, str) else contextlib.nullcontext():
        if isinstance(agent, Agent):
            check_env(agent, source)
        with frozen_statistics(source.env):
            yield source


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


@contextlib.contextmanager
def policy_of(
    agent: Any, source: Source, deterministic: bool, seed: int | None
) -> Iterator[Actor | Choose]:
    """What plays for `agent`. Ours draw their actions from `seed`, not from their own generator."""

    def written_masks() -> np.ndarray:
        return source.buffer.obs[:, source.observations.mask_columns]

    if isinstance(agent, Agent):
        with playing(agent, source, seed) as own:
            masks: Any = written_masks if agent.use_masks else None
            yield own if isinstance(own, Actor) else _chooser(agent, own, deterministic, masks)
    elif isinstance(agent, Snapshot):
        model = agent.predictor.model
        check_spaces(source.observations.space, source.actions.space, model, exactly=False)
        source.adopt(model.observations, model.actions)
        random = Random(np.random.default_rng(seed).spawn(1)[0])
        yield Actor(model, random, source.n_envs, private=True)
    else:
        masks = mask_method(source.env) if "action_masks" in _keywords_of(agent.predict) else None
        yield _chooser(agent, agent.predict, deterministic, masks)


def _keywords_of(predict: Any) -> set[str]:
    """Its parameters, and SB3's if it takes any keyword or, being written in C, does not say."""
    try:
        taken = inspect.signature(predict).parameters
    except ValueError:
        return _SB3_KEYWORDS
    takes_any = any(one.kind is one.VAR_KEYWORD for one in taken.values())
    return {*taken, *(_SB3_KEYWORDS if takes_any else ())}


def _steps_per_noise(agent: Any) -> int:
    """How often an SB3 model with gSDE draws new noise in training. 0 for any other agent."""
    if not (getattr(agent, "use_sde", False) and hasattr(agent, "policy_class")):
        return 0
    rollout = agent.train_freq.frequency if hasattr(agent, "train_freq") else agent.n_steps
    return agent.sde_sample_freq if agent.sde_sample_freq > 0 else rollout


def _chooser(agent: Any, predict: Any, deterministic: bool, masks: Any) -> Choose:
    """`predict` gets those of SB3's keywords that it takes, and may return the action alone."""
    keywords, state = _keywords_of(predict) & _SB3_KEYWORDS, None
    steps, steps_per_noise = itertools.count(), _steps_per_noise(agent)

    def choose(obs: Any, starts: np.ndarray) -> Any:
        nonlocal state
        if steps_per_noise and next(steps) % steps_per_noise == 0:
            agent.policy.reset_noise(agent.n_envs)  # `predict` would keep one draw for ever.
        options = {"state": state, "episode_start": starts, "deterministic": deterministic}
        given = {name: options[name] for name in keywords}
        if masks:
            given["action_masks"] = np.array(masks())
        result = predict(obs, **given)
        # A state is never a number, where the second part of an action is.
        pair = isinstance(result, tuple) and len(result) == 2
        if pair and ("state" in keywords or not np.isscalar(result[1])):
            result, state = result
        # Toy-text envs refuse SB3's 0-d array, but take a scalar.
        return result if isinstance(result, dict | tuple) else np.asarray(result)[()]

    return choose
