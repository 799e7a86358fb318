"""Values that change with the progress remaining, which runs from 1 down to 0."""

import math
from collections.abc import Callable
from typing import Any, Self

from pg_agents import checks
from pg_agents.jit.struct import Struct, in_python


class Line(float):
    """A straight line to `end`. As a number it is its first value, and it can be called too."""

    end: float

    def __new__(cls, start: float, end: float | None = None) -> Self:
        self = super().__new__(cls, start)
        self.end = float(start if end is None else end)
        return self

    def __call__(self, progress_remaining: float) -> float:
        used = 1.0 - min(max(progress_remaining, 0.0), 1.0)
        return self - used * (self - self.end)


class DefaultRate(float):
    """A default learning rate. Unlike one that a user gave, a config may scale it."""


class Table:
    """A saved function: its values at evenly spaced points, from progress 0 to 1.

    Cubics join them, which gives a smooth function back to within rounding.
    """

    def __init__(self, values: list[float]) -> None:
        if len(values) < 4 or not all(0.0 <= value < math.inf for value in values):
            raise ValueError("a schedule needs four or more values, all finite and not negative")
        self.values = values

    def __call__(self, progress_remaining: float) -> float:
        values = self.values
        position = min(max(progress_remaining, 0.0), 1.0) * (len(values) - 1)
        i = int(position)
        if i == position:
            return values[i]
        first = min(max(i - 1, 0), len(values) - 4)
        (a, b, c, d), x = values[first : first + 4], position - first
        steps = b - a, c - 2 * b + a, d - a + 3 * (b - c)  # Newton's forward differences.
        cubic = a + x * (steps[0] + (x - 1) / 2 * (steps[1] + (x - 2) / 3 * steps[2]))
        low, high = sorted(values[i : i + 2])  # Beside a jump, a cubic overshoots.
        return min(max(cubic, low), high)

    def __repr__(self) -> str:
        return f"Table(from {self.values[-1]:g} to {self.values[0]:g})"


def through(values: list[float]) -> Line | Table:
    """The simplest schedule that takes these values, from progress 0 to 1."""
    line, last = Line(values[-1], values[0]), max(len(values) - 1, 1)
    errors = (abs(line(i / last) - value) for i, value in enumerate(values))
    return line if max(errors) <= 1e-14 * max(values) else Table(values)


class Asked:
    """A function that is called each time its value is needed, so it may have state."""

    def __init__(self, name: str, function: Callable[[float], float]) -> None:
        self.name, self.function = name, function
        try:
            self(1.0)  # As in SB3, which also asks once at the start.
        except (TypeError, ArithmeticError) as error:
            raise ValueError(
                f"{name} should give a number for any progress from 1 to 0: {error}"
            ) from error

    def __call__(self, progress_remaining: float) -> float:
        value = float(self.function(progress_remaining))
        if not 0.0 <= value < math.inf:
            if not -1e-15 <= value < 0.0:
                raise ValueError(
                    f"{self.name} should be finite and not negative, but its schedule gave "
                    f"{value} at the progress {progress_remaining:g}"
                )
            value = 0.0
        self.latest = value
        return value


def check_schedule(name: str, value: Any) -> Any:
    """A number that is not negative, or a function of the progress remaining that gives such."""
    if isinstance(value, Line):
        checks.number(0)(name, value), checks.number(0)(name, value.end)
        return value
    if isinstance(value, Asked | DefaultRate):
        return value
    return Asked(name, value) if callable(value) else checks.number(0)(name, value)


class Schedule(Struct):
    """A scheduled setting as kernels see it. `follow` is safe while they run."""

    start: float
    drop: float
    asks: bool
    is_number: bool

    def follow(self, value: Any) -> None:
        if isinstance(value, Asked):
            self.asked = value.__call__
        else:
            self.start, self.drop = value, value - value.end if isinstance(value, Line) else 0.0
        self.asks, self.is_number = isinstance(value, Asked), not callable(value)

    def at(self, progress: float) -> float:
        return self._ask(progress) if self.asks else self.start - (1.0 - progress) * self.drop

    @in_python
    def _ask(self, progress: float) -> float:
        return self.asked(progress)
