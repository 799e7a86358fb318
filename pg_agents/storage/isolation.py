"""A copy of a function that can be called without the original's state changing."""

import contextlib
import io
import pickle
import random
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from pg_agents.jit.user_code import is_users


@contextlib.contextmanager
def isolated(function: Any) -> Iterator[Any]:
    """A round trip through cloudpickle. The copy's printing and global random draws are undone.

    Classes, modules and agents are shared with the copy, but what it assigns to them is put back.
    """
    shared: dict[int, Any] = {}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if isinstance(part, type | ModuleType) or hasattr(type(part), "learn"):
                return id(shared.setdefault(id(part), part))
            return None

        def reducer_override(self, part: Any) -> Any:
            users = isinstance(part, FunctionType) and is_users(part.__globals__)
            if users and not str(part.__module__).startswith("cloudpickle"):
                return self._dynamic_function_reduce(part)  # A copy, even if it could be imported.
            return super().reducer_override(part)

    class Unpickler(pickle.Unpickler):
        persistent_load = shared.__getitem__

    Pickler(stream := io.BytesIO()).dump(function)
    held = [(one, name, value) for one in shared.values() for name, value in vars(one).items()]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(_put_back, held)
        yield Unpickler(io.BytesIO(stream.getvalue())).load()


def _put_back(held: list[tuple[Any, str, Any]]) -> None:
    for owner, name, value in held:
        if vars(owner).get(name) is not value:
            setattr(owner, name, value)
