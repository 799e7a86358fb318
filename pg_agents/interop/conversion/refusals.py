"""What an SB3 model may not have, if it is to become one of our agents."""

import inspect
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from pg_agents.spaces.trees import leaves_of

_SB3 = "stable_baselines3", "sb3_contrib"
_ACTIVATIONS = "Tanh", "ReLU", "LeakyReLU", "ELU", "GELU", "SiLU"
_MODULES = {
    *("FlattenExtractor", "NatureCNN", "CombinedExtractor", "MlpExtractor"),
    *("Sequential", "ModuleDict", "Flatten", "Linear", "Conv2d", "LSTM"),
    *_ACTIVATIONS,
}
_MODULES |= {"Actor", "ContinuousCritic"}
_ACTING_OR_LEARNING = {"predict", "train", "collect_rollouts"}


def refuse(what: str) -> NoReturn:
    raise ValueError(f"from_sb3 cannot represent {what}")


def refuse_other_values(given: Mapping[str, Any], usual: Mapping[str, Any], owner: str) -> None:
    for name, value in usual.items():
        if given.get(name, value) != value:
            refuse(f"{name}={given[name]!r} in {owner}: only {value!r} is supported")


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def stock_class(instance: Any) -> type | None:
    """The class of SB3 or sb3-contrib that this is, or extends."""
    return next((base for base in type(instance).__mro__ if _package(base) in _SB3), None)


def _overridden(instance: Any) -> set[str]:
    """The methods that a user's subclass has replaced, apart from the constructor."""
    own, stock = type(instance), stock_class(instance)
    methods = (name for name, _ in inspect.getmembers(stock, inspect.isfunction))
    replaced = {name for name in methods if getattr(own, name) is not getattr(stock, name)}
    return replaced - {"__init__"}


def actor_of(policy: Any) -> Any:
    """SAC's policy holds an actor and critics, where the others are one network."""
    return getattr(policy, "actor", policy)


def has_own_extractor(policy: Any) -> bool:
    """Otherwise it is one of SB3's, which our own layers can stand in for."""
    return _package(policy.features_extractor_class) not in _SB3


def refuse_custom_parts(model: Any) -> None:
    policy = model.policy
    if methods := _overridden(model) & _ACTING_OR_LEARNING:
        refuse(f"{type(model).__name__}, which has its own {min(methods)}")
    if methods := _overridden(policy):
        refuse(f"the policy {type(policy).__name__}, which has its own {min(methods)}")
    for place, module in list(policy.named_modules())[1:]:
        kind = type(module)
        if has_own_extractor(policy) and "features_extractor" in place:
            continue
        if kind.__name__ not in _MODULES or _package(kind) not in (*_SB3, "torch"):
            if kind is policy.activation_fn:
                refuse(f"activation_fn={kind.__name__}: only those of torch.nn in {_ACTIVATIONS}")
            refuse(f"the custom layer {kind.__name__}")
        if kind.__name__ in _ACTIVATIONS and repr(module) != repr(kind()):
            refuse(f"the activation {module}: only {kind()} is supported")
    buffer = getattr(model, "rollout_buffer", None) or model.replay_buffer
    for what, part in ("distribution", actor_of(policy).action_dist), ("buffer", buffer):
        if type(part) is not stock_class(part):
            refuse(f"the custom {what} {type(part).__name__}")


def refuse_starts(model: Any) -> None:
    for kind, space in ("observation", model.observation_space), ("action", model.action_space):
        for _, part in leaves_of(space, kind):
            if np.any(getattr(part, "start", 0)):
                refuse(f"the {kind} space {part}: SB3 ignores its start, and our agents do not")
