"""An agent's networks, scalers and mechanisms, put together for its spaces and settings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import Mechanism
from pg_agents.adapt.observation_scaling import ObservationScaler
from pg_agents.adapt.pixel_range import PixelRange
from pg_agents.adapt.reward_scaling import RewardScaler
from pg_agents.config.base import Config
from pg_agents.distributions.catalogue import DISTRIBUTIONS
from pg_agents.distributions.policy import Policy
from pg_agents.jit.part import Part
from pg_agents.model import networks
from pg_agents.model.images import find_images, is_image, spans
from pg_agents.nn.dense import Head
from pg_agents.nn.joining import Insert, Tap
from pg_agents.nn.lstm import LSTM, memory_of
from pg_agents.nn.network import Branch, Network
from pg_agents.nn.optimiser import Optimiser
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Leaf, Observations

SMALL_GAIN = 0.01  # For a last layer: the policy starts all but uniform, and the critic flat.


class Model:
    """Everything that is learnt. The weights start at zero, until `initialise`.

    Args:
        config: Only its fixed settings are read.
        step_rule: Makes a rule for each network, in place of the config's.

    Attributes:
        optimisers: By name: that of "policy", and one for each network that the config declares.
        theta: The policy's optimiser, and `w` the critic's.
        parts: By name, all that has learnt something besides the networks.
    """

    def __init__(
        self,
        observations: Observations,
        actions: Actions,
        config: Config,
        step_rule: Callable[[], PlainAscent] | None = None,
    ) -> None:
        self.actions, self.config, self.options = actions, config, config.policy_kwargs
        self.kind, self.declared = _distribution(config, actions), config.networks(actions)
        self.critic_outputs = self.declared.get("critic", 0)
        self.has_critic = self.critic_outputs > 0
        self.observations = observations = self._laid_out(observations)
        self.scaler = ObservationScaler(observations.layout, observations.starts)
        self.reward_scaler = RewardScaler(
            self.has_critic and not getattr(config, "continuing", False)
        )
        self.action_scaler = actions.scaler(config.normalize or self.kind.BOUNDED)
        images = observations.layout.images
        firsts = np.cumsum([0, *(image.order.size for image in images)])
        self.pixel_ranges = [PixelRange(self, *pair) for pair in zip(images, firsts, strict=False)]
        self.choose_scaling(None)

        self.policy, others = self.new_networks()
        step_rule, self.critic = step_rule or config.step_rule, others["critic"]
        built = {"policy": self.policy.network} | others
        optimisers = {name: Optimiser(network, step_rule()) for name, network in built.items()}
        self.theta, self.w = optimisers["policy"], optimisers["critic"]
        self.optimisers = {name: optimisers[name] for name in ("policy", *self.declared)}

        self.parts: dict[str, Part] = {
            "observations": self.scaler,
            "actions": self.action_scaler,
            "rewards": self.reward_scaler,
        }
        self.parts |= {f"pixels.{index}": one for index, one in enumerate(self.pixel_ranges)}
        self.parts |= {keyword: kind(self) for kind, keyword in config.mechanisms().items()}
        self.mechanisms = tuple(one for one in self.parts.values() if isinstance(one, Mechanism))

    def _laid_out(self, given: Observations) -> Observations:
        config, options = self.config, self.actions.sizes if self.config.use_masks else ()
        if options is None:
            raise ValueError(f"use_masks needs discrete actions, not {self.actions.space}")
        images = find_images(given.space, config)
        lstms = networks.lstm_widths(config, True) + networks.lstm_widths(config, False)
        memory = memory_of(lstms, config.dtype)
        plain = given.layout.plain and not (images or options or memory)
        return given if plain else Observations(given.space, images, options, memory)

    def new_policy(self, dtype: Any, shares: Network | None = None) -> Policy:
        config, options, layout = self.config, self.options, self.observations.layout
        outputs, free = self.kind.sizes(self.actions, options, layout)
        layers = networks.input_layers(config, layout, self.pixel_ranges, True)
        layers += networks.memory_layers(config, True)
        layers += networks.output_layers(options, "policy", outputs)
        network = Network(layers, layout, dtype, free, options["sparse_updates"], shares)
        return self.kind(network, self.actions, options)

    def new_networks(self, private: bool = False) -> tuple[Policy, dict[str, Network]]:
        """The policy and the others. `private` ones share the model's weights, but no buffers."""
        policy = self.new_policy(self.config.dtype, self.policy.network if private else None)
        others = {name: self._network(name, policy.network, private) for name in self.declared}
        if not self.has_critic:  # An unused one keeps the compiled types the same.
            others["critic"] = Network([Head(1)], self.observations.layout, self.config.dtype)
        return policy, others

    def _network(self, name: str, policy: Network, private: bool) -> Network:
        config, options, layout = self.config, self.options, self.observations.layout
        shares = self.optimisers[name].network if private else None
        arguments: Any = layout, config.dtype, (0,), options["sparse_updates"], shares
        layers = [] if options["shared_lstm"] else networks.memory_layers(config, False)
        layers += networks.output_layers(options, name, self.declared[name])
        if not (options["shared_lstm"] or (layout.images and options["share_features_extractor"])):
            first = networks.input_layers(config, layout, self.pixel_ranges, False)
            return Network(first + layers, *arguments)
        kind = LSTM if options["shared_lstm"] else Insert
        source = [layer for layer in policy.layers if isinstance(layer, kind)][-1]
        trains = kind is Insert and config.ONE_OBJECTIVE and not private
        return Branch(policy, [Tap(source, trains), *layers], *arguments)

    def initialise(self, rng: np.random.Generator) -> None:
        for name, optimiser in self.optimisers.items():
            gain = SMALL_GAIN if name == "policy" or self.options["layer_norm"] else 1.0
            weights = networks.first_weights(optimiser.network, self.config, gain, rng)
            if name == "policy":
                *_, head, rest = optimiser.network.split(weights)
                self.policy.initialise(head, rest["free"])
            optimiser.write(weights)

    def hold_scaling(self, optimiser: Optimiser) -> None:
        """The user has chosen this one's weights, which mean something only in today's units."""
        self.scaler.held = True
        self.reward_scaler.enabled &= optimiser is self.theta

    def choose_scaling(self, vec_normalize: Any) -> None:
        """Scale what `normalize` asks for, apart from what a `VecNormalize` scales already."""
        normalize = self.config.normalize

        def standardise(leaf: Leaf) -> bool:
            if vec_normalize is not None and vec_normalize.norm_obs:
                keys = getattr(vec_normalize, "norm_obs_keys", None)
                if keys is None or leaf.path[0] in keys:
                    return False
            return normalize and not spans(leaf.space, "biu", 1)

        self.scaler.standardised[:] = self.observations.columns_where(standardise)
        if self.options["normalize_images"]:
            images = self.observations.columns_where(lambda leaf: is_image(leaf.space))
            self.scaler.factor[images] = 1 / 255
        self.reward_scaler.enabled = normalize and not getattr(vec_normalize, "norm_reward", False)


def _distribution(config: Config, actions: Actions) -> type[Policy]:
    name = config.distribution()
    if name is None:
        return next(kind for kind in DISTRIBUTIONS.values() if kind.suits(actions))
    if not (kind := DISTRIBUTIONS[name]).suits(actions):
        asked = {"sde": "use_sde", "logistic": "LogisticPolicy"}.get(name, f"distribution={name!r}")
        raise ValueError(f"{asked} needs {kind.NEEDS}, not {actions.space}")
    return kind
