"""An agent's networks and scalers, put together for its spaces and settings."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from pg_agents.config.base import Config
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.nn.architecture import Architecture, initialise, spread_categories
from pg_agents.nn.network import Network
from pg_agents.nn.optimiser import Optimiser
from pg_agents.nn.step_rules import PlainAscent
from pg_agents.policies.actions import Actions
from pg_agents.policies.catalogue import DISTRIBUTIONS
from pg_agents.policies.novelty import Novelty
from pg_agents.policies.policy import Policy
from pg_agents.policies.reward_scaling import RewardScaler
from pg_agents.policies.scaling import ObservationScaler
from pg_agents.policies.zoom import Zoom
from pg_agents.rollout.observations import Leaf, Observations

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
        self.observations, self.actions, self.config = observations, actions, config
        self.options = options = config.policy_kwargs
        outputs, kind = config.critic_outputs(actions), _distribution(config, actions)
        self.has_critic = outputs > 0
        body = self._architecture(options["net_arch"]["pi"], 1)
        self.policy = kind(Network(kind.architecture(body, actions, options)), actions, options)
        # Without a critic, an unused one keeps the compiled types the same.
        hidden = options["net_arch"]["vf"] if self.has_critic else []
        self.critic = Network(self._architecture(hidden, max(outputs, 1)))
        step_rule = step_rule or config.step_rule
        self.theta = Optimiser(self.policy.network, step_rule())
        self.w = Optimiser(self.critic, step_rule())
        self.scaler = ObservationScaler(
            observations.layout, observations.starts, config.robust_observations
        )
        self.reward_scaler = RewardScaler(config.adaptive_rewards, self.has_critic)
        self.action_scaler = actions.scaler(config.normalize)
        zooms = config.adaptive_actions and self.policy.has_free_std()
        self.zoom = Zoom(self.action_scaler, math.exp(options["log_std_init"]), zooms)
        self.novelty = Novelty(observations.layout, config.novelty_bonus > 0)
        self.choose_scaling(None)

    @property
    def optimisers(self) -> dict[str, Optimiser]:
        return {"policy": self.theta} | ({"critic": self.w} if self.has_critic else {})

    def _architecture(self, hidden: list[int], outputs: int) -> Architecture:
        options = self.options
        return Architecture(
            self.observations.layout,
            tuple(hidden),
            ACTIVATIONS[options["activation_fn"]],
            options["bias"],
            np.dtype(self.config.dtype),
            options["sparse_updates"],
            outputs,
        )

    def workspace(self) -> tuple[Policy, Network]:
        """A policy and a critic with these very weights, and buffers of their own."""
        actor, critic = (
            Network(one.architecture, one) for one in (self.policy.network, self.critic)
        )
        return type(self.policy)(actor, self.actions, self.options), critic

    def initialise(self, rng: np.random.Generator) -> None:
        orthogonal = self.options["ortho_init"]
        for role, optimiser in self.optimisers.items():
            weights = optimiser.network.read()
            *hidden, head, rest = optimiser.network.split(weights)
            for layer in hidden:
                initialise(layer, rng, orthogonal, math.sqrt(2))
            if not self.options["zero_init"]:
                initialise(head, rng, orthogonal, OUTPUT_GAINS[role])
            if self.config.normalize and hidden:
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
            return normalize and not _spans(leaf.space, "biu", 1)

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


def is_image(space: Any) -> bool:
    return isinstance(space, spaces.Box) and len(space.shape) == 3 and _spans(space, "u", 255)


def _spans(box: spaces.Box, kinds: str, high: int) -> bool:
    """Whether a Box holds the whole numbers from 0 to `high`."""
    return np.dtype(box.dtype).kind in kinds and bool(
        (box.low == 0).all() and (box.high == high).all()
    )
