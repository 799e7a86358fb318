"""The layers of each named policy, and their first weights. Weights have SB3's names."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pg_agents.adapt.pixel_range import PixelRange
from pg_agents.config.base import Config
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.nn.convolution import Convolution, DenseOnImage, Pixels, suited_to
from pg_agents.nn.dense import Dense, Head
from pg_agents.nn.features import FeatureLayout
from pg_agents.nn.joining import Flatten, Insert
from pg_agents.nn.layer import Layer
from pg_agents.nn.layer_norm import LayerNorm
from pg_agents.nn.lstm import LSTM, memory_of
from pg_agents.nn.network import Network
from pg_agents.nn.one_hot import OneHot

Options = Mapping[str, Any]


def lstm_widths(config: Config, of_policy: bool) -> list[int]:
    options = config.policy_kwargs
    has_one = config.recurrent and (of_policy or options["enable_critic_lstm"])
    return [options["lstm_hidden_size"]] * options["n_lstm_layers"] * has_one


def input_layers(
    config: Config, layout: FeatureLayout, ranges: list[PixelRange], of_policy: bool
) -> list[Layer]:
    """Those that make one vector of an observation, where a dense layer cannot read it itself."""
    options = config.policy_kwargs
    if not (layout.images or config.recurrent):
        return []
    side = "" if options["share_features_extractor"] else "pi_" if of_policy else "vf_"
    flatten, width = Flatten(layout, options["features_dim"]), options["features_dim"]
    layers: list[Layer] = [flatten]
    for image, gap, scale in zip(layout.images, flatten.gaps, ranges, strict=True):
        keys = f"extractors.{'.'.join(map(str, image.path))}." if image.path else ""
        name = f"{side}features_extractor.{keys}"
        layers.append(Pixels(image, scale.first, scale.zero_points, scale.factors))
        convolutions = options["conv"] or suited_to(image.order.shape)
        for index, (channels, kernel, stride) in enumerate(convolutions):
            layers.append(Convolution(channels, kernel, stride, f"{name}cnn.{2 * index}."))
        layers += _hidden(DenseOnImage(width, f"{name}linear.0."), "relu", options)
        layers.append(Insert(flatten, gap, width))
    return layers


def memory_layers(config: Config, of_policy: bool) -> list[Layer]:
    widths, name = lstm_widths(config, of_policy), "lstm_actor." if of_policy else "lstm_critic."
    if config.recurrent and not widths:  # sb3-contrib's stand-in for a critic's LSTM.
        return [Dense(config.policy_kwargs["lstm_hidden_size"], "critic.")]
    before = [] if of_policy else lstm_widths(config, True)
    return [
        LSTM(width, name, index, memory_of(before + widths[:index], config.dtype))
        for index, width in enumerate(widths)
    ]


def output_layers(options: Options, name: str, outputs: int) -> list[Layer]:
    """The layers of `net_arch`, and then the last, for the network of this `name`."""
    names = {"policy": ("policy_net", "action_net"), "critic": ("value_net", "value_net")}
    (body, head), layers = names.get(name, (name, name)), []
    for index, width in enumerate(options["net_arch"]["pi" if name == "policy" else "vf"]):
        dense = Dense(width, f"mlp_extractor.{body}.{2 * index}.", options["bias"])
        layers += _hidden(dense, options["activation_fn"], options)
    return [*layers, Head(outputs, f"{head}.", options["bias"])]


def _hidden(dense: Dense, activation: str, options: Options) -> list[Layer]:
    return [dense, *([LayerNorm()] if options["layer_norm"] else []), ACTIVATIONS[activation]()]


def first_weights(
    network: Network, config: Config, last_gain: float, rng: np.random.Generator
) -> np.ndarray:
    """In public order. With `normalize`, some are fitted to inputs of about unit size."""
    options, layers, weights = config.policy_kwargs, network.layers, network.read()
    *hidden, head, _ = network.split(weights)
    for layer, above, public in zip(layers, layers[1:], hidden, strict=False):
        # sb3-contrib makes a critic's stand-in for an LSTM too late for its own rule.
        orthogonal = options["ortho_init"] and layer.name != "critic."
        layer.initialise(public, rng, orthogonal, math.sqrt(2))
        if config.normalize and isinstance(layer, LSTM):
            layer.strengthen(public, rng)
        if isinstance(above, LayerNorm) and layer is layers[0] and "bias" in public:
            # Normalising hides the size of an input, unless there is a bias to compare it with.
            public["bias"][:] = rng.normal(0, public["weight"].std(), layer.width)
    if not options["zero_init"]:
        layers[-1].initialise(head, rng, options["ortho_init"], last_gain)
    if config.normalize and hidden and isinstance(layers[0], OneHot):
        layers[0].spread_categories(hidden[0], rng)
    return weights
