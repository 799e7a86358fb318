"""What the file says about itself."""

import json
from typing import Any

import numpy as np

from pg_agents.storage.spaces import describe_space


def space_as_json(space: Any) -> str:
    """As a checkpoint describes it, with the arrays written out. An infinite bound is null."""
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
