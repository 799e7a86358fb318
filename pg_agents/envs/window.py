"""The window of an env in ``human`` mode."""

from typing import Any

import numpy as np

from pg_agents.extras import require


class Screen:
    """Shows frames. It is not pygame's one display, so any number can be open and closed apart."""

    def __init__(self, title: str) -> None:
        self.title, self.pygame = title, require("pygame", "viz")
        if not hasattr(self.pygame, "Window"):
            # Both install into one folder, so removing only one breaks the other.
            raise ImportError(
                "a window needs pygame-ce 2.5.2 or later, but plain pygame or an older pygame-ce "
                "is installed. Run: pip uninstall -y pygame pygame-ce && pip install pygame-ce"
            )
        self.clock = self.pygame.time.Clock()
        self.window: Any = None

    def show(self, frame: np.ndarray, frames_per_second: float) -> None:
        pygame = self.pygame
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        if not self._is_open():
            pygame.display.init()
            self.window = pygame.Window(self.title, picture.get_size())
            pygame.register_quit(self.close)
        self.window.get_surface().blit(picture, (0, 0))
        pygame.event.pump()
        self.clock.tick(frames_per_second)
        self.window.flip()

    def _is_open(self) -> bool:
        """Closing one of Gymnasium's own envs shuts pygame down, and every window with it."""
        try:
            return self.window is not None and self.window.get_surface() is not None
        except self.pygame.error:
            self.close()
            return False

    def close(self) -> None:
        if self.window is not None:
            self.window.destroy()
            self.window = None
