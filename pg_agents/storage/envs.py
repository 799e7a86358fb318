"""The env of an agent that is copied or pickled. A checkpoint itself never holds one."""

import io
import pickle
from typing import Any

import cloudpickle
from gymnasium.utils import EzPickle

from pg_agents.sources.wrapping import is_vec_env


def pickle_env(env: Any, agent: Any) -> bytes | None:
    """None where it cannot be done. The env may refer to its agent, as in self-play."""
    if env is None or is_vec_env(env):
        return None  # SB3's wrappers pickle, but do not come back whole.
    return _pickled(env, [agent])


def unpickle_env(data: bytes, agent: Any) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            return agent

    return Unpickler(io.BytesIO(data)).load()


def _pickled(value: Any, left_out: list[Any]) -> bytes | None:
    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> str | None:
            return "agent" if any(part is one for one in left_out) else None

        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, EzPickle) and type(part).__getstate__ is EzPickle.__getstate__:
                # It would come back from its constructor's arguments alone.
                items = vars(part).items()
                kept = {name: one for name, one in items if _pickled(one, [*left_out, part])}
                return object.__new__, (type(part),), kept, None, None, _construct_and_update
            return super().reducer_override(part)

    try:
        Pickler(stream := io.BytesIO()).dump(value)
    except Exception:  # Open files, pipes and windows each fail in their own way.
        return None
    return stream.getvalue()


def _construct_and_update(env: EzPickle, attributes: dict[str, Any]) -> None:
    type(env).__init__(env, *attributes["_ezpickle_args"], **attributes["_ezpickle_kwargs"])
    vars(env).update(attributes)
