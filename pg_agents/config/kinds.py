"""The kinds of setting: each is a type, with its check beside it."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

from pg_agents import checks
from pg_agents.config.policy import device, policy_kwargs, policy_name
from pg_agents.config.schedule import check_schedule

Value = TypeVar("Value")

FIXED, AUTOMATIC = "fixed", "automatic"
Fixed = Annotated[Value, FIXED]  # It shapes the networks, so it cannot be assigned afterwards.
Automatic = Annotated[Value | None, AUTOMATIC]  # None leaves it to `Config.choose`.

Flag = Annotated[bool, checks.flag]
Count = Annotated[int, checks.whole(1)]
MaybeCount = Annotated[int | None, checks.optional(checks.whole(1))]
CountOrZero = Annotated[int, checks.whole(0)]
Number = Annotated[float, checks.number()]
Share = Annotated[float, checks.number(0, 1)]
Weight = Annotated[float, checks.number(0)]
Positive = Annotated[float, checks.number(0, above=True)]
Limit = Annotated[float | None, checks.limit]
Scheduled = Annotated[float | Callable[[float], float], check_schedule]
MaybeScheduled = Annotated[float | Callable[[float], float] | None, checks.optional(check_schedule)]
Threads = Annotated[int | Literal["auto"], checks.auto_or(checks.whole(1, 1024))]
Seed = Annotated[int | None, checks.optional(checks.whole(0, 2**128))]
Folder = Annotated[str | os.PathLike[str] | None, checks.optional(checks.folder)]
OptimizerName = Annotated[str, checks.one_of("adam", "rmsprop", "sgd")]
Precision = Annotated[str | type, checks.one_of("float32", "float64")]
Device = Annotated[Any, device]
Names = Annotated[Sequence[str] | str | None, checks.names]
PolicyName = Annotated[str | type, policy_name]
PolicyKwargs = Annotated[Mapping[str, Any] | Any, policy_kwargs]
Level = Annotated[
    int, lambda name, level: checks.whole(0)(name, +level if level in (0, 1) else level)
]
