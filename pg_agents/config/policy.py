"""The checks of `policy` and `policy_kwargs`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pg_agents.checks import Check, flag, number, one_of, optional, refuse_unknown, whole
from pg_agents.distributions.catalogue import DISTRIBUTIONS
from pg_agents.extras import require
from pg_agents.layers import MAX_LAYERS, check_list
from pg_agents.nn.activations import ACTIVATIONS

POLICIES = (
    *("MlpPolicy", "CnnPolicy", "MlpLstmPolicy", "CnnLstmPolicy"),
    *("LinearPolicy", "LogisticPolicy", "SetPolicy", "SequencePolicy"),
)
POLICY_NAMES = (*POLICIES, "MultiInputPolicy", "MultiInputLstmPolicy")
_SB3_NAMES = {"MultiInputPolicy": "MlpPolicy", "MultiInputLstmPolicy": "MlpLstmPolicy"}
for _family, _memory in ("", ""), ("Maskable", ""), ("Recurrent", "Lstm"):
    _SB3_NAMES[f"{_family}ActorCriticPolicy"] = f"Mlp{_memory}Policy"
    _SB3_NAMES[f"{_family}MultiInputActorCriticPolicy"] = f"Mlp{_memory}Policy"
    _SB3_NAMES[f"{_family}ActorCriticCnnPolicy"] = f"Cnn{_memory}Policy"
_SB3_NAMES["SACPolicy"] = "MlpPolicy"


def spelling(policy: Any) -> Any:
    """SB3's and sb3-contrib's classes stand for their names."""
    theirs = isinstance(policy, type) and policy.__module__.startswith(("stable_base", "sb3_"))
    return policy.__name__ if theirs else policy


def _has_base(value: Any, package: str, name: str) -> bool:
    bases = getattr(value, "__mro__", ())
    return any(base.__name__ == name and base.__module__.startswith(package) for base in bases)


def _module_class(name: str, value: Any) -> type:
    if not _has_base(value, "torch.", "Module"):
        raise ValueError(f"{name} should be a subclass of torch.nn.Module, not {value!r:.100}")
    return value


def policy_name(name: str, value: Any) -> str | type:
    value = spelling(value)
    if _has_base(value, "torch.", "Module") and not _has_base(value, "stable_base", "BaseModel"):
        return value
    if isinstance(value, str) and (value in POLICIES or value in _SB3_NAMES):
        return _SB3_NAMES.get(value, str(value))
    an_env = hasattr(value, "step") or "-v" in str(value)
    hint = ". An env goes second, or in env=" if an_env else ""
    if _has_base(type(value), "torch.", "Module"):
        hint = ". Pass the module's class, and its arguments in module_kwargs"
    choices = ", ".join(map(repr, POLICY_NAMES))
    raise ValueError(
        f"{name} should be a torch module's class or one of {choices}, not {value!r:.100}{hint}"
    )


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
    parts = {"vf" if key == "qf" else key: one for key, one in parts.items()}  # SAC's word.
    refuse_unknown(parts, ("pi", "vf"), name)
    parts = {k: one.tolist() if isinstance(one, np.ndarray) else one for k, one in parts.items()}
    if any(not isinstance(one, list | tuple) or len(one) > MAX_LAYERS for one in parts.values()):
        raise ValueError(
            f"{name} should be a list of up to {MAX_LAYERS} layer sizes, "
            f"or dict(pi=[...], vf=[...]), not {value!r:.200}"
        )
    return {k: [whole(1)(f"a size in {name}", n) for n in parts.get(k, [])] for k in ("pi", "vf")}


def _encoder(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: check_list(f"{name}[{key!r}]", one) for key, one in value.items()}
    return check_list(name, value)


def _keywords(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{name} should be a dict, not {value!r:.200}")
    return dict(value)


def device(name: str, value: Any) -> str:
    if (text := str(value).lower()) in ("auto", "cpu"):
        return text
    torch = require("torch", "torch")
    try:
        torch.zeros(1, device=value).cpu()
    except Exception as error:  # Each kind of device fails in its own way.
        raise ValueError(f"{name}={value!r} cannot be used here: {error!s:.200}") from None
    return str(torch.device(value))


_OPTIONAL: dict[str, Check] = {
    "encoder": _encoder,
    "module_kwargs": _keywords,
    "features_extractor_class": _module_class,
    "features_extractor_kwargs": _keywords,
    "n_critics": whole(1, 100),
}
_POLICY_KWARGS: dict[str, Check] = _OPTIONAL | {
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
    given = _keywords(name, {} if value is None else value)
    for key in "net_arch", *_OPTIONAL:
        if given.get(key) is None:  # SB3's way to ask for the default.
            given.pop(key, None)
    if given.get("use_sde") is False:  # SB3's SAC leaves this in the dict that it was given.
        del given["use_sde"]
    is_ours = "features_extractor_class" not in given
    sizes = dict(given.pop("features_extractor_kwargs", {}) if is_ours else {})
    if "normalized_image" in sizes:
        given["normalized_image"] = sizes.pop("normalized_image")
    refuse_unknown(sizes, ("features_dim", "cnn_output_dim"), "features_extractor_kwargs")
    given |= {"features_dim": max(sizes.values())} if sizes else {}
    refuse_unknown(given, _POLICY_KWARGS, name)
    return {key: _POLICY_KWARGS[key](key, item) for key, item in given.items()}
