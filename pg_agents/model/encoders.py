"""The first layers of each named policy, which read the observation. Weights have SB3's names."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from pg_agents import layers
from pg_agents.adapt.pixel_range import PixelRange
from pg_agents.config.base import Config
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.nn.chain import Chain, join
from pg_agents.nn.convolution import DenseOnImage, Unrolled, suited_to
from pg_agents.nn.dense import Dense
from pg_agents.nn.inputs import Gather, Pixels
from pg_agents.nn.joining import Add, Fork
from pg_agents.nn.layer import Layer
from pg_agents.nn.layer_norm import LayerNorm
from pg_agents.nn.pooling import Pool
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Leaf, Observations

ROW_WIDTH = 32  # Of what a set makes of each row.
# The channels and the length of a sequence's filters. Many long ones would fit noise.
FILTERS = {"short": (32, 5), "long": (4, 12)}
OVER_TIME = "max", "recent max", "max", "recent mean"


def hidden(dense: Layer, options: Mapping[str, Any], activation: str = "") -> list[Layer]:
    norm = [LayerNorm()] if options["layer_norm"] else []
    return [dense, *norm, ACTIVATIONS[activation or options["activation_fn"]]()]


def is_table(space: Any) -> bool:
    return isinstance(space, spaces.Box | spaces.MultiBinary) and len(space.shape) == 2


def encoder_of(config: Config, path: tuple[Any, ...]) -> list[layers.Spec] | None:
    """The layers that the user has listed for this part of the observation."""
    given = config.policy_kwargs.get("encoder")
    return given.get(path[0] if len(path) == 1 else path) if isinstance(given, dict) else given


def shares_rows(config: Config, observations: Observations, leaf: Leaf) -> bool:
    """Whether the rows of this part meet the same weights, and so must be scaled alike."""
    by_row = config.named("Set") or config.named("Sequence") or config.torch_class
    is_dense = isinstance(leaf.space, spaces.Box) and leaf.columns.start < observations.layout.dense
    encoded = encoder_of(config, leaf.path) or (by_row and is_table(leaf.space))
    return bool(is_dense and encoded and len(leaf.space.shape) > 1)


class Encoders:
    """Makes new layers at each call.

    Attributes:
        scored: The rows of a `SetPolicy` that have an action each, or None.
    """

    def __init__(
        self, config: Config, observations: Observations, actions: Actions, ranges: list[PixelRange]
    ) -> None:
        self.config, self.options, self.layout = config, config.policy_kwargs, observations.layout
        self.observations, self.leaves = observations, observations.leaves
        pairs = zip(self.layout.images, ranges, strict=True)
        self.images = {image.path: (image, scale) for image, scale in pairs}
        self.tables = [leaf for leaf in self.leaves if is_table(leaf.space)]
        self.is_set, self.is_sequence = config.named("Set"), config.named("Sequence")
        if (self.is_set or self.is_sequence) and not self.tables:
            raise ValueError(
                f"{config.policy} needs an array of rows by features, and {observations.space} has "
                "none: use MlpPolicy, or reshape the observation"
            )
        fitting = (leaf for leaf in self.tables if leaf.space.shape[0] == _slots(actions.space))
        self.scored = next(fitting, None) if self.is_set else None
        self._check_keys(self.options.get("encoder"))

    def _check_keys(self, given: Any) -> None:
        keys = [path[0] if len(path) == 1 else path for path, *_ in self.leaves if path]
        if given and isinstance(given, dict) != bool(keys):
            form = f"a dict of lists, by the keys {keys}" if keys else "a list"
            raise ValueError(f"for {self.observations.space}, encoder should be {form}")
        if isinstance(given, dict) and (unknown := [key for key in given if key not in keys]):
            raise ValueError(f"encoder has the key {unknown[0]!r}, but the observation has {keys}")

    def trunk(self, name: str, action: np.ndarray) -> Chain:
        """To one vector or, for a set, to rows. It is empty where a dense layer needs no help.

        Args:
            action: The places of the action, if this network reads it.
        """
        if self.is_set:
            return self._set(name, action)
        parts = [part for leaf in self.leaves for part in self._parts(leaf, name)]
        plain = not (self.config.recurrent or self.layout.actions)
        if plain and not any(isinstance(part, Chain) for part in parts):
            return Chain(self.layout)
        return join(self.layout, parts + [action] * bool(action.size))

    def _parts(self, leaf: Leaf, name: str) -> list[Any]:
        """What a part of the observation adds to the vector, as `join` takes it."""
        name += f"extractors.{'.'.join(map(str, leaf.path))}." if leaf.path else ""
        specs = encoder_of(self.config, leaf.path)
        if self.is_sequence and leaf in self.tables:
            return self._sequence(leaf, specs, name)
        if self.is_set and leaf in self.tables:
            chain = self._rows(leaf, name, [])
            chain.add(Pool("mean", "max"))
            return [chain]
        if specs:
            return [self._encoded(leaf, specs, name)]
        return [
            self.image(leaf, name) if leaf.path in self.images else self.observations.places(leaf)
        ]

    def _encoded(self, leaf: Leaf, specs: list[Any], name: str, beside: Any = None) -> Chain:
        """`beside` has the places of further features for each row."""
        if leaf.path in self.images:
            image, scale = self.images[leaf.path]
            chain = Chain(self.layout, Pixels(image, scale.first, scale.zero_points, scale.factors))
        else:
            places = self.observations.places(leaf)
            chain = Chain(self.layout, Gather(places if beside is None else np.c_[places, beside]))
        try:
            layers.add_all(specs, chain, name)
        except ValueError as error:
            raise ValueError(
                f"a layer does not fit {leaf.name}, of shape {leaf.space.shape}: {error}"
            ) from None
        return chain

    def image(self, leaf: Leaf, name: str) -> Chain:
        specs: list[layers.Spec] = []
        for sizes in self.convolutions(leaf):
            specs += layers.Conv2d(*sizes), layers.Activation("relu")
        try:
            chain = self._encoded(leaf, specs, f"{name}cnn.")
        except ValueError as error:
            raise ValueError(
                f"{error}. Give a smaller kernel in policy_kwargs={{'conv': [(channels, kernel, "
                "stride), ...]}, or None to have them chosen"
            ) from None
        last = DenseOnImage(self.options["features_dim"], f"{name}linear.0.")
        chain.add(Unrolled(), *hidden(last, self.options, "relu"))
        return chain

    def convolutions(self, leaf: Leaf) -> list[Any]:
        return self.options["conv"] or suited_to(self.images[leaf.path][0].order.shape)

    def _sequence(self, leaf: Leaf, specs: Any, name: str) -> list[Any]:
        """Patterns, pooled over the window and over its recent part, and the last row as it is."""
        longest, relu = math.ceil(leaf.space.shape[0] / 2), layers.Activation("relu")
        lists = (
            {"": specs}
            if specs
            else {
                f"{key}.": [layers.Conv1d(channels, min(length, longest)), relu]
                for key, (channels, length) in FILTERS.items()
            }
        )
        chains = [self._encoded(leaf, one, name + key) for key, one in lists.items()]
        for chain in chains:
            if len(chain.shape) > 1:
                chain.add(Pool(*OVER_TIME))
        return [*chains, self.observations.places(leaf)[-1]]

    def _set(self, name: str, action: np.ndarray) -> Chain:
        main = self.scored or self.tables[0]
        others = [
            part for leaf in self.leaves if leaf is not main for part in self._parts(leaf, name)
        ]
        if self.scored and action.size:
            return self._rows(main, name, others, action.reshape(main.space.shape[0], -1))
        return self._rows(main, name, others + [action] * bool(action.size))

    def _rows(self, leaf: Leaf, name: str, context: list[Any], beside: Any = None) -> Chain:
        """The same layers for each row, which also see the `context`."""
        specs = encoder_of(self.config, leaf.path) or [layers.Dense(ROW_WIDTH)]
        chain = self._encoded(leaf, specs, name, beside)
        if chain.shape[:-1] != leaf.space.shape[:-1]:
            raise ValueError(
                f"SetPolicy needs an encoder that keeps the rows, and this one turns the shape "
                f"{leaf.space.shape} into {chain.shape}. Use MlpPolicy"
            )
        width = chain.shape[-1]
        if context:
            chain.add(fork := Fork(goes_on=False), *join(self.layout, context))
            chain.add(Dense(width, f"{name}context."), Add(fork, repeats=True))
        _, *after = hidden(chain[-1], self.options)
        chain.add(*after, *hidden(Dense(width, f"{name}rows."), self.options))
        return chain


def _slots(space: Any) -> int | None:
    """How many rows an action has a like part for."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    uneven = isinstance(space, spaces.MultiDiscrete) and (space.nvec != space.nvec[0]).any()
    return space.shape[0] if space.shape and not uneven else None
