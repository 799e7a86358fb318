"""What A2C and PPO share: fixed-length rollouts, GAE, and one objective with three terms."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from pg_agents import checks
from pg_agents.algorithms.batched import Batched
from pg_agents.config.base import Config, Sizes
from pg_agents.config.keywords import Result, construct
from pg_agents.config.kinds import Automatic, Count, Fixed, Flag, Limit, Number, Weight
from pg_agents.config.policy import spelling
from pg_agents.jit.compiler import kernel
from pg_agents.nn.optimiser import clip_factor

SB3_ADAM_EPS = 1e-5
NATURE_CNN = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
LARGEST_LOG_RATIO = 20.0  # Past this the gradient is all one sample's anyway, and could overflow.
SDE_LOG_STD_INIT = -2.0  # gSDE's noise adds up over the hidden units, so each starts small.

LIKE_SB3: dict[str, Any] = {
    "critic_learning_rate": None,
    "gamma": 0.99,
    "normalize": False,
    "noise_correlation": 0.0,
    "std_rate_factor": 1.0,
    "ent_coef": 0.0,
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


def as_in_sb3(cls: type[Result], keywords: dict[str, Any]) -> Result:
    """Add what SB3 decides by the policy's name."""
    name, options = str(spelling(keywords.get("policy"))), dict[str, Any]()
    if "Cnn" in name or "MultiInput" in name:
        size = 512 if "Cnn" in name else 256
        options |= {"conv": NATURE_CNN, "features_dim": size, "share_features_extractor": True}
    if "Lstm" in name or "Recurrent" in name:
        options["lstm_hidden_size"] = 256
    return construct(cls, keywords | {"policy_kwargs": options | keywords["policy_kwargs"]})


@dataclass(kw_only=True)
class RolloutConfig(Config):
    """The keywords that SB3 has mean what they mean there.

    Attributes:
        shared_steps: Without `n_steps`, the envs share these, and each takes `min_n_steps` or more.
        clip_together: Clip the two networks' gradients as one vector, as SB3 does.
    """

    ONE_OBJECTIVE: ClassVar[bool] = True

    n_steps: Automatic[Count] = None
    shared_steps: Count = 2048
    min_n_steps: Count = 16
    ent_coef: Number = 0.0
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

    def choose(self, sizes: Sizes) -> dict[str, Any]:
        n_steps = max(self.min_n_steps, self.shared_steps // sizes.n_envs)
        return super().choose(sizes) | {"n_steps": n_steps}

    def distribution(self) -> str | None:
        return "sde" if self.use_sde else super().distribution()


class RolloutAlgorithm(Batched):
    """Ascends the mean over a batch of::

        policy objective + ent_coef entropy - vf_coef (return - v)^2

    Attributes:
        centre: With `spread`, what standardises the advantages of the latest batch.
        policy_loss: With `value_loss` and `entropy_loss`, the terms of the latest batch as SB3
            logs them.
    """

    gae_lambda: float
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool
    clip_together: bool
    centre: float
    spread: float
    policy_loss: float
    value_loss: float
    entropy_loss: float
    explained_variance: float

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.gae_lambda, self.normalize_advantage = config.gae_lambda, config.normalize_advantage
        self.ent_coef, self.vf_coef = config.ent_coef, config.vf_coef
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
        steps.compute_returns(self.gamma, self.gae_lambda, self.reward_scaler.unit())

    def explain_variance(self, rows: np.ndarray) -> None:
        spread = mean_and_std(self.experience.returns, rows)[1]
        unexplained = mean_and_std(self.experience.advantages, rows)[1]
        self.explained_variance = 1.0 - (unexplained / spread) ** 2.0 if spread > 0.0 else math.nan

    def ratio(self, log_ratio: float) -> float:
        return math.exp(log_ratio if log_ratio < LARGEST_LOG_RATIO else LARGEST_LOG_RATIO)

    def add_gradients(self, batch: np.ndarray) -> None:
        """The critic goes first, so that its gradient can reach any layers that it shares."""
        self.begin_batch(batch)
        for i in range(len(batch)):
            self.add_critic_term(batch, i)
            self.add_policy_term(batch, i)
            self.theta.leave(batch, i)

    def begin_batch(self, batch: np.ndarray) -> None:
        self.policy_loss = self.value_loss = self.entropy_loss = self.centre = 0.0
        self.spread = 1.0
        if self.normalize_advantage and len(batch) > 1:
            self.centre, self.spread = mean_and_std(self.experience.advantages, batch)
            self.spread += 1e-8

    def add_policy_term(self, batch: np.ndarray, i: int) -> None:
        steps, policy, t, share = self.experience, self.policy, batch[i], 1.0 / len(batch)
        policy.select(policy.network.reach(steps.features, batch, i))
        advantage = (steps.advantages[t] - self.centre) / self.spread
        objective, d_log_prob = self.policy_objective(t, advantage)
        policy.add_score(steps.actions, t, share * d_log_prob)
        if self.ent_coef != 0.0:
            policy.add_entropy_gradient(share * self.ent_coef)
        self.policy_loss -= share * objective
        self.entropy_loss -= share * policy.entropy()

    def add_critic_term(self, batch: np.ndarray, i: int) -> None:
        critic, share = self.critic, 1.0 / len(batch)
        row = critic.reach(self.experience.features, batch, i)
        error, slope = self.value_error(batch[i], np.float64(critic.outputs[row, 0]))
        critic.d_outputs[row, 0] = share * self.vf_coef * 2.0 * error * slope
        self.value_loss += share * error * error
        self.w.leave(batch, i)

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
