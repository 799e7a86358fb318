"""An agent's keywords: each is declared once, with its default and its check."""

import copy
import difflib
import math
import numbers
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.rollout.schedule import Schedule

Check = Callable[[str, Any], Any]  # Takes a name and a value; returns the value to keep.

FINAL_SHARE = 0.05  # A default rate decays to this share of itself, so the last update counts.
MAX_LAYERS = 100


class Setting:
    """A keyword of the constructor, which is also an attribute of the agent.

    Args:
        fixed: It shapes the networks, so it cannot be assigned afterwards.
        for_none: What the compiled code sees when the value is None.
    """

    def __init__(
        self, default: Any, check: Check, fixed: bool = False, for_none: Any = None
    ) -> None:
        self.default, self.check, self.fixed, self.for_none = default, check, fixed, for_none

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, agent: Any, owner: Any = None) -> Any:
        if agent is None:
            return self
        value = agent._settings[self.name]
        return copy.deepcopy(value) if isinstance(value, dict) else value

    def __set__(self, agent: Any, value: Any) -> None:
        agent._change_setting(self.name, value)

    def to_field(self, value: Any, struct: Any) -> Any:
        """`value` as the field of this name in `struct` holds it."""
        return self.for_none if value is None else value


class Scheduled(Setting):
    """A number or a function of the progress remaining. Compiled code sees a table of values."""

    def __init__(self, default: Any, for_none: float | None = None) -> None:
        check = schedule if for_none is None else optional(schedule)
        super().__init__(default, check, for_none=for_none)

    def to_field(self, value: Any, struct: Any) -> np.ndarray:
        value = super().to_field(value, struct)
        return value.table if isinstance(value, Schedule) else np.full(1, value)


def refuse_unknown(given: Iterable[str], known: Iterable[str], owner: str) -> None:
    known = sorted(known)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1, cutoff=0.7)
            hint = f"Did you mean {close[0]!r}?" if close else f"It takes {', '.join(known)}"
            raise UnknownKeyword(f"{owner} has no keyword {name!r}. {hint}")


class UnknownKeyword(TypeError, ValueError):
    """A keyword that is misspelt or unsupported."""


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


def one_of(*choices: str) -> Check:
    """One of some names. Case is ignored, and a class or a device stands for its name."""

    def check(name: str, value: Any) -> str:
        text = getattr(value, "__name__", str(value)).lower()
        if text not in choices:
            raise ValueError(f"{name} should be {' or '.join(map(repr, choices))}, not {value!r}")
        return text

    return check


def limit(name: str, value: Any) -> float | None:
    """A positive number, or None (or infinity) for no limit."""
    return None if value is None or value == math.inf else number(0, above=True)(name, value)


def schedule(name: str, value: Any) -> float | Schedule:
    """A number that is not negative, or a function of the progress remaining that gives such."""
    if not callable(value):
        return number(0)(name, value)
    try:
        sampled = value if isinstance(value, Schedule) else Schedule.sample(value)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(
            f"{name} should give a number for any progress from 1 to 0: {error}"
        ) from error
    table = sampled.table
    if table.ndim != 1 or not len(table) or not (np.isfinite(table) & (table >= -1e-15)).all():
        raise ValueError(f"{name} should be finite and not negative for any progress from 1 to 0")
    return Schedule(np.maximum(table, 0.0))


def decaying(rate: float) -> Schedule:
    return Schedule(np.array([FINAL_SHARE * rate, rate]))


def policy_rate(default: float) -> Setting:
    return Scheduled(decaying(default))


def critic_rate(default: float | None) -> Setting:
    """None stands for the policy's rate."""
    return Scheduled(default and decaying(default), for_none=math.nan)


def folder(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"{name} should be the path of a folder, not {value!r}")
    return os.fspath(value)


def policy_name(name: str, value: Any) -> str:
    if value == "MultiInputPolicy":
        return "MlpPolicy"
    if isinstance(value, str) and value in ("MlpPolicy", "LinearPolicy", "LogisticPolicy"):
        return value
    hint = ""
    if "Cnn" in str(value):
        hint = ". 'MlpPolicy' flattens small images; for convolutions, use Stable-Baselines3"
    elif hasattr(value, "step") or "-v" in str(value):
        hint = ". An env goes second, or in env="
    raise ValueError(
        f"{name} should be 'MlpPolicy', 'MultiInputPolicy', 'LinearPolicy' or 'LogisticPolicy', "
        f"not {value!r:.100}{hint}"
    )


def _net_arch(name: str, value: Any) -> dict[str, list[int]]:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Mapping):
        value = value[0]  # A spelling that SB3 still takes.
    parts = value if isinstance(value, Mapping) else {"pi": value, "vf": value}
    refuse_unknown(parts, ("pi", "vf"), name)
    parts = {
        key: one.tolist() if isinstance(one, np.ndarray) else one for key, one in parts.items()
    }
    if any(not isinstance(one, list | tuple) or len(one) > MAX_LAYERS for one in parts.values()):
        raise ValueError(
            f"{name} should be a list of up to {MAX_LAYERS} layer sizes, "
            f"or dict(pi=[...], vf=[...]), not {value!r:.200}"
        )
    return {
        key: [whole(1)(f"a size in {name}", size) for size in parts.get(key, [])]
        for key in ("pi", "vf")
    }


_POLICY_KWARGS: dict[str, Check] = {
    "net_arch": _net_arch,
    "activation_fn": one_of(*ACTIVATIONS),
    "log_std_init": number(-20, 20),
    "ortho_init": flag,
    "state_dependent_std": flag,
    "min_std": number(0),
    "bias": flag,
    "zero_init": flag,
    "normalize_images": flag,
    "sparse_updates": flag,
}


def policy_kwargs(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None):
        raise ValueError(f"{name} should be a dict, not {value!r}")
    given = dict(value or {})
    if given.get("net_arch") is None:  # SB3's way to ask for the default.
        given.pop("net_arch", None)
    refuse_unknown(given, _POLICY_KWARGS, name)
    return {key: _POLICY_KWARGS[key](key, item) for key, item in given.items()}
