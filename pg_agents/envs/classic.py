"""What the compiled classic-control envs share."""

import copy
import math
from typing import Any, ClassVar

import numpy as np
from gymnasium.envs.classic_control.utils import maybe_parse_reset_bounds

from pg_agents.envs.dynamics import CompiledEnv, Dynamics
from pg_agents.extras import require
from pg_agents.jit.compiler import kernel


@kernel
def wrap_angle(angle: float) -> float:
    """The same direction, between -pi and pi."""
    return angle - math.tau * math.floor((angle + math.pi) / math.tau)


def _shaped_like(name: str, value: Any, like: np.ndarray) -> np.ndarray:
    """A new array for a field. Kernels check no bounds, so its shape must stay the same."""
    array = np.array(value, like.dtype)
    if array.shape != like.shape or not np.isfinite(array).all():
        raise ValueError(f"{name} should be {len(like)} finite numbers, not {value!r:.200}")
    return array


class ClassicEnv(CompiledEnv):
    """Comes before one of Gymnasium's classes, which gives the constants, spaces and drawing.

    A constant such as `gravity` is an ordinary attribute. Whatever is assigned to it is passed on
    to the dynamics' field of the same name, so that both loops see any change.

    Attributes:
        START: The dynamics' fields that bound the first state, with their usual values.
        WORDS: For a constant that is one of two words, the word for which the dynamics has a flag.
    """

    START: ClassVar[dict[str, float]]
    WORDS: ClassVar[dict[str, str]] = {}
    _constants: tuple[str, ...] = ()
    _state_is_held = False

    def __init__(self, dynamics: Dynamics, render_mode: str | None, **arguments: Any) -> None:
        super().__init__(dynamics, render_mode)
        super(CompiledEnv, self).__init__(render_mode=render_mode, **arguments)  # type: ignore[call-arg]
        fields = dynamics._fields.keys() - {*Dynamics._fields, *self.START}
        self._constants = tuple(name for name in fields if hasattr(self, name))
        for name in *self._constants, *self.WORDS:
            setattr(self, name, getattr(self, name))  # Passes on the first value.
        self._set_start(self.START)

    def __setattr__(self, name: str, value: Any) -> None:
        if word := self.WORDS.get(name):
            setattr(self.dynamics, word, value == word)
        elif name in self._constants:
            if isinstance(old := getattr(self.dynamics, name), np.ndarray):
                value = _shaped_like(name, value, old)
            setattr(self.dynamics, name, value)
        super().__setattr__(name, value)

    @property
    def state(self) -> Any:
        """As in Gymnasium: changing it in place takes effect, and a step makes a new array."""
        self._state_is_held = True
        return self.dynamics.state

    @state.setter
    def state(self, value: Any) -> None:
        if value is not None:  # Gymnasium's constructors assign None.
            self._replace_state(_shaped_like("state", value, self.dynamics.state))

    def _replace_state(self, state: np.ndarray) -> None:
        """The old array stays alive, since the loop may be using it in another thread."""
        self._old_state, self.dynamics.state = self.dynamics.state, state
        self._state_is_held = False

    def attach_generator(self) -> None:
        """Called before any step, so it also copies a `state` array that the user may hold."""
        CompiledEnv.attach_generator(self)
        if self._state_is_held:
            self._replace_state(self.dynamics.state.copy())

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if not options:
            return super().reset(seed=seed)
        self._set_start(self._start_from(options))
        try:
            return super().reset(seed=seed)
        finally:
            self._set_start(self.START)

    def _start_from(self, options: dict[str, Any]) -> dict[str, float]:
        low, high = maybe_parse_reset_bounds(options, self.START["low"], self.START["high"])
        return {"low": low, "high": high}

    def _set_start(self, bounds: dict[str, float]) -> None:
        for name, value in bounds.items():
            setattr(self.dynamics, name, value)

    def draw(self) -> np.ndarray:
        require("pygame", "viz")
        artist = copy.copy(self)  # It takes the surfaces, which could not be pickled.
        artist.render_mode = "rgb_array"
        return super(CompiledEnv, artist).render()  # type: ignore[return-value]
