"""The package's source as it stood at import, which is what the code in memory was made from."""

import contextlib
import os

FOLDER = os.path.dirname(__file__)
_WITHOUT_KERNELS = {"__pycache__", "analysis", "cli", "interop", "storage", "viz"}


def survey() -> dict[str, tuple[int, int]]:
    """The size and time of each file that can shape compiled code. A zipped package has none."""
    found = {}
    for folder, subfolders, names in os.walk(FOLDER):
        subfolders[:] = set(subfolders) - _WITHOUT_KERNELS
        for name in names:
            if name.endswith(".py"):
                with contextlib.suppress(OSError):  # An editor's lock file is a broken link.
                    status = os.stat(path := os.path.join(folder, name))
                    found[path] = status.st_size, status.st_mtime_ns
    return found


AT_IMPORT = survey()
