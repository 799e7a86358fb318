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
    _keep_first_recipe(header, arrays)


def _count_reals(header: Header, arrays: Arrays) -> int:
    space = header.get("action_space", {})
    return arrays["spaces"][space["low"]].size if space.get("type") == "Box" else 0


def _keep_first_recipe(header: Header, arrays: Arrays) -> None:
    """Turn off each mechanism that format 1 did not have, and give it a blank state."""
    header["settings"] |= {
        "robust_observations": False,
        "adaptive_rewards": False,
        "adaptive_actions": False,
        "adaptive_gamma": False,
        "settling_steps": 0,
        "novelty_bonus": 0.0,
    }
    if scaling := arrays.get("scaling"):
        for name in "observations.lowest", "observations.highest":
            scaling[name] = np.zeros_like(scaling["observations.mean"])
        for part in "rewards.kept", "rewards.recent":
            scaling[f"{part}.count"] = np.array(0)
            for name in "rewards", "leaks", "rr", "rl", "ll":
                scaling[f"{part}.{name}"] = np.array(0.0)
        scaling |= {"observations.robust": np.array(False), "rewards.adaptive": np.array(False)}
        scaling |= {"horizon.longest": np.array(0), "horizon.anchored": np.array(False)}
        if reals := _count_reals(header, arrays):
            scaling |= {"actions.shares": np.ones(reals), "actions.count": np.array(0)}
            for name in "shifts", "last_means", "drifts", "paces", "sums", "squares", "drawn":
                scaling[f"actions.{name}"] = np.zeros(reals)
        arrays["optimizer"]["pace"] = np.ones(1)
    if step := arrays.get("step"):
        step |= {"discounted_leaks": np.zeros(1), "spans": np.zeros(1), "bonuses": np.zeros(1)}
        step["elapsed"] = np.zeros(1, np.int64)
    if header["algorithm"] in ("A2C", "PPO"):
        header["settings"]["fading_entropy"] = 0.0
    if header["algorithm"] == "PPO":
        header["settings"]["braking_kl"] = 0.0
    if header["algorithm"] == "AllActionsActorCritic":
        header["settings"]["trace_decay"] = 0.0
        if step:
            critic = (array for name, array in arrays["policy"].items() if "value_net" in name)
            arrays["batch"] = {"z_w": np.zeros(sum(array.size for array in critic))}
    if "ends" in (batch := arrays.get("batch", {})):
        batch["bonuses"] = np.zeros_like(batch["rewards"])
        batch["finals"] = np.zeros_like(batch["ends"])  # Their tails are 0, which is the same.


_MIGRATIONS = [_from_1]
FORMAT_VERSION = 1 + len(_MIGRATIONS)


def migrate(header: Header, arrays: Arrays) -> None:
    for step in _MIGRATIONS[int(header["format_version"]) - 1 :]:
        step(header, arrays)
