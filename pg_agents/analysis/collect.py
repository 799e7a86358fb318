"""Episodes of any policy, to learn from or to look at."""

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


def collect(
    policy: Any, env: Any, n_episodes: int, seed: int | None = None, deterministic: bool = False
) -> list[Episode]:
    """Play as `evaluate` does, and return the episodes. `Agent.pretrain` takes them."""
    n_episodes, source = checks.whole(1)("n_episodes", n_episodes), single.open_source(env)
    if isinstance(policy, Agent):
        check_env(policy, source)
    elif source.actions.sizes and masks.mask_method(source.env):
        source.observations = Observations(source.observations.space, {}, source.actions.sizes)
    limit, episodes = None if source.recipe.time_limited else STEPS_WITHOUT_A_LIMIT, []

    class Recorder(Player):
        def start(self, seed: int | None) -> None:
            super().start(seed)
            self.loop.on_step, self.loop.calls_each_step = self.record, True
            self.obs, self.owed = self.buffer.obs.copy(), self.loop.owed.copy()
            self.tracks: Any = [[] for _ in self.obs]
            self.ask, source.chosen_actions = source.chosen_actions, self.note

        def note(self) -> Any:
            self.buffer.env_actions[:] = source.actions.rows(actions := self.ask(), source.n_envs)
            return actions

        def record(self) -> bool:
            now, tracks = self.buffer, self.tracks
            for i in np.flatnonzero(now.live * self.owed):
                tracks[i].append((self.obs[i], now.env_actions[i].copy(), now.rewards[i]))
            for i in np.flatnonzero(self.loop.owed < self.owed):
                (seen, rows, rewards), tracks[i] = map(np.array, zip(*tracks[i], strict=True)), []
                raw, actions = np.vstack([seen, now.next_obs[i]]), source.actions.read(rows)
                logs = policy.log_prob(RawRows(seen), actions) if self.actor else rewards * np.nan
                outcome = rewards, now.terminated[i], now.truncated[i]
                episodes.append(episode_of(source.observations, raw, actions, logs, *outcome))
            self.obs, self.owed = now.obs.copy(), self.loop.owed.copy()
            return True

    playing = policy_of(policy, source, deterministic, seed)
    with wrapping.frozen_statistics(source.env), playing as chooser:
        Recorder(chooser, source, n_episodes, deterministic, limit).play(seed)
    if isinstance(env, str):
        source.env.close()
    return episodes
