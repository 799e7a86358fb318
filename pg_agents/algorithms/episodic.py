"""What the two Monte Carlo agents share: they learn from whole episodes."""

import math
from typing import Any

from pg_agents import checks
from pg_agents.algorithms.batched import Batched
from pg_agents.algorithms.textbook import TextbookAgent
from pg_agents.checks import Setting
from pg_agents.rollout.spaces import Actions

CUT_LENGTH = 1_000  # With a critic, an episode is cut and bootstrapped after this many steps.
MAX_EPISODE_LENGTH = 1_000_000  # Without one, a longer episode is an error.


class Episodic(Batched):
    baseline: bool
    bootstrap: bool

    def bootstraps(self) -> bool:
        return self.baseline and self.bootstrap

    def observe(self, env: int) -> None:
        self.experience.store(self.experience.append(env), self, env)
        if self.bootstraps() and self.experience.open_length(env) >= CUT_LENGTH:
            self.close_segment(env)

    def due(self) -> bool:
        return self.experience.n_closed >= self.n_steps

    def make_room(self) -> None:
        experience = self.experience
        longest = int((experience.filled - experience.closed).max())
        if longest > MAX_EPISODE_LENGTH:
            raise ValueError(
                f"an episode has not ended in {MAX_EPISODE_LENGTH:,} steps, and this agent learns "
                "only from whole episodes. Give the env a time limit "
                "(gymnasium.wrappers.TimeLimit), or use an agent that bootstraps"
            )
        experience.reserve(
            int(experience.filled.max()) + min(longest + 16, MAX_EPISODE_LENGTH - longest)
        )


class EpisodicAgent(TextbookAgent):
    TEXTBOOK = TextbookAgent.TEXTBOOK | {
        "baseline": False,
        "bootstrap": False,
        "n_steps": 1,
        "max_grad_norm": None,
    }

    baseline = Setting(True, checks.flag, fixed=True)
    bootstrap = Setting(True, checks.flag)
    max_grad_norm = Setting(0.5, checks.limit, for_none=math.inf)
    optimizer = Setting("adam", checks.one_of("adam", "rmsprop", "sgd"), fixed=True)

    def _check_together(self, values: dict[str, Any], given: set[str]) -> None:
        if not values["baseline"]:
            if "critic_learning_rate" in given and values["critic_learning_rate"] is not None:
                raise ValueError(
                    "critic_learning_rate needs baseline=True: there is no critic without it"
                )
            values["critic_learning_rate"] = None

    def _critic_outputs(self, actions: Actions) -> int:
        return int(self.baseline)
