"""An entropy bonus that fades, so that the policy does not commit itself on noise."""

from pg_agents.adapt.mechanism import Mechanism

HALVED_AT = 1_000_000  # An age. Without a budget, only this makes it fade.


class FadingEntropy(Mechanism):
    """It falls to 0 over each call of `learn`, so it leaves the best policy alone."""

    weight: float

    def before_update(self) -> None:
        self.weight = self.strength * self.context.remaining / (1.0 + self.context.age / HALVED_AT)

    def on_gradient(self, size: float) -> None:
        self.context.policy.widen(self.weight * size)
