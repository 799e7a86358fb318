"""Structs that hold what an agent has learnt, and say which of their fields that is."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from pg_agents import checks
from pg_agents.jit.struct import Struct


class Part(Struct):
    """Checkpoints and `get_parameters` go by these lists of fields, and know no more of a part.

    Attributes:
        SAVED: What it has learnt: numbers, arrays, and other parts.
        IN_EPISODE: Arrays with a row for each env, which are saved only amid `act` and `observe`.
        NOT_NEGATIVE: Those fields in which a negative number can only be a mistake.
    """

    SAVED: ClassVar[tuple[str, ...]] = ()
    IN_EPISODE: ClassVar[tuple[str, ...]] = ()
    NOT_NEGATIVE: ClassVar[tuple[str, ...]] = ()

    def restored(self) -> None:
        """Called once the saved fields have been written."""


class State:
    """The saved fields of some named parts, as arrays named ``part.field``."""

    def __init__(self, parts: Mapping[str, Part], listed_in: str = "SAVED") -> None:
        self.parts, self.fields = parts, dict[str, tuple[Part, str]]()
        for prefix, part in parts.items():
            for name in getattr(part, listed_in):
                if isinstance(inner := getattr(part, name), Part):
                    self.fields |= State({f"{prefix}.{name}": inner}).fields
                else:
                    self.fields[f"{prefix}.{name}"] = part, name

    def read(self) -> dict[str, np.ndarray]:
        return {key: np.array(getattr(*field)) for key, field in self.fields.items()}

    def checked(self, given: Mapping[str, Any], owner: str) -> dict[str, np.ndarray]:
        """Those of `given` that are fields here, ready for `write`."""
        arrays = {}
        for key in given.keys() & self.fields.keys():
            part, name = self.fields[key]
            arrays[key] = checks.array_like(f"{owner} {key}", given[key], getattr(part, name))
            if name in part.NOT_NEGATIVE and (arrays[key] < 0).any():
                raise ValueError(f"{owner} {key} should not be negative")
        return arrays

    def write(self, arrays: Mapping[str, np.ndarray]) -> None:
        for key, array in arrays.items():
            if isinstance(old := getattr(*self.fields[key]), np.ndarray):
                old[...] = array
            else:
                setattr(*self.fields[key], array)
        for part in self.parts.values():
            part.restored()
