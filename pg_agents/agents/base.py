"""What every agent can do."""

import functools
import math
import numbers
from collections import deque
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from pg_agents.agents import saving
from pg_agents.agents import settings as checks
from pg_agents.agents.configurable import Configurable
from pg_agents.core.random import Random
from pg_agents.core.step_rules import Adam, PlainAscent, RMSProp
from pg_agents.training import checkpoint, parameters
from pg_agents.training.algorithm import Algorithm
from pg_agents.training.callbacks import Callbacks
from pg_agents.training.history import History
from pg_agents.training.logger import make_logger
from pg_agents.training.model import Model
from pg_agents.training.own_loop import OwnLoop
from pg_agents.training.predictor import Categorical, Normal, Predictor
from pg_agents.training.run import Run
from pg_agents.training.sb3 import as_vec_env, sb3_in_use
from pg_agents.training.sources import Source, env_spec, find_vec_normalize, open_source
from pg_agents.training.spaces import Actions, Observations
from pg_agents.training.stream import KERNEL_ERRORS, Stream

DEFAULT_STEPS = 100_000
GENERATORS = ("weights", "training", "env_seeds", "predict")
_LEARN_ORDER = (
    "total_timesteps",
    "callback",
    "log_interval",
    "tb_log_name",
    "reset_num_timesteps",
    "progress_bar",
)


class NoEnvironment(RuntimeError, ValueError, AttributeError):
    """The agent has not met an env yet, so it has no spaces and no weights."""


class NoCritic(ValueError, AttributeError):
    """The agent has no critic."""


