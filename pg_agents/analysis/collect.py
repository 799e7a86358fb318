"""Episodes of any policy, to learn from or to look at."""

import warnings
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.agent import Agent, check_env
from pg_agents.analysis.evaluate import STEPS_WITHOUT_A_LIMIT, policy_of
from pg_agents.inference.player import Player
from pg_agents.inference.predictor import RawRows
from pg_agents.sources import masks, single, wrapping
from pg_agents.spaces.observations import Observations
from pg_agents.training.demonstrations import Episode, episode_of


class Recorder(Player):
    """Keeps the `episodes` that it plays. `agent` gives their log-probabilities, if it is ours."""

    def __init__(self, agent: Any, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.agent, self.episodes = agent, list[Episode]()

    def start(self, seed: int | None) -> None:
        super().start(seed)
        self.loop.on_step, self.loop.calls_each_step = self._record, True
        self._obs, self._owed = self.buffer.obs.copy(), self.loop.owed.copy()
        self._tracks: list[list[Any]] = [[] for _ in self._obs]
        self._choose, self.source.chosen_actions = self.source.chosen_actions, self._note_actions

    def _note_actions(self) -> Any:
        """A policy that is not ours leaves its actions nowhere else."""
        actions = self._choose()
        self.buffer.env_actions[:] = self.source.actions.rows(actions, self.source.n_envs)
        return actions

    def _record(self) -> bool:
        now, tracks = self.buffer, self._tracks
        for env in np.flatnonzero(now.live * self._owed):
            tracks[env].append((self._obs[env], now.env_actions[env].copy(), now.rewards[env]))
        for env in np.flatnonzero(self.loop.owed < self._owed):
            seen, rows, rewards = map(np.array, zip(*tracks[env], strict=True))
            raw, tracks[env] = np.vstack([seen, now.next_obs[env]]), []
            actions, flags = (
                self.source.actions.read(rows),
                (now.terminated[env], now.truncated[env]),
            )
            logs = self.agent.log_prob(RawRows(seen), actions) if self.actor else rewards * np.nan
            self.episodes.append(
                episode_of(self.source.observations, raw, actions, logs, rewards, *flags)
            )
        self._obs, self._owed = now.obs.copy(), self.loop.owed.copy()
        return True


def collect(
    policy: Any, env: Any, n_episodes: int, seed: int | None = None, deterministic: bool = False
) -> list[Episode]:
    """Play as `evaluate` does, and return the episodes. `Agent.pretrain` takes them."""
    n_episodes, source = checks.whole(1)("n_episodes", n_episodes), single.open_source(env)
    if isinstance(policy, Agent):
        check_env(policy, source)
    elif source.actions.sizes and masks.mask_method(source.env):
        source.observations = Observations(source.observations.space, {}, source.actions.sizes)
    limit = None if source.recipe.time_limited else STEPS_WITHOUT_A_LIMIT
    playing = policy_of(policy, source, deterministic, seed)
    with wrapping.frozen_statistics(source.env), playing as chooser:
        recorder = Recorder(policy, chooser, source, n_episodes, deterministic, limit)
        recorder.play(seed)
    if isinstance(env, str):
        source.env.close()
    if recorder.loop.cut:
        warnings.warn(
            f"the env has no time limit, so episodes were cut at {limit:,} steps", stacklevel=2
        )
    return recorder.episodes
