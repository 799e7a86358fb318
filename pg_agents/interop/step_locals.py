"""A step under the names that SB3's rollout loop uses, and what callbacks change in it."""

from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.rollout.sources import Source
from pg_agents.rollout.stream import Stream


class StepLocals:
    """As in SB3, what a callback writes into the arrays is learnt from."""

    def __init__(self, source: Source, stream: Stream) -> None:
        self.source, self.stream, self.exchange = source, stream, stream.exchange
        # While an env only resets, what it showed last stays in `next_obs`.
        exchange = stream.exchange
        self._obs = exchange.next_obs if exchange.resets_next_step else exchange.obs

    def read(self) -> dict[str, Any]:
        exchange, actions = self.exchange, self.source.actions
        dones = exchange.terminated | exchange.truncated
        drawn = clipped = actions.read(exchange.env_actions)
        if actions.sizes is None:
            scaler, latest = self.stream.model.action_scaler, self.stream.actor.latest
            drawn = np.reshape(scaler.centre + scaler.radius * latest.actions, clipped.shape)
        new_obs, self._rewards = self.source.observations.read(self._obs), exchange.rewards.copy()
        self._arrays = new_obs, drawn, dones
        self._as_read = _contents(self._arrays)
        return {
            "new_obs": new_obs,
            "rewards": self._rewards,
            "dones": dones,
            "infos": self._infos(dones),
            "actions": drawn,
            "clipped_actions": clipped,
        }

    def _infos(self, dones: np.ndarray) -> list[dict[str, Any]]:
        exchange, infos = self.exchange, self.source.infos()
        if ended := dones.nonzero()[0].tolist():
            for env in ended:
                last = self.source.observations.read_one(exchange.next_obs[env])
                infos[env].setdefault("TimeLimit.truncated", not exchange.terminated[env])
                infos[env].setdefault("terminal_observation", last)
            counted = [env for env in ended if not exchange.game_goes_on[env]]
            episodes = (
                self.stream.counts.history.table(last=len(counted)).tolist() if counted else []
            )
            for env, (total, length, _) in zip(counted[::-1], episodes[::-1], strict=False):
                infos[env].setdefault("episode", {"r": total, "l": int(length)})
        return infos

    def write_back(self) -> None:
        self.exchange.rewards[:] = self._rewards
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
        exchange = self.exchange
        self.source.observations.write(new_obs, self._obs, self.source.n_envs)
        going_on = ~(exchange.terminated | exchange.truncated)
        exchange.obs[going_on] = exchange.next_obs[going_on] = self._obs[going_on]

    def _write_actions(self, actions: np.ndarray) -> None:
        scaler, latest = self.stream.model.action_scaler, self.stream.actor.latest
        rows = actions.reshape(latest.actions.shape)
        rows = checks.array_like('locals["actions"]', rows, latest.actions) - scaler.centre
        rows = np.divide(rows, scaler.radius, out=latest.actions.copy(), where=scaler.radius > 0)
        self.stream.model.policy.check_actions(rows)
        latest.actions[:] = rows


def _contents(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.tobytes()
    return [_contents(part) for part in (value.values() if type(value) is dict else value)]
