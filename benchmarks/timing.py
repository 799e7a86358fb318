"""Stopwatches. They need only the standard library, since the peers' Python uses them too."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Work = Callable[[], int]  # Does something, and says how many steps or calls that was.
Sample = Callable[[], float]


@dataclass(frozen=True)
class Timer:
    """`clock` is "wall", or "cpu" for a busy machine. A sample lasts at least `seconds`."""

    clock: str = "wall"
    repeats: int = 5
    seconds: float = 0.3

    def rate(self, work: Work) -> float:
        now = time.process_time if self.clock == "cpu" else time.perf_counter
        began, count = now(), work()
        while (elapsed := now() - began) < self.seconds:
            count += work()
        return count / elapsed

    def sampler(self, work: Work) -> Sample:
        """Samples of the steady rate: the first call, which compiles and warms up, is not one."""
        work()
        return lambda: self.rate(work)

    def medians(self, *samplers: Sample) -> list[float]:
        """They take turns, so that a slow spell of the machine falls on all alike."""
        rounds = [[sample() for sample in samplers] for _ in range(self.repeats)]
        return [statistics.median(column) for column in zip(*rounds, strict=True)]

    def rates(self, *works: Work) -> list[float]:
        return self.medians(*map(self.sampler, works))


def training(agent: Any, steps: int, **options: Any) -> Work:
    """Train on. It counts the steps that were taken: SB3 always completes a rollout."""

    def work() -> int:
        before = agent.num_timesteps
        agent.learn(steps, reset_num_timesteps=False, **options)
        return agent.num_timesteps - before

    return work


def calling(function: Callable[..., Any], *arguments: Any) -> Work:
    """One call with each argument."""

    def work() -> int:
        for argument in arguments:
            function(argument)
        return len(arguments)

    return work
