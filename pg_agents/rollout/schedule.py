"""Values that change with the progress remaining, which runs from 1 down to 0."""

from collections.abc import Callable

import numpy as np

from pg_agents.jit.compiler import kernel

TABLE_POINTS = 2001


class Schedule:
    """A function of the progress remaining, as evenly spaced values joined by straight lines."""

    def __init__(self, table: np.ndarray) -> None:
        self.table = np.array(table, np.float64)

    @classmethod
    def sample(cls, function: Callable[[float], float]) -> "Schedule":
        table = np.array([float(function(p)) for p in np.linspace(0, 1, TABLE_POINTS).tolist()])
        return cls(table[:2] if (table == table[0]).all() else table)

    def __call__(self, progress_remaining: float) -> float:
        return float(look_up(self.table, min(max(progress_remaining, 0.0), 1.0)))

    def __repr__(self) -> str:
        return f"Schedule(from {self.table[-1]:g} to {self.table[0]:g})"


@kernel
def look_up(table: np.ndarray, progress: float) -> float:
    position = progress * (len(table) - 1)
    i = int(position)
    if i == len(table) - 1:
        return table[i]
    return table[i] + (position - i) * (table[i + 1] - table[i])
