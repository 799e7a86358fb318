"""What an SB3 model has learnt: its weights, its optimiser's averages and its statistics."""

import math
from typing import Any

import numpy as np

from pg_agents.errors import LARGEST_INPUT
from pg_agents.interop.conversion.refusals import refuse
from pg_agents.interop.vec_normalize import moments_of
from pg_agents.interop.weights import as_ours
from pg_agents.model.model import Model
from pg_agents.model.parameters import get_parameters, named_weights, set_parameters

FROZEN = 2**60  # A count so large that no run moves the statistics.
# Torch's names, and the signs: it descends a loss, where we ascend an objective.
_AVERAGES = {"exp_avg": ("mean", -1), "exp_avg_sq": ("mean_square", 1)}
_AVERAGES["square_avg"] = _AVERAGES["exp_avg_sq"]


def take_weights(model: Model, policy: Any, transposed: bool) -> None:
    """With the optimiser's state. Weights that it has never moved have none, as TRPO's policy."""
    tensors = dict(policy.named_parameters(remove_duplicate=False))
    try:
        weights = as_ours(policy.state_dict(), model, transposed)
        set_parameters(model, {"policy": weights}, exact_match=True)
    except ValueError as error:
        refuse(f"this network: {error}")
    owners = [policy.actor, policy.critic] if hasattr(policy, "actor") else [policy]
    known = {tensor: state for one in owners for tensor, state in one.optimizer.state.items()}
    states = {name: known.get(tensor, {}) for name, tensor in tensors.items()}
    steps = max((int(state.get("step", 0)) for state in states.values()), default=0)
    averages = get_parameters(model)["optimizer"]
    for theirs, (ours, sign) in _AVERAGES.items():
        found = {name: state[theirs] for name, state in states.items() if theirs in state}
        arrays = as_ours(found, model, transposed)
        for role, one in [
            pair for pair in model.optimisers.items() if found and pair[1].rule.moments
        ]:
            for name, view in named_weights(one.network, averages[f"{role}.{ours}"]).items():
                if name in arrays:
                    view[...] = sign * arrays[name]
                    averages[f"{role}.steps"][...] = steps
    set_parameters(model, {"optimizer": averages}, exact_match=False)


def frozen_names(model: Model, policy: Any) -> list[str]:
    still = {name: one for name, one in policy.named_parameters() if not one.requires_grad}
    return [name for name in as_ours(still, model, False) if "critic_target" not in name]


def take_temperature(model: Model, sac: Any) -> None:
    if sac.log_ent_coef is not None:
        temperature: Any = model.parts["temperature"]
        temperature.log, state = (
            sac.log_ent_coef.item(),
            sac.ent_coef_optimizer.state[sac.log_ent_coef],
        )
        temperature.adam.steps = int(state.get("step", 0))
        for theirs in state.keys() & _AVERAGES.keys():
            getattr(temperature, _AVERAGES[theirs][0])[:] = (
                _AVERAGES[theirs][1] * state[theirs].item()
            )


def take_statistics(model: Model, normalizer: Any) -> None:
    """From now on the model scales as `normalizer` does, and goes on from its counts."""

    def count_of(moments: Any) -> int:
        return max(round(moments.count), 1) if normalizer.training else FROZEN

    scaler, rewards, returns = model.scaler, model.reward_scaler, normalizer.ret_rms
    scaler.count, scaler.clips = count_of(returns), True
    scaler.limit, scaler.epsilon = min(normalizer.clip_obs, LARGEST_INPUT), normalizer.epsilon
    for leaf in model.observations.leaves:
        if (moments := moments_of(normalizer, leaf.path)) is not None:
            if leaf.columns.start >= len(scaler.mean):
                refuse(f"a VecNormalize that scales each pixel of {leaf.name} for a CNN")
            scaler.count, variance = count_of(moments), moments.var.ravel()
            scaler.standardised[leaf.columns] = True
            scaler.centre[leaf.columns] = scaler.mean[leaf.columns] = moments.mean.ravel()
            scaler.variance[leaf.columns] = variance
            scaler.factor[leaf.columns] = 1 / np.sqrt(variance + scaler.epsilon)
    if normalizer.norm_reward:
        rewards.enabled, rewards.epsilon = True, normalizer.epsilon
        rewards.kept.assume(count_of(returns), float(returns.mean), float(returns.var))
        rewards.limit = min(normalizer.clip_reward, LARGEST_INPUT)
    if not (np.isfinite([scaler.mean, scaler.factor]).all() and math.isfinite(rewards.kept.rr)):
        refuse("a VecNormalize whose statistics are not finite")
