"""Features for linear agents, as observation wrappers: Sutton and Barto, section 9.5."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents import checks
from pg_agents.spaces.actions import UNBOUNDED

MAX_FEATURES = 10_000_000
_count = checks.whole(1)


class _BoxFeatures(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Maps a Box onto the unit cube, from `low` to `high`. Values beyond them are clipped."""

    def __init__(self, env: gym.Env, low: Any, high: Any) -> None:
        name, space = type(self).__name__, getattr(env, "observation_space", None)
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"{name} wraps one gymnasium.Env, not {env!r:.200}. Use gym.make(id), "
                f"or gym.make_vec(id, n, wrappers=[{name}])"
            )
        if not isinstance(space, gym.spaces.Box):
            raise ValueError(f"{name} needs Box observations, not {space}")
        gym.ObservationWrapper.__init__(self, env)
        self.low, self.high = _bound("low", low, space), _bound("high", high, space)
        usable = (self.low > -UNBOUNDED) & (self.low < self.high) & (self.high < UNBOUNDED)
        if not usable.all():
            k = usable.argmin()
            raise ValueError(
                f"{name} needs a finite range for each value, but value {k} runs from "
                f"{self.low[k]:g} to {self.high[k]:g}. Pass low and high"
            )
        self._range = self.high - self.low

    def _in_unit_cube(self, observation: Any) -> np.ndarray:
        shares = (np.ravel(observation) - self.low) / self._range
        if not math.isfinite(sum(shares.tolist())):
            raise ValueError(f"the observation is not finite: {observation!r:.200}")
        return np.minimum(np.maximum(shares, 0.0), 1.0)

    def _check_size(self, count: int, remedy: str) -> None:
        if count > MAX_FEATURES:
            raise ValueError(
                f"{type(self).__name__} of {len(self.low)} values would have more than "
                f"{MAX_FEATURES:,} features. Use {remedy}"
            )


class TileCoding(_BoxFeatures):
    """The tile that holds the observation, in each of several shifted grids.

    The result is `MultiDiscrete`, so an agent looks up one weight per tiling, however many tiles
    there are. Tiling t is shifted by t (1, 3, 5, ...) / `tilings` of a tile, which avoids the
    diagonal artefacts of equal shifts. A shifted grid needs one more tile along each value.

    Args:
        tilings: How many grids.
        tiles: How many tiles span each value's range: one number, or one for each value.
        low: In place of the space's lower bounds; likewise `high`. One number, or one for each.
    """

    def __init__(
        self, env: gym.Env, tilings: int = 8, tiles: Any = 8, low: Any = None, high: Any = None
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, tilings=tilings, tiles=tiles, low=low, high=high
        )
        super().__init__(env, low, high)
        tilings, size = _count("tilings", tilings), len(self.low)
        counts = [_count("tiles", n) for n in _for_each("tiles", tiles, (size,)).tolist()]
        grid = [n + 1 for n in counts]
        self._check_size(tilings * math.prod(grid), "fewer tiles or tilings")
        self._tiles = np.array(counts, np.float64)
        self._shifts = np.outer(range(tilings), range(1, 2 * size, 2)) % tilings / tilings
        self._strides = np.array([math.prod(grid[k + 1 :]) for k in range(size)])
        self.observation_space = gym.spaces.MultiDiscrete([math.prod(grid)] * tilings)

    def observation(self, observation: Any) -> np.ndarray:
        coordinates = self._in_unit_cube(observation) * self._tiles + self._shifts
        return coordinates.astype(np.int64).dot(self._strides)


class FourierBasis(_BoxFeatures):
    """cos(pi c.s) for every vector c of whole numbers up to `order`, with s in the unit cube.

    From Konidaris, Osentoski and Thomas (2011). There are ``(order + 1) ** len(s)`` features, in
    the order of the rows of `frequencies`. The first is the constant 1.

    Args:
        low: In place of the space's lower bounds; likewise `high`. One number, or one for each.
    """

    def __init__(self, env: gym.Env, order: int = 3, low: Any = None, high: Any = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, order=order, low=low, high=high)
        super().__init__(env, low, high)
        order, size = _count("order", order), len(self.low)
        self._check_size((order + 1) ** size, "a lower order")
        self.frequencies = np.indices([order + 1] * size).reshape(size, -1).T
        self._angles = np.pi * self.frequencies
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (len(self.frequencies),), np.float32)

    def observation(self, observation: Any) -> np.ndarray:
        return np.cos(self._angles.dot(self._in_unit_cube(observation))).astype(np.float32)


def _for_each(name: str, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(np.array(given, np.float64), shape).flatten()
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} should be one number, or numbers of shape {shape}, not {given!r:.200}"
        ) from None


def _bound(name: str, given: Any, space: gym.spaces.Box) -> np.ndarray:
    return _for_each(name, getattr(space, name) if given is None else given, space.shape)
