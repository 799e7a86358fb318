"""Soft actor-critic's keywords, which are SB3's."""

import re
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from gymnasium.spaces import Discrete

from pg_agents import checks
from pg_agents.adapt.correlated_noise import CorrelatedNoise
from pg_agents.adapt.fading_entropy import FadingEntropy
from pg_agents.adapt.growing_horizon import GrowingHorizon
from pg_agents.adapt.pull_back import PullBack
from pg_agents.algorithms.soft_values import Temperature
from pg_agents.config import kinds
from pg_agents.config.base import Config, Sizes
from pg_agents.config.kinds import Automatic, Fixed
from pg_agents.config.schedule import DefaultRate
from pg_agents.distributions.squashed import Clamped
from pg_agents.jit.part import Part
from pg_agents.nn.step_rules import Adam, PlainAscent
from pg_agents.spaces.actions import Actions
from pg_agents.training.clock import Clock
from pg_agents.training.replay import ReplayBuffer

LIKE_SB3: dict[str, Any] = {
    "learning_rate": 3e-4,
    "learning_starts": 100,
    "batch_size": 256,
    "tau": 0.005,
    "gamma": 0.99,
    "growing_horizon": 0,
    "train_freq": 1,
    "gradient_steps": 1,
    "n_steps": 1,
    "recent_share": None,
    "ends_by_clock": False,
    "ent_coef": "auto",
    "target_entropy": "auto",
    "normalize": False,
    "policy_kwargs": {
        "activation_fn": "relu",
        "layer_norm": False,
        "ortho_init": False,
        "log_std_init": 0.0,
        "normalize_images": True,
        "sparse_updates": False,
    },
}


def _frequency(name: str, value: Any) -> int | list[Any]:
    if isinstance(value, list | tuple) and len(value) == 2:
        return [checks.whole(1)(name, value[0]), checks.one_of("step", "episode")(name, value[1])]
    return checks.whole(1)(name, value)


def _coefficient(name: str, value: Any) -> float | str:
    if not isinstance(value, str):
        return checks.number(0)(name, value)
    if not re.fullmatch(r"auto(_(?=[0.]*[1-9])\d*\.?\d+(e-?\d\d?)?)?", value):
        raise ValueError(f'{name} should be a number, "auto" or such as "auto_0.1", not {value!r}')
    return value


def _target(name: str, value: Any) -> float | str:
    return (checks.one_of("auto", "fading") if isinstance(value, str) else checks.number())(
        name, value
    )


def _lacking(name: str, value: Any) -> Any:
    if value:
        raise ValueError(f"SAC has no {name}: leave it out, since {value!r:.100} cannot be used")
    return None


Lacking = Annotated[Any, _lacking]


@dataclass
class SACConfig(Config):
    CRITIC_READS_ACTION: ClassVar[bool] = True
    CHUNK: ClassVar[int] = 256
    SETTLING_STEPS: ClassVar[int] = 300_000
    POLICY_KWARGS: ClassVar[dict[str, Any]] = Config.POLICY_KWARGS | {
        "net_arch": {"pi": [128, 128], "vf": [128, 128]},
        "activation_fn": "relu",
        "state_dependent_std": True,
        "min_std": 0.0,
        "n_critics": 2,
    }

    learning_rate: kinds.Scheduled = DefaultRate(2e-3)
    _: KW_ONLY
    gamma: kinds.Share = 0.995
    growing_horizon: Annotated[kinds.CountOrZero, GrowingHorizon] = 300_000
    buffer_size: Fixed[kinds.Count] = 1_000_000
    learning_starts: kinds.CountOrZero = 1000
    batch_size: kinds.Count = 128
    tau: kinds.Share = 0.05
    train_freq: Annotated[int | tuple[int, str], _frequency] = 2
    gradient_steps: Automatic[Annotated[int, checks.whole(-1)]] = None
    n_steps: Automatic[kinds.Count] = None
    recent_share: Annotated[float | None, checks.optional(checks.number(0, 1))] = 0.3
    ends_by_clock: kinds.Flag = True
    ent_coef: Annotated[float | str, _coefficient] = "auto_0.3"
    target_entropy: Annotated[float | str, _target] = "fading"
    target_update_interval: kinds.Count = 1
    fading_entropy: Annotated[kinds.Weight, FadingEntropy] = 0.0
    pull_back: Annotated[kinds.Weight, PullBack] = 0.0
    noise_correlation: Annotated[kinds.Share, CorrelatedNoise] = 0.0
    std_rate_factor: kinds.Weight = 1.0
    optimize_memory_usage: kinds.Flag = False  # Each observation is stored once either way.
    use_sde: Lacking = None
    action_noise: Lacking = None
    replay_buffer_class: Lacking = None
    replay_buffer_kwargs: Lacking = None
    use_sde_at_warmup: Lacking = None
    sde_sample_freq: Annotated[int, checks.whole(-1)] = -1

    def default_policy_kwargs(self) -> dict[str, Any]:
        """A critic needs hidden layers, in which the action meets the observation."""
        options = super().default_policy_kwargs()
        return (
            options | {"net_arch": self.POLICY_KWARGS["net_arch"]} if self.named("Cnn") else options
        )

    def check_together(self) -> None:
        options = self.policy_kwargs
        refused = {name: getattr(self, name) for name in ("fading_entropy", "pull_back")}
        refused |= {name: options[name] for name in ("distribution", "share_features_extractor")}
        refused["distribution"] = {"squashed": None}.get(own := refused["distribution"], own)
        for name, value in (refused | {str(self.policy): self.linear and self.policy}).items():
            _lacking(name, value)

    def choose(self, sizes: Sizes) -> dict[str, Any]:
        """Real actions all have noise in them, which a long run of rewards would add up."""
        chosen = {"gradient_steps": sizes.n_envs, "n_steps": 3 if sizes.reals else 16}
        return super().choose(sizes) | chosen

    def step_rule(self) -> PlainAscent:
        return Adam(1e-8)

    def distribution(self, actions: Actions) -> str:
        if not (isinstance(actions.space, Discrete) or Clamped.suits(actions)):
            raise ValueError(
                f"SAC needs Discrete actions or a Box with finite bounds, not {actions.space}"
            )
        return "clamped" if actions.reals else "softmax"

    def networks(self, actions: Actions) -> dict[str, int]:
        return dict.fromkeys(["critic", "critic_target"], actions.sizes[0] if actions.sizes else 1)

    def parts(self, model: Any) -> dict[str, Part]:
        temperature, replay = Temperature(self.ent_coef), ReplayBuffer(model, self.buffer_size)
        clock = Clock(model.observations.layout.dense + len(model.observations.starts))
        return {"temperature": temperature, "replay": replay, "clock": clock}
