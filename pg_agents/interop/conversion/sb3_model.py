"""The steps of ``from_sb3``."""

import warnings
from typing import Any

import numpy as np
from gymnasium import spaces

from pg_agents.interop.conversion.learnt import (
    frozen_names,
    take_statistics,
    take_temperature,
    take_weights,
)
from pg_agents.interop.conversion.refusals import (
    has_own_extractor,
    refuse,
    refuse_custom_parts,
    refuse_starts,
    stock_class,
)
from pg_agents.interop.conversion.settings import convolved, settings_of
from pg_agents.interop.vec_normalize import is_transposer, obstacle_to_taking
from pg_agents.model.images import is_image
from pg_agents.sources.single import open_source
from pg_agents.sources.wrapping import find_vec_normalize
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Observations
from pg_agents.spaces.trees import leaves_of
from pg_agents.training.env_slot import EnvSlot
from pg_agents.training.trainer import Trainer


class Conversion:
    """An SB3 model that has passed every check, and the `kind` and `settings` of its agent."""

    def __init__(self, model: Any, env: Any, kinds: dict[str, Any]) -> None:
        self.model, self.kind = model, _agent_class(model, kinds)
        refuse_custom_parts(model)
        refuse_starts(model)
        given = model.get_env() if env is None else env
        self.normalizer = _normalizer_of_training(model, given)
        self.source = source = None if given is None else open_source(_raw_env(given))
        self.space = _raw_space(model.observation_space, source and source.observations.space)
        theirs = dict(leaves_of(model.observation_space, "observation"))
        ours = leaves_of(self.space, "observation")
        self.transposed = {path for path, part in ours if part.shape != theirs[path].shape}
        self.settings = settings_of(model, self.kind.Config, self.transposed)

    def fill(self, trainer: Trainer) -> None:
        """Give a new agent's trainer the model's weights, counts and statistics."""
        model = self.model
        trainer.build(Observations(self.space), Actions(model.action_space), initialise=False)
        images = {image.path for image in trainer.model.observations.layout.images}
        if not has_own_extractor(model.policy) and (odd := images ^ convolved(model.policy).keys()):
            refuse(f"a policy that convolves some grids and flattens others: see {min(odd)}")
        take_weights(trainer.model, model.policy, bool(self.transposed))
        frozen = frozen_names(trainer.model, model.policy)
        trainer.configure(trainer.config.changed("frozen", frozen))
        if "temperature" in trainer.model.parts:
            take_temperature(trainer.model, model)
        trainer.counts.restart(trainer.counts.history, model.num_timesteps)
        trainer.updates = model._n_updates
        if self.normalizer is not None:
            take_statistics(trainer.model, self.normalizer)

    def note_missing_normalizer(self, slot: EnvSlot) -> None:
        # SAC keeps that observation either way, so there it shows nothing.
        had_one = self.model._last_original_obs is not None and not hasattr(self.model, "tau")
        if self.normalizer is None and had_one:
            slot.recipe = slot.recipe.behind_vec_normalize()
            warnings.warn(
                "the model was trained behind a VecNormalize that it no longer has, so the agent "
                "lacks its scaling of observations or rewards. Give from_sb3 "
                "env=VecNormalize.load(path, venv)",
                stacklevel=4,
            )


def _normalizer_of_training(model: Any, given: Any) -> Any:
    """The `VecNormalize` with the statistics of training: the model's own, or the given env's."""
    found = {one: env for env in (given, model.get_env()) if (one := find_vec_normalize(env))}
    for normalizer, env in found.items():
        if obstacle := obstacle_to_taking(normalizer, env):
            refuse(obstacle)
    used = [one for one in found if one.ret_rms.count > 1]
    if len({(one.ret_rms.count, float(one.ret_rms.var)) for one in used}) > 1:
        refuse("two VecNormalize wrappers with different statistics: the model's and the env's")
    normalizer = next(iter(used or found), None)
    if normalizer is not None and model.num_timesteps:
        if normalizer.training and not used:
            refuse("a VecNormalize that has seen no step. Pass VecNormalize.load(path, venv)")
        if not (normalizer.training or normalizer.norm_reward):
            warnings.warn(
                "the VecNormalize has training and norm_reward off, as for evaluating. If the "
                "model was trained with norm_reward, turn it on, or values will be in scaled units",
                stacklevel=5,
            )
    return normalizer


def _agent_class(model: Any, kinds: dict[str, Any]) -> Any:
    stock = stock_class(model)
    if stock is None or not hasattr(model, "num_timesteps"):
        raise TypeError(
            f"from_sb3 takes a live model of Stable-Baselines3, not {model!r:.200}. For a file, "
            "load it with SB3 first"
        )
    if stock.__name__ not in kinds:
        refuse(f"{stock.__name__}: it takes {', '.join(kinds)}")
    return kinds[stock.__name__]


def _raw_env(env: Any) -> Any:
    """`env` without its `VecNormalize` or `VecTransposeImage`, whose work the agent takes over."""
    if (normalizer := find_vec_normalize(env)) is not None:
        return normalizer.venv
    return env.venv if is_transposer(env) else env


def _raw_space(theirs: Any, given: Any) -> Any:
    """The model's observation space, with its images as the env gives them."""
    if isinstance(theirs, spaces.Dict) and isinstance(given, spaces.Dict):
        parts = theirs.spaces.items()
        return spaces.Dict([(key, _raw_space(part, given.spaces.get(key))) for key, part in parts])
    same_image = is_image(given) and theirs.shape in (given.shape, tuple(np.roll(given.shape, 1)))
    return given if same_image else theirs
