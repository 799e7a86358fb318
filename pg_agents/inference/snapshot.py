"""A frozen copy of a policy, which only predicts."""

import copy
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np

from pg_agents.config.base import Config
from pg_agents.config.schedule import Asked
from pg_agents.inference.predictor import Predictor
from pg_agents.jit.random import Random
from pg_agents.model.model import Model
from pg_agents.model.parameters import get_parameters, named_weights, set_parameters
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Observations

# A predictor's buffers are far larger than the weights, so only so many snapshots keep theirs.
MOST_PREDICTORS = 32
_PREDICTORS: WeakKeyDictionary["Snapshot", Predictor] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """A policy's weights and scaling, with a generator of its own."""

    observation_space: gym.Space
    action_space: gym.Space
    config: Config
    parameters: dict[str, Any]
    random: Random

    @classmethod
    def of(cls, model: Model, random: Random) -> Self:
        """Each one's generator follows from `random`, which is not drawn from."""
        config, parameters = copy.copy(model.config), get_parameters(model)
        # A schedule need not pickle, and may hold on to the agent.
        vars(config).update({k: v.latest for k, v in vars(config).items() if isinstance(v, Asked)})
        networks = [one.network for one in model.optimisers.values()]
        own, *others = (named_weights(one, one.read()).keys() for one in networks)
        unused = set().union(*others) - own
        weights = {name: one for name, one in parameters["policy"].items() if name not in unused}
        jumps = int(random.generator.spawn(1)[0].integers(1, 2**62))
        generator = np.random.Generator(random.generator.bit_generator.jumped(jumps))  # type: ignore[attr-defined]
        kept = {"policy": weights, "scaling": parameters["scaling"]}
        return cls(model.observations.space, model.actions.space, config, kept, Random(generator))

    @property
    def predictor(self) -> Predictor:
        if (predictor := _PREDICTORS.get(self)) is None:
            spaces = Observations(self.observation_space), Actions(self.action_space)
            model = Model(*spaces, self.config, PlainAscent)
            set_parameters(model, self.parameters, exact_match=False)
            for oldest in list(_PREDICTORS)[: 1 - MOST_PREDICTORS]:
                _PREDICTORS.pop(oldest, None)
            predictor = _PREDICTORS[self] = Predictor(model, self.random, lambda: 1)
        return predictor

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """``(action, state)``, as the agent's own `predict` gave them."""
        predictor = self.predictor
        return predictor.predict(observation, state, episode_start, deterministic, action_masks)
