"""SB3's callbacks and plain functions, called as SB3 would call them."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from pg_agents.training.sources import Source
from pg_agents.training.stream import Stream

# These never look at a step's arrays, so those need not be built, and the loop can stay compiled.
_STOCK_CALLBACKS_WITHOUT_LOCALS = {
    "CallbackList",
    "CheckpointCallback",
    "EvalCallback",
    "EveryNTimesteps",
    "ProgressBarCallback",
    "StopTrainingOnNoModelImprovement",
    "StopTrainingOnRewardThreshold",
}


def _reads_locals(callback: Any) -> bool:
    kind = type(callback)
    if kind.__module__ != "stable_baselines3.common.callbacks":
        return getattr(callback, "reads_locals", True)
    if kind.__name__ == "LogEveryNTimesteps":  # Its child is one of its own methods.
        return False
    children = [*getattr(callback, "callbacks", []), getattr(callback, "callback", None)]
    return kind.__name__ not in _STOCK_CALLBACKS_WITHOUT_LOCALS or any(
        _reads_locals(child) for child in children if child is not None
    )


class Callbacks:
    """Whatever was passed as ``callback``: an object, a function, or a list of either."""

    def __init__(self, callback: Any) -> None:
        given = list(callback) if isinstance(callback, list | tuple) else [callback]
        given = [one for one in given if one is not None]
        for one in given:
            if isinstance(one, type) or not (hasattr(one, "on_step") or callable(one)):
                raise TypeError(
                    f"a callback should be an instance of SB3's BaseCallback or a function of "
                    f"(locals, globals), not {one!r:.200}"
                )
        self._objects = [one for one in given if hasattr(one, "on_step")]
        self._on_steps = [getattr(one, "on_step", None) or self._adapt(one) for one in given]
        self.reads_locals = any(map(_reads_locals, given))
        self.locals: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._on_steps)

    def _adapt(self, function: Callable[..., Any]) -> Callable[[], Any]:
        def on_step() -> Any:
            go_on = function(self.locals, {})
            if go_on is None:
                warnings.warn(
                    "a callback returned None, which stops training: return True to go on",
                    stacklevel=2,
                )
            return go_on

        return on_step

    def start(self, agent: Any, values: dict[str, Any]) -> None:
        self.locals.update(values)
        self.call("init_callback", agent)
        self.call("on_training_start", self.locals, {})

    def call(self, method: str, *arguments: Any) -> None:
        for callback in self._objects:
            getattr(callback, method)(*arguments)

    def share(self, values: dict[str, Any]) -> None:
        self.locals.update(values)
        self.call("update_locals", values)

    def on_step(self) -> bool:
        """Call every callback. Training goes on if all of them say so."""
        go_on = True
        for on_step in self._on_steps:
            if not on_step():
                go_on = False
        return go_on


def step_locals(source: Source, stream: Stream) -> dict[str, Any]:
    """The latest step under the names that SB3's rollout loop uses."""
    exchange, actions = stream.exchange, source.actions
    new_obs, infos = source.step_as_sb3()
    dones = exchange.terminated | exchange.truncated
    ended = dones.nonzero()[0].tolist()
    if ended:
        episodes = stream.history.table(last=len(ended)).tolist()
        for env, (total, length, _) in zip(ended, episodes, strict=True):
            infos[env].setdefault("episode", {"r": total, "l": int(length)})
            infos[env].setdefault("TimeLimit.truncated", not exchange.terminated[env])
    clipped = actions.read(exchange.env_actions)
    drawn = clipped
    if actions.sizes is None:
        scaler = stream.model.action_scaler
        drawn = np.reshape(scaler.centre + scaler.radius * stream.algorithm.actions, clipped.shape)
    return {
        "new_obs": new_obs,
        "rewards": exchange.rewards.copy(),
        "dones": dones,
        "infos": infos,
        "actions": drawn,
        "clipped_actions": clipped,
    }
