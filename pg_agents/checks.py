"""What a valid number, flag or choice is. A check gives the value to keep, or raises."""

import contextlib
import difflib
import math
import numbers
import os
import sys
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from pg_agents.errors import UnknownKeyword

MAX_BYTES = 8 * 2**30  # For any one purpose.

Check = Callable[[str, Any], Any]  # Takes the name that an error should use, and a value.


def refuse_unknown(given: Iterable[str], known: Iterable[str], owner: str) -> None:
    known = sorted(known)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1, cutoff=0.7)
            hint = f"Did you mean {close[0]!r}?" if close else f"It takes {', '.join(known)}"
            raise UnknownKeyword(f"{owner} has no keyword {name!r}. {hint}")


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_finite(value: Any) -> bool:
    return abs(value) <= sys.float_info.max if isinstance(value, int) else math.isfinite(value)


def number(low: float = -math.inf, high: float = math.inf, above: bool = False) -> Check:
    """A finite number from `low` (or strictly `above` it) to `high`."""

    def check(name: str, value: Any) -> float:
        within = _is_number(value) and low <= value <= high and _is_finite(value)
        if not within or (above and value == low):
            bounds = [f" {'above' if above else 'at least'} {low:g}"] * (low > -math.inf)
            bounds += [f" at most {high:g}"] * (high < math.inf)
            span = " and".join(bounds)
            raise ValueError(f"{name} should be a finite number{span}, not {value!r}")
        return float(value)

    return check


def whole(low: int, high: float = 2**53) -> Check:
    """A whole number; ``1e5`` is one."""

    def check(name: str, value: Any) -> int:
        if not (_is_number(value) and low <= value <= high and value == int(value)):
            bound = f"at most {high:,}" if _is_number(value) and value > high else f"at least {low}"
            raise ValueError(f"{name} should be a whole number, {bound}, not {value!r:.200}")
        return int(value)

    return check


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | int) or value not in (0, 1):
        raise ValueError(f"{name} should be True or False, not {value!r}")
    return bool(value)


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def auto_or(check: Check) -> Check:
    return lambda name, value: value if value == "auto" else check(name, value)


def one_of(*choices: str) -> Check:
    """One of some names. Case is ignored, and a class such as ``LeakyReLU`` stands for one."""

    def check(name: str, value: Any) -> str:
        text = getattr(value, "__name__", str(value)).lower()
        text = next((one for one in choices if one.replace("_", "") == text), text)
        if text not in choices:
            raise ValueError(f"{name} should be {' or '.join(map(repr, choices))}, not {value!r}")
        return text

    return check


def limit(name: str, value: Any) -> float | None:
    """A positive number, or None (or infinity) for no limit."""
    return None if value is None or value == math.inf else number(0, above=True)(name, value)


def budget(name: str, value: Any) -> float | None:
    """A count of steps or episodes, which may be endless."""
    endless = _is_number(value) and value > 2**53
    return math.inf if endless else optional(whole(0))(name, value)


def folder(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"{name} should be the path of a folder, not {value!r}")
    return os.fspath(value)


def names(name: str, value: Any) -> list[str]:
    given = [value] if isinstance(value, str) else [] if value is None else value
    if not (isinstance(given, Collection) and all(isinstance(one, str) for one in given)):
        raise ValueError(f"{name} should be a list of names, not {value!r:.200}")
    return list(given)


def memory(size: int, what: str, advice: str) -> None:
    """Refuse to take `size` bytes if they pass the limit, or leave the process no room to work."""
    if size <= MAX_BYTES:
        with contextlib.suppress(MemoryError):
            np.empty(size + min(size, 2**30), np.uint8)  # No page is touched, so this is free.
            return
    limit = f"the limit is {MAX_BYTES >> 30} GiB" if size > MAX_BYTES else "there is no room for it"
    raise ValueError(f"{what} would need {size / 2**30:,.2f} GiB more, and {limit}. {advice}")


def array_like(name: str, value: Any, like: Any) -> np.ndarray:
    """`value` as an array of the same shape and type as `like`, and finite."""
    like = np.asarray(like)
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            given = np.asarray(value, np.float64 if isinstance(value, list | tuple) else None)
            array = given.astype(like.dtype)
    except (TypeError, ValueError):
        raise ValueError(f"{name} should be numbers, not {value!r:.200}") from None
    if array.shape != like.shape:
        raise ValueError(f"{name} should have shape {like.shape}, not {array.shape}")
    if not np.isfinite(array if array.dtype.kind == "f" else given.astype(np.float64)).all():
        raise ValueError(f"{name} should be finite in {like.dtype}")
    return array
