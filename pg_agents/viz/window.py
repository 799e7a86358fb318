"""A pygame window with the viewer's keys, which leaves pygame's other users alone."""

import os
from collections import deque
from typing import Any

import numpy as np

from pg_agents.envs.window import Screen
from pg_agents.extras import require

pygame = require("pygame", "viz")

SLOWEST, FASTEST = 1 / 16, 64


class NoScreen(RuntimeError):
    """There is nowhere to show a window."""


class Window:
    """Opens with the first frame.

    Attributes:
        visible: False where SDL_VIDEODRIVER asks for a driver that shows nothing.
        steps_asked: Presses of the step key that have not been acted on.
    """

    frame_seconds = 1 / 30  # The least time between frames of a live view.

    def __init__(self, title: str) -> None:
        self.speed, self.steps_asked = 1.0, 0
        self.paused = self.closed = False
        self._screen = Screen(title)
        advice = "Use pg.record, or --record, to write a file instead"
        try:
            pygame.display.init()
        except pygame.error as error:
            raise NoScreen(f"there is no screen for a window ({error}). {advice}") from error
        if pygame.display.get_driver() == "x11":
            # Or SDL shows frames through OpenGL, and ends up drawing into MuJoCo's context.
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        self.visible = pygame.display.get_driver() not in ("dummy", "offscreen")
        if not (self.visible or os.environ.get("SDL_VIDEODRIVER")):
            raise NoScreen(f"there is no screen for a window. {advice}")

    @property
    def status(self) -> str:
        return "paused" if self.paused else f"speed {self.speed:g}x"

    def show(self, image: Any) -> None:
        self._screen.show(np.asarray(image), frames_per_second=0)  # 0 does not wait.

    def poll(self) -> bool:
        """Act on the keys. Returns whether the frame should be shown again."""
        pygame.display.init()  # Again, in case the closing of some env has shut pygame down.
        others: deque[Any] = deque(maxlen=128)  # Bounded, since nobody may ever collect them.
        own, changed = self._screen.window, self._screen.window is None
        for event in pygame.event.get():
            if getattr(event, "window", own) is not own or event.type >= pygame.USEREVENT:
                others.append(event)
                continue
            if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
                self.closed = True
            elif event.type == pygame.KEYDOWN:
                self._press(event.key)
            changed |= event.type in (pygame.KEYDOWN, pygame.WINDOWEXPOSED)
        for event in others:
            pygame.event.post(event)
        return changed

    def _press(self, key: int) -> None:
        if key in (pygame.K_q, pygame.K_ESCAPE):
            self.closed = True
        elif key == pygame.K_SPACE:
            self.paused, self.steps_asked = not self.paused, 0
        elif key in (pygame.K_RIGHT, pygame.K_PERIOD):
            self.paused, self.steps_asked = True, self.steps_asked + 1
        elif key in (pygame.K_UP, pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS):
            self.speed = min(2 * self.speed, FASTEST)
        elif key in (pygame.K_DOWN, pygame.K_MINUS, pygame.K_KP_MINUS):
            self.speed = max(self.speed / 2, SLOWEST)

    def close(self) -> None:
        self._screen.close()
        self.closed = True
