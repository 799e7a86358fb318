"""The outcome of one run of a comparison, and the folder that keeps finished ones."""

import contextlib
import inspect
import json
import re
import sys
import time
import uuid
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle
import joblib
import numpy as np

from pg_agents.agent import Agent, status_of
from pg_agents.files import replacing
from pg_agents.sources.wrapping import layers, single_envs
from pg_agents.storage.saving import users_attributes

_CURVES = ("returns", "timesteps", "seconds")
_WITHOUT_EFFECT = {"self", "env", "venv", "policy", "verbose", "n_threads", "tensorboard_log"}


@dataclass(frozen=True, eq=False)
class RunResult:
    """One agent, trained with one seed.

    Attributes:
        setup: The env, the budget, the evaluation and the agent's settings.
        steps: How many it took, which for SB3 can be more than the budget. A baseline takes 0.
        setup_seconds: Making the env and the agent, and compiling. Not in `train_seconds`.
        returns: Of each training episode. It ended after `timesteps` steps and `seconds` seconds.
        infos: For each of the `info_keys`, the mean sum over an episode of the evaluation.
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
    infos: dict[str, float] = field(default_factory=dict)

    def reached(self, threshold: float, window: int) -> tuple[float, float]:
        """The steps and seconds until `window` episodes in a row first averaged `threshold`.

        Both are infinite if that did not happen within the budget.
        """
        returns = self.returns[self.timesteps <= self.setup["total_timesteps"]]
        sums = np.cumsum(np.append(0.0, returns - threshold))
        hits = np.flatnonzero(sums[window:] >= sums[:-window]) + window - 1
        ends = np.c_[self.timesteps, self.seconds]
        return tuple(ends[hits[0]].tolist()) if len(hits) else (np.inf, np.inf)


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
        except Exception:  # zipfile, zlib and NumPy each report damage in several ways.
            warnings.warn(f"{path} is damaged or is not a kept run, so it is ignored", stacklevel=3)
    return [run for _, run in sorted(runs, key=lambda pair: pair[0])]


def plain(value: Any) -> Any:
    """`value` as JSON data. Classes and top-level functions become names, and objects hashes."""
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return repr(value)  # So that NaN equals itself.
    if type(value) is dict:
        return {str(key): plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return list(map(plain, value))
    if isinstance(value, type) or (type(value) is FunctionType and "<" not in value.__qualname__):
        return value.__qualname__
    with contextlib.suppress(Exception):
        return joblib.hash(value)
    with contextlib.suppress(Exception):
        return joblib.hash(cloudpickle.dumps(value))  # It takes lambdas too.
    return uuid.uuid4().hex  # It cannot be hashed, so no kept run will match.


def _arguments(instance: Any) -> dict[str, Any]:
    """The attributes that are named like the arguments of the constructor, as SB3's are."""
    held = getattr(instance, "__dict__", {})
    names = {
        name
        for base in type(instance).__mro__
        if isinstance(constructor := vars(base).get("__init__"), FunctionType)
        for name in inspect.signature(constructor).parameters
    }
    found = {name: held[key] for name in names for key in (f"_{name}", name) if key in held}
    found |= held.get("_saved_kwargs", {})  # Gymnasium's wrappers record theirs.
    return {name: found[name] for name in sorted(found.keys() - _WITHOUT_EFFECT)}


def facts_of(agent: Any, env: Any) -> dict[str, Any]:
    """The algorithm, settings and versions of an untrained agent, and the wrappers of its `env`."""
    if isinstance(agent, Agent):
        settings = status_of(agent).settings.shown()
        settings = {k: v for k, v in settings.items() if k not in _WITHOUT_EFFECT - {"policy"}}
        settings |= {"attributes": own} if (own := users_attributes(agent)) else {}
    elif hasattr(agent, "policy_class"):
        settings = _arguments(agent) | {"policy": agent.policy_class}
    else:
        settings = {"arguments": _arguments(agent)}
    first = [one for one in single_envs(env)[:1] if one is not env]
    wrappers = [layer for one in (env, *first) for layer in layers(one)[:-1]]
    facts = {"algorithm": type(agent), **settings, "n_envs": getattr(agent, "n_envs", 1)}
    facts["wrappers"] = [(type(wrapper), _arguments(wrapper)) for wrapper in wrappers]
    packages = {base.__module__.partition(".")[0] for base in type(agent).__mro__} - {"__main__"}
    modules = [sys.modules.get(name) for name in sorted(packages | {"gymnasium", "pg_agents"})]
    facts["versions"] = [one.__version__ for one in modules if one and hasattr(one, "__version__")]
    return plain(facts)
