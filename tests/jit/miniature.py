"""A copy of the compile layer with one module of kernels, to edit and to run in new processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from pg_agents import source_files

TOY = """
import numpy as np
from pg_agents.jit.compiler import kernel
from pg_agents.jit.lanes import wide_lanes
from pg_agents.jit.struct import Struct, compiled, virtual

ANSWER = 42

@kernel
def look_up(values, index):
    return values[index]

class Part(Struct):
    @virtual
    def read(self, index: int) -> float:
        raise NotImplementedError

class Table(Part):
    values: np.ndarray

    def read(self, index):
        return look_up(self.values, index)

class Toy(Struct):
    row: np.ndarray
    part: Part

    def __init__(self):
        self.row, self.part = np.zeros(32, np.float32), Table()
        self.part.values = np.arange(8.0)[:4]

    def answer(self) -> int:
        return ANSWER

    def groups(self) -> int:
        return len(wide_lanes(self.row))

    def read(self, index: int) -> float:
        if index == 99:
            raise LookupError("not that one")
        return self.part.read(index)
"""


class Miniature:
    def __init__(self, folder):
        self.folder, self.package, self.cache = folder, folder / "pg_agents", folder / "cache"
        shutil.copytree(Path(source_files.FOLDER, "jit"), self.package / "jit")
        for name in "source_files.py", "files.py":
            shutil.copy(Path(source_files.FOLDER, name), self.package)
        (self.package / "__init__.py").write_text("import pg_agents.source_files")
        (self.package / "toy.py").write_text(TOY)

    def start(self, code, before="", **variables):
        usual = {name: one for name, one in os.environ.items() if not name.startswith("NUMBA_")}
        # Python's own cache misses an edit that keeps a file's size, within the same second.
        ours = {"NUMBA_CACHE_DIR": str(self.cache), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.Popen(
            [sys.executable, "-c", f"{before}\nfrom pg_agents.toy import *\n{code}"],
            cwd=self.folder,
            env=usual | ours | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, code, before="", **variables):
        return result_of(self.start(code, before, **variables))

    def entries(self):
        return sorted(self.cache.glob("pg_agents/*"))


def result_of(process):
    """What it printed, and whether it compiled anything."""
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out.strip(), "compiling" in err
