"""The source for a Gymnasium vector env."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import NormalizeReward, RecordEpisodeStatistics

from pg_agents.jit.struct import in_python
from pg_agents.sources.source import Source
from pg_agents.sources.wrapping import comes_from, layers

# Where an info holds an episode's last observation: in Gymnasium, before its 1.0, and in SuperSuit.
_LAST_OBSERVATION = "final_obs", "final_observation", "terminal_observation"


class VectorSource(Source):
    """In any autoreset mode. Where none is declared, the info at an episode's end tells which."""

    def __init__(self, env: VectorEnv) -> None:
        prefix = "single_" if hasattr(env, "single_action_space") else ""  # SuperSuit's has none.
        spaces = (getattr(env, f"{prefix}{kind}_space") for kind in ("observation", "action"))
        super().__init__(env, env.num_envs, *spaces)
        core = env.unwrapped
        # A wrapper's metadata can be stale, so the env's own attribute comes first.
        mode = getattr(core, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self.mode, self._mode_known = AutoresetMode(mode or "NextStep"), mode is not None
        self._is_pool = comes_from(core, "envpool")
        settings = core.config if self._is_pool else vars(core)  # type: ignore[attr-defined]
        if (players := settings.get("max_num_players", 1)) > 1:
            raise ValueError(f"this game has {players} players, but an agent needs an env for one")
        self._may_be_atari = self._is_pool or comes_from(core, "ale_py")
        if self._may_be_atari and 0 < settings["batch_size"] < self.n_envs:
            raise ValueError(
                "a vector env must step all of its envs together: leave out batch_size"
            )

    def _reset(self, seed: int | None) -> None:
        self.buffer.resets_next_step = self.mode == AutoresetMode.NEXT_STEP
        # An EnvPool is seeded as it is made, and warns of any later seed.
        self.observation, self._info = self.env.reset(seed=None if self._is_pool else seed)
        self.observations.write(self.observation, self.buffer.obs, self.n_envs)
        if self.masks:
            self.masks.write_all(self._info, self.observation, self.buffer.obs)
        self._has_lives = self._may_be_atari and "lives" in self._info_of(0)
        self._frames = np.zeros(self.n_envs)

    @in_python
    def step(self) -> None:
        buffer, actions = self.buffer, self.chosen_actions()
        self.observation, rewards, terminated, truncated, self._info = self.env.step(actions)
        self._write_batch(rewards, terminated, truncated)
        if self.mode == AutoresetMode.NEXT_STEP and not (self._info or self.masks):
            return
        ended = buffer.terminated | buffer.truncated
        infos = {env: self._info_of(env) for env in np.flatnonzero(ended).tolist()}
        if not self._mode_known and any(_last_observation(i) is not None for i in infos.values()):
            self.mode, self._mode_known = AutoresetMode.SAME_STEP, True
            buffer.resets_next_step, buffer.live[:] = False, True
        same_step = self.mode == AutoresetMode.SAME_STEP
        if self.masks:
            over = None if same_step else ended
            self.masks.write_all(self._info, self.observation, buffer.next_obs, over)
        if infos and self.mode == AutoresetMode.DISABLED:
            self.observation, reset_info = _reset_some(self.env, ended)
            self.observations.write(self.observation, buffer.obs, self.n_envs)
            if self.masks:
                self.masks.write_all(reset_info, self.observation, buffer.obs, ~ended)
        elif infos and same_step:
            _restart_statistics(self.env)
        for env, info in infos.items():
            self._note_ending(env, info)
            if same_step:
                final_info = self.masks and self._share_of(env).get("final_info")
                self._restart_row(env, _last_observation(info), final_info)
        if self._has_lives:
            self._follow_lives()

    def _follow_lives(self) -> None:
        """An Atari game can terminate at a lost life, and then either go on or start again.

        EnvPool's goes on. ALE's does with `life_loss_info`, but not with `episodic_life`, and only
        its count of frames tells which, a step later.
        """
        buffer, frames = self.buffer, self._column("episode_frame_number")
        restarted, self._frames = frames < self._frames, frames
        if (restarted & buffer.game_goes_on & ~buffer.live).any():
            self._has_lives = buffer.game_goes_on[:] = False
        else:
            buffer.game_goes_on[:] = (self._column("lives") > 0) & ~(restarted | buffer.truncated)

    def _column(self, key: str) -> np.ndarray:
        """A number from each env's info, or 0 where there is none."""
        if isinstance(self._info, list):
            return np.array([info.get(key, 0) for info in self._info])
        return np.array(self._info.get(key, 0))

    def _share_of(self, env: int) -> dict[str, Any]:
        return dict(self._info[env]) if isinstance(self._info, list) else _pick(self._info, env)

    def _info_of(self, env: int) -> dict[str, Any]:
        info = self._share_of(env)
        return info | info.pop("final_info", {})

    def infos(self) -> list[dict[str, Any]]:
        return [self._info_of(env) for env in range(self.n_envs)]


def _last_observation(info: Mapping[str, Any]) -> Any:
    return next((info[key] for key in _LAST_OBSERVATION if key in info), None)


def _pick(info: Mapping[str, Any], env: int) -> dict[str, Any]:
    """One env's share of a vector env's info, where ``_key`` says which envs have ``key``."""
    return {
        key: _pick(value, env) if isinstance(value, Mapping) else value[env]
        for key, value in info.items()
        if not str(key).startswith("_")
        and (isinstance(value, Mapping) or np.ndim(value) > 0)
        and (f"_{key}" not in info or info[f"_{key}"][env])
    }


def _reset_some(env: VectorEnv, ended: np.ndarray) -> Any:
    """Gymnasium's wrappers clear every env's sums at a partial reset, so those are put back."""
    sums = [
        (layer, name, value.copy())
        for layer in layers(env)
        if isinstance(layer, RecordEpisodeStatistics | NormalizeReward)
        for name, value in vars(layer).items()
        if isinstance(value, np.ndarray) and value.shape == ended.shape
    ]
    result = env.reset(options={"reset_mask": ended})
    for layer, name, before in sums:
        setattr(layer, name, np.where(ended, getattr(layer, name), before))
    return result


def _restart_statistics(env: VectorEnv) -> None:
    """After a reset within the step, count the new episodes from zero.

    In an older Gymnasium, `RecordEpisodeStatistics` takes the next step for a reset, and skips it.
    """
    for layer in layers(env):
        if isinstance(layer, RecordEpisodeStatistics):
            ended, layer.prev_dones = layer.prev_dones, np.zeros_like(layer.prev_dones)
            layer.episode_returns[ended] = layer.episode_lengths[ended] = 0
            layer.episode_start_times[ended] = time.perf_counter()
