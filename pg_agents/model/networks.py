"""An agent's networks, each a list of layers, and their first weights."""

import math
from typing import Any

import numpy as np

from pg_agents.config.base import Config
from pg_agents.model.encoders import Encoders, hidden
from pg_agents.nn.chain import Chain, join
from pg_agents.nn.convolution import Convolution
from pg_agents.nn.dense import Dense, Head
from pg_agents.nn.inputs import GAP, Gather
from pg_agents.nn.joining import Add, Fork, Insert, Tap
from pg_agents.nn.layer import Layer, Shape
from pg_agents.nn.layer_norm import LayerNorm
from pg_agents.nn.lstm import LSTM, memory_of
from pg_agents.nn.network import Branch, Network
from pg_agents.nn.one_hot import OneHot
from pg_agents.nn.pooling import Pool
from pg_agents.spaces.actions import Actions

SB3_NAMES = {"policy": ("policy_net", "action_net"), "critic": ("value_net", "value_net")}

FILTER_GAIN = 0.3  # What a sequence's filters learn must soon outweigh their random start.


def lstm_widths(config: Config, of_policy: bool) -> list[int]:
    options = config.policy_kwargs
    has_one = config.recurrent and (of_policy or options["enable_critic_lstm"])
    return [options["lstm_hidden_size"]] * options["n_lstm_layers"] * has_one


