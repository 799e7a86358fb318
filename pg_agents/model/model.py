"""An agent's networks and scalers, put together for its spaces and settings."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pg_agents.adapt.horizon import Horizon
from pg_agents.adapt.novelty import Novelty
from pg_agents.adapt.reward_scaling import RewardScaler
from pg_agents.adapt.scaling import ObservationScaler
from pg_agents.adapt.zoom import Zoom
from pg_agents.config.base import Config
from pg_agents.distributions.catalogue import DISTRIBUTIONS
from pg_agents.distributions.policy import Policy
from pg_agents.model.images import find_images, is_image, spans
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.nn.architecture import Architecture, memory_of, spread_categories
from pg_agents.nn.joining import Insert, Tap
from pg_agents.nn.lstm import LSTM
from pg_agents.nn.network import Branch, Network
from pg_agents.nn.one_hot import OneHot
from pg_agents.nn.optimiser import Optimiser
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Leaf, Observations

OUTPUT_GAINS = {"policy": 0.01, "critic": 1.0}  # The policy starts all but uniform.


class Model:
    """Everything that is learnt. The weights start at zero, until `initialise`.

    Args:
        config: Only its fixed settings are read.
        step_rule: Makes a rule for each network, in place of the config's.
    """

    def __init__(
        self,
        observations: Observations,
        actions: Actions,
        config: Config,
        step_rule: Callable[[], PlainAscent] | None = None,
    ) -> None:
        self.actions, self.config, self.options = actions, config, config.policy_kwargs
        self.critic_outputs, self.kind = (
            config.critic_outputs(actions),
            _distribution(config, actions),
        )
        self.has_critic = self.critic_outputs > 0
        self.observations = observations = self._laid_out(observations)
        self.policy, self.critic = self.networks()
        self.average_reward = np.zeros(int(getattr(config, "continuing", False)))
        step_rule = step_rule or config.step_rule
        self.theta = Optimiser(self.policy.network, step_rule())
        self.w = Optimiser(self.critic, step_rule())
        robust = config.normalize and config.robust_observations
        self.scaler = ObservationScaler(observations.layout, observations.starts, robust)
        centres = self.has_critic and not self.average_reward.size
        self.horizon = Horizon()
        self.pace = np.ones(1)  # The share of its rates that PPO's brake leaves.
        self.reward_scaler = RewardScaler(config.normalize and config.adaptive_rewards, centres)
        self.action_scaler = actions.scaler(config.normalize)
        zooms = config.adaptive_actions and self.policy.has_free_std()
        self.zoom = Zoom(self.action_scaler, math.exp(self.options["log_std_init"]), zooms)
        self.novelty = Novelty(observations.layout, bool(config.novelty_bonus))
        self.choose_scaling(None)

    @property
    def optimisers(self) -> dict[str, Optimiser]:
        return {"policy": self.theta} | ({"critic": self.w} if self.has_critic else {})

    def _lstm(self, role: str) -> tuple[int, ...]:
        has_one = self.config.recurrent and (role == "pi" or self.options["enable_critic_lstm"])
        return (self.options["lstm_hidden_size"],) * self.options["n_lstm_layers"] * has_one

    def _laid_out(self, given: Observations) -> Observations:
        config, options = self.config, self.actions.sizes if self.config.use_masks else ()
        if options is None:
            raise ValueError(f"use_masks needs discrete actions, not {self.actions.space}")
        images = find_images(given.space, config)
        memory = memory_of(self._lstm("pi") + self._lstm("vf"), config.dtype)
        plain = given.layout.plain and not (images or options or memory)
        return given if plain else Observations(given.space, images, options, memory)

    def _architecture(self, role: str) -> Architecture:
        options = self.options
        return Architecture(
            self.observations.layout,
            tuple(options["net_arch"][role]),
            ACTIVATIONS[options["activation_fn"]],
            options["bias"],
            np.dtype(self.config.dtype),
            options["sparse_updates"],
            conv=options["conv"],
            image_width=options["features_dim"],
            lstm=self._lstm(role),
            first_memory=0 if role == "pi" else memory_of(self._lstm("pi"), self.config.dtype),
        )

    def networks(self, private: bool = False) -> tuple[Policy, Network]:
        """A policy and a critic. `private` ones share the model's weights, but no buffers."""
        options, images = self.options, self.observations.layout.images
        body = self.kind.architecture(self._architecture("pi"), self.actions, options)
        network = Network(body, self.policy.network if private else None)
        policy, shares = self.kind(network, self.actions, options), self.critic if private else None
        critic = replace(self._architecture("vf"), outputs=max(self.critic_outputs, 1))
        if not self.has_critic:  # An unused one keeps the compiled types the same.
            critic = replace(critic, hidden=())
        if self.config.recurrent and not (critic.lstm or options["shared_lstm"]):
            critic = replace(critic, linear=options["lstm_hidden_size"])
        if not (options["shared_lstm"] or (images and options["share_features_extractor"])):
            return policy, Network(critic, shares)
        kind = LSTM if options["shared_lstm"] else Insert
        source = [layer for layer in network.layers if isinstance(layer, kind)][-1]
        trains = kind is Insert and self.config.ONE_OBJECTIVE and not private
        return policy, Branch(critic, shares, network, Tap(source, trains))

    def initialise(self, rng: np.random.Generator) -> None:
        orthogonal, normalize = self.options["ortho_init"], self.config.normalize
        for role, optimiser in self.optimisers.items():
            network, weights = optimiser.network, optimiser.network.read()
            *hidden, head, rest = network.split(weights)
            for layer, public in zip(network.layers, hidden, strict=False):
                # sb3-contrib makes a critic's stand-in for an LSTM too late for its own rule.
                layer.initialise(public, rng, orthogonal and layer.name != "critic.", math.sqrt(2))
                if normalize and isinstance(layer, LSTM):
                    layer.strengthen(public, rng)
            if not self.options["zero_init"]:
                network.layers[-1].initialise(head, rng, orthogonal, OUTPUT_GAINS[role])
            if normalize and hidden and isinstance(network.layers[0], OneHot):
                spread_categories(hidden[0], self.observations.layout, rng)
            if role == "policy":
                self.policy.initialise(head, rest["free"])
            optimiser.write(weights)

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
