"""Steps in proportion to a Gaussian's noise."""

import math
from typing import Any

from pg_agents.adapt.mechanism import Mechanism


class NoiseSteps(Mechanism):
    def before_update(self) -> None:
        self.context.policy_rate_factor = math.exp(
            self.strength * self.context.policy.log_narrowing()
        )
