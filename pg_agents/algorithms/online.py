"""What the two actor-critics share: they learn after every step."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from pg_agents import checks
from pg_agents.adapt.fading_entropy import FadingEntropy
from pg_agents.algorithms.textbook import TextbookConfig
from pg_agents.config.kinds import Fixed, Flag, OptimizerName, Share, Weight
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.network import Network
from pg_agents.training.algorithm import Algorithm

LONGEST_ROLLOUT = 1_000


@dataclass(kw_only=True)
class OnlineConfig(TextbookConfig):
    SETTLING_STEPS: ClassVar[int] = 100_000

    fading_entropy: Annotated[Weight, FadingEntropy] = 0.05
    trace_decay: Share = 0.8
    discounted_gradient: Flag = False
    optimizer: Fixed[OptimizerName] = "rmsprop"


class Online(Algorithm):
    """A rollout matters here only to logs and callbacks. It ends with any env's episode."""

    trace_decay: float
    rollout_steps: int
    episode_ended: bool

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.discounted_gradient, self.trace_decay = config.discounted_gradient, config.trace_decay

    def new_traces(self, *networks: Network) -> list[tuple[Gradient, ...]]:
        """For each network, a trace for each env."""
        envs = self.actor.envs
        size = len(envs) * sum(network.weights.nbytes for network in networks)
        checks.memory(size, f"traces for {len(envs):,} envs", "Use fewer envs")
        return [tuple(network.new_gradient() for _ in envs) for network in networks]

    def saved_traces(self) -> dict[str, tuple[Gradient, Network]]:
        """The first env's traces by name, each with its network."""
        return {}

    def observe(self, env: int) -> None:
        self.progress, self.context.remaining = self.counts.progress(), self.counts.call_progress()
        self.begin_update()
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
        return {name: network.read(z.values) for name, (z, network) in self.saved_traces().items()}

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        for name, (z, network) in self.saved_traces().items():
            network.write(checks.array_like(name, arrays[name], network.read()), z.values)
            z.mark_nonzero_rows()
