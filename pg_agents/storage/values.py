"""Plain Python data as JSON. What JSON lacks stands as ``{"$kind": contents}``."""

import math
from typing import Any

import numpy as np

from pg_agents.model.user_weights import ReadOnlyCopy
from pg_agents.nn.layer import Named

_COLLECTIONS: dict[str, Any] = {"$tuple": tuple, "$set": set, "$items": dict}


def encode(value: Any, arrays: Named) -> Any:
    """Arrays are added to `arrays`. Anything that would not come back the same is a TypeError."""
    value = value.item() if isinstance(value, np.generic) else value
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"$float": str(float(value))}
    if kind in (np.ndarray, ReadOnlyCopy) and value.dtype.kind in "biuf":
        arrays[name := str(len(arrays))] = value
        return {"$array": name}
    if kind is dict and all(type(key) is str and not key.startswith("$") for key in value):
        return {key: encode(item, arrays) for key, item in value.items()}
    if kind is list:
        return [encode(item, arrays) for item in value]
    for tag, collection in _COLLECTIONS.items():
        if kind is collection:
            return {tag: encode(list(map(list, value.items()) if kind is dict else value), arrays)}
    raise TypeError(f"a {kind.__name__} is not plain data")


def decode(value: Any, arrays: Named) -> Any:
    """Each array is taken out of `arrays`, so that a small file cannot use a large one often."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "$float" in value:
        return float(value["$float"])
    if "$array" in value:
        return arrays.pop(value["$array"]).copy()
    for tag, collection in _COLLECTIONS.items():
        if tag in value:
            return collection(decode(value[tag], arrays))
    return {key: decode(item, arrays) for key, item in value.items()}
