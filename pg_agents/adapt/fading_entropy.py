"""An entropy bonus that fades, so that no action is given up before its use can be found."""

from typing import Any

from pg_agents.adapt.mechanism import K, Mechanism

FADING_STEPS = 1_000_000


class FadingEntropy(Mechanism):
    """It falls to 0 over each call of `learn`, and with age, so it leaves the best policy alone."""

    weight: float
    steps: float
    power: float
    floor: float
    fp: float
    fw: float
    least: float

    def configure(self, config: Any) -> None:
        self.steps, self.power, self.floor = (
            K.get("fade", FADING_STEPS),
            K.get("power", 1),
            K.get("floor", 0),
        )

        self.fp, self.fw = K.get("fp", 2), K.get("fw", 1)

    def before_update(self) -> None:
        self.least = self.floor * self.context.remaining**self.fp
        self.weight = (
            self.strength
            * self.context.remaining**self.power
            / (1.0 + self.context.age / self.steps)
        )

    def on_gradient(self, size: float) -> None:
        self.context.policy.add_entropy_gradient(self.weight * size)
        if self.least > 0.0:
            self.context.policy.hold_open(self.least, self.fw * size)
