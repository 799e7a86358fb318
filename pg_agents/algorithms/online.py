"""What the two actor-critics share: they learn after every step."""

from dataclasses import dataclass
from typing import Any

from pg_agents.algorithms.textbook import TextbookConfig
from pg_agents.config.kinds import Fixed, Flag, OptimizerName
from pg_agents.rollout.algorithm import Algorithm

LONGEST_ROLLOUT = 1_000


@dataclass(kw_only=True)
class OnlineConfig(TextbookConfig):
    discounted_gradient: Flag = False
    optimizer: Fixed[OptimizerName] = "rmsprop"


class Online(Algorithm):
    """A rollout matters here only to logs and callbacks. It ends with any env's episode."""

    rollout_steps: int
    episode_ended: bool

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.discounted_gradient = config.discounted_gradient

    def observe(self, env: int) -> None:
        self.progress, self.stage = self.counts.progress(), self.counts.call_progress()
        self.read_rates()
        self.learn_from(env)
        self.updates += 1
        self.rollout_steps += 1

    def learn_from(self, env: int) -> None:
        """The update, for the latest step of one env."""
        raise NotImplementedError

    def end_episode(self, env: int) -> None:
        self.episode_ended = True

    def due(self) -> bool:
        return self.episode_ended or self.rollout_steps >= LONGEST_ROLLOUT

    def update(self) -> None:
        self.episode_ended, self.rollout_steps = False, 0
