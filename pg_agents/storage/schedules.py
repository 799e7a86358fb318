"""Schedules as tables of values, taken without calling the user's own function."""

import warnings
from typing import Any

import numpy as np

from pg_agents.config.schedule import Asked, Line, Table, through
from pg_agents.storage.isolation import isolated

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
        with isolated(schedule.function) as function:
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
