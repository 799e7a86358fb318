"""An agent's logger, and what training writes to it under SB3's keys."""

import functools
import os
import sys
import tempfile
import time
from collections import deque
from typing import Any

from pg_agents.extras import require
from pg_agents.interop.sb3 import sb3_in_use
from pg_agents.training.trainer import Trainer


class FolderOnDemand:
    """A logger's `dir`, made when it is first read, so that runs leave no empty folders behind."""

    folder: str | None = None

    @property
    def dir(self) -> str:
        self.folder = self.folder or os.getenv("SB3_LOGDIR") or tempfile.mkdtemp("", "pg_agents-")
        os.makedirs(self.folder, exist_ok=True)
        return self.folder

    @dir.setter
    def dir(self, folder: str | None) -> None:
        self.folder = folder

    def get_dir(self) -> str:
        return self.dir


class PlainLogger(FolderOnDemand):
    """Where SB3 is not in use: the `record` and `dump` of its logger, printing to stdout."""

    def __init__(self, verbose: int) -> None:
        self.verbose = verbose
        self.name_to_value: dict[str, Any] = {}

    def record(self, key: str, value: Any, exclude: Any = None) -> None:
        self.name_to_value[key] = value

    def dump(self, step: int = 0) -> None:
        if self.verbose and self.name_to_value:
            width = max(map(len, self.name_to_value))
            for key, value in sorted(self.name_to_value.items()):
                print(f"{key:<{width}}  {f'{value:.4g}' if isinstance(value, float) else value}")
            print(flush=True)
        self.name_to_value.clear()

    def close(self) -> None:
        pass


@functools.cache
def _sb3_logger_class() -> type:
    return type("Logger", (FolderOnDemand, _sb3_loggers().Logger), {})


def _sb3_loggers() -> Any:
    return require("stable_baselines3.common.logger", "sb3")


def _make_logger(verbose: int, tensorboard_log: Any, name: str, new_run: bool) -> Any:
    if tensorboard_log is not None:
        utils = require("stable_baselines3.common.utils", "sb3")
        return utils.configure_logger(verbose, tensorboard_log, name, new_run)
    if not sb3_in_use():
        return PlainLogger(verbose)
    formats = [_sb3_loggers().HumanOutputFormat(sys.stdout)] if verbose else []
    return _sb3_logger_class()(None, formats)


class Logs:
    """Holds the logger, and writes the figures of the latest call of `learn` to it.

    Attributes:
        is_users: The logger came from `set_logger`, so it is neither replaced nor closed.
        total_steps: The count at which that call's budget is spent.
        successes: The ``is_success`` of the latest episodes, where the env reports it.
    """

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.is_users = trainer, False
        self._logger: Any = None
        self.successes: deque[bool] = deque()
        self.begin(total_steps=0)
        self.last_progress = 1.0

    @property
    def logger(self) -> Any:
        if self._logger is None:
            self._logger = _make_logger(self.trainer.config.verbose, None, "", True)
        return self._logger

    def replace(self, logger: Any, is_users: bool) -> None:
        if not (self._logger is None or self._logger is logger or self.is_users):
            self._logger.close()  # TensorBoard's has a thread and a file.
        self._logger, self.is_users = logger, is_users

    def open(self, name: str, new_run: bool) -> None:
        config = self.trainer.config
        if not self.is_users:
            self.replace(_make_logger(config.verbose, config.tensorboard_log, name, new_run), False)

    def writes_anywhere(self) -> bool:
        config = self.trainer.config
        return bool(self.is_users or config.verbose or config.tensorboard_log)

    def begin(self, total_steps: float) -> None:
        self.total_steps, self._first_step = total_steps, self.trainer.counts.steps
        self._first_update, self._began = self.trainer.count_updates(), time.perf_counter()

    def progress_remaining(self) -> float:
        """From 1 to 0, at the latest update."""
        stream = self.trainer.stream
        return stream.algorithm.progress if stream and self.trainer.thread else self.last_progress

    def record_update(self) -> None:
        """The ``train/`` keys, once there has been an update."""
        stream = self.trainer.stream
        if stream is not None and stream.algorithm.updates > self._first_update:
            for key, value in stream.algorithm.statistics().items():
                exclude = "tensorboard" if key == "n_updates" else None
                self.logger.record(f"train/{key}", value, exclude=exclude)

    def dump(self, iteration: int) -> None:
        self.record_update()
        counts, record = self.trainer.counts, self.logger.record
        recent = counts.history.table(last=self.trainer.config.stats_window_size)
        if len(recent):
            record("rollout/ep_rew_mean", float(recent[:, 0].mean()))
            record("rollout/ep_len_mean", float(recent[:, 1].mean()))
        if self.successes:
            record("rollout/success_rate", sum(self.successes) / len(self.successes))
        if iteration > 0:
            record("time/iterations", iteration, exclude="tensorboard")
        seconds = time.perf_counter() - self._began
        record("time/fps", int((counts.steps - self._first_step) / seconds))
        record("time/time_elapsed", int(seconds), exclude="tensorboard")
        record("time/total_timesteps", counts.steps, exclude="tensorboard")
        self.logger.dump(step=counts.steps)
