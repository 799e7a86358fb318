"""The figures that PPO logs, as SB3 does."""

from typing import ClassVar

from pg_agents.jit.struct import Struct


class Tally(Struct):
    """Sums over the minibatches of an update; `kl` over an epoch; the last two over a minibatch."""

    MEANS: ClassVar = "policy_gradient_loss", "value_loss", "entropy_loss", "clip_fraction"

    policy_gradient_loss: float
    value_loss: float
    entropy_loss: float
    clip_fraction: float
    minibatches: int
    kl: float
    epoch_minibatches: int
    batch_kl: float
    batch_clipped: int

    def clear(self) -> None:
        self.policy_gradient_loss = self.value_loss = self.entropy_loss = self.clip_fraction = 0.0
        self.minibatches = 0

    def begin_epoch(self) -> None:
        self.kl = self.epoch_minibatches = self.batch_kl = self.batch_clipped = 0

    def add_step(self, ratio: float, log_ratio: float, epsilon: float) -> None:
        self.batch_kl += ratio - 1.0 - log_ratio
        self.batch_clipped += abs(ratio - 1.0) > epsilon

    def add_minibatch(self, size: int, policy: float, value: float, entropy: float) -> float:
        """Count its three losses, and give its divergence from the policy that collected it."""
        kl = self.batch_kl / size
        self.policy_gradient_loss += policy
        self.value_loss += value
        self.entropy_loss += entropy
        self.clip_fraction += self.batch_clipped / size
        self.kl += kl
        self.minibatches += 1
        self.epoch_minibatches += 1
        self.batch_kl = self.batch_clipped = 0
        return kl

    def means(self) -> dict[str, float]:
        means = {name: getattr(self, name) / max(self.minibatches, 1) for name in self.MEANS}
        return means | {"approx_kl": self.kl / max(self.epoch_minibatches, 1)}
