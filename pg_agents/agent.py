"""The one class that users hold. It checks each call, and hands it to one of its parts.

The layers above use the functions after the class, and never its parts. They are not methods,
because a user's subclass may have attributes of any public name.
"""

import contextlib
import copy
import math
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import gymnasium as gym
import numpy as np

from pg_agents import checks
from pg_agents.config import base
from pg_agents.config.keywords import steps_may_come_first
from pg_agents.config.policy import POLICY_NAMES
from pg_agents.config.schedule import Line
from pg_agents.errors import NoCritic, NoEnvironment
from pg_agents.inference.snapshot import Snapshot
from pg_agents.interop import sb3
from pg_agents.interop.callbacks import Callbacks
from pg_agents.interop.conversion.sb3_model import Conversion
from pg_agents.interop.logs import Logs
from pg_agents.interop.run import Run
from pg_agents.interop.weights import from_sb3_parameters
from pg_agents.jit.random import Random
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import History
from pg_agents.model import parameters, user_weights
from pg_agents.model.model import Model
from pg_agents.nn.optimiser import Optimiser
from pg_agents.sources.recipe import EnvRecipe
from pg_agents.sources.single import open_source
from pg_agents.sources.source import Source
from pg_agents.sources.wrapping import find_vec_normalize
from pg_agents.storage import saving
from pg_agents.storage.export.file import export
from pg_agents.training.algorithm import Algorithm
from pg_agents.training.env_slot import EnvSlot, check_spaces
from pg_agents.training.own_loop import OwnLoop
from pg_agents.training.pretraining import pretrain
from pg_agents.training.trainer import Trainer

DEFAULT_STEPS = 100_000


