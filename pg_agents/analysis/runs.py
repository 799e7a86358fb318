"""The outcome of one run of a comparison, and the folder that keeps finished ones."""

import json
import re
import warnings
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pg_agents.analysis.fingerprint import digest
from pg_agents.files import replacing

_CURVES = ("returns", "timesteps", "seconds")


@dataclass(frozen=True, eq=False)
class Run:
    """One agent, trained with one seed.

    Attributes:
        setup: The env, the budget, the evaluation and the agent's settings.
        steps: How many it took, which for SB3 can be more than the budget.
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


def keep(run: Run, folder: Path) -> None:
    """Write `run` whole or not at all. One made with another setup has another file."""
    header = {key: value for key, value in vars(run).items() if key not in _CURVES}
    key = digest(json.dumps([run.name, run.setup], sort_keys=True).encode())
    label = re.sub(r"[^A-Za-z0-9]+", "_", run.name)[:40]
    curves = {name: getattr(run, name) for name in _CURVES}
    with replacing(folder / f"{label}-seed{run.seed}-{key}.npz") as path, path.open("wb") as file:
        np.savez_compressed(file, header=json.dumps(header), **curves)


def kept_runs(folder: Path) -> list[Run]:
    """The runs in `folder`, oldest first."""
    runs = []
    for path in sorted(folder.glob("*-seed*-*.npz"), key=lambda path: path.stat().st_mtime_ns):
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                curves = {name: arrays[name] for name in _CURVES}
                runs.append(Run(**json.loads(arrays["header"].item()), **curves))
        except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
            warnings.warn(f"{path} is damaged or is not a kept run, so it is ignored", stacklevel=3)
    return runs
