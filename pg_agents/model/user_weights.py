"""Weights in users' hands. Whatever they set keeps its meaning, and no write is lost unnoticed."""

import copy
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.jit.part import State
from pg_agents.model import parameters
from pg_agents.model.model import Model
from pg_agents.nn.layer import Named
from pg_agents.nn.optimiser import Optimiser


class ReadOnlyCopy(np.ndarray):
    """``agent.theta``. Operators such as ``+=`` give a new array, which is then assigned.

    Attributes:
        scaling: That of its agent when it was read: empty without `normalize`. A slice has None.
    """

    scaling: Named | None = None

    __iadd__, __isub__ = np.ndarray.__add__, np.ndarray.__sub__  # type: ignore[assignment]
    __imul__, __itruediv__ = np.ndarray.__mul__, np.ndarray.__truediv__  # type: ignore[assignment]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def copy(self, order: Any = "C") -> Any:
        return np.array(self, order=order)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "this is a copy of the agent's weights, so a write would be lost. Take "
                "theta = agent.theta.copy(), change that, and assign agent.theta = theta"
            )
        super().__setitem__(key, value)


def read_flat(model: Model, optimiser: Optimiser) -> np.ndarray:
    weights = optimiser.network.read()
    weights.flags.writeable = False
    result = weights.view(ReadOnlyCopy)
    result.scaling = State(model.parts).read() if model.config.normalize else {}
    return result


def write_flat(model: Model, optimiser: Optimiser, name: str, values: Any) -> None:
    """Weights as they were read bring their scaling. Any others hold this agent's still."""
    old = optimiser.network.read()
    new = checks.array_like(name, values, old)
    theirs = values.scaling if isinstance(values, ReadOnlyCopy) else None
    is_scaled = model.config.normalize and model.scaler.count > 0
    if (theirs and not model.config.normalize) or (theirs == {} and is_scaled):
        raise ValueError(
            f"this {name} is from an agent with normalize={bool(theirs)}, and would mean something "
            f"else here. To take the numbers as they are, assign a .copy() of it"
        )
    if theirs:
        # A critic's weights must not change what the policy sees, once it has a scaling.
        rewards = {key: one for key, one in theirs.items() if key.startswith("rewards.")}
        if optimiser is model.theta:
            theirs = {key: one for key, one in theirs.items() if key not in rewards}
        elif is_scaled or model.scaler.held:
            theirs = rewards
        scaling = State(model.parts)
        scaling.write(scaling.checked(theirs, f"the scaling of {name}:"))
    elif (new != old).any():
        model.hold_scaling(optimiser)
    optimiser.write(new)


class Weights(dict[str, np.ndarray]):
    """The group "policy", which remembers the `scaling` that it came with, and its `checksum`.

    Weights that were learnt without `normalize` have no checksum: they need raw observations.
    """

    scaling: Named
    checksum: int | None


def _checksum(weights: Mapping[str, Any]) -> int:
    return sum(zlib.crc32(np.ascontiguousarray(array).data) for array in weights.values())


def read_named(model: Model) -> parameters.Parameters:
    result = parameters.get_parameters(model)
    result["policy"] = weights = Weights(result["policy"])
    weights.scaling = result["scaling"]
    weights.checksum = _checksum(weights) if model.config.normalize else None
    return result


def write_named(model: Model, given: Mapping[str, Any], exact_match: bool) -> None:
    weights = given.get("policy", {})
    before = {one: one.network.read() for one in model.optimisers.values()}
    if model.config.normalize and "scaling" not in given and not exact_match:
        inputs = next(iter(parameters.named_weights(model.policy.network, before[model.theta])))
        if inputs in weights and isinstance(weights, Weights):
            given = copy.copy(given)
            given["scaling"] = weights.scaling  # type: ignore[index]
        elif inputs in weights and model.scaler.count == 0 and not model.scaler.held:
            raise ValueError(
                "weights mean nothing without their scaling, and this agent has none yet. Pass "
                'the group "scaling" that came with them, or "scaling": {} for raw observations'
            )
    parameters.set_parameters(model, given, exact_match)
    as_learnt = isinstance(weights, Weights) and weights.checksum == _checksum(weights)
    learnt_scaling = model.scaler.count > 0 and getattr(weights, "checksum", 0) is not None
    if not (as_learnt or (given.get("scaling") and learnt_scaling)):
        for optimiser, old in before.items():
            if (optimiser.network.read() != old).any():
                model.hold_scaling(optimiser)
