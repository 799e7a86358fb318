"""The source for a plain env, and the choice of a source for any env."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from pg_agents.jit.struct import in_python
from pg_agents.sources.source import Source, write_last
from pg_agents.sources.step_buffer import StepBuffer
from pg_agents.sources.vec_env import VecEnvSource
from pg_agents.sources.vector import VectorSource
from pg_agents.sources.wrapping import is_single_env, is_vec_env
from pg_agents.spaces.observations import Observations


class StepWriter:
    """Puts the results of a single env's step into a step buffer."""

    def __init__(self, buffer: StepBuffer, observations: Observations) -> None:
        self.buffer, self.observations = buffer, observations
        self._write_obs = observations.writer(buffer.obs)
        self._write_next_obs = observations.writer(buffer.next_obs)
        self._reward, self._terminated = buffer.rewards.data, buffer.terminated.data
        self._truncated = buffer.truncated.data

    def write_obs(self, observation: Any) -> None:
        if not self._write_obs(observation):
            self.observations.write(observation, self.buffer.obs, None)

    def write_step(self, observation: Any, reward: Any, terminated: Any, truncated: Any) -> None:
        if not self._write_next_obs(observation):
            if terminated or truncated:
                write_last(self.observations, observation, self.buffer, 0)
            else:
                self.observations.write(observation, self.buffer.next_obs, None)
        try:
            self._reward[0] = reward
        except (TypeError, ValueError):
            array = np.asarray(reward)
            if array.size != 1 or array.dtype.kind not in "biuf":
                raise ValueError(f"the reward should be one number, not {reward!r:.200}") from None
            self._reward[0] = array.item()
        self._terminated[0], self._truncated[0] = terminated, truncated


class SingleSource(Source):
    """A `gym.Env`.

    Attributes:
        request: Keywords for the reset in the next `start`, as given to ``agent.get_env()``.
        reset_info: From the latest reset.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env, 1, env.observation_space, env.action_space)
        self.request: dict[str, Any] = {}
        self._info: dict[str, Any] = {}

    def _reset(self, seed: int | None) -> None:
        self._writer = StepWriter(self.buffer, self.observations)
        self.chosen_actions = self.actions.reader(self.buffer.env_actions)
        self._resets_at_once = not self.buffer.resets_next_step
        request, self.request = self.request, {}
        self._begin_episode(self.env.reset(**{"seed": seed} | request))

    def _begin_episode(self, result: Any) -> None:
        if not (isinstance(result, tuple) and len(result) == 2):
            raise ValueError(f"reset() should return (obs, info), not {result!r:.200}")
        self.observation, self.reset_info = result
        self._writer.write_obs(self.observation)
        self._write_mask(self.reset_info, self.buffer.obs)

    def _write_mask(self, info: Any, rows: np.ndarray, ended: bool = False) -> None:
        if self.masks:
            self.masks.write(self.masks.find(info, self.observation), rows, 0, ended)

    @in_python
    def step(self) -> None:
        if not (self._resets_at_once or self.buffer.live[0]):
            self._begin_episode(self.env.reset())
            self._writer.write_step(self.observation, 0.0, False, False)
            self._write_mask(self.reset_info, self.buffer.next_obs)
            return
        result = self.env.step(self.chosen_actions())
        try:
            self.observation, reward, terminated, truncated, self._info = result
        except (TypeError, ValueError):
            raise ValueError(
                "step() should return (obs, reward, terminated, truncated, info), "
                f"not {result!r:.200}"
            ) from None
        self._writer.write_step(self.observation, reward, terminated, truncated)
        if self.masks and not terminated:
            self._write_mask(self._info, self.buffer.next_obs, truncated)
        if terminated or truncated:
            self._info = dict(self._info or {})  # The env may clear its own as it resets.
            if self._resets_at_once:
                self._begin_episode(self.env.reset())
            self._note_ending(0, self._info)

    def infos(self) -> list[dict[str, Any]]:
        return [dict(self._info or {})]


def open_source(env: Any) -> Source:
    """A source for an env of any supported kind, or for an id."""
    if isinstance(env, str):
        env = gym.make(env)
    if is_single_env(env):
        return SingleSource(env)
    if isinstance(env, VectorEnv):
        return VectorSource(env)
    if is_vec_env(env):
        return VecEnvSource(env)
    raise TypeError(
        "env should be an id, a gymnasium.Env, a Gymnasium VectorEnv or an SB3 VecEnv, "
        f"not {env!r:.200}"
    )
