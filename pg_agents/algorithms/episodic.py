"""What the two Monte Carlo agents share: they learn from whole episodes."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pg_agents.adapt.correlated_noise import CorrelatedNoise
from pg_agents.adapt.fading_entropy import FadingEntropy
from pg_agents.adapt.pull_back import PullBack
from pg_agents.algorithms.batched import Batched
from pg_agents.algorithms.textbook import TEXTBOOK, TextbookConfig
from pg_agents.config.base import Sizes
from pg_agents.config.kinds import Count, Fixed, Flag, Limit, Share, Weight
from pg_agents.config.schedule import DefaultRate
from pg_agents.spaces.actions import Actions

CUT_LENGTH = 1_000  # With a critic, an episode is cut and bootstrapped after this many steps.
MAX_EPISODE_LENGTH = 1_000_000  # Without one, a longer episode is an error.

MONTE_CARLO = TEXTBOOK | {
    "baseline": False,
    "bootstrap": False,
    "n_steps": 1,
}


@dataclass(kw_only=True)
class EpisodicConfig(TextbookConfig):
    gamma: Share = 0.99  # Whole returns get noisier the further they reach.
    baseline: Fixed[Flag] = True
    bootstrap: Flag = True
    n_steps: Count = 200
    max_grad_norm: Limit = None

    def check_together(self) -> None:
        if not (self.baseline or isinstance(self.critic_learning_rate, DefaultRate | None)):
            raise ValueError(
                "critic_learning_rate needs baseline=True: there is no critic without it"
            )

    def in_force(self, sizes: Sizes) -> Self:
        result = super().in_force(sizes)
        if not self.baseline:
            result.critic_learning_rate = None
        return result

    def networks(self, actions: Actions) -> dict[str, int]:
        return {"critic": 1} if self.baseline else {}


@dataclass(kw_only=True)
class PlainConfig(EpisodicConfig):
    """For an update that has no advantage for each step, which is what exploring is weighed by."""

    fading_entropy: Annotated[Weight, FadingEntropy] = 0.0
    pull_back: Annotated[Weight, PullBack] = 0.0
    noise_correlation: Annotated[Share, CorrelatedNoise] = 0.0

    def check_together(self) -> None:
        super().check_together()
        if self.fading_entropy or self.pull_back:
            raise ValueError("fading_entropy and pull_back need an agent with a step's advantage")


class Episodic(Batched):
    baseline: bool

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.baseline, self.bootstraps = config.baseline, config.baseline and config.bootstrap

    def observe(self, env: int) -> None:
        self.store(env)
        if self.bootstraps and self.experience.open_length(env) >= CUT_LENGTH:
            self.close_segment(env)

    def due(self) -> bool:
        return self.experience.n_closed >= self.n_steps

    def steps_to_reserve(self) -> int:
        experience = self.experience
        longest = int((experience.filled - experience.closed).max())
        if longest > MAX_EPISODE_LENGTH:
            raise ValueError(
                f"an episode has not ended in {MAX_EPISODE_LENGTH:,} steps, and this agent learns "
                "only from whole episodes. Give the env a time limit "
                "(gymnasium.wrappers.TimeLimit), or use an agent that bootstraps"
            )
        filled = int(experience.filled.max())
        return filled + min(max(longest, filled // 4) + 16, MAX_EPISODE_LENGTH - longest)
