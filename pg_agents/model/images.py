"""Which parts of an observation are images, and how their axes are meant."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from pg_agents.config.base import Config
from pg_agents.model.encoders import encoder_of
from pg_agents.spaces.trees import Path, leaves_of

MOST_FRAMES = 4  # A shape of (4, 4, 12) may be a board of 4 x 4, or four frames of 4 x 12.


def is_image(space: Any, normalized: bool = False, wide: bool = False) -> bool:
    """As SB3 decides it: a Box with three axes that holds bytes or, if `normalized`, anything.

    With `wide`, the bytes may be in a wider unsigned type, as checkpoints of format 2 allowed.
    """
    if not (isinstance(space, spaces.Box) and len(space.shape) == 3):
        return False
    return normalized or ((wide or space.dtype == np.uint8) and spans(space, "u", 255))


def spans(box: spaces.Box, kinds: str, high: int) -> bool:
    """Whether a Box holds the whole numbers from 0 to `high`."""
    whole = np.dtype(box.dtype).kind in kinds
    return whole and bool((box.low == 0).all() and (box.high == high).all())


def find_images(space: spaces.Space, config: Config) -> dict[Path, tuple[np.ndarray, float]]:
    """For each part that is kept as an image: its `_order`, and the factor that scales it."""
    options, leaves = config.policy_kwargs, list(leaves_of(space, "observation"))
    channels = options["channels"]
    if config.torch_class:  # SB3's rule, which its extractors rely on.
        return {
            path: (
                _order(one.shape, channels or ("last" if np.argmin(one.shape) else "first")),
                _factor(one, config),
            )
            for path, one in leaves
            if is_image(one)
        }
    listed = {path: one for path, one in leaves if encoder_of(config, path)}
    if config.named("Cnn"):
        grids = spaces.Box | spaces.MultiBinary
        found = {path: one for path, one in leaves if isinstance(one, grids) and len(one.shape) > 1}
        if not found:
            raise ValueError(f"{config.policy} needs an image, and {space} has none: use MlpPolicy")
    else:
        rules = options.get("normalized_image", False), options.get("wide_images", False)
        found = {path: one for path, one in leaves if options["conv"] and is_image(one, *rules)}
        # For a Dict, like_sb3 gives conv whether or not there is an image.
        if options["conv"] and not found and not isinstance(space, spaces.Dict):
            raise ValueError(f"conv needs CnnPolicy, or an image of bytes, and {space} has none")
    images = {
        path: (_order(part.shape, channels), _factor(part, config))
        for path, part in found.items()
        if path not in listed
    }
    return images | {
        path: (_order(part.shape, channels or _listed_axis(part.shape)), _factor(part, config))
        for path, part in listed.items()
        if is_image(part)
    }


def _listed_axis(shape: tuple[int, ...]) -> str:
    """An encoder sees features last, unless the image plainly has its channels first."""
    return "first" if 2 * shape[0] <= min(shape[1:]) and shape[2] > MOST_FRAMES else "last"


def _order(shape: tuple[int, ...], channels: str | None) -> np.ndarray:
    """The flat index of each value, by row, column and channel.

    Axes before the last three, as of stacked frames, count as more channels.
    """
    order = np.arange(math.prod(shape)).reshape(shape)
    if len(shape) == 2:
        return order[:, :, None]
    order = order.reshape(-1, *shape[-3:])
    first = (channels or _channel_axis(*shape[-3:])) == "first"
    order = order.transpose((2, 3, 0, 1) if first else (1, 2, 0, 3))
    return order.reshape(*order.shape[:2], -1)


def _channel_axis(first: int, middle: int, last: int) -> str:
    """The axis that is not part of a square, or else one that is much the shortest."""
    if (middle == last) != (middle == first):
        channels = first if middle == last else last
        if middle > MOST_FRAMES or channels < middle:
            return "first" if middle == last else "last"
    elif 2 * first <= min(middle, last):
        return "first"
    elif 2 * last <= min(first, middle):
        return "last"
    raise ValueError(
        f"in an image of shape {first, middle, last}, the channels could come first or last. Say "
        'which with policy_kwargs={"channels": "first"} or {"channels": "last"}'
    )


def _factor(space: Any, config: Config) -> float:
    if isinstance(space, spaces.MultiBinary):
        return 1.0
    if config.normalize:
        largest = float(np.abs([space.low, space.high], dtype=np.float64).max())
        return 1 / largest if 0 < largest < 1e9 else 1.0
    options = config.policy_kwargs
    pixels = is_image(space) if options.get("normalized_image") else spans(space, "u", 255)
    return 1 / 255 if options["normalize_images"] and pixels else 1.0
