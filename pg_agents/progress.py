"""Progress bars that suit a terminal, a notebook and a log file."""

import html
import importlib.util
import io
import math
import sys
import time
from typing import Any

from tqdm import tqdm

SECONDS_PER_LINE = 60.0


class _LogBar(tqdm):
    """Writes whole lines, and seldom, since a file keeps every redrawing."""

    written_at = -math.inf

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if self.disable:  # It is closing, and tqdm ends the line.
            self.fp.write(str(self))
        elif time.monotonic() - self.written_at >= SECONDS_PER_LINE:
            self.written_at = time.monotonic()
            print(self, file=self.fp, flush=True)
        return True

    def clear(self, nolock: bool = False) -> None:
        """What is in a file stays there."""


class _CellBar(tqdm):
    """For a notebook without ipywidgets, which tqdm's own needs."""

    output: Any = None

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        from IPython.display import display

        text = self.format_meter(**self.format_dict | {"ncols": 0})  # The figures, with no bar.
        done = f' value="{self.n}" max="{self.total}"' if self.total else ""
        forms = {
            "text/plain": text,
            "text/html": f"<progress{done}></progress> {html.escape(text)}",
        }
        if self.output is None:
            self.output = display(forms, raw=True, display_id=True)
        else:
            self.output.update(forms, raw=True)
        return True

    def clear(self, nolock: bool = False) -> None:
        """It is in nothing's way."""


def progress_bar(total: float | None, unit: str, **tqdm_options: Any) -> tqdm:
    """A bar on stderr, or in a notebook's cell.

    Without a terminal it writes a line a minute, and one as it is closed.

    Args:
        total: None if the end is not known.
        unit: What is counted, such as "steps".
    """
    file = tqdm_options.get("file") or sys.stderr
    options = {"total": total, "unit": f" {unit.strip()}"} | tqdm_options
    in_notebook = any(base.__module__.startswith("ipykernel") for base in type(file).__mro__)
    if in_notebook and not importlib.util.find_spec("ipywidgets"):
        return _CellBar(**options | {"file": io.StringIO()})  # tqdm writes line ends of its own.
    if in_notebook or (hasattr(file, "isatty") and file.isatty()):
        from tqdm import auto  # Late, because it can warn in a notebook.

        return auto.tqdm(**options)
    return _LogBar(**options | {"leave": True, "disable": options.get("disable") or file is None})
