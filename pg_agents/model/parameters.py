"""A model as named arrays: what `get_parameters` returns and what a checkpoint stores.

The weights carry the names that SB3 gives them, so an SB3 model's parameters can be set here.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.model.model import Model
from pg_agents.nn.layer import Named

_SB3_NAMES = {
    "policy": {"role": "actor", "body": "policy_net", "head": "action_net", "side": "pi_"},
    "critic": {"role": "critic", "body": "value_net", "head": "value_net", "side": "vf_"},
}
_NOT_NEGATIVE = (
    "steps",
    "pace",
    "count",
    "counts",
    "shares",
    "squares",
    "mean_square",
    "limit",
    "epsilon",
)


class Parameters(dict[str, Named]):
    """Groups of arrays.

    Attributes:
        meaning: What changes the effect of weights, and is not given away by their shapes.
    """

    meaning: Mapping[str, Any] = {}


def _meaning(model: Model) -> dict[str, Any]:
    return {
        "normalize": model.config.normalize,
        "distribution": model.kind.__name__,
        "activation_fn": model.options["activation_fn"],
        "keys": [leaf.path for leaf in model.observations.leaves],
    }


def named_weights(model: Model, role: str, flat: np.ndarray) -> Named:
    """Views of `flat`, which is in public order."""
    network, names = model.optimisers[role].network, _SB3_NAMES[role]
    side = "" if model.options["share_features_extractor"] else names["side"]
    *layers, rest = network.split(flat)
    named = {
        layer.name.format(**names, extractor=f"{side}features_extractor") + kind: array
        for layer, arrays in zip(network.layers, layers, strict=True)
        for kind, array in arrays.items()
    }
    return named | ({"log_std": rest["free"]} if rest["free"].size else {})


def _fields(model: Model) -> dict[str, dict[str, tuple[Any, str]]]:
    """The owner and the attribute of each value that is not laid out like weights."""
    scalers: dict[str, tuple[Any, str]] = {
        "observations": (
            model.scaler,
            "robust count standardised mean squares factor limit epsilon lowest highest",
        ),
        "rewards": (model.reward_scaler, "enabled adaptive count mean squares limit epsilon"),
        "horizon": (model.horizon, "longest anchored"),
        "rewards.kept": (model.reward_scaler.kept, "count rewards leaks rr rl ll"),
        "rewards.recent": (model.reward_scaler.recent, "count rewards leaks rr rl ll"),
    }
    if model.actions.reals:
        scalers["actions"] = (
            model.zoom,
            "shares shifts last_means drifts paces count sums squares drawn",
        )
    novelty = ("counts", "count", "mean") if model.novelty.counts.size else ()
    return {
        "novelty": {name: (model.novelty, name) for name in novelty},
        "optimizer": {
            f"{role}.steps": (one.rule, "steps") for role, one in model.optimisers.items()
        }
        | {"pace": (model, "pace")},
        "scaling": {
            f"{kind}.{name}": (scaler, name)
            for kind, (scaler, names) in scalers.items()
            for name in names.split()
        }
        | ({"rewards.average": (model, "average_reward")} if model.average_reward.size else {}),
    }


def _read(model: Model) -> tuple[Parameters, dict[str, np.ndarray]]:
    """The parameters, and each network's flat weights, of which those in "policy" are views."""
    result, flats = Parameters(policy={}), {}
    for group, fields in _fields(model).items():
        result[group] = {name: np.array(getattr(*field)) for name, field in fields.items()}
    for role, optimiser in model.optimisers.items():
        network, rule = optimiser.network, optimiser.rule
        flats[role] = network.read()
        result["policy"] |= named_weights(model, role, flats[role])
        for name in rule.moments:
            result["optimizer"][f"{role}.{name}"] = network.read(getattr(rule, name))
    result.meaning = _meaning(model)
    return result, flats


def get_parameters(model: Model) -> Parameters:
    return _read(model)[0]


def set_parameters(model: Model, given: Mapping[str, Any], exact_match: bool) -> None:
    """Check everything, then write it: a failure changes nothing."""
    new, flats = _read(model)
    _check_meaning(getattr(given, "meaning", {}), {**model.options, **new.meaning}, exact_match)
    if unknown := given.keys() - new.keys():
        raise ValueError(f"unknown groups of parameters {sorted(unknown)}: expected {list(new)}")
    needed = {"policy", "scaling"} if model.config.normalize else {"policy"}
    if exact_match and (missing := needed - given.keys()):
        raise ValueError(
            f"the parameters lack {sorted(missing)}. An SB3 model's fit an agent made by like_sb3"
        )
    for group, values in given.items():
        # An agent acts the same with or without the counts of its novelty.
        if exact_match and group != "novelty" and (odd := values.keys() ^ new[group].keys()):
            raise ValueError(f"the {group} parameters do not match this agent's: {sorted(odd)}")
        for name in values.keys() & new[group].keys():
            array = new[group][name]
            array[...] = checks.array_like(f"the {group} parameter {name}", values[name], array)
            if name.endswith(_NOT_NEGATIVE) and (array < 0).any():
                raise ValueError(f"the {group} parameter {name} should not be negative")
    for role, optimiser in model.optimisers.items():
        optimiser.write(flats[role])
        for name in optimiser.rule.moments:
            moment = getattr(optimiser.rule, name)
            optimiser.network.write(new["optimizer"][f"{role}.{name}"], moment)
    for group, fields in _fields(model).items():
        for name, (owner, attribute) in fields.items():
            if isinstance(old := getattr(owner, attribute), np.ndarray):
                old[...] = new[group][name]
            else:
                setattr(owner, attribute, new[group][name])
    for k in np.flatnonzero(model.zoom.widest > 1.0).tolist():
        model.zoom.place(k)


def _check_meaning(given: Mapping[str, Any], own: Mapping[str, Any], exact_match: bool) -> None:
    for key, value in given.items():
        if key == "keys":
            if value != own[key] and set(value) == set(own[key]):
                raise ValueError(
                    f"the parameters read the observation's keys in the order {value}, and the "
                    f"agent reads them in the order {own[key]}"
                )
        elif exact_match and value != own.get(key, False):
            raise ValueError(
                f"the parameters are for {key}={value!r}, and the agent has {own.get(key, False)!r}"
            )
