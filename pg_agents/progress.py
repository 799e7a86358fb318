"""Progress bars that suit a terminal, a notebook and a log file."""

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


def progress_bar(total: float | None, unit: str, **tqdm_options: Any) -> tqdm:
    """A bar on stderr. Without a terminal it writes a line a minute, and one as it is closed.

    Args:
        total: None if the end is not known.
        unit: What is counted, such as "steps".
    """
    file = tqdm_options.get("file") or sys.stderr
    options = {"total": total, "unit": f" {unit.strip()}"} | tqdm_options
    in_notebook = any(base.__module__.startswith("ipykernel") for base in type(file).__mro__)
    if in_notebook or (hasattr(file, "isatty") and file.isatty()):
        from tqdm import auto  # Late, because it can warn in a notebook.

        return auto.tqdm(**options)
    return _LogBar(**options | {"leave": True, "disable": options.get("disable") or file is None})
