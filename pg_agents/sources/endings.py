"""Keeping an episode's last observation and mask, in a vector env that resets within the step."""

import copy
import operator
from collections.abc import Callable
from typing import Any


class KeepsEndings:
    """Wraps one env of a `DummyVecEnv` or `SyncVectorEnv`, and differs from it only in `step`.

    Both libraries keep the last observation without copying it, so an env that reuses its array
    would overwrite it in `reset`. This is no `gym.Wrapper`, because callbacks reach through
    ``envs[0]`` and must find the wrappers and attributes that the user put there.

    Args:
        on_truncation: Called before the env is reset.
        is_idle: Whether the env's steps are no longer needed, and may be skipped.
    """

    def __init__(
        self, env: Any, on_truncation: Callable[[], None], is_idle: Callable[[], bool] | None
    ) -> None:
        vars(self).update(_inner=env, _on_truncation=on_truncation, _is_idle=is_idle, _last=None)

    def step(self, action: Any) -> Any:
        if self._is_idle and self._last is not None and self._is_idle():
            return self._last, 0.0, False, False, {}
        observation, _, terminated, truncated, _ = result = self._inner.step(action)
        if not (terminated or truncated):
            vars(self)["_last"] = observation
            return result
        if not terminated:
            self._on_truncation()
        return copy.deepcopy(observation), *result[1:]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._inner.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)

    def __str__(self) -> str:
        return str(self._inner)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A copy is of the env alone."""
        return operator.getitem, ([self._inner], 0)


def without_keeper(env: Any) -> Any:
    return env._inner if type(env) is KeepsEndings else env
