"""The progress bar of `learn`."""

import contextlib
import math
import time
from typing import Any

from pg_agents.loop.history import Counts


class ProgressBar(contextlib.AbstractContextManager):
    """Counts steps, or episodes where they are the only budget."""

    def __init__(self, counts: Counts) -> None:
        from pg_agents.progress import progress_bar  # tqdm is slow to import.

        by_episodes = counts.total_episodes < counts.total_steps == math.inf
        self.counts, self.unit = counts, "episodes" if by_episodes else "steps"
        self.first, self.shown_at = getattr(counts, self.unit), 0.0
        self.total = getattr(counts, f"total_{self.unit}") - self.first
        total = int(self.total) if self.total < math.inf else None
        self.bar = progress_bar(total, self.unit, unit_scale=self.total >= 10_000)

    def refresh(self) -> None:
        if time.perf_counter() - self.shown_at > 0.1:
            self.shown_at = time.perf_counter()
            recent = self.counts.history.table(last=20)[:, 0]
            if len(recent):
                self.bar.set_postfix_str(f"return={recent.mean():.4g}", refresh=False)
            done = getattr(self.counts, self.unit) - self.first
            self.bar.update(int(min(done, self.total)) - self.bar.n)

    def __exit__(self, *exception: Any) -> None:
        self.shown_at = 0.0
        self.refresh()
        self.bar.close()
