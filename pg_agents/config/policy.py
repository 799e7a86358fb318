"""The checks of `policy` and `policy_kwargs`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pg_agents.checks import Check, flag, number, one_of, optional, refuse_unknown, whole
from pg_agents.distributions.catalogue import DISTRIBUTIONS
from pg_agents.nn.activations import ACTIVATIONS

MAX_LAYERS = 100
POLICIES = (
    *("MlpPolicy", "CnnPolicy", "MlpLstmPolicy", "CnnLstmPolicy"),
    *("LinearPolicy", "LogisticPolicy"),
)
POLICY_NAMES = (*POLICIES, "MultiInputPolicy", "MultiInputLstmPolicy")
_SB3_NAMES = {"MultiInputPolicy": "MlpPolicy", "MultiInputLstmPolicy": "MlpLstmPolicy"}
for _family, _memory in ("", ""), ("Maskable", ""), ("Recurrent", "Lstm"):
    _SB3_NAMES[f"{_family}ActorCriticPolicy"] = f"Mlp{_memory}Policy"
    _SB3_NAMES[f"{_family}MultiInputActorCriticPolicy"] = f"Mlp{_memory}Policy"
    _SB3_NAMES[f"{_family}ActorCriticCnnPolicy"] = f"Cnn{_memory}Policy"


def spelling(policy: Any) -> Any:
    """SB3's and sb3-contrib's classes stand for their names."""
    theirs = isinstance(policy, type) and policy.__module__.startswith(("stable_base", "sb3_"))
    return policy.__name__ if theirs else policy


def policy_name(name: str, value: Any) -> str:
    value = spelling(value)
    if isinstance(value, str) and (value in POLICIES or value in _SB3_NAMES):
        return _SB3_NAMES.get(value, str(value))
    an_env = hasattr(value, "step") or "-v" in str(value)
    hint = ". An env goes second, or in env=" if an_env else ""
    choices = ", ".join(map(repr, POLICY_NAMES))
    raise ValueError(f"{name} should be one of {choices}, not {value!r:.100}{hint}")


def _convolutions(name: str, value: Any) -> list[list[int]]:
    layers = value if isinstance(value, list | tuple) and 0 < len(value) <= MAX_LAYERS else [()]
    if not all(isinstance(layer, list | tuple) and len(layer) == 3 for layer in layers):
        raise ValueError(
            f"{name} should be a list of (channels, kernel, stride), not {value!r:.200}"
        )
    return [[whole(1)(f"a size in {name}", size) for size in layer] for layer in layers]


def _net_arch(name: str, value: Any) -> dict[str, list[int]]:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Mapping):
        value = value[0]  # A spelling that SB3 still takes.
    parts = value if isinstance(value, Mapping) else {"pi": value, "vf": value}
    refuse_unknown(parts, ("pi", "vf"), name)
    parts = {k: one.tolist() if isinstance(one, np.ndarray) else one for k, one in parts.items()}
    if any(not isinstance(one, list | tuple) or len(one) > MAX_LAYERS for one in parts.values()):
        raise ValueError(
            f"{name} should be a list of up to {MAX_LAYERS} layer sizes, "
            f"or dict(pi=[...], vf=[...]), not {value!r:.200}"
        )
    return {k: [whole(1)(f"a size in {name}", n) for n in parts.get(k, [])] for k in ("pi", "vf")}


_POLICY_KWARGS: dict[str, Check] = {
    "net_arch": _net_arch,
    "distribution": optional(one_of(*DISTRIBUTIONS)),
    "activation_fn": one_of(*ACTIVATIONS),
    "layer_norm": flag,
    "log_std_init": number(-20, 20),
    "ortho_init": flag,
    "state_dependent_std": flag,
    "min_std": number(0),
    "bias": flag,
    "zero_init": flag,
    "normalize_images": flag,
    "normalized_image": flag,
    "wide_images": flag,
    "sparse_updates": flag,
    "conv": optional(_convolutions),
    "channels": optional(one_of("first", "last")),
    "features_dim": whole(1),
    "share_features_extractor": flag,
    "lstm_hidden_size": whole(1),
    "n_lstm_layers": whole(1, MAX_LAYERS),
    "shared_lstm": flag,
    "enable_critic_lstm": flag,
}


def policy_kwargs(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise ValueError(f"{name} should be a dict, not {value!r}")
    given = dict(value or {})
    if given.get("net_arch") is None:  # SB3's way to ask for the default.
        given.pop("net_arch", None)
    sizes = dict(given.pop("features_extractor_kwargs", None) or {})
    if "normalized_image" in sizes:
        given["normalized_image"] = sizes.pop("normalized_image")
    refuse_unknown(sizes, ("features_dim", "cnn_output_dim"), "features_extractor_kwargs")
    given |= {"features_dim": max(sizes.values())} if sizes else {}
    refuse_unknown(given, _POLICY_KWARGS, name)
    return {key: _POLICY_KWARGS[key](key, item) for key, item in given.items()}
