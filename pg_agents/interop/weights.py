"""An SB3 model's parameters, as ours."""

import gc
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from pg_agents.checkpoint.parameters import Parameters
from pg_agents.rollout.images import is_image
from pg_agents.rollout.model import Model
from pg_agents.rollout.observations import Observations

_FIRST_LAYERS = (
    ("mlp_extractor.policy_net.0", "action_net"),
    ("mlp_extractor.value_net.0", "value_net"),
)


def from_sb3_parameters(given: Mapping[str, Any], model: Model) -> Mapping[str, Any]:
    """Parameters that are not SB3's come back as they are."""
    weights = given.get("policy", {})
    head = weights.get("action_net.weight") if isinstance(weights, Mapping) else None
    if not hasattr(head, "data_ptr"):
        return given
    # The optimiser's state is in torch's own format.
    result = Parameters({name: one for name, one in given.items() if name != "policy.optimizer"})
    result["policy"] = weights = {name: np.asarray(one.cpu()) for name, one in weights.items()}
    shared = model.options["share_features_extractor"]
    for name in list(weights):  # SB3 lists a feature extractor under several names.
        if name.startswith(("pi_features_", "vf_features_") if shared else "features_"):
            del weights[name]
    space: Any = model.observations.space
    flattened = is_image(space) and not model.observations.layout.images
    if flattened and np.argmin(space.shape) != 0:  # SB3 moves the channels to the front.
        order = np.arange(model.observations.width).reshape(np.roll(space.shape, 1))
        for layers in _FIRST_LAYERS:
            name = next((f"{one}.weight" for one in layers if f"{one}.weight" in weights), "")
            if name and weights[name].shape[1:] == (order.size,):
                weights[name] = weights[name][:, order.transpose(1, 2, 0).ravel()]
    if (policy := _live_policy(head)) is not None:
        result.meaning = _meaning(policy, model)
    return result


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


def _meaning(policy: Any, model: Model) -> dict[str, Any]:
    meaning = {
        "activation_fn": policy.activation_fn.__name__.lower(),
        "squash_output": policy.squash_output,
        "use_expln": bool(getattr(policy, "use_sde", False) and policy.dist_kwargs["use_expln"]),
        "keys": [leaf.path for leaf in Observations(policy.observation_space).leaves],
    }
    if any(is_image(leaf.space) for leaf in model.observations.leaves):
        meaning["normalize_images"] = policy.normalize_images
    return meaning
