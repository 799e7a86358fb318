"""An agent's networks and scalers, put together for its spaces and settings."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from pg_agents.jit.random import Random
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.nn.architecture import Architecture
from pg_agents.nn.network import Network
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.policies.gaussian import Gaussian, StateDependentExploration
from pg_agents.policies.policy import Policy
from pg_agents.policies.scaling import ObservationScaler, RewardScaler
from pg_agents.policies.softmax import ZERO, Softmax
from pg_agents.rollout.actor import Actor
from pg_agents.rollout.spaces import Actions, Leaf, Observations


class Model:
    """Everything that is learnt. The weights start at zero, until `initialise`.

    Args:
        settings: The agent's settings.
        critic_outputs: 1 for v(s), the number of actions for q(s, a), 0 for no critic.
        make_rule: Makes a step rule for each network.
    """

    def __init__(
        self,
        observations: Observations,
        actions: Actions,
        settings: Mapping[str, Any],
        critic_outputs: int,
        make_rule: Callable[[], PlainAscent],
    ) -> None:
        self.observations, self.actions, self.settings = observations, actions, settings
        self.options = settings["policy_kwargs"]
        self.has_critic = critic_outputs > 0
        self.policy = self.build_policy(make_rule())
        # Without a critic, an unused one keeps the compiled types the same.
        hidden = self.options["net_arch"]["vf"] if self.has_critic else []
        self.critic = Network(self._architecture(hidden, max(critic_outputs, 1)), make_rule())
        self.scaler = ObservationScaler(observations.layout, observations.starts)
        self.reward_scaler = RewardScaler()
        self.action_scaler = actions.scaler(settings["normalize"])
        self.choose_scaling(None)

    @property
    def networks(self) -> dict[str, Network]:
        return {"policy": self.policy.network} | (
            {"critic": self.critic} if self.has_critic else {}
        )

    def _architecture(
        self, hidden: list[int], outputs: int, free: tuple[int, int] = (0, 0), dtype: Any = None
    ) -> Architecture:
        return Architecture(
            self.observations.layout,
            tuple(hidden),
            outputs,
            ACTIVATIONS[self.options["activation_fn"]],
            self.options["bias"],
            np.dtype(dtype or self.settings["dtype"]),
            free,
            self.options["sparse_updates"],
        )

    def build_policy(
        self, rule: PlainAscent, shares: Network | None = None, dtype: Any = None
    ) -> Policy:
        """A new policy of this model's kind: on the weights of `shares`, or else on zeros."""
        hidden, space = self.options["net_arch"]["pi"], self.actions.space
        sizes, width = self.actions.sizes, self.actions.width

        def network(outputs: int, free: tuple[int, int] = (0, 0)) -> Network:
            return Network(
                shares.architecture if shares else self._architecture(hidden, outputs, free, dtype),
                rule,
                shares,
            )

        if self.settings.get("use_sde"):
            if sizes is not None:
                raise ValueError(f"use_sde needs a Box action space, not {space}")
            if not hidden and self.observations.layout.categories:
                raise ValueError("use_sde needs a hidden layer when observations are discrete")
            latent = hidden[-1] if hidden else self.observations.layout.dense
            return StateDependentExploration(network(width, (latent, width)), width)
        if self.settings["policy"] == "LogisticPolicy":
            if sizes != [2] or not isinstance(space, spaces.Discrete):
                raise ValueError(f"LogisticPolicy needs the actions Discrete(2), not {space}")
            return Softmax(network(1), sizes, [0, ZERO])
        if sizes is None:
            state_dependent = self.options["state_dependent_std"]
            body = network(2 * width) if state_dependent else network(width, (1, width))
            return Gaussian(body, width, state_dependent, self.options["min_std"])
        if isinstance(space, spaces.MultiBinary):
            return Softmax(network(width), sizes, [s for bit in range(width) for s in (ZERO, bit)])
        return Softmax(network(sum(sizes)), sizes, range(sum(sizes)))

    def initialise(self, rng: np.random.Generator) -> None:
        for network, gain in zip(self.networks.values(), (0.01, 1.0), strict=False):
            gain = 0.0 if self.options["zero_init"] else gain
            network.architecture.initialise(network.weights, rng, self.options["ortho_init"], gain)
            if self.settings["normalize"] and network.architecture.hidden:
                network.architecture.spread_categories(network.weights, rng)
        network, log_std = self.policy.network, self.options["log_std_init"]
        places = network.architecture.places
        if "free" in places:
            network.weights[places["free"]] = log_std
        elif self.actions.sizes is None and log_std != 0:
            if not self.options["bias"]:
                raise ValueError(
                    "log_std_init needs a bias: add bias=True to policy_kwargs, or set theta"
                )
            network.weights[places[f"{len(network.layers) - 1}.bias"][self.actions.width :]] = (
                log_std
            )
        for network in self.networks.values():
            network.weights_changed()

    def choose_scaling(self, vec_normalize: Any) -> None:
        """Scale what `normalize` asks for, apart from what a `VecNormalize` scales already."""
        normalize = self.settings["normalize"]

        def standardise(leaf: Leaf) -> bool:
            if vec_normalize is not None and vec_normalize.norm_obs:
                keys = getattr(vec_normalize, "norm_obs_keys", None)
                if keys is None or leaf.path[0] in keys:
                    return False
            return normalize and not _spans(leaf.space, "biu", 1)

        def is_image(leaf: Leaf) -> bool:
            return len(leaf.space.shape) == 3 and _spans(leaf.space, "u", 255)

        self.scaler.standardised[:] = self.observations.columns_where(standardise)
        if self.options["normalize_images"]:
            self.scaler.factor[self.observations.columns_where(is_image)] = 1 / 255
        self.reward_scaler.enabled = normalize and not getattr(vec_normalize, "norm_reward", False)

    def actor(self, policy: Policy, random: Random, n_envs: int) -> Actor:
        return Actor(policy, self.scaler, self.action_scaler, random, n_envs)


def _spans(box: spaces.Box, kinds: str, high: int) -> bool:
    """Whether a Box holds the whole numbers from 0 to `high`."""
    return np.dtype(box.dtype).kind in kinds and bool(
        (box.low == 0).all() and (box.high == high).all()
    )
