"""One stream of true transitions out of a `gym.Env`, a Gymnasium `VectorEnv` or an SB3 `VecEnv`."""

import contextlib
import functools
import warnings
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from pg_agents.jit.struct import in_python
from pg_agents.policies.actions import Actions
from pg_agents.rollout.exchange import Exchange
from pg_agents.rollout.loop import Stepper
from pg_agents.rollout.observations import Observations
from pg_agents.rollout.origin import Origin, origin_of
from pg_agents.rollout.wrapping import (
    Role,
    careful_step,
    find_vec_normalize,
    is_vec_env,
    layers,
    restart_vector_statistics,
    role_of,
    single_envs,
    time_limits,
)

MAX_ENVS = 65_536
_WHOLE_EPISODE = 2**62  # The length of a report that covers its episode, however long that was.


class Source(Stepper):
    """Steps an env and writes what happened into an exchange. Finished episodes restart.

    Attributes:
        observation: What to act on next, as the env gave it.
        chosen_actions: Gives the next actions, in the form that the env takes.
        successes: The ``is_success`` of the latest episodes, where the env reports it.
        in_use: An agent is learning on the env.
    """

    def __init__(self, env: Any, n_envs: int, observation_space: Any, action_space: Any) -> None:
        if n_envs > MAX_ENVS:
            raise ValueError(f"{n_envs:,} envs are too many; the limit is {MAX_ENVS:,}")
        self.env, self.n_envs = env, n_envs
        self.observations, self.actions = Observations(observation_space), Actions(action_space)
        self.origin: Origin = origin_of(env)
        self.observation: Any = None
        self.successes: deque[bool] = deque(maxlen=100)
        self.in_use = False
        self._left_at: list[int] | None = None

    def start(self, exchange: Exchange, seed: int | None, insist: bool = True) -> None:
        """Reset the env, and write to `exchange` from now on.

        Args:
            insist: Use `seed` even if the env came with a seed of its own waiting.
        """
        self.exchange, exchange.live[:], self._insist = exchange, True, insist
        self.chosen_actions: Callable[[], Any] = functools.partial(
            self.actions.read, exchange.env_actions
        )
        self._reset(seed)

    def _reset(self, seed: int | None) -> None:
        raise NotImplementedError

    def infos(self) -> list[dict[str, Any]]:
        """Each env's info from the latest step."""
        raise NotImplementedError

    def _clocks(self) -> list[int]:
        """How far each time limit has run. A change shows that someone has used the env."""
        return [timer._elapsed_steps for timer in time_limits(self.env)]

    def leave(self) -> None:
        """Training pauses, and may go on with these episodes."""
        self._left_at = self._clocks()

    def disturb(self) -> None:
        """Someone else has used the env."""
        self._left_at = None
        if self.in_use:
            warnings.warn(
                "the training env was reset during learn, which spoils the episode under way. "
                "Evaluate on an env of its own",
                stacklevel=3,
            )

    def undisturbed(self) -> bool:
        return self._left_at == self._clocks()

    def _write_batch(self, rewards: Any, terminated: Any, truncated: Any) -> None:
        exchange, rewards = self.exchange, np.asarray(rewards)
        if rewards.shape != (self.n_envs,) or rewards.dtype.kind not in "biuf":
            raise ValueError(f"the rewards should be {self.n_envs} numbers, not {rewards!r:.200}")
        self.observations.write(self.observation, exchange.next_obs, self.n_envs)
        exchange.rewards[:] = rewards
        exchange.terminated[:], exchange.truncated[:] = terminated, truncated

    def _note_ending(self, env: int, info: Mapping[str, Any]) -> None:
        exchange, report = self.exchange, info.get("episode")
        if reported := isinstance(report, Mapping) and "r" in report and "l" in report:
            exchange.reported_returns[env] = np.asarray(report["r"]).item()
            exchange.reported_lengths[env] = np.asarray(report["l"]).item()
        if self.origin.monitored:
            exchange.game_goes_on[env] = not reported and self._monitor_counts_on(env)
        if info.get("is_success") is not None:
            self.successes.append(bool(info["is_success"]))

    def _monitor_counts_on(self, env: int) -> bool:
        """Whether an ending that the monitor did not see was a lost life, not a true reset."""
        envs = single_envs(self.env)
        if envs and not self.exchange.resets_next_step:
            for layer in layers(envs[env]):
                if role_of(type(layer)) is Role.REPORTS_EPISODES:
                    return bool(vars(layer).get("rewards") or vars(layer).get("episode_lengths"))
        return bool(self.exchange.terminated[env])

    def _restart_row(self, env: int, last_observation: Any) -> None:
        """`next_obs` holds a new episode's first observation, in place of the old one's last."""
        exchange = self.exchange
        first = exchange.next_obs[env].copy()
        write_last(self.observations, last_observation, exchange, env)
        exchange.obs[env] = first


