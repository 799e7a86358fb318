"""Learning rates that fall, so that an agent learns quickly at first and then settles."""

from typing import Any

from pg_agents.adapt.mechanism import Mechanism
from pg_agents.jit.lanes import sqrt

FINAL_SHARE = 0.05  # So that the last update still counts.


class Annealing(Mechanism):
    """Rates fall in a line over each call of `learn`, and with the root of the agent's age.

    The first lets a later call learn again. The second needs no budget, and keeps a long run
    steady: `strength` is the age at which it starts to tell. The policy's rate also falls with the
    root of a Gaussian's deviation, since the less noise there is, the more a step changes.
    """

    def configure(self, config: Any) -> None:
        if not self.strength:
            self.context.rate_factor = self.context.policy_rate_factor = 1.0

    def before_update(self) -> None:
        context = self.context
        line = FINAL_SHARE + (1.0 - FINAL_SHARE) * context.remaining
        context.rate_factor = line / sqrt(1.0 + context.age / self.strength)
        context.policy_rate_factor = context.rate_factor * sqrt(context.policy.noise_left())
