"""An SB3 model's parameters, as ours."""

import gc
import math
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pg_agents.model.images import is_image
from pg_agents.model.model import Model
from pg_agents.model.parameters import Parameters, named_weights
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.nn.layer import Named
from pg_agents.nn.network import Branch
from pg_agents.spaces.observations import Observations


def from_sb3_parameters(given: Mapping[str, Any], model: Model) -> Mapping[str, Any]:
    """Parameters that are not SB3's come back as they are."""
    weights = given.get("policy", {})
    head = (
        weights.get("action_net.weight", weights.get("actor.mu.weight"))
        if isinstance(weights, Mapping)
        else None
    )
    if not hasattr(head, "data_ptr"):
        return given
    # The optimiser's state is in torch's own format.
    result = Parameters({name: one for name, one in given.items() if "optimizer" not in name})
    space: Any = model.observations.space
    result["policy"] = as_ours(weights, model, is_image(space) and np.argmin(space.shape) != 0)
    result.meaning = {"layer_norm": False} | (
        {"distribution": "Gaussian"} if model.kind.BOUNDED and "log_std" in weights else {}
    )
    if (policy := _live_policy(head)) is not None:
        result.meaning |= _meaning(policy, model)
    return result


def as_ours(tensors: Mapping[str, Any], model: Model, transposed: bool) -> Named:
    """Torch's weights, or tensors that are shaped like them, under the names that ours have.

    Args:
        transposed: SB3 moved the channels of the env's images to the front.
    """
    shared, space = model.options["share_features_extractor"], model.observations.space
    # SB3 lists a feature extractor under several names.
    repeats = ("pi_features_", "vf_features_") if shared else "features_"
    arrays = {
        name: np.asarray(one.detach().cpu())
        for name, one in tensors.items()
        if not name.startswith(repeats)
    }
    arrays = _from_sac(arrays, model) if "critic_target" in model.optimisers else arrays
    if transposed and is_image(space) and not model.observations.layout.images:
        shape: Any = space.shape
        order = np.arange(math.prod(shape)).reshape(np.roll(shape, 1)).transpose(1, 2, 0).ravel()
        for name in _first_matrices(model):
            if name in arrays and arrays[name].shape[1:] == order.shape:
                arrays[name] = arrays[name][:, order]
    return arrays


def _from_sac(arrays: Named, model: Model) -> Named:
    """SB3 has a last layer for the means and another for the deviations, where we have one."""
    for kind in {"weight", "bias"} & {name.removeprefix("actor.mu.") for name in arrays}:
        parts = [arrays.pop(f"actor.{head}.{kind}") for head in ("mu", "log_std")]
        arrays[f"action_net.{kind}"] = np.concatenate(parts)
    last = 2 * len(model.options["net_arch"]["vf"])
    renamings = {
        r"actor\.latent_pi": "mlp_extractor.policy_net",
        r"actor\.(features_extractor)": r"pi_\1",
        r"critic\.(features_extractor)": r"vf_\1",
        rf"(critic\w*\.qf\d+)\.{last}(?=\.)": r"\1",
        r"(critic\w*\.qf\d+\.\d+)": r"mlp_extractor.\1",
    }
    for theirs, ours in renamings.items():
        arrays = {re.sub(f"^{theirs}", ours, name): one for name, one in arrays.items()}
    return arrays


def _first_matrices(model: Model) -> Iterator[str]:
    """The names of the weights that multiply the observation itself."""
    if "critic_target" in model.optimisers:
        raise ValueError("SB3 has moved this image's channels, so SAC needs it as CnnPolicy")
    for optimiser in model.optimisers.values():
        network = optimiser.network
        if not isinstance(network, Branch):
            yield next(iter(named_weights(network, network.read())))


def _live_policy(head: Any) -> Any:
    """The policy that a weight belongs to, if it still exists. Its dict names no activation."""
    policies = sys.modules.get("stable_baselines3.common.policies")
    kinds = [policies.BasePolicy] if policies else []
    for kind in kinds:
        kinds += kind.__subclasses__()
    for found in gc.get_referrers(*kinds) if kinds else ():
        layer = vars(found).get("_modules", {}).get("action_net") if type(found) in kinds else None
        if layer is not None and layer.weight.data_ptr() == head.data_ptr():
            return found
    return None


def _activation(layer: Any) -> str:
    """Our name for it, or all of its description if it has arguments of its own."""
    name = type(layer).__name__.lower()
    ours = {one.replace("_", ""): one for one in ACTIVATIONS}
    return ours[name] if name in ours and repr(layer) == repr(type(layer)()) else repr(layer)


def _meaning(policy: Any, model: Model) -> dict[str, Any]:
    meaning = {
        "activation_fn": _activation(policy.activation_fn()),
        "squash_output": policy.squash_output,
        "use_expln": bool(getattr(policy, "use_sde", False) and policy.dist_kwargs["use_expln"]),
        "keys": [leaf.path for leaf in Observations(policy.observation_space).leaves],
    }
    if any(is_image(leaf.space) for leaf in model.observations.leaves):
        meaning["normalize_images"] = policy.normalize_images
    return meaning
