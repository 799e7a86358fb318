"""The agents of Sutton and Barto's chapter 13, which each have an exact `textbook` form."""

from typing import Any, ClassVar, Self

from pg_agents import checks
from pg_agents.agent import Agent


class TextbookAgent(Agent):
    TEXTBOOK: ClassVar[dict[str, Any]] = {
        "normalize": False,
        "optimizer": "sgd",
        "dtype": "float64",
        "std_rate_factor": 1.0,
    }

    @classmethod
    def textbook(
        cls,
        policy: str = "LinearPolicy",
        env: Any = None,
        *,
        learning_rate: Any,
        gamma: float = 1.0,
        **overrides: Any,
    ) -> Self:
        """Exactly the algorithm box: plain gradient ascent from zero weights, in float64.

        The observation is the feature vector (one-hot if discrete), with no scaling and no added
        bias. An MLP needs random hidden layers with biases; its last layer starts at zero.
        Where there is a critic, `critic_learning_rate` is required. Any keyword overrides these.
        """
        settings = cls.TEXTBOOK | overrides
        if settings.get("baseline", True) and "critic_learning_rate" not in settings:
            raise TypeError(f"{cls.__name__}.textbook needs a critic_learning_rate for its critic")
        settings["policy_kwargs"] = {
            "log_std_init": 0.0,
            "state_dependent_std": True,
            "min_std": 0.0,
            "zero_init": True,
            # Scaling turns a constant feature into 0, so a scaled model needs a bias of its own.
            "bias": checks.policy_name("policy", policy) == "MlpPolicy" or settings["normalize"],
        } | checks.policy_kwargs("policy_kwargs", overrides.get("policy_kwargs"))
        return cls(policy, env, learning_rate=learning_rate, gamma=gamma, **settings)
