"""An SB3 model's settings, as keywords for `like_sb3`."""

import inspect
from typing import Any

from pg_agents.config.base import Config
from pg_agents.interop.conversion.refusals import (
    actor_of,
    has_own_extractor,
    refuse,
    refuse_other_values,
    stock_class,
)
from pg_agents.interop.sb3 import NATURE_CNN, SB3_ADAM_EPS
from pg_agents.spaces.trees import Path

_READ_ELSEWHERE = {
    *("policy", "policy_kwargs", "device"),
    *("replay_buffer_class", "replay_buffer_kwargs"),
    *("use_rms_prop", "rms_prop_eps", "stats_window_size"),
}
_PLAIN_STEPS = {"weight_decay": 0, "maximize": False}
_ADAM = _PLAIN_STEPS | {"betas": (0.9, 0.999), "amsgrad": False}
_RMSPROP = _PLAIN_STEPS | {"alpha": 0.99, "momentum": 0, "centered": False}
_SDE = {"full_std": True, "use_expln": False, "squash_output": False}


def settings_of(model: Any, config: type[Config], transposed: set[Path]) -> dict[str, Any]:
    """`transposed` names the images whose channels SB3 moved to the front."""
    known = config.settings().keys()
    shared = known & inspect.signature(stock_class(model) or type(model)).parameters.keys()
    settings = {name: getattr(model, name) for name in shared - _READ_ELSEWHERE}
    settings["stats_window_size"] = model._stats_window_size
    for name in shared & {"clip_range", "clip_range_vf"}:
        settings[name] = _unwrapped(settings[name])
    rate = model.learning_rate  # SB3 follows `lr_schedule`, even where the two disagree.
    if callable(rate) or not model.lr_schedule(1.0) == model.lr_schedule(0.0) == rate:
        settings["learning_rate"] = _unwrapped(model.lr_schedule)
    if "train_freq" in settings:
        settings["train_freq"] = model.train_freq.frequency, model.train_freq.unit.value
    options = _network_options(model.policy) | _image_options(model.policy, transposed)
    settings |= _optimiser_settings(model, known)
    return settings | {"policy": _policy_name(model.policy), "policy_kwargs": options}


def _unwrapped(schedule: Any) -> Any:
    """The number in a schedule that SB3 made from one, since numbers are faster. Else itself."""
    schedule = getattr(schedule, "value_schedule", schedule)
    return schedule.val if type(schedule).__name__ == "ConstantSchedule" else schedule


def _optimiser_settings(model: Any, known: Any) -> dict[str, Any]:
    optimiser = actor_of(model.policy).optimizer
    kind, (group, *others) = type(optimiser), optimiser.param_groups
    name = kind.__name__ if kind.__module__.startswith("torch.") else None
    if others:
        refuse("an optimiser with several groups of parameters")
    if name == "RMSprop" and "use_rms_prop" in known:
        refuse_other_values(group, _RMSPROP, name)
        return {"use_rms_prop": True, "rms_prop_eps": group["eps"]}
    if name != "Adam":
        refuse(f"the optimiser {kind.__name__} in {type(model).__name__}")
    if "adam_eps" in known:
        refuse_other_values(group, _ADAM, name)
        return {"adam_eps": group["eps"]}
    refuse_other_values(group, _ADAM | {"eps": 1e-8 if "tau" in known else SB3_ADAM_EPS}, name)
    return {"use_rms_prop": False} if "use_rms_prop" in known else {}


def convolved(policy: Any) -> dict[Path, Any]:
    """The `NatureCNN` of each part of the observation that has one."""
    extractor = actor_of(policy).features_extractor
    parts = {(key,): one for key, one in getattr(extractor, "extractors", {}).items()}
    return {path: one for path, one in (parts or {(): extractor}).items() if hasattr(one, "cnn")}


def _policy_name(policy: Any) -> str:
    """Within a Dict, "MlpPolicy" with `conv` convolves the parts that SB3 does."""
    cnn = () in convolved(policy) and not has_own_extractor(policy)
    return ("Cnn" if cnn else "Mlp") + "Lstm" * hasattr(policy, "lstm_actor") + "Policy"


def _image_options(policy: Any, transposed: set[Path]) -> dict[str, Any]:
    options = {
        "normalize_images": policy.normalize_images,
        "share_features_extractor": policy.share_features_extractor,
    }
    if has_own_extractor(policy):
        names = "features_extractor_class", "features_extractor_kwargs"
        return options | {name: getattr(policy, name) for name in names}
    if (first := next(iter(convolved(policy).values()), None)) is None:
        return options
    channels = {"last" if path in transposed else "first" for path in convolved(policy)}
    return options | {
        "conv": NATURE_CNN,
        "features_dim": first.features_dim,
        "channels": channels.pop() if len(channels) == 1 else None,  # Then each shape must tell.
        "normalized_image": policy.features_extractor_kwargs.get("normalized_image", False),
    }


def _network_options(policy: Any) -> dict[str, Any]:
    refuse_other_values(getattr(policy, "dist_kwargs", None) or {}, _SDE, "gSDE")
    if hasattr(policy, "actor"):
        sizes = {"pi": policy.actor.net_arch, "vf": policy.critic_kwargs["net_arch"]}
        return {
            "net_arch": sizes,
            "activation_fn": policy.activation_fn,
            "n_critics": policy.critic.n_critics,
        }
    bodies = {"pi": policy.mlp_extractor.policy_net, "vf": policy.mlp_extractor.value_net}
    sizes = {role: [layer.out_features for layer in body[::2]] for role, body in bodies.items()}
    options = {
        "net_arch": sizes,
        "activation_fn": policy.activation_fn if any(sizes.values()) else "tanh",
        "ortho_init": policy.ortho_init,
        "log_std_init": getattr(policy, "log_std_init", 0.0),
    }
    if (lstm := getattr(policy, "lstm_actor", None)) is None:
        return options
    if policy.lstm_kwargs:
        refuse(f"lstm_kwargs={policy.lstm_kwargs}")
    return options | {
        "lstm_hidden_size": lstm.hidden_size,
        "n_lstm_layers": lstm.num_layers,
        "shared_lstm": policy.shared_lstm,
        "enable_critic_lstm": policy.enable_critic_lstm,
    }