class Agent(Configurable):
    """A policy-gradient agent. Its settings are attributes, and assigning one takes effect.

    Args:
        policy: "MlpPolicy" (or "MultiInputPolicy"), "LinearPolicy" or "LogisticPolicy".
        env: An id, a `gym.Env`, a Gymnasium `VectorEnv` or an SB3 `VecEnv`. `learn` takes one too.
    """

    algorithm: ClassVar[type[Algorithm]]
    LOG_INTERVAL: ClassVar[int | str] = "auto"

    def __init__(self, policy: str = "MlpPolicy", env: Any = None, **settings: Any) -> None:
        super().__init__({"policy": policy, **settings})
        self.env_id: str | None = None
        self._random = {name: Random(np.random.default_rng(0)) for name in GENERATORS}
        self.set_random_seed(self.seed)
        self._current: Stream | None = None
        self._source: Source | None = None
        self._driver: Source | OwnLoop | None = (
            None  # Whose episodes the stream is part-way through.
        )
        self._vec_env: Any = None
        self._run: Run | None = None
        self._learning = False
        self._logger: Any = None
        self._own_logger = False
        if env is not None:
            self.set_env(env)

    # Training

    def learn(self, *arguments: Any, **keywords: Any) -> Self:
        """Train, and return the agent.

        ``learn(env)``, ``learn(env, 50_000)``, ``learn(50_000)``, ``learn(env, total_episodes=100)``.
        After the optional env, positional arguments follow the order below, which is SB3's.

        Args:
            env: Replaces the agent's env, and is reset with a seed from the agent's generator.
            total_timesteps: Exactly this many steps; 100,000 if there is no budget at all.
            callback: An SB3 callback, a function of (locals, globals), or a list of them.
            log_interval: Rollouts between logs. None turns logging off.
            tb_log_name: The name of the run within `tensorboard_log`.
            reset_num_timesteps: False goes on counting, and without `env` goes on with the episode.
            progress_bar: Show one.
            total_episodes: Stop after this many episodes, if that comes first.
        """
        env_first = bool(arguments) and not isinstance(arguments[0], numbers.Number)
        names = ("env", *_LEARN_ORDER) if env_first else _LEARN_ORDER
        if len(arguments) > len(names):
            raise TypeError(f"learn takes at most {len(names)} positional arguments")
        checks.refuse_unknown(keywords, ("env", "total_episodes", *_LEARN_ORDER), "learn")
        if self._learning:
            raise RuntimeError("learn was called while the agent is learning already")
        self._learn(**dict(zip(names, arguments, strict=False)), **keywords)
        return self

    def _learn(
        self,
        env: Any = None,
        total_timesteps: Any = None,
        total_episodes: Any = None,
        callback: Any = None,
        log_interval: Any = "default",
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> None:
        steps = checks.optional(checks.whole(0))("total_timesteps", total_timesteps)
        episodes = checks.optional(checks.whole(0))("total_episodes", total_episodes)
        if steps is None:
            steps = DEFAULT_STEPS if episodes is None else math.inf
        if log_interval == "default":
            log_interval = self.LOG_INTERVAL
        else:
            log_interval = checks.optional(checks.whole(1))("log_interval", log_interval)
        fresh = checks.flag("reset_num_timesteps", reset_num_timesteps)
        progress_bar = checks.flag("progress_bar", progress_bar)
        callbacks, name = Callbacks(callback), tb_log_name or type(self).__name__
        if env is not None:
            self.set_env(env)
        source = self._source
        if source is None:
            raise NoEnvironment("the agent has no env: pass one to learn, or call set_env")
        if not self._own_logger:
            self._logger = make_logger(self.verbose, self.tensorboard_log, name, fresh)
        if fresh or self._driver is not source:
            self._start_episodes(source)
        stream = self._stream
        if fresh:
            stream.clear_counts()
            source.successes.clear()
        source.successes = deque(source.successes, self.stats_window_size)
        steps += stream.learner.steps
        logged = bool(self.verbose or self.tensorboard_log or self._own_logger)
        start_locals = {
            "self": self,
            "callback": callback,
            "env": self.get_env() if callbacks else None,
            "total_timesteps": steps,
            "log_interval": log_interval,
            "tb_log_name": name,
            "reset_num_timesteps": fresh,
            "progress_bar": progress_bar,
            "n_rollout_steps": self._settings.get("n_steps", 1),
        }
        try:
            self._learning, self._driver = True, None  # If this fails, the envs must start afresh.
            stream.set_budget(
                steps, math.inf if episodes is None else stream.learner.episodes + episodes
            )
            self._run = Run(self, stream, source, callbacks, log_interval, logged)
            self._run.execute(start_locals, progress_bar)
            self._driver = source
        finally:
            self._learning = False
            stream.set_budget()

    def _start_episodes(self, source: Source) -> None:
        if isinstance(self._driver, OwnLoop) and not self._driver.broken:
            try:
                self._stream.update(True)
            except KERNEL_ERRORS as error:
                self._stream.explain(error)
        self._restart(source.n_envs)
        source.start(
            self._stream.exchange, int(self._random["env_seeds"].generator.integers(2**30))
        )

    def act(self, obs: Any) -> Any:
        """Choose an action to learn from. Follow it with `observe`."""
        loop = self._driver
        if type(loop) is not OwnLoop or loop.broken:
            loop = self._start_own_loop()
        return loop.act(obs)

    def observe(self, reward: float, next_obs: Any, terminated: bool, truncated: bool) -> None:
        """Learn from what followed the last `act`."""
        loop = self._driver
        if type(loop) is not OwnLoop or loop.broken:
            raise RuntimeError("observe was called out of order: each one must follow an act")
        loop.observe(reward, next_obs, terminated, truncated)

    def _start_own_loop(self) -> OwnLoop:
        if self._learning:
            raise RuntimeError("act was called during learn: use predict there")
        self._restart(1)
        self._driver = loop = OwnLoop(self._stream)
        return loop

    def _restart(self, n_envs: int, model: Model | None = None) -> None:
        """Start a new stream of experience, which takes over the old one's counts."""
        model, old = model or self._model, self._current
        actor = model.actor(model.policy, self._random["training"], n_envs)
        algorithm = self.algorithm(actor, model.critic, model.reward_scaler)
        self._copy_settings_into(algorithm)
        self._copy_settings_into(model.policy)
        algorithm.make_room()
        self._driver, self._current = None, Stream(model, algorithm, self.history)
        if old is not None:
            self._current.learner.steps, algorithm.updates = (
                old.learner.steps,
                old.algorithm.updates,
            )

    # Questions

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

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._model, self._random["predict"])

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

    @property
    def observation_space(self) -> gym.Space:
        return self._model.observations.space

    @property
    def action_space(self) -> gym.Space:
        return self._model.actions.space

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
    def _critic(self) -> Any:
        if not self._model.has_critic:
            raise NoCritic("this agent has no critic, because it was made with baseline=False")
        return self._model.critic

    # The env

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Use `env` from now on, from a reset. The first env gives the agent its spaces."""
        if self._learning:
            raise RuntimeError("the env cannot be replaced during learn")
        source = open_source(env)
        if self._current is None:
            self._build(source.observations, source.actions, initialise=True)
        self.check_spaces(source.observations.space, source.actions.space)
        source.observations = self._model.observations  # Equal Dict spaces can differ in order.
        if self._model.scaler.count == 0:
            self._model.choose_scaling(find_vec_normalize(source.env))
        self._source, self._vec_env = source, None
        self.env_id = getattr(env_spec(source.env), "id", None)

    def check_spaces(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        """Raise unless these are the spaces that the agent was made for."""
        pairs = (
            ("observation", observation_space, self.observation_space),
            ("action", action_space, self.action_space),
        )
        for kind, given, own in pairs:
            if given != own:
                raise ValueError(f"the env's {kind} space is {given}, but the agent's is {own}")

    def _build(self, observations: Observations, actions: Actions, initialise: bool) -> None:
        model = Model(
            observations, actions, self._settings, self._critic_outputs(actions), self._make_rule
        )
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

    def get_env(self) -> Any:
        """The env. Once SB3 has been imported, a plain env comes in a `DummyVecEnv` for its tools."""
        env = None if self._source is None else self._source.env
        if not (isinstance(env, gym.Env) and sb3_in_use()):
            return env
        if self._vec_env is None:
            self._vec_env = as_vec_env(env, lambda: self.note_reset(env))
        return self._vec_env

    def note_reset(self, env: Any) -> None:
        """Someone else has reset `env`: if it is ours, its episode cannot be continued."""
        source = self._source
        if source is not None and source is self._driver and env.unwrapped is source.env.unwrapped:
            self._driver = None

    def _forget_env(self) -> None:
        self._source = self._vec_env = self._run = None

    env = property(get_env, set_env, _forget_env)

    def get_vec_normalize_env(self) -> Any:
        return None if self._source is None else find_vec_normalize(self._source.env)

    @property
    def n_envs(self) -> int:
        return 1 if self._source is None else self._source.n_envs

    # Settings and logs

    def _change_setting(self, name: str, value: Any) -> None:
        super()._change_setting(name, value)
        if name == "seed":
            self.set_random_seed(self.seed)
        if self._current is not None:
            self._copy_settings_into(self._current.algorithm)
            self._copy_settings_into(self._model.policy)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Restart the agent's own generators. No global one is ever touched."""
        self._settings["seed"] = seed = Configurable.seed.check("seed", seed)
        for name, sequence in zip(
            GENERATORS, np.random.SeedSequence(seed).spawn(len(GENERATORS)), strict=True
        ):
            self._random[name].use(np.random.default_rng(sequence))

    @property
    def logger(self) -> Any:
        if self._logger is None:
            self._logger = make_logger(self.verbose)
        return self._logger

    def set_logger(self, logger: Any) -> None:
        """Use an SB3 logger in place of the one that `verbose` and `tensorboard_log` give."""
        self._logger, self._own_logger = logger, True

    def dump_logs(self, iteration: int = 0) -> None:
        if self._run is not None:
            self._run.record_progress(self.logger, iteration, self.stats_window_size)
        self.logger.dump(step=self.num_timesteps)

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The latest episodes, as SB3 lists them."""
        episodes = self.history.table(last=self.stats_window_size).tolist()
        return [{"r": total, "l": int(length)} for total, length, _ in episodes]

    # Saving

    def get_parameters(self) -> parameters.Parameters:
        """Copies of the weights (under SB3's names), the optimiser's state and the scaling."""
        return parameters.get_parameters(self._model)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto"
    ) -> None:
        """Take the parameters of a checkpoint, of another agent or of an SB3 model."""
        Configurable.device.check("device", device)
        given = load_path_or_dict
        if not isinstance(given, dict):
            given = saving.load(given).get_parameters()
        parameters.set_parameters(self._model, given, exact_match)

    def save(self, path: checkpoint.File, exclude: Any = None, include: Any = None) -> None:
        """Write the whole agent, apart from its env, to one zip file."""
        if exclude or include:
            raise ValueError(
                "exclude and include are not supported: a checkpoint holds the whole agent"
            )
        saving.save(self, path)

    load = saving.ClassOnlyLoad()

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.reduce(self)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} {self.policy} on {self.env_id}, {self.num_timesteps:,} steps>"
        )
