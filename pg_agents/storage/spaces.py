"""Gymnasium's spaces as JSON and arrays, for checkpoints and exports."""

import inspect
import json
from typing import Any

import numpy as np
from gymnasium import spaces


def describe_space(space: Any, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """A space as JSON. Its arrays are added to `arrays`, and stand in the JSON by name."""

    def stored(array: np.ndarray) -> str:
        arrays[name := str(len(arrays))] = array
        return name

    if isinstance(space, spaces.Dict):
        parts = [[key, describe_space(part, arrays)] for key, part in space.spaces.items()]
        return {"type": "Dict", "parts": parts}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [describe_space(part, arrays) for part in space.spaces]}
    if isinstance(space, spaces.Box):
        box = {"type": "Box", "low": stored(space.low), "high": stored(space.high)}
        if np.dtype(space.dtype).kind != "f" and not space.is_bounded():  # Its bounds hide that.
            box["bounded"] = stored(np.stack([space.bounded_below, space.bounded_above]))
        return box
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": stored(space.nvec), "start": stored(space.start)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    n, start = int(space.n), int(space.start)
    return {"type": "Discrete", "n": n, "start": start, "dtype": str(space.dtype)}


def space_as_json(space: Any) -> str:
    """`describe_space` for an export, with the arrays written out. An infinite bound is null."""
    arrays: dict[str, np.ndarray] = {}

    def written_out(part: dict[str, Any]) -> dict[str, Any]:
        for key in ("low", "high", "nvec", "start") if part.keys() & {"low", "nvec"} else ():
            if key in part:
                array = arrays[part[key]]
                part |= {key: _compact(array), "shape": array.shape, "dtype": str(array.dtype)}
        part.pop("bounded", None)
        return part

    description = json.dumps(describe_space(space, arrays), default=np.generic.item)
    return json.dumps(json.loads(description, object_hook=written_out), allow_nan=False)


def _compact(array: np.ndarray) -> Any:
    """One number where all are the same, as an image's bounds are."""
    if array.size and (array == array.flat[0]).all():
        array = np.asarray(array.flat[0])
    return np.where(np.isinf(array), np.array(None), array).tolist()


def rebuild_space(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> spaces.Space:
    """Each array is taken out of `arrays`, so that a small file cannot use a large one often."""
    match description:
        case {"type": "Dict", "parts": parts}:
            return spaces.Dict([(_key(key), rebuild_space(part, arrays)) for key, part in parts])
        case {"type": "Tuple", "parts": parts}:
            return spaces.Tuple(rebuild_space(part, arrays) for part in parts)
        case {"type": "Box", "low": low, "high": high}:
            low, high = arrays.pop(low), arrays.pop(high)
            box = spaces.Box(low, high, dtype=low.dtype.type)
            if "bounded" in description:
                bounded = arrays.pop(description["bounded"]).astype(bool).reshape(2, *box.shape)
                box.bounded_below, box.bounded_above = bounded
            return box
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start}:
            nvec, start = arrays.pop(nvec), arrays.pop(start)
            return spaces.MultiDiscrete(nvec, nvec.dtype.type, start=start)
        case {"type": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"type": "Discrete", "n": n, "start": start, "dtype": dtype}:
            return discrete(n, start, dtype)
    raise ValueError(f"it describes an unknown space, {description!r:.100}")


def discrete(n: int, start: int, dtype: Any) -> spaces.Discrete:
    """`dtype` is ignored before Gymnasium 1.2.2, where every `Discrete` is of int64."""
    if "dtype" in inspect.signature(spaces.Discrete.__init__).parameters:
        return spaces.Discrete(n, start=start, dtype=dtype)
    return spaces.Discrete(n, start=start)


def _key(key: Any) -> Any:
    """A Dict's key, with the tuples back that JSON turned into lists."""
    return tuple(map(_key, key)) if isinstance(key, list) else key