def write_last(observations: Observations, last: Any, exchange: Exchange, env: int) -> None:
    """Where an env has no observation after the end, the one before it stands in."""
    if last is None:
        exchange.next_obs[env] = exchange.obs[env]
    else:
        observations.write(last, exchange.next_obs[env:], None)


class StepWriter:
    """Puts the results of a single env's step into an exchange."""

    def __init__(self, exchange: Exchange, observations: Observations) -> None:
        self.exchange, self.observations = exchange, observations
        self._write_obs = observations.writer(exchange.obs)
        self._write_next_obs = observations.writer(exchange.next_obs)
        self._reward, self._terminated = exchange.rewards.data, exchange.terminated.data
        self._truncated = exchange.truncated.data

    def write_obs(self, observation: Any) -> None:
        if not self._write_obs(observation):
            self.observations.write(observation, self.exchange.obs, None)

    def write_step(self, observation: Any, reward: Any, terminated: Any, truncated: Any) -> None:
        if not self._write_next_obs(observation):
            if terminated or truncated:
                write_last(self.observations, observation, self.exchange, 0)
            else:
                self.observations.write(observation, self.exchange.next_obs, None)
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
        request: Keywords that someone has left for the next `start`'s reset.
        reset_info: From the latest reset.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env, 1, env.observation_space, env.action_space)
        self.request: dict[str, Any] = {}
        self._info: dict[str, Any] = {}

    def _reset(self, seed: int | None) -> None:
        self._writer = StepWriter(self.exchange, self.observations)
        self.chosen_actions = self.actions.reader(self.exchange.env_actions)
        self._resets_at_once = not self.exchange.resets_next_step
        request, self.request = self.request, {}
        self._begin_episode(self.env.reset(**{"seed": seed} | request))

    def _begin_episode(self, result: Any) -> None:
        if not (isinstance(result, tuple) and len(result) == 2):
            raise ValueError(f"reset() should return (obs, info), not {result!r:.200}")
        self.observation, self.reset_info = result
        self._writer.write_obs(self.observation)

    @in_python
    def step(self) -> None:
        if not (self._resets_at_once or self.exchange.live[0]):
            self._begin_episode(self.env.reset())
            self._writer.write_step(self.observation, 0.0, False, False)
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
        if terminated or truncated:
            self._info = dict(self._info or {})  # The env may clear its own as it resets.
            if self._resets_at_once:
                self._begin_episode(self.env.reset())
            self._note_ending(0, self._info)

    def infos(self) -> list[dict[str, Any]]:
        return [dict(self._info or {})]


