"""The whole file: what goes into it, and what cannot."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pg_agents.files import replacing
from pg_agents.interop.vec_normalize import obstacle_to_taking
from pg_agents.sources.wrapping import find_vec_normalize
from pg_agents.storage.export.distributions import Distribution
from pg_agents.storage.export.graph import Graph
from pg_agents.storage.export.inputs import Inputs
from pg_agents.storage.export.layers import Networks
from pg_agents.storage.spaces import space_as_json
from pg_agents.training.env_slot import EnvSlot
from pg_agents.training.trainer import Trainer


def export(file: Any, trainer: Trainer, slot: EnvSlot, algorithm: str) -> None:
    path, graph, model = _checked_path(file), Graph(), trainer.model
    normalizer, wrappers = _normalizer(slot), slot.recipe.wrappers
    space = model.observations.space if normalizer is None else normalizer.venv.observation_space
    if normalizer is not None and "VecNormalize" in wrappers:
        wrappers = wrappers[wrappers.index("VecNormalize") + 1 :]
    if "NormalizeObservation" in wrappers:
        warnings.warn(
            "the statistics of the env's NormalizeObservation are not in the exported file, which "
            "takes observations as that wrapper gives them",
            stacklevel=3,
        )
    with trainer.turn_for("export"):
        _add_model(Inputs(graph, model, space, normalizer))
    metadata = {
        "observation_space": space_as_json(space),
        "action_space": space_as_json(model.actions.space),
        "algorithm": algorithm,
        "env_id": slot.recipe.id or "",
        "env_wrappers": json.dumps(wrappers),
        "num_timesteps": str(trainer.counts.steps),
    }
    with replacing(path) as partial:
        partial.write_bytes(graph.serialised(algorithm, metadata))


def _checked_path(file: Any) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise TypeError(f"export takes a path, such as policy.onnx, not {file!r:.200}")
    path = Path(file).expanduser()
    if path.suffix == ".zip":
        raise ValueError(f"{path} is a checkpoint's name. Export to one such as policy.onnx")
    return path


def _normalizer(slot: EnvSlot) -> Any:
    """The `VecNormalize` that scales the agent's observations, if one does."""
    normalizer = find_vec_normalize(slot.env)
    if normalizer is None and "VecNormalize" in slot.recipe.wrappers:
        raise ValueError(
            "cannot export: the agent was trained behind a VecNormalize, and does not have its "
            "statistics. In Python, first call agent.set_env(VecNormalize.load(path, venv))"
        )
    if normalizer is None or not (normalizer.norm_obs or find_vec_normalize(normalizer.venv)):
        return None
    if obstacle := obstacle_to_taking(normalizer, slot.env):
        raise ValueError(f"cannot export the statistics of an env with {obstacle}")
    return normalizer


def _add_model(inputs: Inputs) -> None:
    graph, model, networks = inputs.graph, inputs.model, Networks(inputs)
    outputs = networks.add(model.policy.network)
    distribution = Distribution(inputs, outputs, networks.latent)
    distribution.add_outputs()
    if model.has_critic:
        value = networks.add(model.critic, distribution.action)
        if copies := model.options.get("n_critics"):
            value = graph.op("ReduceMin", graph.reshape(value, copies, -1), axes=[1], keepdims=0)
        if model.critic_outputs > 1:  # q(s, a), for each action.
            value = graph.sum(value * distribution.probs, keepdims=True)
        value = value * model.reward_scaler.unit() + model.reward_scaler.offset()
        graph.output("value", value, np.float32, [])
    if networks.next_state:
        state = graph.join(networks.next_state)
        graph.output("next_state", state, np.float32, [inputs.state_size])
