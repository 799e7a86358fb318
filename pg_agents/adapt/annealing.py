"""Learning rates that fall, so that an agent learns quickly at first and then settles."""

import math
from typing import Any

from pg_agents.adapt.mechanism import K, Mechanism

FINAL_SHARE = 0.05  # So that the last update still counts.


class Annealing(Mechanism):
    """Rates fall in a line over each call of `learn`, and with the root of the agent's age.

    The first lets a later call learn again. The second needs no budget, and keeps a long run
    steady. `strength` is the age at which it starts to tell.
    """

    final: float

    def configure(self, config: Any) -> None:
        self.final = K.get("final", FINAL_SHARE)
        if not self.strength:
            self.context.rate_factor = 1.0

    def before_update(self) -> None:
        line = self.final + (1.0 - self.final) * self.context.remaining
        self.context.rate_factor = line / math.sqrt(1.0 + self.context.age / self.strength)
