"""What a run shows of itself: SB3's log keys, and a progress bar."""

import math
import time
from typing import Any

from pg_agents.rollout.sources import Source
from pg_agents.rollout.stream import Stream


class Reporter:
    """Records the figures of one call of `learn` in a logger."""

    def __init__(self, stream: Stream, source: Source) -> None:
        self.stream, self.source = stream, source
        self.first_step, self.start_time = stream.learner.steps, time.perf_counter()
        self._first_update = stream.algorithm.updates

    def record_update(self, logger: Any) -> None:
        """The ``train/`` keys, once there has been an update."""
        if self.stream.algorithm.updates > self._first_update:
            for key, value in self.stream.algorithm.statistics().items():
                exclude = "tensorboard" if key == "n_updates" else None
                logger.record(f"train/{key}", value, exclude=exclude)

    def record_progress(self, logger: Any, iteration: int, window: int) -> None:
        """The ``rollout/`` and ``time/`` keys."""
        steps, seconds = self.stream.learner.steps, time.perf_counter() - self.start_time
        recent, successes = self.stream.history.table(last=window), self.source.successes
        if len(recent):
            logger.record("rollout/ep_rew_mean", float(recent[:, 0].mean()))
            logger.record("rollout/ep_len_mean", float(recent[:, 1].mean()))
        if successes:
            logger.record("rollout/success_rate", sum(successes) / len(successes))
        if iteration > 0:
            logger.record("time/iterations", iteration, exclude="tensorboard")
        logger.record("time/fps", int((steps - self.first_step) / seconds))
        logger.record("time/time_elapsed", int(seconds), exclude="tensorboard")
        logger.record("time/total_timesteps", steps, exclude="tensorboard")


class ProgressBar:
    """Counts steps, or episodes where they are the only budget."""

    def __init__(self, stream: Stream) -> None:
        from tqdm.auto import tqdm

        self.stream, learner = stream, stream.learner
        self.unit = "steps" if learner.total_steps < math.inf else "episodes"
        self.first = getattr(learner, self.unit)
        total = int(getattr(learner, f"total_{self.unit}")) - self.first
        self.bar = tqdm(total=total, unit=f" {self.unit}", unit_scale=total >= 10_000)
        self.shown_at = 0.0

    def refresh(self) -> None:
        if time.perf_counter() - self.shown_at > 0.1:
            self.shown_at = time.perf_counter()
            recent = self.stream.history.table(last=20)[:, 0]
            if len(recent):
                self.bar.set_postfix_str(f"return={recent.mean():.4g}", refresh=False)
            done = getattr(self.stream.learner, self.unit) - self.first
            self.bar.update(min(done, self.bar.total) - self.bar.n)

    def close(self) -> None:
        self.shown_at = 0.0
        self.refresh()
        self.bar.close()
