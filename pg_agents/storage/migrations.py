"""A function from each format version to the next. Each changes a header and its arrays in place.

A migration never reads today's defaults: it states what the release that wrote the file did.
"""

from typing import Any

import numpy as np

from pg_agents.storage.values import encode

Header = dict[str, Any]
Arrays = dict[str, dict[str, np.ndarray]]


def _from_1(header: Header, arrays: Arrays) -> None:
    """Format 1 held null for an automatic setting, and nothing of a user's subclass."""
    settings, name = header["settings"], header["algorithm"]
    settings |= {"use_masks": False, "n_threads": "auto"}
    settings["policy_kwargs"] |= {
        **dict.fromkeys(["distribution", "conv", "channels"]),
        **dict.fromkeys(["share_features_extractor", "shared_lstm"], False),
        **{"features_dim": 128, "lstm_hidden_size": 64, "n_lstm_layers": 1},
        "enable_critic_lstm": True,
    }
    if scaling := arrays.get("scaling"):
        scaling |= {"observations.limit": np.array(10.0), "observations.epsilon": np.array(1e-12)}
        scaling |= {"rewards.limit": np.array(0.0), "rewards.epsilon": np.array(0.0)}
    if name == "ActorCritic":
        settings |= {"continuing": False, "reward_learning_rate": 1e-3}
    header |= {"n_envs": 1, "attributes": {}, "unsaved": [], "own_update": None}
    header["env_kwargs"] = encode(header["env_kwargs"], {})
    chosen: dict[str, Any] = {}
    if name in ("A2C", "PPO"):
        total, least = (64, 8) if name == "A2C" else (2048, 16)
        settings |= {"shared_steps": total, "min_n_steps": least}
        chosen["n_steps"] = total
    if name == "PPO":
        reals = _count_reals(header, arrays)
        settings["sequence_length"] = None
        chosen["batch_size"] = 32 if reals == 1 else 64 if reals < 4 else 128
        chosen["gae_lambda"] = 0.94 if reals else 0.98
        chosen["noise_correlation"] = 0.9 * (reals == 1)
    header["automatic"] = [key for key in chosen if settings.get(key, 0) is None]
    settings |= {key: chosen[key] for key in header["automatic"]}
    settings["settling_steps"] = 0
    if name == "AllActionsActorCritic":
        settings["trace_decay"] = 0.0
        if "step" in arrays:
            critic = (array for name, array in arrays["policy"].items() if "value_net" in name)
            arrays["batch"] = {"z_w": np.zeros(sum(array.size for array in critic))}
    if "ends" in (batch := arrays.get("batch", {})):
        batch["finals"] = np.zeros_like(batch["ends"])  # Their tails are 0, which is the same.


def _count_reals(header: Header, arrays: Arrays) -> int:
    space = header.get("action_space", {})
    return arrays["spaces"][space["low"]].size if space.get("type") == "Box" else 0


def _from_2(header: Header, arrays: Arrays) -> None:
    """Format 2 had mechanisms that are gone. What they had done to the agent stays."""
    settings, schedules = header["settings"], arrays.setdefault("schedules", {})
    settings["policy_kwargs"]["layer_norm"], settings["frozen"] = False, []
    if settings["policy_kwargs"]["conv"] and "Cnn" not in settings["policy"]:
        settings["policy_kwargs"]["wide_images"] = True
    gone = "robust_observations adaptive_rewards adaptive_actions adaptive_gamma novelty_bonus"
    for name in *gone.split(), "braking_kl":
        settings.pop(name, None)
    for name in ("learning_rate", "critic_learning_rate") if settings["settling_steps"] else ():
        if name in header["automatic"] and name in schedules:  # A default was saved as a line.
            settings[name] = float(schedules.pop(name)[-1])
        elif settings.get(name) is not None:  # A number stayed constant.
            schedules[name] = np.full(2, settings.pop(name), np.float64)
    off = [name for name in ("settling_steps", "fading_entropy") if not settings.get(name)]
    header["automatic"] = [name for name in header["automatic"] if name not in off]
    settings |= {"rare_advantage": None} if "clip_range_vf" in {*settings, *schedules} else {}
    arrays.pop("novelty", None)
    if scaling := arrays.get("scaling"):
        count = int(scaling["observations.count"])
        header["age"] = count if count < 2**53 else header["num_timesteps"]
        arrays["optimizer"].pop("pace", None)
        arrays["scaling"] = _scaling_from_2(scaling, header)
    if step := arrays.get("step"):
        owners = dict.fromkeys(["discounted_sums", "discounted_leaks", "spans"], "rewards")
        owners |= {"noise": "policy", "noise_age": "policy"} if _count_reals(header, arrays) else {}
        step |= {f"{owners[name]}.{name}": step[name] for name in owners.keys() & step.keys()}


def _scaling_from_2(old: dict[str, Any], header: Header) -> dict[str, Any]:
    same = (
        *(f"observations.{name}" for name in ("count", "standardised", "mean", "factor", "limit")),
        *("observations.epsilon", "rewards.enabled", "rewards.limit", "rewards.epsilon"),
        *("rewards.kept.", "rewards.recent."),
        *(("actions.shares", "actions.shifts") if header["action_space"]["type"] == "Box" else ()),
    )
    new = {name: array for name, array in old.items() if name.startswith(same)}
    new["observations.variance"] = old["observations.squares"] / max(old["observations.count"], 1)
    new["observations.centre"], new["observations.clips"] = old["observations.mean"], True
    if header["settings"]["normalize"]:
        new["observations.epsilon"] = 0.0
    if "rewards.average" in old:
        new["continuing.reward"] = old["rewards.average"][0]
    count, mean = float(old["rewards.count"]), old["rewards.mean"]
    if count and not old.get("rewards.adaptive"):  # Then these gave the unit, and no offset.
        variance = old["rewards.squares"] / count
        if not old["rewards.limit"]:
            mean, variance = 0.0, variance + mean**2 / count + 0.01 * mean**2
        sums = {"leaks": 1, "ll": 1, "rewards": mean, "rl": mean, "rr": variance + mean**2}
        new |= {f"rewards.kept.{name}": count * value for name, value in sums.items()}
        new["rewards.kept.count"] = old["rewards.count"]
    return new


_MIGRATIONS = [_from_1, _from_2]
FORMAT_VERSION = 1 + len(_MIGRATIONS)


def migrate(header: Header, arrays: Arrays) -> None:
    for step in _MIGRATIONS[int(header["format_version"]) - 1 :]:
        step(header, arrays)
