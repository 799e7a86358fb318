"""PPO under sb3-contrib's names: with masks on, and with an LSTM."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from pg_agents.agent import Agent
from pg_agents.algorithms.ppo import PPO, PPO_LIKE_SB3, PPOConfig
from pg_agents.algorithms.rollout import as_in_sb3
from pg_agents.config.keywords import keywords_of
from pg_agents.config.kinds import Fixed, Flag, PolicyName


@dataclass
class MaskableConfig(PPOConfig):
    _: KW_ONLY
    use_masks: Fixed[Flag] = True


class MaskablePPO(PPO):
    """PPO that takes only the actions that the env's mask allows."""

    Config = MaskableConfig

    @keywords_of(MaskableConfig)
    def __init__(self, **keywords: Any) -> None:
        Agent.__init__(self, **keywords)


@dataclass
class RecurrentConfig(PPOConfig):
    policy: Fixed[PolicyName] = "MlpLstmPolicy"

    def check_together(self) -> None:
        super().check_together()
        if not self.recurrent:
            raise ValueError(f"RecurrentPPO needs an LSTM, as in MlpLstmPolicy, not {self.policy}")


class RecurrentPPO(PPO):
    """PPO whose policy has an LSTM."""

    Config = RecurrentConfig

    @keywords_of(RecurrentConfig)
    def __init__(self, **keywords: Any) -> None:
        Agent.__init__(self, **{"policy": RecurrentConfig.policy} | keywords)

    @classmethod
    @keywords_of(
        RecurrentConfig,
        **PPO_LIKE_SB3 | {"policy": "MlpLstmPolicy", "n_steps": 128, "batch_size": 128},
    )
    def like_sb3(cls, **keywords: Any) -> Self:
        """Exactly sb3-contrib's algorithm and defaults. Any keyword overrides them."""
        return as_in_sb3(cls, keywords)
