"""A discount that starts small, since values that look only a little ahead are quicker to learn."""

from typing import Any

from pg_agents.adapt.mechanism import Mechanism
from pg_agents.jit.numbers import clip

FIRST_HORIZON = 50.0  # In steps: 1 / (1 - gamma).
LAST_PART = 0.3  # This much of each call of `learn` has `gamma` itself.


class GrowingHorizon(Mechanism):
    """It has reached `gamma` by the age of `strength`, and before the end of any call."""

    SAVED = NOT_NEGATIVE = ("shortfall",)

    gamma: float
    shortfall: float

    def configure(self, config: Any) -> None:
        self.gamma = config.gamma
        self.context.gamma = max(self.gamma - self.shortfall * bool(self.strength), 0.0)

    def before_update(self) -> None:
        context, leak = self.context, 1.0 - self.gamma
        by_call = (context.remaining - LAST_PART) / (1.0 - LAST_PART)
        early = clip(by_call, 0.0, clip(1.0 - context.age / self.strength, 0.0, 1.0))
        self.shortfall = clip(leak ** (1.0 - early) / FIRST_HORIZON**early - leak, 0.0, 1.0)
        context.gamma = self.gamma - self.shortfall
