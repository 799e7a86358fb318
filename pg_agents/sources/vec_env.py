"""The source for an SB3 `VecEnv`."""

import contextlib
from typing import Any

import numpy as np

from pg_agents.jit.struct import in_python
from pg_agents.sources.action_batches import for_any_vector_env
from pg_agents.sources.source import Source
from pg_agents.sources.step_buffer import NO_LIMIT
from pg_agents.sources.wrapping import find_vec_normalize, is_vec_env, layers


class VecEnvSource(Source):
    def __init__(self, env: Any) -> None:
        super().__init__(env, env.num_envs, env.observation_space, env.action_space)
        self._normalizer, self._core = find_vec_normalize(env), layers(env)[-1]
        self._came_with = self._waiting_seeds()

    def _waiting_seeds(self) -> list[int]:
        """Those that ``env.seed`` has left for the next reset."""
        return [seed for seed in vars(self._core).get("_seeds", ()) if seed is not None]

    def _reset(self, seed: int | None) -> None:
        waiting, came_with, self._came_with = self._waiting_seeds(), self._came_with, []
        if seed is not None and (not waiting or (self._insist and waiting == came_with)):
            # SB3 seeds only when asked to, so a VecEnv can go without a working `seed`.
            with contextlib.suppress(AttributeError, NotImplementedError):
                self.env.seed(seed)
        self.observation, self._raw_returns = self.env.reset(), np.zeros(self.n_envs)
        self.observations.write(self.observation, self.buffer.obs, self.n_envs)
        if self.masks:  # SuperSuit's innermost VecEnv wraps a vector env of Gymnasium's.
            innermost = [layer for layer in layers(self.env) if is_vec_env(layer)][-1]
            infos = getattr(innermost, "reset_infos", [])
            self.masks.write_all(infos, self.observation, self.buffer.obs)

    @in_python
    def step(self) -> None:
        buffer, actions = self.buffer, for_any_vector_env(self.chosen_actions())
        self.observation, rewards, dones, self._infos = self.env.step(actions)
        self._write_batch(rewards, dones, False)
        if self.masks:
            reset_infos = getattr(self._core, "reset_infos", self._infos)
            infos = [(reset_infos if done else self._infos)[k] for k, done in enumerate(dones)]
            self.masks.write_all(infos, self.observation, buffer.next_obs)
        if self._normalizer is not None:
            self._raw_returns += self._normalizer.get_original_reward()
        for env in buffer.terminated.nonzero()[0].tolist():
            info = self._infos[env]
            if self._normalizer is not None:  # Stands in for a Monitor, if there is none.
                buffer.reported_returns[env], self._raw_returns[env] = self._raw_returns[env], 0
                buffer.reported_lengths[env] = NO_LIMIT  # The report covers the whole episode.
            if "terminal_observation" in info:
                self._restart_row(env, info["terminal_observation"], info)
                if info.get("TimeLimit.truncated", False):
                    buffer.terminated[env], buffer.truncated[env] = False, True
            else:
                buffer.obs[env] = buffer.next_obs[env]
            self._note_ending(env, info)

    def infos(self) -> list[dict[str, Any]]:
        return self._infos
