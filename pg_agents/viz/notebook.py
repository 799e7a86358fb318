"""The viewer in a notebook's cell, which needs no screen."""

import base64
import io
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pg_agents import checks
from pg_agents.viz.dashboard import draw_frame
from pg_agents.viz.encoders import write_mp4
from pg_agents.viz.playback import Scene


def shows_in_cell(window: Any) -> bool:
    """Whether this is a notebook's kernel, and the user has not asked for a `window`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return not checks.flag("window", window) and hasattr(shell, "kernel")


class Cell:
    """Stands in for a `Window`, with no keys. Each frame replaces the last in the cell's output."""

    frame_seconds = 0.1  # Every frame travels to the browser.
    status, speed, steps_asked, paused = None, 1.0, 0, False

    def __init__(self, title: str) -> None:
        from IPython.display import DisplayHandle

        self.title, self.closed = title, False
        self._output: Any = DisplayHandle()
        self._publish = self._output.display

    def show(self, image: Any, html: str | None = None) -> None:
        """The image stands in for `html` wherever that is not trusted."""
        image.save(png := io.BytesIO(), "png", compress_level=1)
        forms = {"text/plain": self.title, "image/png": base64.b64encode(png.getvalue()).decode()}
        self._publish(forms | ({"text/html": html} if html else {}), raw=True)
        self._publish = self._output.update

    def poll(self) -> bool:
        return False

    def close(self) -> None:
        self.closed = True


def show_film(agent: Any, scenes: Iterator[Scene], title: str, fps: float) -> list[float]:
    """Put a film of the scenes in the cell, and give the episodes' returns."""
    cell, returns, frame = Cell(title), [], None

    def frames() -> Iterator[Any]:
        nonlocal frame
        for scene in scenes:
            frame = draw_frame(agent, scene)
            if scene.step == 0:  # Something to look at meanwhile.
                cell.show(frame)
            if scene.ending:
                returns.append(scene.returns[-1])
            yield frame

    with tempfile.TemporaryDirectory() as folder:
        write_mp4(path := Path(folder, "film.mp4"), frames(), fps)
        source = f"data:video/mp4;base64,{base64.b64encode(path.read_bytes()).decode()}"
    options = 'autoplay controls loop muted playsinline style="max-width: 100%"'
    cell.show(frame, f'<video {options} src="{source}"></video>')
    return returns
