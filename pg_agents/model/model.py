"""An agent's networks, scalers and mechanisms, put together for its spaces and settings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import Mechanism
from pg_agents.adapt.observation_scaling import ObservationScaler, RowScaler
from pg_agents.adapt.pixel_range import PixelRange
from pg_agents.adapt.reward_scaling import RewardScaler
from pg_agents.config.base import Config
from pg_agents.distributions.catalogue import DISTRIBUTIONS
from pg_agents.distributions.policy import Policy
from pg_agents.jit.part import Part
from pg_agents.model import networks
from pg_agents.model.encoders import Encoders, shares_rows
from pg_agents.model.images import find_images, is_image, spans
from pg_agents.nn.dense import Head
from pg_agents.nn.lstm import memory_of
from pg_agents.nn.network import Network
from pg_agents.nn.optimiser import Optimiser
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Leaf, Observations

TARGET = "_target"  # Ends the name of a network that follows another, and takes no steps itself.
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
        tables = [leaf for leaf in observations.leaves if shares_rows(config, observations, leaf)]
        scaler = observations.layout, observations.starts
        self.scaler = RowScaler(*scaler, tables) if tables else ObservationScaler(*scaler)
        self.reward_scaler = RewardScaler(
            self.has_critic and not getattr(config, "continuing", False)
        )
        self.action_scaler = actions.scaler(self.kind.scales_actions(config.normalize))
        images = observations.layout.images
        firsts = np.cumsum([0, *(image.order.size for image in images)])
        self.pixel_ranges = [PixelRange(self, *pair) for pair in zip(images, firsts, strict=False)]
        self.choose_scaling(None)

        encoders = Encoders(config, observations, actions, self.pixel_ranges)
        self.blueprint = _blueprint(config)(encoders, actions)
        self.policy, others = self.new_networks()
        step_rule, self.critic = step_rule or config.step_rule, others["critic"]
        built = {"policy": self.policy.network} | others
        rules = {name: PlainAscent() if name.endswith(TARGET) else step_rule() for name in built}
        optimisers = {name: Optimiser(network, rules[name]) for name, network in built.items()}
        self.theta, self.w = optimisers["policy"], optimisers["critic"]
        self.optimisers = {name: optimisers[name] for name in ("policy", *self.declared)}

        self.parts: dict[str, Part] = {
            "observations": self.scaler,
            "actions": self.action_scaler,
            "rewards": self.reward_scaler,
        }
        self.parts |= {f"pixels.{index}": one for index, one in enumerate(self.pixel_ranges)}
        self.parts |= {keyword: kind(self) for kind, keyword in config.mechanisms().items()}
        self.parts |= config.parts(self)
        self.mechanisms = tuple(one for one in self.parts.values() if isinstance(one, Mechanism))

    def _laid_out(self, given: Observations) -> Observations:
        config, options = self.config, self.actions.sizes if self.config.use_masks else ()
        if options is None:
            raise ValueError(f"use_masks needs discrete actions, not {self.actions.space}")
        images = find_images(given.space, config)
        lstms = networks.lstm_widths(config, True) + networks.lstm_widths(config, False)
        memory = memory_of(lstms, config.dtype)
        read = self.actions.reals if config.CRITIC_READS_ACTION else 0
        plain = given.layout.plain and not (images or options or memory or read)
        return given if plain else Observations(given.space, images, options, memory, read)

    def new_policy(self, dtype: Any, shares: Network | None = None) -> Policy:
        outputs, free = self.kind.sizes(self.actions, self.options, self.observations.layout)
        network = self.blueprint.policy(outputs, free, dtype, shares)
        return self.kind(network, self.actions, self.options)

    def new_networks(self, private: bool = False) -> tuple[Policy, dict[str, Network]]:
        """The policy and the others. `private` ones share the model's weights, but no buffers."""
        policy = self.new_policy(self.config.dtype, self.policy.network if private else None)
        others = {}
        for name, outputs in self.declared.items():
            shares = self.optimisers[name].network if private else None
            others[name] = self.blueprint.critic(name, outputs, policy.network, shares)
        if not self.has_critic:  # An unused one keeps the compiled types the same.
            others["critic"] = Network([Head(1)], self.observations.layout, self.config.dtype)
        return policy, others

    def initialise(self, rng: np.random.Generator) -> None:
        for name, optimiser in self.optimisers.items():
            if name.endswith(TARGET):
                optimiser.write(self.optimisers[name.removesuffix(TARGET)].network.read())
                continue
            gain = SMALL_GAIN if name == "policy" or self.options["layer_norm"] else 1.0
            weights = networks.first_weights(optimiser.network, self.config, gain, rng)
            if name == "policy":
                *arrays, rest = optimiser.network.split(weights)
                head = next(one for one in reversed(arrays) if one or one is arrays[0])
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


def _blueprint(config: Config) -> type[networks.Blueprint]:
    if not config.uses_torch:
        return networks.Blueprint
    from pg_agents.model.torch_networks import TorchBlueprint  # Only now is torch needed.

    return TorchBlueprint


def _distribution(config: Config, actions: Actions) -> type[Policy]:
    name = config.distribution(actions)
    if name is None:
        return next(kind for kind in DISTRIBUTIONS.values() if kind.suits(actions))
    if not (kind := DISTRIBUTIONS[name]).suits(actions):
        asked = {"sde": "use_sde", "logistic": "LogisticPolicy"}.get(name, f"distribution={name!r}")
        raise ValueError(f"{asked} needs {kind.NEEDS}, not {actions.space}")
    return kind
