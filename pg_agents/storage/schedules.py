"""Schedules as tables of values, taken without calling the user's own function."""

import contextlib
import io
import pickle
import random
import warnings
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from pg_agents.config.schedule import Asked, Line, Table, through
from pg_agents.jit.user_code import is_users

TABLE_POINTS = 2001


def table_of(schedule: Line | Asked, sampled: bool) -> np.ndarray:
    """Evenly spaced values from progress 0 to 1; just the two ends for a straight line."""
    saved: Any = schedule
    if isinstance(schedule, Asked) and not sampled:
        saved = Line(schedule.latest)
    elif isinstance(schedule, Asked):
        saved = schedule.function if isinstance(schedule.function, Table) else _sample(schedule)
    return np.array(saved.values if isinstance(saved, Table) else [saved.end, saved])


def _sample(schedule: Asked) -> Line | Table:
    """A function may have state, so a copy is called. It must not depend on its earlier calls."""
    try:
        with _isolated(schedule.function) as function:
            twin = Asked(schedule.name, function)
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


@contextlib.contextmanager
def _isolated(function: Any) -> Iterator[Any]:
    """A round trip through cloudpickle. The copy's printing and global random draws are undone.

    Classes, modules and agents are shared with the copy, but what it assigns to them is put back.
    """
    shared: dict[int, Any] = {}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if isinstance(part, type | ModuleType) or hasattr(type(part), "learn"):
                return id(shared.setdefault(id(part), part))
            return None

        def reducer_override(self, part: Any) -> Any:
            users = isinstance(part, FunctionType) and is_users(part.__globals__)
            if users and not str(part.__module__).startswith("cloudpickle"):
                return self._dynamic_function_reduce(part)  # A copy, even if it could be imported.
            return super().reducer_override(part)

    class Unpickler(pickle.Unpickler):
        persistent_load = shared.__getitem__

    Pickler(stream := io.BytesIO()).dump(function)
    held = [(one, name, value) for one in shared.values() for name, value in vars(one).items()]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(_put_back, held)
        yield Unpickler(io.BytesIO(stream.getvalue())).load()


def _put_back(held: list[tuple[Any, str, Any]]) -> None:
    for owner, name, value in held:
        if vars(owner).get(name) is not value:
            setattr(owner, name, value)
