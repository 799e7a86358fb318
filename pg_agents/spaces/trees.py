"""`Dict` and `Tuple` spaces as trees, whose leaves are arrays."""

from collections.abc import Iterator
from typing import Any

from gymnasium import spaces

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
Path = tuple[Any, ...]


def parts_of(space: Any) -> dict[Any, Any]:
    """What a Dict or a Tuple holds, by key or position."""
    return space.spaces if isinstance(space, spaces.Dict) else dict(enumerate(space.spaces))


def leaves_of(space: Any, kind: str, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """`kind` is "observation" or "action"."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in parts_of(space).items():
            yield from leaves_of(part, kind, (*path, key))
    elif isinstance(space, ARRAY_SPACES):
        yield path, space
    else:
        raise ValueError(
            f"the {kind} space {space} is not supported. Use Box, Discrete, MultiDiscrete, "
            "MultiBinary, or a Tuple or Dict of them: gymnasium.wrappers."
            f"Transform{kind.title()} can turn yours into one"
        )


def nest(space: Any, leaves: Iterator[Any]) -> Any:
    """A value for each leaf, in the structure of `space`."""
    if isinstance(space, ARRAY_SPACES):
        return next(leaves)
    parts = {key: nest(part, leaves) for key, part in parts_of(space).items()}
    return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
