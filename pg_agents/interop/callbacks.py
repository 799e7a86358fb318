"""SB3's callbacks and plain functions, called as SB3 would call them."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any

from pg_agents import checks

# SB3's callbacks that read neither steps nor rollouts, so the loop can stay compiled.
_NEED_ONLY_THE_STEP_COUNT = {
    "CallbackList",
    "CheckpointCallback",
    "EvalCallback",
    "EveryNTimesteps",
    "LogEveryNTimesteps",
    "ProgressBarCallback",
    "StopTrainingOnNoModelImprovement",
    "StopTrainingOnRewardThreshold",
}


def _observers(callback: Any) -> list[Any]:
    """Among a callback and its children, those that may look at more than the step count."""
    module, name = type(callback).__module__, type(callback).__name__
    if module != "stable_baselines3.common.callbacks" or name not in _NEED_ONLY_THE_STEP_COUNT:
        return [callback]
    if name == "LogEveryNTimesteps":  # Its child is one of its own methods.
        return []
    children = [getattr(callback, role, None) for role in ("callback", "callback_on_new_best")]
    children += getattr(callback, "callbacks", [])
    return [one for child in children if child is not None for one in _observers(child)]


class Periodic:
    """Calls `action` after so many steps or seconds, and at the end. Other steps cost nothing."""

    reads_locals = False

    def __init__(self, action: Callable[[], Any], every: Any = None, seconds: Any = None) -> None:
        self.action, self.seconds = action, checks.limit("seconds", seconds) or math.inf
        self.every = checks.optional(checks.whole(1))("every", every) or 2**62

    def init_callback(self, model: Any) -> None:
        self.model, self._deadline = model, time.monotonic() + self.seconds
        self.next_step = (model.num_timesteps // self.every + 1) * self.every

    def on_step(self) -> bool:
        if self.model.num_timesteps >= self.next_step or time.monotonic() >= self._deadline:
            try:
                self.action()
            except OSError as error:  # A full disk must not end the run too.
                warnings.warn(f"nothing was saved, but training goes on: {error}", stacklevel=2)
            Periodic.init_callback(self, self.model)
        return True

    def on_training_end(self) -> None:
        self.action()

    def _ignore(self, *arguments: Any) -> None:
        """The rest of what is asked of an SB3 callback."""

    on_training_start = on_rollout_start = on_rollout_end = update_locals = _ignore


class Callbacks:
    """Whatever was passed as ``callback``: an object, a function, or a list of either.

    Attributes:
        reads_locals: Whether any needs each step's arrays. A callback can opt out with
            ``reads_locals = False``.
        sees_rollouts: Whether any must be told when a rollout starts and ends.
        periodic: Those that are called between stretches of the loop, and not by `on_step`.
    """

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
        self.periodic = [one for one in given if isinstance(one, Periodic)]
        given = [one for one in given if not isinstance(one, Periodic)]
        self._on_steps = [getattr(one, "on_step", None) or self._adapt(one) for one in given]
        observers = [found for one in given for found in _observers(one)]
        self.reads_locals = any(getattr(one, "reads_locals", True) for one in observers)
        self.sees_rollouts = bool(observers)
        self.locals: dict[str, Any] = {}

    def __bool__(self) -> bool:
        """Whether any is called at every step."""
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
