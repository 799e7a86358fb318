"""What the two actor-critics share: they learn after every step."""

import numpy as np

from pg_agents import checks
from pg_agents.algorithms.textbook import TextbookAgent
from pg_agents.checks import Setting
from pg_agents.nn.network import Network
from pg_agents.policies.scaling import RewardScaler
from pg_agents.rollout.actor import Actor
from pg_agents.rollout.algorithm import Algorithm

LONGEST_ROLLOUT = 1_000


class Online(Algorithm):
    """A rollout matters here only to logs and callbacks. It ends with any env's episode."""

    rollout_steps: int
    episode_ended: bool

    def __init__(self, actor: Actor, critic: Network, reward_scaler: RewardScaler) -> None:
        super().__init__(actor, critic, reward_scaler)
        self.learns_every_step = True

    def observe(self, env: int) -> None:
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

    def in_flight(self) -> dict[str, np.ndarray]:
        return {}

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        pass


class OnlineAgent(TextbookAgent):
    TEXTBOOK = TextbookAgent.TEXTBOOK | {"discounted_gradient": True}

    discounted_gradient = Setting(False, checks.flag)
    optimizer = Setting("rmsprop", checks.one_of("adam", "rmsprop", "sgd"), fixed=True)
