"""Callbacks that keep the result of `learn`. They need no SB3, and the loop stays compiled."""

import math
import warnings
from pathlib import Path
from typing import Any

from pg_agents import checks
from pg_agents.agent import status_of
from pg_agents.analysis.evaluate import evaluate, source_for
from pg_agents.files import check_writable
from pg_agents.interop.callbacks import Periodic
from pg_agents.storage.file import checkpoint_path

REPLAY_SUFFIX = ".replay.npz"  # In place of the checkpoint's own.


class Checkpoint(Periodic):
    """Saves the agent, and any replay buffer, every so many steps or seconds, and at the end.

    By default that is every minute. Each save replaces the last, unless the name has ``{steps}``.
    """

    def __init__(self, path: str | Path, every: int | None = None, seconds: Any = None) -> None:
        super().__init__(self.save, every, 60 if every is None and seconds is None else seconds)
        self.path = checkpoint_path(path)
        check_writable(self.path)

    def save(self) -> None:
        steps = str(self.model.num_timesteps)
        self.model.save(path := self.path.with_name(self.path.name.replace("{steps}", steps)))
        if hasattr(self.model, "save_replay_buffer"):
            self.model.save_replay_buffer(path.with_suffix(REPLAY_SUFFIX))


class KeepBest(Periodic):
    """Evaluates the agent every so many steps and at the end, and saves it if it is the best yet.

    `options` go to `evaluate`. `returns` has the mean of each evaluation, by its step.
    """

    def __init__(self, path: str | Path, eval_env: Any, every: int = 10_000, **options: Any):
        super().__init__(lambda: self._is_best(self.model) and self.model.save(self.path), every)
        known = "n_episodes", "deterministic", "seed", "max_episode_steps"
        checks.refuse_unknown(options, known, "KeepBest")
        self.path, self.eval_env = checkpoint_path(path), eval_env
        self.options: dict[str, Any] = {"n_episodes": 10, "seed": 0} | options
        self.best_return, self.best_step, self.returns = -math.inf, 0, dict[int, float]()
        check_writable(self.path)

    def on_training_start(self, *arguments: Any) -> None:
        with source_for(agent := self.model, self.eval_env):  # An env that does not fit fails now.
            resumes = agent.num_timesteps and not self.returns and self.path.exists()
        if resumes:  # It has to beat what it kept before. A file cannot hold a network's class.
            given = vars(status_of(agent).settings)
            network = {name: given[name] for name in ("policy", "policy_kwargs")}
            try:
                self._is_best(type(agent).load(self.path, **network))
            except ValueError as error:
                warnings.warn(f"{self.path} will be replaced: {error}", stacklevel=2)

    def _is_best(self, agent: Any) -> bool:
        mean = evaluate(agent, self.eval_env, **self.options).mean
        self.returns[agent.num_timesteps] = mean
        if better := mean >= self.best_return:
            self.best_return, self.best_step = mean, agent.num_timesteps
        return better
