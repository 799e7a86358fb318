"""Finding an env's action masks, and putting them in the rows of its observations."""

import functools
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.errors import BadMask
from pg_agents.sources.wrapping import envs_have, is_single_env, is_vec_env, layers

KEY, METHOD = "action_mask", "action_masks"
MISSING = (
    f'is missing. With use_masks, an env needs a method {METHOD}(), or "{KEY}" in its info or in '
    "its observation"
)


def mask_method(env: Any) -> Callable[[], Any] | None:
    """What gives the mask of `env`, or one for each of its envs."""
    if is_single_env(env):
        return env.get_wrapper_attr(METHOD) if env.has_wrapper_attr(METHOD) else None
    if is_vec_env(env):
        return functools.partial(env.env_method, METHOD) if envs_have(env, METHOD) else None
    for layer in layers(env):
        if hasattr(layer, METHOD):
            return getattr(layer, METHOD)
    core = env.unwrapped
    has_workers = isinstance(core, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    if has_workers and all(core.call("has_wrapper_attr", METHOD)):  # Or the call would end them.
        return functools.partial(core.call, METHOD)
    return None


def mask_in(*holders: Any) -> Any:
    """The mask in the first of some infos or observations that has one."""
    return next((one[KEY] for one in holders if isinstance(one, Mapping) and KEY in one), None)


def flags(mask: Any, options: Sequence[int]) -> np.ndarray:
    """A mask as one row, for choices of these sizes. A kernel checks its values."""
    if mask is None:
        raise BadMask(MISSING)
    try:
        several = isinstance(mask, list | tuple) and len(mask) and np.ndim(mask[0])
        row = np.concatenate([np.ravel(part) for part in mask]) if several else np.ravel(mask)
        row = row.astype(np.float64)
    except (TypeError, ValueError):
        raise BadMask(f"should be an array of 0s and 1s, not {mask!r:.100}") from None
    if len(row) != (size := sum(options)):
        raise BadMask(f"has {len(row):,} flags, but the actions need {size:,}")
    if several and len(options) > 1:
        sizes = [np.size(part) for part in mask]
        if not set(accumulate(sizes)) <= set(accumulate(options)):
            raise BadMask(f"has parts of sizes {sizes}, but the choices have {list(options)}")
    return row


class MaskWriter:
    """Writes an env's masks into the `columns` of its rows of observations."""

    def __init__(self, env: Any, columns: slice, options: Sequence[int]) -> None:
        self.method, self.columns, self.options = mask_method(env), columns, options
        self.shape = (columns.stop - columns.start,)

    def find(self, info: Any, observation: Any) -> Any:
        return self.method() if self.method else mask_in(info, observation)

    def write(self, mask: Any, rows: np.ndarray, env: int, ended: bool = False) -> None:
        """No action follows the end of an episode, so there a mask may be anything."""
        try:
            usual = type(mask) is np.ndarray and mask.shape == self.shape and mask.dtype != object
            rows[env, self.columns] = mask if usual else flags(mask, self.options)
        except BadMask as fault:
            if not ended:
                raise BadMask(*fault.args, env) from None
            rows[env, self.columns] = 1.0
        if ended and not rows[env, self.columns].any():
            rows[env, self.columns] = 1.0

    def write_all(self, info: Any, observation: Any, rows: np.ndarray, ended: Any = None) -> None:
        """For a vector env, whose `info` is one dict of arrays or a dict for each env."""
        if not isinstance(info, Mapping):
            info = {KEY: list(map(mask_in, info))} if any(KEY in one for one in info) else {}
        masks = self.find(info, observation)
        for env in range(len(rows)):
            mask = masks[env] if masks is not None and env < len(masks) else None
            self.write(mask, rows, env, ended is not None and ended[env])
