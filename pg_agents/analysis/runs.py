"""The outcome of one run of a comparison, and the folder that keeps finished ones."""

import json
import re
import time
import uuid
import warnings
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pg_agents.files import replacing

_CURVES = ("returns", "timesteps", "seconds")
_UNREADABLE = OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error


@dataclass(frozen=True, eq=False)
class RunResult:
    """One agent, trained with one seed.

    Attributes:
        setup: The env, the budget, the evaluation and the agent's settings.
        steps: How many it took, which for SB3 can be more than the budget. A baseline takes 0.
        setup_seconds: Making the env and the agent, and compiling. Not in `train_seconds`.
        returns: Of each training episode. It ended after `timesteps` steps and `seconds` seconds.
    """

    name: str
    seed: int
    setup: dict[str, Any] = field(repr=False)
    final_return: float
    steps: int
    train_seconds: float
    cpu_seconds: float
    setup_seconds: float
    returns: np.ndarray = field(repr=False)
    timesteps: np.ndarray = field(repr=False)
    seconds: np.ndarray = field(repr=False)

    def reached(self, threshold: float, window: int) -> tuple[float, float]:
        """The steps and seconds until `window` episodes in a row first averaged `threshold`.

        Both are infinite if that did not happen within the budget.
        """
        returns = self.returns[self.timesteps <= self.setup["total_timesteps"]]
        sums = np.cumsum(np.append(0.0, returns - threshold))
        hits = np.flatnonzero(sums[window:] >= sums[:-window]) + window - 1
        if not len(hits):
            return np.inf, np.inf
        return float(self.timesteps[hits[0]]), float(self.seconds[hits[0]])


@dataclass(frozen=True)
class Failure:
    """A run that raised an exception, or whose worker died."""

    name: str
    seed: int
    error: str
    traceback: str = field(repr=False)


def keep(run: RunResult, folder: Path) -> None:
    """Write `run` to a new file, whole or not at all."""
    header = {key: value for key, value in vars(run).items() if key not in _CURVES}
    label = re.sub(r"[^A-Za-z0-9]+", "_", run.name)[:40]
    name = f"{label}-seed{run.seed}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:8]}.npz"
    curves = {name: getattr(run, name) for name in _CURVES}
    with replacing(folder / name) as path, path.open("wb") as file:
        # The time is inside, because copying a folder can change the times of its files.
        np.savez_compressed(file, header=json.dumps(header), kept_at=time.time_ns(), **curves)


def kept_runs(folder: Path) -> list[RunResult]:
    """The runs in `folder`, oldest first."""
    runs = []
    for path in folder.glob("*-seed*-*.npz"):
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                curves = {name: arrays[name] for name in _CURVES}
                run = RunResult(**json.loads(arrays["header"].item()), **curves)
                runs.append((int(arrays["kept_at"]), run))
        except _UNREADABLE:
            warnings.warn(f"{path} is damaged or is not a kept run, so it is ignored", stacklevel=3)
    return [run for _, run in sorted(runs, key=lambda pair: pair[0])]
