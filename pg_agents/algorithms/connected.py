"""An agent's env: taking one, handing it to SB3's tools, and making it again."""

import warnings
from typing import Any

import gymnasium as gym

from pg_agents.algorithms.modelled import Modelled
from pg_agents.errors import EnvNotRemakable
from pg_agents.interop.sb3 import as_vec_env, sb3_in_use
from pg_agents.rollout.origin import origin_of
from pg_agents.rollout.own_loop import OwnLoop
from pg_agents.rollout.sources import Source, open_source
from pg_agents.rollout.wrapping import find_vec_normalize, overlap


class Connected(Modelled):
    """The attributes describe the latest env, and are saved with the agent.

    Attributes:
        env_id: Its id, whatever it was wrapped in or made with.
        env_kwargs: What ``gym.make`` needs besides. None if that is unknown, or is not JSON.
        env_wrappers: The names of those wrappers that may change the task.
    """

    def __init__(self, given: dict[str, Any]) -> None:
        super().__init__(given)
        self.env_id: str | None = None
        self.env_kwargs: dict[str, Any] | None = None
        self.env_wrappers: list[str] = []
        self._source: Source | None = None
        self._driver: Source | OwnLoop | None = None  # Whose episodes the stream is amid.
        self._vec_env: Any = None
        self._learning = False

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Use `env` from now on, from a reset. The first env gives the agent its spaces."""
        if self._learning:
            raise RuntimeError("the env cannot be replaced during learn")
        if self._source is not None and self._vec_env is not None and env is self._vec_env:
            env = self._source.env
        source = open_source(env)
        origin = origin_of(source.env)
        if self._current is None:
            self._build(source.observations, source.actions, initialise=True)
        self.check_fit(source)
        source.observations = self._model.observations  # Equal Dict spaces can differ in order.
        if self._model.scaler.count == 0:
            self._model.choose_scaling(find_vec_normalize(source.env))
        self._source, self._vec_env = source, None
        self.env_id, self.env_kwargs, self.env_wrappers = origin.id, origin.kwargs, origin.wrappers

    def get_env(self) -> Any:
        """The env. Once SB3 is imported, a plain env comes in a `DummyVecEnv` for its tools."""
        env = None if self._source is None else self._source.env
        if not (isinstance(env, gym.Env) and sb3_in_use()):
            return env
        if self._vec_env is None:
            self._vec_env = as_vec_env(env, lambda: self.note_reset(env))
        return self._vec_env

    def _assign_env(self, env: Any = None) -> None:
        if env is None:
            self._source = self._vec_env = None
        else:
            self.set_env(env)

    env = property(get_env, _assign_env, _assign_env)

    def get_vec_normalize_env(self) -> Any:
        return None if self._source is None else find_vec_normalize(self._source.env)

    @property
    def n_envs(self) -> int:
        return 1 if self._source is None else self._source.n_envs

    def make_env(self, **kwargs: Any) -> gym.Env:
        """A new env for the task of the latest one. `kwargs` go to ``gym.make``."""
        if self.env_id is None:
            cause = "it has no id"
        elif self.env_id not in gym.registry:  # An id from a file must not import a module.
            cause = f"{self.env_id!r:.200} is not registered"
            raise EnvNotRemakable(cause, "Import its package first")
        elif self.env_wrappers:
            cause = f"it was {self.env_id} wrapped in {', '.join(self.env_wrappers)}"
        elif self.env_kwargs is None:
            cause = f"it was {self.env_id}, with keywords that could not be recorded"
        else:
            return gym.make(self.env_id, **self.env_kwargs | kwargs)
        raise EnvNotRemakable(cause)

    def check_spaces(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        """Raise unless these are the spaces that the agent was made for."""
        pairs = (
            ("observation", observation_space, self.observation_space),
            ("action", action_space, self.action_space),
        )
        for kind, given, own in pairs:
            if given != own:
                raise ValueError(f"the env's {kind} space is {given}, but the agent's is {own}")

    def check_fit(self, source: Source) -> None:
        """`check_spaces`, and warn of a difference that the spaces do not show."""
        self.check_spaces(source.observations.space, source.actions.space)
        relies_on_one = "VecNormalize" in self.env_wrappers and self._model.scaler.count > 0
        if relies_on_one and find_vec_normalize(source.env) is None:
            warnings.warn(
                "the agent was trained behind a VecNormalize, and this env has none. Its "
                "statistics are not part of the agent: see VecNormalize.save and VecNormalize.load",
                stacklevel=3,
            )

    def note_reset(self, env: Any) -> None:
        """Someone else resets `env`: if it is ours, its episode cannot be continued."""
        if self._source is None or not overlap(env, self._source.env):
            return
        if self._learning:
            warnings.warn(
                "the training env was reset during learn, which spoils the episode under way. "
                "Evaluate on an env of its own",
                stacklevel=2,
            )
        if self._driver is self._source:
            self._driver = None
