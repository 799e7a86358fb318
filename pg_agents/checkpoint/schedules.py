"""Schedules as tables of values, taken without calling the user's own function."""

import io
import pickle
import warnings
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from pg_agents.config.schedule import Asked, Line, Table, through
from pg_agents.jit.user_code import is_users, names_in
from pg_agents.rollout.trainer import Trainer

TABLE_POINTS = 2001


def table_of(schedule: Line | Asked) -> np.ndarray:
    """Evenly spaced values from progress 0 to 1; just the two ends for a straight line."""
    saved: Any = schedule
    if isinstance(schedule, Asked):
        saved = schedule.function if isinstance(schedule.function, Table) else _sample(schedule)
    return np.array(saved.values if isinstance(saved, Table) else [saved.end, saved])


def _sample(schedule: Asked) -> Line | Table:
    """A function may have state, so a copy is called. It must not depend on its earlier calls."""
    try:
        twin = Asked(schedule.name, _Isolator().copy(schedule.function))
        first = twin.latest
        if twin(1.0) == first:
            values = [twin(progress) for progress in np.linspace(1, 0, TABLE_POINTS).tolist()]
            if twin(1.0) == first and twin(0.5) == values[TABLE_POINTS // 2]:
                return through(values[::-1])
        cause = "depends on its earlier calls"
    except Exception as error:  # The user's code can raise anything, and the agent must be saved.
        cause = f"could not be tabulated ({error!r:.100})"
    warnings.warn(
        f"the schedule of {schedule.name} {cause}, so its latest value, {schedule.latest:g}, is "
        f"saved. To go on with it, pass {schedule.name}= to load",
        stacklevel=7,
    )
    return Line(schedule.latest)


class _Isolator:
    """A deep copy that also copies the user's functions, with the variables that they read."""

    def __init__(self) -> None:
        self._twins: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        class Pickler(pickle.Pickler):
            persistent_id = self._set_aside

        class Unpickler(pickle.Unpickler):
            persistent_load = self._twins.__getitem__

        Pickler(stream := io.BytesIO()).dump(value)
        return Unpickler(io.BytesIO(stream.getvalue())).load()

    def _set_aside(self, value: Any) -> int | None:
        if id(value) not in self._twins:
            if isinstance(value, FunctionType) and is_users(value.__globals__):
                self._copy_function(value)
            elif isinstance(value, FunctionType | ModuleType | type):
                self._twins[id(value)] = value
            elif isinstance(getattr(value, "__dict__", {}).get("trainer"), Trainer):
                # Copying an agent would save it, and so come back here.
                seen = {name: getattr(value, name) for name in ("history", "num_timesteps")}
                self._twins[id(value)] = SimpleNamespace(**vars(value), **seen)
            else:
                return None
        return id(value)

    def _copy_function(self, function: FunctionType) -> None:
        code, old_cells = function.__code__, function.__closure__ or ()
        cells = tuple(CellType() for _ in old_cells)
        twin = self._twins[id(function)] = FunctionType(code, {}, closure=cells)
        known = function.__globals__
        read = {name: known[name] for name in names_in(code) if name in known}
        contents = [cell.cell_contents for cell in old_cells]
        read, contents, twin.__defaults__, twin.__kwdefaults__, twin.__dict__ = self.copy(
            (read, contents, function.__defaults__, function.__kwdefaults__, vars(function))
        )
        twin.__globals__.update(read)
        for cell, content in zip(cells, contents, strict=True):
            cell.cell_contents = content
