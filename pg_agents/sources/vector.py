"""Sources for Gymnasium's and SB3's vector envs."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from pg_agents.jit.struct import in_python
from pg_agents.sources.action_batches import for_any_vector_env
from pg_agents.sources.masks import KEY, mask_in
from pg_agents.sources.source import Source
from pg_agents.sources.wrapping import (
    find_vec_normalize,
    is_envpool,
    layers,
    restart_vector_statistics,
)

_WHOLE_EPISODE = 2**62  # The length of a report that covers its episode, however long that was.


class VectorSource(Source):
    """A Gymnasium vector env, in any of its three autoreset modes."""

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env, env.num_envs, env.single_observation_space, env.single_action_space)
        # A wrapper's metadata can be stale, so the env's own attribute comes first.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        core = layers(env)[-1]
        self._is_pool = is_envpool(core)
        if self._is_pool and (core.is_async or core.config["max_num_players"] > 1):
            raise ValueError(
                "an EnvPool must step all of its envs together, with one player in each: "
                "leave out batch_size and max_num_players"
            )

    def _reset(self, seed: int | None) -> None:
        same_step = self.mode == AutoresetMode.SAME_STEP
        self._step: Callable[[Any], Any] = self._careful_step() if same_step else self.env.step
        self.buffer.resets_next_step = self.mode == AutoresetMode.NEXT_STEP
        # An EnvPool is seeded as it is made, and warns of any later seed.
        self.observation, info = self.env.reset(seed=None if self._is_pool else seed)
        self.observations.write(self.observation, self.buffer.obs, self.n_envs)
        if self.masks:
            self.masks.write_all(self._find_masks(info), self.buffer.obs)

    def _find_masks(self, info: Any) -> Any:
        assert self.masks
        if isinstance(info, list):
            info = {KEY: list(map(mask_in, info))} if any(KEY in one for one in info) else {}
        return self.masks.find(info, self.observation)

    @in_python
    def step(self) -> None:
        buffer, actions = self.buffer, self.chosen_actions()
        self.observation, rewards, terminated, truncated, self._info = self._step(actions)
        self._write_batch(rewards, terminated, truncated)
        if self.mode == AutoresetMode.NEXT_STEP and not (self._info or self.masks):
            return
        ended = buffer.terminated | buffer.truncated
        if self.masks:
            over = None if self.mode == AutoresetMode.SAME_STEP else ended
            self.masks.write_all(self._find_masks(self._info), buffer.next_obs, over)
        if self.mode == AutoresetMode.DISABLED and ended.any():
            self.observation, info = self.env.reset(options={"reset_mask": ended})
            self.observations.write(self.observation, buffer.obs, self.n_envs)
            if self.masks:
                self.masks.write_all(self._find_masks(info), buffer.obs, ~ended)
        elif self.mode == AutoresetMode.SAME_STEP and ended.any():
            restart_vector_statistics(self.env)
        for env in np.flatnonzero(ended).tolist():
            info = self._info_of(env)
            self._note_ending(env, info)
            if self.mode == AutoresetMode.SAME_STEP:
                self._restart_row(env, info["final_obs"], self._final_info_of(env))

    def _share_of(self, env: int) -> dict[str, Any]:
        return dict(self._info[env]) if isinstance(self._info, list) else _pick(self._info, env)

    def _final_info_of(self, env: int) -> Any:
        return self.masks and self._share_of(env).get("final_info")

    def _info_of(self, env: int) -> dict[str, Any]:
        info = self._share_of(env)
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
        self._normalizer = find_vec_normalize(env)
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
        self.observations.write(self.observation, self.buffer.obs, self.n_envs)
        self._raw_returns, self._step = np.zeros(self.n_envs), self._careful_step()
        if self.masks:
            self._write_masks(self.buffer.obs, [{}] * self.n_envs, np.ones(self.n_envs))

    def _write_masks(self, rows: np.ndarray, infos: Any, were_reset: np.ndarray) -> None:
        assert self.masks
        reset_infos = getattr(layers(self.env)[-1], "reset_infos", infos)
        found = [mask_in(reset_infos[k] if were_reset[k] else infos[k]) for k in range(len(rows))]
        info = {} if all(mask is None for mask in found) else {KEY: found}
        self.masks.write_all(self.masks.find(info, self.observation), rows)

    @in_python
    def step(self) -> None:
        buffer, actions = self.buffer, for_any_vector_env(self.chosen_actions())
        self.observation, rewards, dones, self._infos = self._step(actions)
        self._write_batch(rewards, dones, False)
        if self.masks:
            self._write_masks(buffer.next_obs, self._infos, dones)
        if self._normalizer is not None:
            self._raw_returns += self._normalizer.get_original_reward()
        for env in buffer.terminated.nonzero()[0].tolist():
            info = self._infos[env]
            if self._normalizer is not None:  # Stands in for a Monitor, if there is none.
                buffer.reported_returns[env], self._raw_returns[env] = self._raw_returns[env], 0
                buffer.reported_lengths[env] = _WHOLE_EPISODE
            if "terminal_observation" in info:
                self._restart_row(env, info["terminal_observation"], info)
                if info.get("TimeLimit.truncated", False):
                    buffer.terminated[env], buffer.truncated[env] = False, True
            else:
                buffer.obs[env] = buffer.next_obs[env]
            self._note_ending(env, info)

    def infos(self) -> list[dict[str, Any]]:
        return self._infos
