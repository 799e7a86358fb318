"""The viewer as a callback, to watch a policy while it learns."""

import contextlib
import math
import time
from typing import Any

from pg_agents import checks
from pg_agents.agent import Agent
from pg_agents.viz.notebook import Cell, shows_in_cell
from pg_agents.viz.playback import STEPS_WITHOUT_A_LIMIT, env_name, frame_rate, play
from pg_agents.viz.stage import staged
from pg_agents.viz.viewer import TICK, ScenePlayer
from pg_agents.viz.window import Window

DRAWING_SHARE = 0.2  # Of the time. Where frames are slow to draw, there are fewer of them.


class LiveView(contextlib.AbstractContextManager):
    """``agent.learn(callback=LiveView())`` shows the latest policy playing, and the learning curve.

    It plays on an env of its own, so training gives the same weights as without it. Pausing holds
    training too. Closing the window lets training go on. In a notebook it updates in the cell.

    Args:
        env: An id or an env to show. By default, a copy of the training env.
        fps: Steps per second on the screen. By default the env's ``render_fps``.
        max_steps_per_second: Slow training down to this, for a run that is too quick to follow.
        window: Open a window even from a notebook.
    """

    reads_locals = False  # So a compiled env stays compiled.

    def __init__(
        self,
        env: Any = None,
        *,
        deterministic: bool = False,
        fps: float | None = None,
        max_steps_per_second: float | None = None,
        window: bool = False,
    ) -> None:
        self.env, self.fps = env, fps
        self.deterministic = checks.flag("deterministic", deterministic)
        self.max_steps_per_second = checks.limit("max_steps_per_second", max_steps_per_second)
        self.in_cell = shows_in_cell(window)
        self._resources = contextlib.ExitStack()
        self._next_frame = math.inf

    def init_callback(self, model: Any) -> None:
        if not isinstance(model, Agent):
            raise TypeError(f"LiveView shows pg_agents' own agents, not {model!r:.100}")
        self.model = model

    def on_training_start(self, locals_: dict[str, Any], globals_: dict[str, Any]) -> None:
        self.close()
        with contextlib.ExitStack() as stack:
            env = stack.enter_context(staged(self.model, self.env))
            window = (Cell if self.in_cell else Window)(f"{env_name(env)}: training")
            stack.callback(window.close)
            scenes = play(self.model, env, None, self.deterministic, None, STEPS_WITHOUT_A_LIMIT)
            fps = frame_rate(env, self.fps)
            self._player = ScenePlayer(self.model, scenes, window, fps, curve=True)
            self._resources = stack.pop_all()
        self._next_frame = self._released = time.perf_counter()
        self._steps = self.model.num_timesteps

    def on_step(self) -> bool:
        if time.perf_counter() >= self._next_frame:
            self._show()
        if self.max_steps_per_second:
            self._hold_back(self.max_steps_per_second)
        return True

    def _show(self) -> None:
        window = self._player.window
        began = time.perf_counter()
        self._player.tick()
        while window.paused and not window.closed:
            time.sleep(TICK)
            began = time.perf_counter()
            self._player.tick()
        spent = time.perf_counter() - began
        self._next_frame = began + max(window.frame_seconds, spent / DRAWING_SHARE)
        if window.closed:
            self.close()

    def _hold_back(self, steps_per_second: float) -> None:
        steps, self._steps = self.model.num_timesteps - self._steps, self.model.num_timesteps
        # Time lost to a pause is not made up for afterwards.
        self._released = max(self._released, time.perf_counter() - 0.1) + steps / steps_per_second
        while self._next_frame < math.inf and (early := self._released - time.perf_counter()) > 0:
            time.sleep(min(early, TICK))
            if time.perf_counter() >= self._next_frame:
                self._show()

    def close(self) -> None:
        """Close the window. The end of training does so, unless it ends in an exception."""
        self._next_frame = math.inf
        self._resources.close()

    def on_training_end(self) -> None:
        if self.in_cell and self._next_frame < math.inf:
            self._player.draw()  # This frame stays, so it should have the whole curve.
        self.close()

    def __exit__(self, *exception: Any) -> None:
        self.close()

    def _ignore(self, *arguments: Any) -> None:
        """The rest of what is asked of an SB3 callback."""

    on_rollout_start = on_rollout_end = update_locals = _ignore
