"""Holds an agent's env, and checks that a new one fits."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.model.model import Model
from pg_agents.sources.recipe import EnvRecipe
from pg_agents.sources.source import Source
from pg_agents.sources.wrapping import find_vec_normalize, overlap


class EnvSlot:
    """The latest env. Its `recipe` stays when the env is let go, and is saved with the agent.

    Attributes:
        facade: A `DummyVecEnv` around a plain env, made when SB3's tools first need it.
    """

    def __init__(self) -> None:
        self.recipe = EnvRecipe()
        self.source: Source | None = None
        self.facade: Any = None

    @property
    def env(self) -> Any:
        """The user's own object, or None."""
        return None if self.source is None else self.source.env

    def connect(self, source: Source, model: Model) -> None:
        self.check_fit(source, model, exactly=True)
        normalizer = find_vec_normalize(source.env)
        if "replay" in model.parts and normalizer is not None and normalizer.training:
            raise ValueError(
                "a replay buffer needs raw steps, and this env's VecNormalize changes its scaling "
                "as it goes. Pass the env that it wraps: with normalize=True the agent scales"
            )
        source.adopt(model.observations, model.actions)
        if model.scaler.count == 0 and not model.scaler.held:
            model.choose_scaling(normalizer)
        # Until it has trained here, the agent still needs what it was trained behind.
        lacking = self._lacks_normalizer(source, model)
        self.recipe = source.recipe.behind_vec_normalize() if lacking else source.recipe
        self.source, self.facade = source, None

    def check_fit(self, source: Source, model: Model, exactly: bool = False) -> None:
        """`check_spaces`, and warn of a difference that the spaces do not show."""
        check_spaces(source.observations.space, source.actions.space, model, exactly)
        normalizer = find_vec_normalize(source.env)
        took_one_over = not model.config.normalize and model.scaler.standardised.any()
        if took_one_over and normalizer is not None and normalizer.norm_obs:
            raise ValueError(
                "the agent holds the statistics of a VecNormalize and takes raw observations, so "
                "this env's VecNormalize would scale them twice. Pass the env that it wraps"
            )
        if self._lacks_normalizer(source, model):
            warnings.warn(
                "the agent was trained behind a VecNormalize, and this env has none. Its "
                "statistics are not part of the agent: see VecNormalize.save and VecNormalize.load",
                stacklevel=4,
            )

    def _lacks_normalizer(self, source: Source, model: Model) -> bool:
        relies_on_one = "VecNormalize" in self.recipe.wrappers and model.scaler.count > 0
        return relies_on_one and find_vec_normalize(source.env) is None

    def note_reset(self, env: Any) -> None:
        """Other code resets `env`. If it is the training env, its episode cannot be continued."""
        if self.source is not None and overlap(env, self.source.env):
            self.source.disturb()


def check_spaces(observations: gym.Space, actions: gym.Space, model: Model, exactly: bool) -> None:
    """Raise unless the model has these spaces. Unless `exactly`, observations' bounds may vary."""
    own = model.observations.space
    if observations != own and (exactly or not _alike(observations, own)):
        raise ValueError(f"the env's observation space is {observations}, but the agent's is {own}")
    if actions != (own := model.actions.space):
        raise ValueError(f"the env's action space is {actions}, but the agent's is {own}")


def _alike(given: Any, own: Any) -> bool:
    if isinstance(given, gym.spaces.Box) and isinstance(own, gym.spaces.Box):
        # Whole numbers in place of fractions are a sign of other units, as with images.
        kinds = {np.dtype(space.dtype).kind == "f" for space in (given, own)}
        return given.shape == own.shape and len(kinds) == 1
    if isinstance(given, gym.spaces.Dict) and isinstance(own, gym.spaces.Dict):
        return given.keys() == own.keys() and all(_alike(given[key], own[key]) for key in own)
    if isinstance(given, gym.spaces.Tuple) and isinstance(own, gym.spaces.Tuple):
        return len(given) == len(own) and all(map(_alike, given, own))
    return given == own
