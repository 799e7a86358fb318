"""Batches of Dict and Tuple actions that suit both Gymnasium's vector envs and SB3's.

Gymnasium indexes a batch by part, and SB3's `VecEnv` by env. SB3's tools hand the result of
`predict` straight to a `VecEnv`, and for a Tuple ``batch[0]`` is valid either way. So only the
caller tells which is meant: a method of a `VecEnv` gets envs, and all other code gets parts.
"""

import sys
from collections.abc import Iterator
from typing import Any

from pg_agents.sources.wrapping import role_of


class _ByEnvInVecEnv:
    def __getitem__(self: Any, key: Any) -> Any:
        if not isinstance(key, str) and _called_by_vec_env():
            return _share(self, key)
        return super().__getitem__(key)  # type: ignore[misc]

    def __iter__(self: Any) -> Iterator[Any]:
        if _called_by_vec_env():
            return (_share(self, env) for env in range(_count_envs(self)))
        return super().__iter__()  # type: ignore[misc]

    def __len__(self: Any) -> int:
        return _count_envs(self) if _called_by_vec_env() else super().__len__()  # type: ignore[misc]


class DictBatch(_ByEnvInVecEnv, dict):
    pass


class TupleBatch(_ByEnvInVecEnv, tuple):
    pass


def for_any_vector_env(batch: Any) -> Any:
    """An array comes back as it is."""
    if isinstance(batch, dict):
        return DictBatch(batch)
    return TupleBatch(batch) if isinstance(batch, tuple) else batch


def _called_by_vec_env() -> bool:
    """A wrapper that only watches, such as `VecCheckNan`, wants the parts."""
    caller = type(sys._getframe(2).f_locals.get("self"))
    return hasattr(caller, "env_method") and role_of(caller) is None


def _share(batch: Any, env: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _share(part, env) for key, part in batch.items()}
    return tuple(_share(part, env) for part in batch) if isinstance(batch, tuple) else batch[env]


def _count_envs(batch: Any) -> int:
    if not isinstance(batch, dict | tuple):
        return len(batch)
    return max(map(_count_envs, batch.values() if isinstance(batch, dict) else batch), default=0)