class VectorSource(Source):
    """A Gymnasium vector env, in any of its three autoreset modes."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env, env.num_envs, env.single_observation_space, env.single_action_space)
        # A wrapper's metadata can be stale, so the env's own attribute comes first.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))

    def _reset(self, seed: int | None) -> None:
        same_step = self.mode == AutoresetMode.SAME_STEP
        self._step: Callable[[Any], Any] = careful_step(self.env) if same_step else self.env.step
        self.exchange.resets_next_step = self.mode == AutoresetMode.NEXT_STEP
        self.observation, _ = self.env.reset(seed=seed)
        self.observations.write(self.observation, self.exchange.obs, self.n_envs)

    @in_python
    def step(self) -> None:
        exchange, actions = self.exchange, self.chosen_actions()
        self.observation, rewards, terminated, truncated, self._info = self._step(actions)
        self._write_batch(rewards, terminated, truncated)
        if self.mode == AutoresetMode.NEXT_STEP and not (self._info or self.origin.monitored):
            return
        ended = exchange.terminated | exchange.truncated
        if self.mode == AutoresetMode.DISABLED and ended.any():
            self.observation, _ = self.env.reset(options={"reset_mask": ended})
            self.observations.write(self.observation, exchange.obs, self.n_envs)
        elif self.mode == AutoresetMode.SAME_STEP and ended.any():
            restart_vector_statistics(self.env)
        for env in np.flatnonzero(ended).tolist():
            info = self._info_of(env)
            self._note_ending(env, info)
            if self.mode == AutoresetMode.SAME_STEP:
                self._restart_row(env, info["final_obs"])

    def _info_of(self, env: int) -> dict[str, Any]:
        info = dict(self._info[env]) if isinstance(self._info, list) else _pick(self._info, env)
        return info | info.pop("final_info", {})

    def infos(self) -> list[dict[str, Any]]:
        return [self._info_of(env) for env in range(self.n_envs)]


def _pick(info: Mapping[str, Any], env: int) -> dict[str, Any]:
    """One env's share of a vector env's info, where ``_key`` says which envs have ``key``."""
    return {
        key: _pick(value, env) if isinstance(value, Mapping) else value[env]
        for key, value in info.items()
        if not str(key).startswith("_")
        and (isinstance(value, Mapping) or np.ndim(value) > 0)
        and (f"_{key}" not in info or info[f"_{key}"][env])
    }


class VecEnvSource(Source):
    """An SB3 `VecEnv`."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.num_envs, env.observation_space, env.action_space)
        self._step, self._normalizer = careful_step(env), find_vec_normalize(env)
        self._came_with = self._waiting_seeds()

    def _waiting_seeds(self) -> list[int]:
        """Those that ``env.seed`` has left for the next reset."""
        return [seed for seed in vars(layers(self.env)[-1]).get("_seeds", ()) if seed is not None]

    def _reset(self, seed: int | None) -> None:
        waiting, came_with, self._came_with = self._waiting_seeds(), self._came_with, []
        if seed is not None and (not waiting or (self._insist and waiting == came_with)):
            # SB3 seeds only when asked to, so a VecEnv can go without a working `seed`.
            with contextlib.suppress(AttributeError, NotImplementedError):
                self.env.seed(seed)
        self.observation = self.env.reset()
        self.observations.write(self.observation, self.exchange.obs, self.n_envs)
        self._raw_returns = np.zeros(self.n_envs)

    @in_python
    def step(self) -> None:
        exchange, actions = self.exchange, self.chosen_actions()
        self.observation, rewards, dones, self._infos = self._step(actions)
        self._write_batch(rewards, dones, False)
        if self._normalizer is not None:
            self._raw_returns += self._normalizer.get_original_reward()
        for env in exchange.terminated.nonzero()[0].tolist():
            info = self._infos[env]
            if self._normalizer is not None:  # Stands in for a Monitor, if there is none.
                exchange.reported_returns[env], self._raw_returns[env] = self._raw_returns[env], 0
                exchange.reported_lengths[env] = _WHOLE_EPISODE
            if "terminal_observation" in info:
                self._restart_row(env, info["terminal_observation"])
                if info.get("TimeLimit.truncated", False):
                    exchange.terminated[env], exchange.truncated[env] = False, True
            else:
                exchange.obs[env] = exchange.next_obs[env]
            self._note_ending(env, info)

    def infos(self) -> list[dict[str, Any]]:
        return self._infos


def open_source(env: Any) -> Source:
    """A source for an env of any supported kind, or for an id."""
    if isinstance(env, str):
        env = gym.make(env)
    if isinstance(env, gym.Env):
        return SingleSource(env)
    if isinstance(env, VectorEnv):
        return VectorSource(env)
    if is_vec_env(env):
        return VecEnvSource(env)
    raise TypeError(
        "env should be an id, a gymnasium.Env, a Gymnasium VectorEnv or an SB3 VecEnv, "
        f"not {env!r:.200}"
    )