class Agent(saving.Saveable):
    """A policy-gradient agent. Its settings are attributes, and assigning one takes effect.

    Args:
        policy: "MlpPolicy" (or "MultiInputPolicy"), "SetPolicy", "SequencePolicy", "CnnPolicy",
            "MlpLstmPolicy", "CnnLstmPolicy", "LinearPolicy", "LogisticPolicy" or a torch class.
        env: An id, a `gym.Env`, a Gymnasium `VectorEnv` or an SB3 `VecEnv`. `learn` takes one too.

    Attributes:
        Config: The settings that a subclass takes. `algorithm` is its update.
        LOG_INTERVAL: Rollouts between logs, or "auto" for some thousands of steps.
        policy_aliases: As in SB3, what to pass as `policy` for each name: here the name itself.
    """

    Config: ClassVar[type[base.Config]] = base.Config
    algorithm: ClassVar[type[Algorithm]]
    LOG_INTERVAL: ClassVar[int | str] = "auto"
    policy_aliases: ClassVar[dict[str, Any]] = {name: name for name in POLICY_NAMES}

    def __init__(self, policy: Any = "MlpPolicy", env: Any = None, **keywords: Any) -> None:
        name = type(self).__name__
        if not hasattr(self, "algorithm"):
            raise TypeError(f"{name} is only a base class: use an algorithm, such as pg.PPO")
        checks.refuse_unknown(keywords, self.Config.settings(), name)
        self._trainer = Trainer(self.Config(policy, **keywords), type(self).algorithm)
        self._env_slot, self._logs = EnvSlot(), Logs(self._trainer)
        self._show_settings()
        if env is not None:
            self.set_env(env)

    # Settings.

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.Config.settings():
            return super().__setattr__(name, value)
        config = self._trainer.config.changed(name, value)
        self._trainer.configure(config)
        if name == "seed":
            self._trainer.seed(config.seed)
        self._show_settings()

    if TYPE_CHECKING:

        def __getattr__(self, setting: str) -> Any: ...

    def _show_settings(self) -> None:
        """In ``vars(agent)``, where tools such as Weights & Biases look for SB3's."""
        shown = self._trainer.in_force.shown()
        vars(self).update(shown, policy=sb3.PolicyHandle(shown["policy"], self._trainer))

    def set_random_seed(self, seed: int | None = None) -> None:
        """Restart the agent's own generators. As in SB3, None changes nothing."""
        if seed is not None:
            self.seed = seed

    # Learning.

    @steps_may_come_first
    def learn(
        self,
        env: Any = None,
        total_timesteps: float | Any = None,
        callback: Any = None,
        log_interval: int | Literal["default"] | None = "default",
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        total_episodes: float | None = None,
        use_masking: bool | None = None,
    ) -> Self:
        """Train, and return the agent.

        ``learn(env)``, ``learn(env, 50_000)``, ``learn(50_000)``, ``learn(total_episodes=100)``.

        Args:
            env: Replaces the agent's env, and is reset with a seed from the agent's generator.
                It can be left out, so that the rest are in SB3's order.
            total_timesteps: Exactly this many steps; 100,000 if there is no budget at all.
            callback: An SB3 callback, a function of (locals, globals), or a list of them.
            log_interval: Rollouts between logs. None turns logging off.
            tb_log_name: The name of the run within `tensorboard_log`.
            reset_num_timesteps: False goes on counting and, without `env`, with the episode.
            progress_bar: Show one.
            total_episodes: Stop after this many episodes, if that comes first.
            use_masking: sb3-contrib's keyword. It must agree with the agent's `use_masks`.
        """
        if use_masking not in (None, self.use_masks):
            raise ValueError(f"use_masking needs an agent made with use_masks={use_masking}")
        steps = checks.budget("total_timesteps", total_timesteps)
        episodes = checks.budget("total_episodes", total_episodes)
        if steps is None:
            steps = DEFAULT_STEPS if episodes is None else math.inf
        interval: Any = self.LOG_INTERVAL
        if log_interval not in ("default", -1):  # The second is RL Zoo's way to say the first.
            interval = checks.optional(checks.whole(1))("log_interval", log_interval)
        afresh = checks.flag("reset_num_timesteps", reset_num_timesteps)
        progress_bar, callbacks = checks.flag("progress_bar", progress_bar), Callbacks(callback)
        if self._trainer.thread is not None:
            raise RuntimeError("learn was called while the agent is learning already")
        with self._trainer.turn:
            env = sb3.swapped_env(self._env_slot) if env is None else env
            if env is not None:
                self.set_env(env)
            if self._env_slot.source is None:
                raise NoEnvironment("the agent has no env: pass one to learn, or call set_env")
            self._env_slot.recipe = self._env_slot.source.recipe
            self._logs.open(name := tb_log_name or type(self).__name__, afresh)
            parts = self._trainer, self._env_slot, self._logs
            run = Run(self, *parts, callbacks, interval, afresh, progress_bar)
            run.execute(steps, episodes, {"callback": callback, "tb_log_name": name})
        if waste := run.waste():
            warnings.warn(waste, stacklevel=3)
        return self

    def pretrain(self, episodes: Any = None, actions: Any = None, **arrays: Any) -> Self:
        """Imitate episodes or a Minari dataset, or `observations`, `actions` and `action_masks`."""
        checks.refuse_unknown(arrays, ("observations", "action_masks"), "pretrain")
        plain = [{"observations": episodes, "actions": actions} | arrays]
        with self._trainer.turn_for("pretrain"):
            pretrain(self._trainer, episodes if actions is None and not arrays else plain)
        return self

    def act(self, obs: Any, action_masks: Any = None) -> Any:
        """Choose an action to learn from. Follow it with `observe`."""
        trainer = self._trainer
        loop = trainer.driver
        if type(loop) is not OwnLoop or loop.broken:
            loop = trainer.start_own_loop()
        with trainer.turn:
            return loop.act(obs, action_masks)

    def observe(
        self,
        reward: float,
        next_obs: Any,
        terminated: bool,
        truncated: bool,
        action_masks: Any = None,
    ) -> None:
        """Learn from what followed the last `act`. Only a critic of actions needs the next mask."""
        loop = self._trainer.driver
        if type(loop) is not OwnLoop or loop.broken:
            raise RuntimeError("observe was called out of order: each one must follow an act")
        with self._trainer.turn:
            loop.observe(reward, next_obs, terminated, truncated, action_masks)

    def forget_action(self) -> None:
        """Give up on the last `act`, if its outcome never came: after an interruption, say."""
        if isinstance(loop := self._trainer.driver, OwnLoop):
            loop.forget_action()

    @property
    def history(self) -> History:
        """The finished training episodes: ``.returns``, ``.lengths`` and ``.timesteps``."""
        return self._trainer.counts.history

    @property
    def num_timesteps(self) -> int:
        return self._trainer.counts.steps

    @num_timesteps.setter
    def num_timesteps(self, steps: int) -> None:
        steps = checks.whole(0)("num_timesteps", steps)
        with self._trainer.turn_for("assigning num_timesteps"):
            self._trainer.counts.restart(self.history if steps else History(), steps)

    # Using the policy and the critic.

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """``(action, state)`` for one observation or a batch. Without an LSTM the state is None."""
        predictor = self._trainer.predictor
        return predictor.predict(observation, state, episode_start, deterministic, action_masks)

    def distribution(
        self, obs: Any, action_masks: Any = None, state: Any = None, episode_start: Any = None
    ) -> Any:
        """The policy at one observation or a batch: ``.probs``, or ``.mean`` and ``.std``."""
        predictor = self._trainer.predictor
        return predictor.distribution(predictor.batch(obs, action_masks, state, episode_start))

    def value(
        self, obs: Any, action_masks: Any = None, state: Any = None, episode_start: Any = None
    ) -> Any:
        """The critic's estimate, in the env's reward units, for one observation or a batch."""
        self._critic()
        return self._trainer.predictor.value(obs, action_masks, state, episode_start)

    def snapshot(self) -> Snapshot:
        """A small frozen copy that only predicts, with no env, optimiser or history. It pickles."""
        with self._trainer.turn_for("snapshot"):
            return Snapshot.of(self._trainer.model, self._trainer.random["predict"])

    # The gradient's parts. Each takes one observation or a batch, in the env's units.

    def log_prob(self, obs: Any, actions: Any, action_masks: Any = None, state: Any = None) -> Any:
        """ln pi(action), under the distribution that `distribution` describes."""
        batch = self._trainer.predictor.batch(obs, action_masks, state)
        return self._trainer.derivatives.log_prob(batch, actions)

    def entropy(self, obs: Any, action_masks: Any = None, state: Any = None) -> Any:
        batch = self._trainer.predictor.batch(obs, action_masks, state)
        return self._trainer.derivatives.entropy(batch)

    def score(self, obs: Any, actions: Any, action_masks: Any = None) -> np.ndarray:
        """psi, the gradient of `log_prob` by `theta`: a row for each observation."""
        batch = self._trainer.predictor.batch(obs, action_masks)
        return self._trainer.derivatives.score(batch, actions)

    def policy_gradient(
        self, obs: Any, actions: Any, weights: Any, action_masks: Any = None
    ) -> np.ndarray:
        """The sum of ``weights[t]`` times psi_t, in one backward pass."""
        batch = self._trainer.predictor.batch(obs, action_masks)
        return self._trainer.derivatives.policy_gradient(batch, actions, weights)

    def value_gradient(self, obs: Any, weights: Any, action_masks: Any = None) -> np.ndarray:
        """The sum of ``weights[t]`` times the gradient of ``value(obs[t])`` by `w`."""
        self._critic()
        batch = self._trainer.predictor.batch_for_critic(obs, action_masks)
        return self._trainer.derivatives.value_gradient(batch, weights)

    def fisher_product(self, obs: Any, vector: Any, action_masks: Any = None) -> np.ndarray:
        """F times the vector, where F is the mean over the observations of E[psi psi^T]."""
        batch = self._trainer.predictor.batch(obs, action_masks)
        return self._trainer.derivatives.fisher_product(batch, vector)

    @property
    def theta(self) -> np.ndarray:
        """A read-only copy of the policy's parameters: layer by layer, output by output."""
        return user_weights.read_flat(self._trainer.model, self._trainer.model.theta)

    @theta.setter
    def theta(self, values: Any) -> None:
        with self._trainer.turn_for("assigning theta"):
            user_weights.write_flat(self._trainer.model, self._trainer.model.theta, "theta", values)

    @property
    def w(self) -> np.ndarray:
        """A copy of the critic's parameters, ordered like `theta`."""
        return user_weights.read_flat(self._trainer.model, self._critic())

    @w.setter
    def w(self, values: Any) -> None:
        with self._trainer.turn_for("assigning w"):
            user_weights.write_flat(self._trainer.model, self._critic(), "w", values)

    def _critic(self) -> Optimiser:
        if not self._trainer.model.has_critic:
            raise NoCritic("this agent has no critic, because it was made with baseline=False")
        return self._trainer.model.w

    # The env.

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Use `env` from now on, from a reset. The first env gives the agent its spaces."""
        trainer, slot = self._trainer, self._env_slot
        if trainer.thread is not None:
            raise RuntimeError("the env cannot be replaced during learn")
        with trainer.turn:
            if env is not None and env is slot.facade:
                return slot.note_reset(slot.env)
            source = open_source(env)
            if trainer.built is None:
                trainer.build(source.observations, source.actions, initialise=True)
            slot.connect(source, trainer.model)
            trainer.configure(trainer.config, trainer.sizes._replace(n_envs=source.n_envs))
            self._show_settings()

    def get_env(self) -> Any:
        """The env. Once SB3 is imported, a plain env comes in a `DummyVecEnv` for its tools."""
        return sb3.facade_of(self._env_slot, self.seed) or self._env_slot.env

    def _assign_env(self, env: Any = None) -> None:
        if env is None:
            self._env_slot.source = self._env_slot.facade = None
        else:
            self.set_env(env)

    env = property(get_env, _assign_env, _assign_env)

    def get_vec_normalize_env(self) -> Any:
        return find_vec_normalize(self._env_slot.env)

    def make_env(self, **kwargs: Any) -> gym.Env:
        """A new env for the task of the latest one. `kwargs` go to ``gym.make``."""
        return self._env_slot.recipe.make(**kwargs)

    def check_spaces(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        """Raise unless these are the spaces that the agent was made for."""
        check_spaces(observation_space, action_space, self._trainer.model, exactly=True)

    @property
    def observation_space(self) -> gym.Space:
        return self._trainer.model.observations.space

    @property
    def action_space(self) -> gym.Space:
        return self._trainer.model.actions.space

    @property
    def n_envs(self) -> int:
        return 1 if self._env_slot.source is None else self._env_slot.source.n_envs

    @property
    def env_id(self) -> str | None:
        """The latest env's id, whatever it was wrapped in or made with."""
        return self._env_slot.recipe.id

    @property
    def env_kwargs(self) -> dict[str, Any] | None:
        """What ``gym.make`` needs besides. None if any of it is unknown or was not saved."""
        recipe = self._env_slot.recipe
        return None if recipe.withheld else recipe.kwargs

    @property
    def env_wrappers(self) -> list[str]:
        """The names of those wrappers that may change the task."""
        return list(self._env_slot.recipe.wrappers)

    # Weights. `save` and `load` come from `Saveable`.

    def get_parameters(self) -> parameters.Parameters:
        """Copies of the weights (under SB3's names), the optimiser's state and the scaling."""
        with self._trainer.turn_for("get_parameters"):
            return user_weights.read_named(self._trainer.model)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto"
    ) -> None:
        """Take the parameters of a checkpoint, of another agent or of an SB3 model."""
        self.Config.settings()["device"].check("device", device)
        model, given = self._trainer.model, load_path_or_dict
        with self._trainer.turn_for("set_parameters"):
            if isinstance(given, Mapping):
                user_weights.write_named(model, from_sb3_parameters(given, model), exact_match)
            else:
                saving.load_parameters(self, given, exact_match)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX file that takes raw observations, and does the scaling and clipping itself.

        Its inputs are `obs`, and `action_masks` and `state` where the agent has them. Its outputs
        are the deterministic `action`, `probs` or `mean` and `std`, `value` and `next_state`.
        """
        if type(self).predict is not Agent.predict:
            name = type(self).__name__
            warnings.warn(f"{name} has its own predict, which the file leaves out", stacklevel=2)
        export(path, self._trainer, self._env_slot, type(self).__name__)

    def __repr__(self) -> str:
        name, env = type(self).__name__, f" on {self.env_id}" if self.env_id else ""
        return f"<{name} {self.policy}{env}, {self.num_timesteps:,} steps>"

    # Logging, and what else SB3's tools read.

    @property
    def logger(self) -> Any:
        return self._logs.logger

    def set_logger(self, logger: Any) -> None:
        """Use an SB3 logger in place of the one that `verbose` and `tensorboard_log` give."""
        self._logs.replace(logger, is_users=True)

    def dump_logs(self, iteration: int = 0) -> None:
        self._logs.dump(iteration)

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        episodes = self.history.table(last=self.stats_window_size).tolist()
        return [{"r": total, "l": int(length)} for total, length, _ in episodes]

    @property
    def ep_success_buffer(self) -> deque[bool]:
        return self._logs.successes

    @property
    def lr_schedule(self) -> Callable[[float], float]:
        """`learning_rate` as a function of the progress remaining."""
        return self.learning_rate if callable(self.learning_rate) else Line(self.learning_rate)

    @lr_schedule.setter
    def lr_schedule(self, schedule: Callable[[float], float]) -> None:
        self.learning_rate: Any = schedule

    def _setup_lr_schedule(self) -> None:
        """SB3 needs this call after a rate is assigned. Here that has already taken effect."""

    @property
    def _current_progress_remaining(self) -> float:
        return self._logs.progress_remaining()

    @property
    def _total_timesteps(self) -> float:
        return self._logs.total_steps

    @property
    def _n_updates(self) -> int:
        return self._trainer.count_updates()


class Status(NamedTuple):
    """Facts about an agent, as they stood when they were asked for.

    Attributes:
        settings: A copy of those in force.
        env: The user's own object, or None.
        recipe: How its latest env was made. This and `n_envs` survive saving, unlike `env`.
        missing_class: The user's class that a loaded agent would need in order to learn.
    """

    settings: base.Config
    env: Any
    recipe: EnvRecipe
    n_envs: int
    missing_class: str | None
    is_learning: bool


def status_of(agent: Agent) -> Status:
    trainer, slot = agent._trainer, agent._env_slot
    settings, n_envs = copy.copy(trainer.in_force), trainer.sizes.n_envs
    is_learning = trainer.thread is not None
    return Status(settings, slot.env, slot.recipe, n_envs, trainer.missing_class, is_learning)


def model_of(agent: Agent) -> Model:
    """For reading only. Raises `NoEnvironment` until the agent has met an env."""
    return agent._trainer.model


def check_env(agent: Agent, source: Source) -> None:
    """Raise if the agent cannot play on `source`, and warn if it may play badly there."""
    agent._env_slot.check_fit(source, agent._trainer.model)


@contextlib.contextmanager
def playing(agent: Agent, source: Source, seed: int | None) -> Iterator[Actor | Callable[..., Any]]:
    """An actor for `source`, or a subclass's own `predict`. Either draws from `seed` alone."""
    trainer, model = agent._trainer, agent._trainer.model
    agent._env_slot.note_reset(source.env)
    source.adopt(model.observations, model.actions)
    random = Random(np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0]))
    if getattr(agent.predict, "__func__", None) is not Agent.predict:
        yield trainer.predictor.drawing_from(random)(agent.predict)
        return
    spare = trainer.spare_actors.pop(source.n_envs, None)
    actor = spare or Actor(model, random, source.n_envs, private=True)
    actor.random = random
    yield actor
    trainer.spare_actors = {source.n_envs: actor}


def compile_ahead(agent: Agent) -> None:
    """Build or load the code that `learn` will need on the agent's env, and change nothing."""
    agent._trainer.compile(agent._env_slot.source)


def copy_with_model(agent: Agent, model: Model) -> Any:
    """A deep copy that reads and writes the weights of `model`."""
    twin = copy.deepcopy(agent)
    twin._trainer.built = model
    return twin


def convert_sb3_model(model: Any, env: Any, kinds: dict[str, Any]) -> Any:
    """The work of `from_sb3`. `kinds` has our class for each of SB3's, by name."""
    conversion = Conversion(model, env, kinds)
    agent = conversion.kind.like_sb3(**conversion.settings)
    conversion.fill(agent._trainer)
    if conversion.source is not None:
        agent.set_env(conversion.source.env)
    conversion.note_missing_normalizer(agent._env_slot)
    return agent
