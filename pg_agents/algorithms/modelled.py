"""An agent's model: building it, asking it questions, and reading and writing its weights."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from pg_agents import checks
from pg_agents.algorithms.configurable import Configurable
from pg_agents.checkpoint import parameters
from pg_agents.jit.random import Random
from pg_agents.nn.network import Network
from pg_agents.nn.step_rules import Adam, PlainAscent, RMSProp
from pg_agents.rollout.algorithm import Algorithm
from pg_agents.rollout.history import History
from pg_agents.rollout.model import Model
from pg_agents.rollout.predictor import Categorical, Normal, Predictor
from pg_agents.rollout.schedule import Schedule
from pg_agents.rollout.spaces import Actions, Observations
from pg_agents.rollout.stream import Stream

GENERATORS = ("weights", "training", "env_seeds", "predict")


class NoEnvironment(RuntimeError, ValueError, AttributeError):
    """The agent has not met an env yet, so it has no spaces and no weights."""


class NoCritic(ValueError, AttributeError):
    """The agent has no critic."""


class Modelled(Configurable):
    """The model and the stream of experience that trains it. Both wait for the first env."""

    algorithm: ClassVar[type[Algorithm]]

    def __init__(self, given: dict[str, Any]) -> None:
        super().__init__(given)
        self._random = {name: Random(np.random.default_rng(0)) for name in GENERATORS}
        self.set_random_seed(self.seed)
        self._current: Stream | None = None

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Any, None]:
        """``(action, None)`` for one observation or a batch. The action goes into ``env.step``."""
        return self._predictor.predict(observation, deterministic), None

    def distribution(self, obs: Any) -> Categorical | Normal:
        """The policy at one observation or a batch: ``.probs``, or ``.mean`` and ``.std``."""
        return self._predictor.distribution(obs)

    def value(self, obs: Any) -> Any:
        """The critic's estimate, in the env's reward units, for one observation or a batch."""
        _ = self._critic
        return self._predictor.value(obs)

    @property
    def theta(self) -> np.ndarray:
        """A copy of the policy's parameters: layer by layer, output by output."""
        return self._model.policy.network.read()

    @theta.setter
    def theta(self, values: Any) -> None:
        self._model.policy.network.write(parameters.checked("theta", values, self.theta))

    @property
    def w(self) -> np.ndarray:
        """A copy of the critic's parameters, ordered like `theta`."""
        return self._critic.read()

    @w.setter
    def w(self, values: Any) -> None:
        self._critic.write(parameters.checked("w", values, self.w))

    def get_parameters(self) -> parameters.Parameters:
        """Copies of the weights (under SB3's names), the optimiser's state and the scaling."""
        return parameters.get_parameters(self._model)

    @property
    def history(self) -> History:
        """The finished training episodes: ``.returns``, ``.lengths`` and ``.timesteps``."""
        return History() if self._current is None else self._current.history

    @property
    def num_timesteps(self) -> int:
        return 0 if self._current is None else self._current.learner.steps

    @num_timesteps.setter
    def num_timesteps(self, steps: int) -> None:
        self._stream.learner.steps = checks.whole(0)("num_timesteps", steps)
        if steps == 0:
            self._stream.clear_counts()

    @property
    def observation_space(self) -> gym.Space:
        return self._model.observations.space

    @property
    def action_space(self) -> gym.Space:
        return self._model.actions.space

    @property
    def lr_schedule(self) -> Callable[[float], float]:
        """`learning_rate` as a function of the progress remaining, under SB3's name."""
        rate = self._settings["learning_rate"]
        return rate if callable(rate) else Schedule(np.full(1, rate))

    @lr_schedule.setter
    def lr_schedule(self, schedule: Callable[[float], float]) -> None:
        self._change_setting("learning_rate", schedule)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Restart the agent's own generators. No global one is ever touched."""
        self._settings["seed"] = seed = Configurable.seed.check("seed", seed)
        sequences = np.random.SeedSequence(seed).spawn(len(GENERATORS))
        for name, sequence in zip(GENERATORS, sequences, strict=True):
            self._random[name].use(np.random.default_rng(sequence))

    def _change_setting(self, name: str, value: Any) -> None:
        super()._change_setting(name, value)
        if name == "seed":
            self.set_random_seed(self.seed)
        if self._current is not None:
            self._copy_settings_into(self._current.algorithm)
            self._copy_settings_into(self._model.policy)

    @property
    def _stream(self) -> Stream:
        if self._current is None:
            raise NoEnvironment(
                "the agent has no env yet: pass one to the constructor, to learn or to set_env"
            )
        return self._current

    @property
    def _model(self) -> Model:
        return self._stream.model

    @property
    def _critic(self) -> Network:
        if not self._model.has_critic:
            raise NoCritic("this agent has no critic, because it was made with baseline=False")
        return self._model.critic

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._model, self._random["predict"])

    def _build(self, observations: Observations, actions: Actions, initialise: bool) -> None:
        outputs = self._critic_outputs(actions)
        model = Model(observations, actions, self._settings, outputs, self._make_rule)
        if initialise:
            model.initialise(self._random["weights"].generator)
        self._restart(1, model)

    def _critic_outputs(self, actions: Actions) -> int:
        return 1

    def _make_rule(self) -> PlainAscent:
        optimizer = self._settings["optimizer"]
        if optimizer == "sgd":
            return PlainAscent()
        return Adam(1e-8) if optimizer == "adam" else RMSProp(0.999, 1e-8, debiased=True)

    def _restart(self, n_envs: int, model: Model | None = None) -> None:
        """Start a new stream of experience, which takes over the old one's counts."""
        model, old = model or self._model, self._current
        actor = model.actor(model.policy, self._random["training"], n_envs)
        algorithm = self.algorithm(actor, model.critic, model.reward_scaler)
        self._copy_settings_into(algorithm)
        self._copy_settings_into(model.policy)
        algorithm.make_room()
        stream = Stream(model, algorithm, self.history)
        if old is not None:
            stream.learner.steps, algorithm.updates = old.learner.steps, old.algorithm.updates
        self._current = stream
