"""A model as named arrays: what `get_parameters` returns and what a checkpoint stores.

The weights carry the names that SB3 gives them, so an SB3 model's parameters can be set here.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pg_agents.nn.architecture import Architecture
from pg_agents.policies.gaussian import Gaussian
from pg_agents.rollout.model import Model

Parameters = dict[str, dict[str, np.ndarray]]
Slot = tuple[Callable[[], Any], Callable[[np.ndarray], None]]  # Reads a copy; writes.

_STRIP = 16  # A matrix is transposed this many rows at a time, so that they stay in the cache.


def _in_array(array: np.ndarray) -> Slot:
    return array.copy, functools.partial(np.copyto, array)


def _in_storage(architecture: Architecture, flat: np.ndarray, keys: list[str], place: Any) -> Slot:
    """The public arrays `keys`, which lie one after another at `place` in `flat`."""

    def read() -> np.ndarray:
        values, start = np.empty(place.size, flat.dtype), 0
        for key in keys:
            stop = start + architecture.places[key].size
            _gather(architecture, flat, key, values[start:stop])
            start = stop
        return values.reshape(place.shape)

    return read, functools.partial(flat.__setitem__, place)


def _gather(architecture: Architecture, flat: np.ndarray, key: str, out: Any) -> None:
    """``flat[places[key]]``. Transposing a hidden layer is much quicker than indexing it."""
    place, (layer, _, kind) = architecture.places[key], key.partition(".")
    out = out.reshape(place.shape)
    first_plain = 1 if architecture.inputs.categories else 0  # One-hot inputs are stored apart.
    if kind == "weight" and first_plain <= int(layer) < len(architecture.hidden):
        matrix = architecture.split(flat).matrices[int(layer)][: place.shape[1], : len(place)]
        for row in range(0, len(matrix), _STRIP):
            out[:, row : row + _STRIP] = matrix[row : row + _STRIP].T
    else:
        out[...] = flat.take(place)


def _in_field(struct: Any, name: str) -> Slot:
    return lambda: getattr(struct, name), lambda value: setattr(struct, name, value)


def _slots(model: Model) -> dict[str, dict[str, Slot]]:
    weights, optimizer = {}, {}
    names = ("policy_net", "action_net"), ("value_net", "value_net")
    for (role, network), (body, head) in zip(model.networks.items(), names, strict=False):
        architecture = network.architecture
        for key, place in architecture.places.items():
            if key == "free":
                place = place[0] if isinstance(model.policy, Gaussian) else place
                weights["log_std"] = _in_storage(architecture, network.weights, [key], place)
                continue
            layer, kind = key.split(".")
            hidden = int(layer) < len(architecture.hidden)
            name = f"mlp_extractor.{body}.{2 * int(layer)}" if hidden else head
            weights[f"{name}.{kind}"] = _in_storage(architecture, network.weights, [key], place)
        optimizer[f"{role}.steps"] = _in_field(network.rule, "steps")
        for name in network.rule.moments:
            moment, keys = getattr(network.rule, name), list(architecture.places)
            optimizer[f"{role}.{name}"] = _in_storage(
                architecture, moment, keys, architecture.order
            )
    scaling = {"observations.count": _in_field(model.scaler, "count")}
    for name in "standardised", "mean", "squares", "factor":
        scaling[f"observations.{name}"] = _in_array(getattr(model.scaler, name))
    for name in "enabled", "count", "mean", "squares":
        scaling[f"rewards.{name}"] = _in_field(model.reward_scaler, name)
    return {"policy": weights, "optimizer": optimizer, "scaling": scaling}


def get_parameters(model: Model) -> Parameters:
    return {
        group: {name: np.asarray(read()) for name, (read, _) in slots.items()}
        for group, slots in _slots(model).items()
    }


def checked(name: str, value: Any, like: Any) -> np.ndarray:
    """`value` as an array of the same shape and type as `like`, and finite."""
    like = np.asarray(like)
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            given = np.asarray(value, np.float64 if isinstance(value, list | tuple) else None)
            array = given.astype(like.dtype)
    except (TypeError, ValueError):
        raise ValueError(f"{name} should be numbers, not {value!r:.200}") from None
    if array.shape != like.shape:
        raise ValueError(f"{name} should have shape {like.shape}, not {array.shape}")
    if not np.isfinite(array if array.dtype.kind == "f" else given.astype(np.float64)).all():
        raise ValueError(f"{name} should be finite in {like.dtype}")
    return array


def set_parameters(model: Model, parameters: Mapping[str, Any], exact_match: bool) -> None:
    """Check everything, then write it: a failure changes nothing."""
    slots, writes = _slots(model), []
    # SB3's optimiser state is in torch's own format, and SB3 has no scaling of its own.
    groups = {group: values for group, values in parameters.items() if group != "policy.optimizer"}
    if unknown := groups.keys() - slots.keys():
        raise ValueError(f"unknown groups of parameters {sorted(unknown)}: expected {list(slots)}")
    needed = {"policy", "scaling"} if model.settings["normalize"] else {"policy"}
    if exact_match and (missing := needed - groups.keys()):
        raise ValueError(
            f"the parameters lack {sorted(missing)}. An SB3 model's fit an agent made by like_sb3"
        )
    for group, values in groups.items():
        if exact_match and (odd := values.keys() ^ slots[group].keys()):
            raise ValueError(f"the {group} parameters do not match this agent's: {sorted(odd)}")
        for name in values.keys() & slots[group].keys():
            read, write = slots[group][name]
            value = checked(f"the {group} parameter {name}", values[name], read())
            if name.endswith(("steps", "count", "squares", "mean_square")) and (value < 0).any():
                raise ValueError(f"the {group} parameter {name} should not be negative")
            writes.append((write, value))
    for write, value in writes:
        write(value)
    for network in model.networks.values():
        network.weights_changed()
