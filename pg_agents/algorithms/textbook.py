"""What the agents of Sutton and Barto's chapter 13 share: each has an exact `textbook` form."""

from dataclasses import dataclass
from typing import Any

from pg_agents.config.base import Config
from pg_agents.config.keywords import REQUIRED, Result, construct
from pg_agents.config.kinds import Fixed, OptimizerName
from pg_agents.config.policy import policy_name
from pg_agents.nn.step_rules import Adam, PlainAscent, RMSProp

# Plain gradient ascent from zero weights. The observation is the feature vector, as it stands.
TEXTBOOK: dict[str, Any] = {
    "policy": "LinearPolicy",
    "learning_rate": REQUIRED,
    "gamma": 1.0,
    "normalize": False,
    "optimizer": "sgd",
    "dtype": "float64",
    "std_rate_factor": 1.0,
    "policy_kwargs": {
        "activation_fn": "tanh",
        "layer_norm": False,
        "log_std_init": 0.0,
        "min_std": 0.0,
        "zero_init": True,
    },
}


@dataclass(kw_only=True)
class TextbookConfig(Config):
    optimizer: Fixed[OptimizerName] = "adam"

    def step_rule(self) -> PlainAscent:
        if self.optimizer == "sgd":
            return PlainAscent()
        return Adam(1e-8) if self.optimizer == "adam" else RMSProp(0.999, 1e-8, debiased=True)


def as_in_the_book(cls: type[Result], keywords: dict[str, Any]) -> Result:
    if keywords.get("baseline", True) and "critic_learning_rate" not in keywords:
        raise TypeError(f"{cls.__name__}.textbook needs a critic_learning_rate for its critic")
    # Scaling turns a constant feature into 0, so a scaled model needs a bias of its own.
    policy = policy_name("policy", keywords["policy"])
    linear = policy in ("LinearPolicy", "LogisticPolicy")
    keywords["policy_kwargs"].setdefault("state_dependent_std", isinstance(policy, str))
    keywords["policy_kwargs"].setdefault("bias", keywords["normalize"] or not linear)
    return construct(cls, keywords)
