"""The checks of `policy` and `policy_kwargs`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pg_agents.checks import Check, flag, number, one_of, optional, refuse_unknown, whole
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.policies.catalogue import DISTRIBUTIONS

MAX_LAYERS = 100
_SB3_NAMES = "MultiInputPolicy", "ActorCriticPolicy", "MultiInputActorCriticPolicy"


def policy_name(name: str, value: Any) -> str:
    if isinstance(value, type) and value.__module__.startswith("stable_baselines3."):
        value = value.__name__
    if value in _SB3_NAMES:
        return "MlpPolicy"
    if isinstance(value, str) and value in ("MlpPolicy", "LinearPolicy", "LogisticPolicy"):
        return str(value)
    hint = ""
    if "Cnn" in str(value):
        hint = ". 'MlpPolicy' flattens small images; for convolutions, use Stable-Baselines3"
    elif hasattr(value, "step") or "-v" in str(value):
        hint = ". An env goes second, or in env="
    raise ValueError(
        f"{name} should be 'MlpPolicy', 'MultiInputPolicy', 'LinearPolicy' or 'LogisticPolicy', "
        f"not {value!r:.100}{hint}"
    )


def _net_arch(name: str, value: Any) -> dict[str, list[int]]:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Mapping):
        value = value[0]  # A spelling that SB3 still takes.
    parts = value if isinstance(value, Mapping) else {"pi": value, "vf": value}
    refuse_unknown(parts, ("pi", "vf"), name)
    parts = {
        key: one.tolist() if isinstance(one, np.ndarray) else one for key, one in parts.items()
    }
    if any(not isinstance(one, list | tuple) or len(one) > MAX_LAYERS for one in parts.values()):
        raise ValueError(
            f"{name} should be a list of up to {MAX_LAYERS} layer sizes, "
            f"or dict(pi=[...], vf=[...]), not {value!r:.200}"
        )
    return {
        key: [whole(1)(f"a size in {name}", size) for size in parts.get(key, [])]
        for key in ("pi", "vf")
    }


_POLICY_KWARGS: dict[str, Check] = {
    "net_arch": _net_arch,
    "distribution": optional(one_of(*DISTRIBUTIONS)),
    "activation_fn": one_of(*ACTIVATIONS),
    "log_std_init": number(-20, 20),
    "ortho_init": flag,
    "state_dependent_std": flag,
    "min_std": number(0),
    "bias": flag,
    "zero_init": flag,
    "normalize_images": flag,
    "sparse_updates": flag,
}


def policy_kwargs(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise ValueError(f"{name} should be a dict, not {value!r}")
    given = dict(value or {})
    if given.get("net_arch") is None:  # SB3's way to ask for the default.
        given.pop("net_arch", None)
    refuse_unknown(given, _POLICY_KWARGS, name)
    return {key: _POLICY_KWARGS[key](key, item) for key, item in given.items()}
