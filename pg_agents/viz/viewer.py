"""Watching an agent play, in a window or in a notebook."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from pg_agents.analysis.evaluate import check_options
from pg_agents.viz.dashboard import draw_frame
from pg_agents.viz.notebook import show_film, shows_in_cell
from pg_agents.viz.playback import Scene, env_name, frame_rate, play
from pg_agents.viz.stage import staged
from pg_agents.viz.window import Window

TICK = 1 / 60  # The time between looks at the keys.
ENDING_SECONDS = 0.4  # The last frame of an episode stays this long, so that it can be seen.
MAX_LAG = 0.25  # Playback that falls further behind than this slows down instead of jumping.


class ScenePlayer:
    """Moves through scenes at the speed that the window's keys ask for, skipping frames to keep up.

    Attributes:
        window: A `Window`, or a notebook's `Cell`.
        returns: Of the episodes that have ended.
    """

    def __init__(
        self, agent: Any, scenes: Iterator[Scene], window: Any, fps: float, curve: bool = False
    ) -> None:
        self.agent, self.scenes, self.window = agent, scenes, window
        self.fps, self.curve = fps, curve
        self.returns: list[float] = []
        self.scene = next(scenes)
        self.draw()
        self._owed, self._then = 0.0, time.perf_counter()  # The steps that are due, and since when.

    def tick(self) -> None:
        """Read the keys, take the steps that are due, and show the result."""
        window, now = self.window, time.perf_counter()
        changed = window.poll()
        elapsed, self._then = min(now - self._then, MAX_LAG), now
        if window.paused:
            self._owed, window.steps_asked = window.steps_asked, 0
        else:
            self._owed += elapsed * self.fps * window.speed
        while self._owed >= 1 and not window.closed:
            self._advance()
            changed = True
            if time.perf_counter() - now > MAX_LAG:
                self._owed = min(self._owed, 0)
        if (changed or (self.curve and not window.paused)) and not window.closed:
            self.draw()

    def _advance(self) -> None:
        self._owed -= 1
        scene = next(self.scenes, None)
        if scene is None:
            self.window.closed = True
            return
        self.scene = scene
        if scene.ending:
            self.returns.append(scene.returns[-1])
            if not self.window.paused:
                self._owed = min(0, 1 - ENDING_SECONDS * self.fps)

    def draw(self) -> None:
        self.window.show(draw_frame(self.agent, self.scene, self.window.status, self.curve))


def watch(
    agent: Any,
    env: Any = None,
    n_episodes: int | None = None,
    *,
    deterministic: bool = False,
    seed: int | None = None,
    fps: float | None = None,
    max_episode_steps: int | None = None,
    window: bool = False,
) -> list[float]:
    """Show the agent playing in a window. Returns the returns of the episodes that ended.

    Space pauses, Right steps, Up and Down change the speed, and Q or Escape closes.
    In a notebook, the episodes play as a film in the cell.

    Args:
        agent: Ours, or anything with SB3's `predict`.
        env: An id or an env; by default the agent's. One that was not made with
            ``render_mode="rgb_array"`` is left as it is, and a copy is played.
        n_episodes: By default, until the window is closed; in a notebook, one.
        seed: For the env and for the actions, as in `evaluate`.
        fps: Steps per second. By default the env's ``render_fps``.
        max_episode_steps: Where to cut an episode. By default the env's own time limit or, where
            it has none, 1,000 steps with a warning.
        window: Open a window even from a notebook.
    """
    n_episodes, deterministic, seed, limit = check_options(
        n_episodes, deterministic, seed, max_episode_steps
    )
    in_cell = shows_in_cell(window)
    with staged(agent, env) as env:
        title, fps = env_name(env), frame_rate(env, fps)
        if in_cell:
            scenes = play(agent, env, n_episodes or 1, deterministic, seed, limit)
            return show_film(agent, scenes, title, fps)
        with contextlib.closing(Window(title)) as screen:
            if n_episodes is None and not screen.visible:
                n_episodes = 1  # Nobody could close it.
            scenes = play(agent, env, n_episodes, deterministic, seed, limit)
            player = ScenePlayer(agent, scenes, screen, fps)
            while not screen.closed:
                began = time.perf_counter()
                player.tick()
                time.sleep(max(0, began + TICK - time.perf_counter()))
        return player.returns
