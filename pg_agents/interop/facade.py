"""What ``agent.get_env()`` gives for a plain env: a `Monitor` in a `DummyVecEnv`, as in SB3.

For speed, training steps the env directly. The two fill in their attributes when these are read.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from pg_agents.sources.single import SingleSource
from pg_agents.training.stream import Stream

_LOCK = threading.RLock()  # Another thread may read a monitor during training.


class _Current:
    """A descriptor that calls its owner's `_catch_up` before each read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        instance._catch_up()
        return vars(instance)[self.name]

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = value


class TrainingMonitor(Monitor):
    """Lists the episodes of training too. Unknown attributes are read from and set on the env."""

    episode_returns: Any = _Current()
    episode_lengths: Any = _Current()
    episode_times: Any = _Current()
    total_steps: Any = _Current()

    def __init__(self, env: gym.Env) -> None:
        self._counts: Any = None
        self._unread: list[np.ndarray] = []  # Episodes as arrays, which take less room than lists.
        super().__init__(env)
        self._forwards = True

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "env" not in vars(self):
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        own = name.startswith("_") or name in vars(self) or hasattr(type(self), name)
        if own or "_forwards" not in vars(self):
            super().__setattr__(name, value)
        else:
            setattr(self.env, name, value)

    @contextlib.contextmanager
    def following(self, stream: Stream) -> Iterator[None]:
        counts = self._counts = stream.counts
        self.needs_reset = False
        self._seen = counts.episodes, counts.steps, time.time() - self.t_start
        try:
            yield
        finally:
            self._note_episodes()
            total, length = stream.loop.returns[0], int(stream.loop.lengths[0])
            self.rewards = [float(total), *[0.0] * (length - 1)][:length]
            self._counts, self.needs_reset = None, False

    def _note_episodes(self) -> None:
        with _LOCK:
            if (counts := self._counts) is not None:
                episodes, steps, seconds = self._seen
                self._unread.append(new := counts.history.since(episodes))
                self._seen = now = episodes + len(new), counts.steps, time.time() - self.t_start
                new[:, 2] = np.interp(new[:, 2], [steps, now[1]], [seconds, now[2]])
                vars(self)["total_steps"] += max(now[1] - steps, 0)

    def _catch_up(self) -> None:
        with _LOCK:
            self._note_episodes()
            while self._unread:
                returns, lengths, times = self._unread.pop(0).T
                vars(self)["episode_returns"] += returns.tolist()
                vars(self)["episode_lengths"] += lengths.astype(int).tolist()
                vars(self)["episode_times"] += times.tolist()


class Facade(DummyVecEnv):
    """Its `seed` and `set_options` apply to the next reset, be that its own or one in `learn`."""

    buf_obs: Any = _Current()
    buf_rews: Any = _Current()
    buf_dones: Any = _Current()
    buf_infos: Any = _Current()
    reset_infos: Any = _Current()

    def __init__(self, source: SingleSource, seed: int | None = None) -> None:
        """`seed` is used if this is reset before the agent has reset the env."""
        self._source, self._first_seed, env = source, seed, source.env
        self._counts: Any = None
        self._seen_steps: int | None = None
        self._behind = False
        super().__init__([lambda: env if is_wrapped(env, Monitor) else TrainingMonitor(env)])
        self.first_env = self.envs[0]
        if env.render_mode is None and "rgb_array" in env.metadata.get("render_modes", ()):
            self.render_mode = "rgb_array"

    def __reduce__(self) -> tuple[Any, ...]:
        return _facade_around, (self._source.env,)

    @contextlib.contextmanager
    def following(self, stream: Stream) -> Iterator[None]:
        self._first_seed = None
        with contextlib.ExitStack() as stack:
            if isinstance(monitor := self.envs[0], TrainingMonitor):
                stack.enter_context(monitor.following(stream))
            self._counts, self._seen_steps = stream.counts, None
            try:
                yield
            finally:
                self._behind, self._counts = self._is_behind(), None

    def _is_behind(self) -> bool:
        return self._behind if self._counts is None else self._counts.steps != self._seen_steps

    def _catch_up(self) -> None:
        if self._is_behind():
            self._seen_steps = self._counts and self._counts.steps
            self._behind, source, buffer = False, self._source, self._source.buffer
            self._save_obs(0, source.observations.read_one(buffer.obs[0]))
            self.buf_rews[0], self.buf_dones[0] = buffer.rewards[0], buffer.ended(0)
            self.buf_infos[:], self.reset_infos[:] = source.infos(), [source.reset_info]

    def seed(self, seed: int | None = None) -> Any:
        seeds = super().seed(seed)
        self._source.request["seed"] = seeds[0]
        self._reset_seeds()
        return seeds

    def set_options(self, options: Any = None) -> None:
        super().set_options(options)
        self._source.request.pop("options", None)
        if self._options[0]:
            self._source.request["options"] = self._options[0]

    def reset(self) -> Any:
        self._catch_up()
        self._source.disturb()
        request, self._source.request = self._source.request, {}
        self._seeds = [request.get("seed", self._first_seed)]
        self._options = [request.get("options", {})]
        self._first_seed = None
        return super().reset()

    def step_async(self, actions: np.ndarray) -> None:
        self._catch_up()
        self._source.disturb()
        super().step_async(actions)

    def get_images(self) -> Any:
        """The env gets its render mode only for this call: one slows LunarLander's every step."""
        core, mode = self.envs[0].unwrapped, self.envs[0].render_mode
        core.render_mode = self.render_mode
        try:
            return super().get_images()
        finally:
            core.render_mode = mode


def _facade_around(env: gym.Env) -> Facade:
    return Facade(SingleSource(env))
