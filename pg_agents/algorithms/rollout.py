"""What A2C and PPO share: fixed-length rollouts, GAE, and one objective with three terms."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from pg_agents import checks
from pg_agents.algorithms.batched import Batched
from pg_agents.config.base import Config, Sizes
from pg_agents.config.kinds import Automatic, Count, Fixed, Flag, Limit, Number, Weight
from pg_agents.jit.compiler import kernel
from pg_agents.nn.optimiser import clip_factor

SB3_ADAM_EPS = 1e-5
ENTROPY_STEPS = 1_000_000  # By this age `fading_entropy` has halved, even with no budget.
SDE_LOG_STD_INIT = -2.0  # gSDE's noise adds up over the hidden units, so each starts small.

LIKE_SB3: dict[str, Any] = {
    "critic_learning_rate": None,
    "gamma": 0.99,
    "normalize": False,
    "novelty_bonus": 0.0,
    "noise_correlation": 0.0,
    "std_rate_factor": 1.0,
    "ent_coef": 0.0,
    "fading_entropy": 0.0,
    "vf_coef": 0.5,
    "max_grad_norm": 0.5,
    "clip_together": True,
    "policy_kwargs": {
        "log_std_init": 0.0,
        "min_std": 0.0,
        "normalize_images": True,
        "sparse_updates": False,
    },
}


@dataclass(kw_only=True)
class RolloutConfig(Config):
    """The keywords that SB3 has mean what they mean there.

    Attributes:
        shared_steps: Without `n_steps`, the envs share these, and each takes `min_n_steps` or more.
        fading_entropy: A weight for the entropy, in deviations of the advantages, that fades.
        clip_together: Clip the two networks' gradients as one vector, as SB3 does.
    """

    n_steps: Automatic[Count] = None
    shared_steps: Automatic[Count] = None
    min_n_steps: Count = 16
    ent_coef: Automatic[Number] = None
    fading_entropy: Automatic[Weight] = None
    vf_coef: Weight = 0.5
    max_grad_norm: Limit = 0.5
    clip_together: Flag = False
    use_sde: Fixed[Flag] = False
    sde_sample_freq: Annotated[int, checks.whole(-1)] = -1

    def default_policy_kwargs(self) -> dict[str, Any]:
        small = {"log_std_init": SDE_LOG_STD_INIT} if self.use_sde else {}
        return super().default_policy_kwargs() | small

    def check_together(self) -> None:
        for name in "state_dependent_std", "distribution":
            if self.use_sde and self.policy_kwargs[name]:
                raise ValueError(f"use_sde and {name} are alternatives: choose one")

    def usual_rollout(self, sizes: Sizes) -> int:
        """The default for `shared_steps`."""
        return 2048

    def choose(self, sizes: Sizes) -> dict[str, Any]:
        chosen, shared = super().choose(sizes), self.shared_steps or self.usual_rollout(sizes)
        n_steps = self.n_steps or max(self.min_n_steps, shared // sizes.n_envs)
        # Longer rollouts mean fewer updates, and it is the updates that age an agent.
        settling_steps = chosen["settling_steps"] * max(n_steps * sizes.n_envs, shared) // shared
        return chosen | {
            "shared_steps": shared,
            "n_steps": n_steps,
            "settling_steps": settling_steps,
            "ent_coef": 0.0,
            "fading_entropy": 0.0,
        }

    def distribution(self) -> str | None:
        return "sde" if self.use_sde else super().distribution()


class RolloutAlgorithm(Batched):
    """Ascends the mean over a batch of::

        policy objective + entropy_weight entropy - vf_coef (return - v)^2

    Attributes:
        entropy_weight: `ent_coef`, plus what is left of `fading_entropy`.
        policy_loss: With `value_loss` and `entropy_loss`, the terms of the latest batch as SB3
            logs them.
    """

    gae_lambda: float
    ent_coef: float
    fading_entropy: float
    entropy_weight: float
    vf_coef: float
    normalize_advantage: bool
    clip_together: bool
    policy_loss: float
    value_loss: float
    entropy_loss: float
    explained_variance: float

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.gae_lambda, self.normalize_advantage = config.gae_lambda, config.normalize_advantage
        self.ent_coef, self.vf_coef = config.ent_coef, config.vf_coef
        self.fading_entropy = config.fading_entropy
        self.clip_together, self.policy.noise_period = config.clip_together, config.sde_sample_freq

    def policy_objective(self, t: int, advantage: float) -> tuple[float, float]:
        """For the selected distribution and row t: the objective, and its derivative by ln pi."""
        raise NotImplementedError

    def value_error(self, t: int, value: float) -> tuple[float, float]:
        """The critic's error, and the derivative of its prediction by `value`."""
        return self.experience.returns[t] - value, 1.0

    def due(self) -> bool:
        return self.experience.n_filled >= self.n_steps * len(self.experience.filled)

    def gather(self) -> int:
        self.close_rollout()
        return self.experience.list_closed()

    def steps_to_reserve(self) -> int:
        return max(min(self.n_steps, 4096), int(1.25 * self.experience.filled.max()))

    def estimate_advantages(self, rows: np.ndarray) -> None:
        steps, critic = self.experience, self.critic
        for i in range(len(rows)):
            steps.values[rows[i]] = critic.outputs[critic.reach(steps.features, rows, i), 0]
        steps.compute_returns(self.gamma, self.gae_lambda, self.reward_scaler)
        self.entropy_weight = self.ent_coef
        if self.fading_entropy > 0.0 and len(rows) > 1:
            size = 1.0 if self.normalize_advantage else mean_and_std(steps.advantages, rows)[1]
            fade = self.stage / (1.0 + self.actor.scaler.count / ENTROPY_STEPS)
            self.entropy_weight += self.fading_entropy * fade * size

    def explain_variance(self, rows: np.ndarray) -> None:
        spread = mean_and_std(self.experience.returns, rows)[1]
        unexplained = mean_and_std(self.experience.advantages, rows)[1]
        self.explained_variance = 1.0 - (unexplained / spread) ** 2.0 if spread > 0.0 else math.nan

    def add_policy_gradient(self, batch: np.ndarray) -> None:
        steps, policy, share = self.experience, self.policy, 1.0 / len(batch)
        centre, std = 0.0, 1.0
        if self.normalize_advantage and len(batch) > 1:
            centre, std = mean_and_std(steps.advantages, batch)
            std += 1e-8
        policy_loss = entropy_loss = 0.0
        for i in range(len(batch)):
            t = batch[i]
            policy.select(policy.network.reach(steps.features, batch, i))
            objective, d_log_prob = self.policy_objective(t, (steps.advantages[t] - centre) / std)
            policy.add_score(steps.actions, t, share * d_log_prob)
            if self.entropy_weight != 0.0:
                policy.add_entropy_gradient(share * self.entropy_weight)
            policy_loss -= share * objective
            entropy_loss -= share * policy.entropy()
            self.theta.leave(batch, i)
        self.policy_loss, self.entropy_loss = policy_loss, entropy_loss

    def add_critic_gradient(self, batch: np.ndarray) -> None:
        critic, share, value_loss = self.critic, 1.0 / len(batch), 0.0
        for i in range(len(batch)):
            row = critic.reach(self.experience.features, batch, i)
            error, slope = self.value_error(batch[i], np.float64(critic.outputs[row, 0]))
            critic.d_outputs[row, 0] = share * self.vf_coef * 2.0 * error * slope
            value_loss += share * error * error
            self.w.leave(batch, i)
        self.value_loss = value_loss

    def step(self) -> None:
        theta_norm, w_norm = self.theta.gradient.squared_norm(), self.w.gradient.squared_norm()
        if self.clip_together:
            theta_norm = w_norm = theta_norm + w_norm
        self.theta.step(self.alpha, clip_factor(theta_norm, self.max_grad_norm))
        self.w.step(self.alpha_w, clip_factor(w_norm, self.max_grad_norm))


@kernel
def mean_and_std(values: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """With Bessel's correction, as in torch."""
    mean = squares = 0.0
    for i in range(len(rows)):
        mean += values[rows[i]]
    mean /= len(rows)
    for i in range(len(rows)):
        squares += (values[rows[i]] - mean) * (values[rows[i]] - mean)
    return mean, math.sqrt(squares / (len(rows) - 1))
