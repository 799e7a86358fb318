"""A step under the names that SB3's rollout loop uses, and what callbacks change in it."""

import time
from typing import Any

import numpy as np

from pg_agents.sources.source import Source
from pg_agents.training.stream import Stream


class StepLocals:
    """Builds a callback's `locals`. As in SB3, what it writes into the arrays is learnt from."""

    def __init__(self, source: Source, stream: Stream) -> None:
        self.source, self.stream, self.buffer = source, stream, stream.buffer
        self._began = time.time()
        self._read_obs = source.observations.batch_reader(self.buffer.obs)
        self._read_next_obs = source.observations.batch_reader(self.buffer.next_obs)

    def read(self) -> dict[str, Any]:
        buffer, actions = self.buffer, self.source.actions
        dones = buffer.terminated | buffer.truncated
        drawn = clipped = actions.read(buffer.env_actions)
        if actions.reals:
            scaler, latest = self.stream.model.action_scaler, self.stream.actor.latest
            drawn = actions.read(scaler.to_env(latest.actions), as_drawn=True)
        # Where the reset is a step of its own, what the env showed last is in `next_obs`.
        new_obs = self._read_next_obs() if buffer.resets_next_step else self._read_obs()
        self._rewards = buffer.rewards.copy()
        self._arrays = new_obs, drawn, dones
        self._as_read = _contents(self._arrays)
        step = {
            "new_obs": new_obs,
            "rewards": self._rewards,
            "dones": dones,
            "infos": self._infos(dones),
            "actions": drawn,
            "clipped_actions": clipped,
        }
        if self.source.masks:
            step["action_masks"] = self.stream.actor.latest.features.columns()["masks"] != 0
        return step

    def _infos(self, dones: np.ndarray) -> list[dict[str, Any]]:
        buffer, infos = self.buffer, self.source.infos()
        for info in infos:
            info.setdefault("TimeLimit.truncated", False)
        if ended := dones.nonzero()[0].tolist():
            for env in ended:
                last = self.source.observations.read_one(buffer.next_obs[env])
                infos[env]["TimeLimit.truncated"] = not buffer.terminated[env]
                infos[env].setdefault("terminal_observation", last)
            counted = [env for env in ended if not buffer.game_goes_on[env]]
            history = self.stream.counts.history
            episodes = history.table(last=len(counted)).tolist() if counted else []
            for env, (total, length, _) in zip(counted[::-1], episodes[::-1], strict=False):
                report = {"r": total, "l": int(length), "t": round(time.time() - self._began, 6)}
                infos[env].setdefault("episode", report)
        return infos

    def write_back(self) -> None:
        self.buffer.rewards[...] = self._rewards
        if (now := _contents(self._arrays)) != self._as_read:
            new_obs, actions, _ = self._arrays
            if now[2] != self._as_read[2]:
                raise ValueError(
                    'a callback changed locals["dones"], but the env has already gone on. End '
                    "episodes in a wrapper"
                )
            if now[0] != self._as_read[0]:
                self._write_observations(new_obs)
            if now[1] != self._as_read[1]:
                self._write_actions(actions)

    def _write_observations(self, new_obs: Any) -> None:
        buffer = self.buffer
        rows = buffer.next_obs if buffer.resets_next_step else buffer.obs
        self.source.observations.write(new_obs, rows, self.source.n_envs)
        going_on = ~(buffer.terminated | buffer.truncated)
        buffer.obs[going_on] = buffer.next_obs[going_on] = rows[going_on]

    def _write_actions(self, actions: Any) -> None:
        model = self.stream.model
        rows = model.actions.rows(actions, self.source.n_envs)
        self.stream.actor.latest.actions[:] = model.action_scaler.from_env(rows)


def _contents(value: Any) -> Any:
    parts = value.values() if type(value) is dict else value
    return [part.tobytes() if type(part) is np.ndarray else _contents(part) for part in parts]
