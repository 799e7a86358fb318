"""A model as named arrays: what `get_parameters` returns and what a checkpoint stores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.jit.part import State
from pg_agents.model.model import TARGET, Model
from pg_agents.nn.layer import Named
from pg_agents.nn.network import Network

GROUPS = "policy", "optimizer", "scaling"


class Parameters(dict[str, Named]):
    """The `GROUPS` of arrays. Weights have SB3's names, so an SB3 model's can be set here.

    Attributes:
        meaning: What changes the effect of weights, and is not given away by their shapes.
    """

    meaning: Mapping[str, Any] = {}


def _meaning(model: Model) -> dict[str, Any]:
    return {
        "normalize": model.config.normalize,
        "distribution": model.kind.__name__,
        "activation_fn": model.options["activation_fn"],
        "layer_norm": model.options["layer_norm"],
        "keys": [leaf.path for leaf in model.observations.leaves],
    }


def named_weights(network: Network, flat: np.ndarray) -> Named:
    """Views of `flat`, which is in public order."""
    *layers, rest = network.split(flat)
    named = {
        layer.name + kind: array
        for layer, arrays in zip(network.layers, layers, strict=True)
        for kind, array in arrays.items()
    }
    return named | ({"log_std": rest["free"]} if rest["free"].size else {})


def _states(model: Model) -> dict[str, State]:
    """By group, what is not laid out like weights."""
    rules = {name: optimiser.rule for name, optimiser in model.optimisers.items()}
    return {"optimizer": State(rules), "scaling": State(model.parts)}


def _read(model: Model) -> tuple[Parameters, dict[str, np.ndarray]]:
    """The parameters, and each network's flat weights, of which those in "policy" are views."""
    result, flats = Parameters(policy={}), {}
    result |= {group: state.read() for group, state in _states(model).items()}
    for role, optimiser in model.optimisers.items():
        network, rule = optimiser.network, optimiser.rule
        flats[role] = network.read()
        result["policy"] |= named_weights(network, flats[role])
        for layer in network.layers:
            result["policy"] |= layer.buffers()
        for name in rule.moments:
            result["optimizer"][f"{role}.{name}"] = network.read(getattr(rule, name))
    result.meaning = _meaning(model)
    return result, flats


def get_parameters(model: Model) -> Parameters:
    return _read(model)[0]


def set_parameters(model: Model, given: Mapping[str, Any], exact_match: bool) -> None:
    """Check everything, then write it: a failure changes nothing."""
    (new, flats), states = _read(model), _states(model)
    _check_meaning(getattr(given, "meaning", {}), {**model.options, **new.meaning}, exact_match)
    if unknown := given.keys() - new.keys():
        raise ValueError(f"unknown groups of parameters {sorted(unknown)}: expected {list(new)}")
    needed = {"policy", "scaling"} if model.config.normalize else {"policy"}
    if exact_match and (missing := needed - given.keys()):
        raise ValueError(
            f"the parameters lack {sorted(missing)}. An SB3 model's fit an agent made by like_sb3"
        )
    for group, values in given.items():
        # A part that they do not mention stays as it is.
        odd = (
            values.keys() - new[group].keys()
            if group == "scaling"
            else values.keys() ^ new[group].keys()
        )
        if exact_match and odd:
            raise ValueError(f"the {group} parameters do not match this agent's: {sorted(odd)}")
        for name in values.keys() & new[group].keys():
            array = new[group][name]
            array[...] = checks.array_like(f"the {group} parameter {name}", values[name], array)
            if name.endswith(".mean_square") and (array < 0).any():
                raise ValueError(f"the {group} parameter {name} should not be negative")
    fields = {name: one.checked(new[name], f"the {name} parameter") for name, one in states.items()}
    for role, optimiser in model.optimisers.items():
        optimiser.write(flats[role])
        for layer in optimiser.network.layers:
            layer.take_buffers(new["policy"])
        for name in optimiser.rule.moments:
            moment = getattr(optimiser.rule, name)
            optimiser.network.write(new["optimizer"][f"{role}.{name}"], moment)
    for group, state in states.items():
        state.write(fields[group])


def freeze(model: Model, starts: Any) -> None:
    """Have learning leave alone the weights whose names start with one of these, and no others."""
    learning = [one for name, one in model.optimisers.items() if not name.endswith(TARGET)]
    flags = {one: np.zeros(one.network.size) for one in learning}
    layers = [layer for one in learning for layer in one.network.layers]
    named = [pair for one in flags for pair in named_weights(one.network, flags[one]).items()]
    named += [pair for layer in layers for pair in layer.buffers().items()]
    for start in starts:
        if not (arrays := [array for name, array in named if name.startswith(start)]):
            names = ", ".join(name for name, _ in named)
            raise ValueError(f"frozen has {start!r}, and no name starts with that: {names:.2000}")
        for array in arrays:
            array[...] = 1
    for optimiser, values in flags.items():
        optimiser.freeze(values)
    for layer in layers:
        layer.freeze_buffers(tuple(starts))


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