class Blueprint:
    """A network is a trunk, which reads the observation, then any memory, and then its heads."""

    has_device = False  # Some of its layers are on one other than the CPU.

    def __init__(self, encoders: Encoders, actions: Actions) -> None:
        self.encoders, self.actions, self.layout = encoders, actions, encoders.layout
        self.config, self.options = encoders.config, encoders.options

    def policy(self, outputs: int, free: Shape, dtype: Any, shares: Network | None) -> Network:
        """Its `fork`, unless that is None, has what a critic may share."""
        chain, fork = self.trunk("policy"), None
        if self.options["share_features_extractor"] and any(one.stored_shapes for one in chain):
            chain.add(fork := Fork())
        chain.add(*self._memory(True))
        if self.options["shared_lstm"]:
            chain.add(fork := Fork())
        if scored := self.encoders.scored:  # The rows share their deviations, too.
            free = (free[-1] // scored.space.shape[0],)
        layers = self.heads(chain, ["policy"], outputs)
        network = Network(layers, *self._arguments(dtype, free, shares))
        network.fork = fork
        return network

    def critic(self, name: str, outputs: int, policy: Network, shares: Network | None) -> Network:
        """With several `n_critics`, their outputs follow each other."""
        config, count = self.config, self.options.get("n_critics")
        names = [f"{name}.qf{index}" for index in range(count)] if count else [name]
        if policy.fork is None:
            chain = self.trunk(name)
        else:
            trains = config.ONE_OBJECTIVE and not (shares or self.options["shared_lstm"])
            chain = Chain(self.layout, Tap(policy.fork, trains))
        chain.add(*[] if self.options["shared_lstm"] else self._memory(False))
        arguments: Any = (
            self.heads(chain, names, outputs),
            *self._arguments(config.dtype, (0,), shares),
        )
        return Network(*arguments) if policy.fork is None else Branch(*arguments, source=policy)

    def _arguments(self, dtype: Any, free: Shape, shares: Network | None) -> tuple[Any, ...]:
        return self.layout, dtype, free, self.options["sparse_updates"], shares, self.config.CHUNK

    def trunk(self, name: str) -> Chain:
        return self.encoders.trunk(self.extractor_name(name), self.action_places(name))

    def extractor_name(self, name: str) -> str:
        sides = {"policy": "pi_", "critic": "vf_"}
        shared = self.options["share_features_extractor"]
        return f"{'' if shared else sides.get(name, f'{name}.')}features_extractor."

    def action_places(self, name: str) -> np.ndarray:
        return len(self.layout.order) + np.arange(self.layout.actions * (name != "policy"))

    def _memory(self, of_policy: bool) -> list[Layer]:
        config = self.config
        widths, name = (
            lstm_widths(config, of_policy),
            "lstm_actor." if of_policy else "lstm_critic.",
        )
        if config.recurrent and not widths:  # sb3-contrib's stand-in for a critic's LSTM.
            return [Dense(self.options["lstm_hidden_size"], "critic.")]
        before = [] if of_policy else lstm_widths(config, True)
        return [
            LSTM(width, name, index, memory_of(before + widths[:index], config.dtype))
            for index, width in enumerate(widths)
        ]

    def heads(self, trunk: Chain, names: list[str], outputs: int) -> list[Layer]:
        """The whole list: a head for each name, all on one trunk."""
        forks = [Fork() for _ in names[1:] if trunk]
        trunk.add(*forks)
        starts = [
            Chain(self.layout, *[Tap(fork) for fork in forks[i : i + 1]])
            for i in range(len(names) - 1)
        ]
        chains: list[Any] = [
            self._head(chain, name, outputs)
            for chain, name in zip([trunk, *starts], names, strict=True)
        ]
        if len(trunk.shape) == 1 or not self.actions.reals:
            return join(self.layout, chains)
        # The rows' means come first, and then any other parameter of their distributions.
        rows, vector = trunk.shape[0], Gather(np.full(outputs, GAP))
        places = np.arange(outputs).reshape(outputs // self.actions.width, rows, -1)
        return [vector, *trunk, Insert(vector, places.transpose(1, 0, 2).reshape(rows, -1))]

    def _head(self, chain: Chain, name: str, outputs: int) -> Chain:
        """The layers of `net_arch`, and then the last."""
        options, (body, head) = self.options, SB3_NAMES.get(name, (name, name))
        if self.encoders.scored and (name == "policy" or outputs > 1):
            rows, width = chain.shape
            summary = Pool("mean", "max"), Dense(width, f"mlp_extractor.{body}.summary.")
            chain.add(fork := Fork(), *summary, Add(fork, repeats=True))
            outputs //= rows
        elif self.encoders.is_set:
            chain.add(Pool("mean", "max"))
        for index, width in enumerate(options["net_arch"]["pi" if name == "policy" else "vf"]):
            dense = Dense(width, f"mlp_extractor.{body}.{2 * index}.", options["bias"])
            chain.add(*hidden(dense, options))
        chain.add(Head(outputs, f"{head}.", options["bias"]))
        return chain


def is_head(layer: Layer) -> bool:
    return isinstance(layer.dense if isinstance(layer, OneHot) else layer, Head)


def first_weights(
    network: Network, config: Config, last_gain: float, rng: np.random.Generator
) -> np.ndarray:
    """In public order. With `normalize`, some are fitted to inputs of about unit size."""
    options, layers, weights = config.policy_kwargs, network.layers, network.read()
    arrays, belows, aboves = network.split(weights), [None, *layers], [*layers[1:], None]
    for layer, below, above, public in zip(layers, belows, aboves, arrays, strict=False):
        # sb3-contrib makes a critic's stand-in for an LSTM too late for its own rule.
        orthogonal = options["ortho_init"] and layer.name != "critic."
        if not (is_head(layer) and options["zero_init"]):
            layer.initialise(public, rng, orthogonal, last_gain if is_head(layer) else math.sqrt(2))
        if config.normalize and isinstance(layer, LSTM):
            layer.strengthen(public, rng)
        if config.named("Sequence") and isinstance(layer, Convolution):
            public["weight"] *= FILTER_GAIN
        is_first = layer.reads_features or isinstance(below, Gather | Fork | Tap)
        if isinstance(above, LayerNorm) and is_first and "bias" in public:
            # Normalising hides the size of an input, unless there is a bias to compare it with.
            public["bias"][:] = rng.normal(0, public["weight"].std(), layer.width)
    for layer, public in zip(layers, arrays, strict=False):
        if config.normalize and isinstance(layer, OneHot) and not is_head(layer):
            layer.spread_categories(public, rng)
    return weights
