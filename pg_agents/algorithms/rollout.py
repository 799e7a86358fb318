"""What A2C and PPO share: fixed-length rollouts, GAE, and one objective with three terms."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from pg_agents import checks
from pg_agents.agent import Agent
from pg_agents.algorithms.batched import Batched
from pg_agents.checks import Setting
from pg_agents.jit.compiler import kernel
from pg_agents.nn.network import CHUNK, clip_factor
from pg_agents.policies.gaussian import Normal

SB3_ADAM_EPS = 1e-5
SDE_LOG_STD_INIT = -2.0  # gSDE's noise adds up over the hidden units, so each starts small.


class RolloutAlgorithm(Batched):
    """Ascends the mean over a batch of::

        policy objective + ent_coef entropy - vf_coef (return - v)^2

    Attributes:
        policy_loss: With `value_loss` and `entropy_loss`, the terms of the latest batch as SB3
            logs them.
    """

    gae_lambda: float
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool
    clip_together: bool
    policy_loss: float
    value_loss: float
    entropy_loss: float
    explained_variance: float

    def policy_objective(self, t: int, advantage: float) -> tuple[float, float]:
        """For the selected distribution and row t: the objective, and its derivative by ln pi."""
        raise NotImplementedError

    def value_error(self, t: int, value: float) -> tuple[float, float]:
        """The critic's error, and the derivative of its prediction by `value`."""
        return self.experience.returns[t] - value, 1.0

    def due(self) -> bool:
        return self.experience.n_filled >= self.n_steps * len(self.rewards)

    def make_room(self) -> None:
        self.experience.reserve(
            max(min(self.n_steps, 4096), int(1.25 * self.experience.filled.max()))
        )

    def estimate_advantages(self, rows: np.ndarray) -> None:
        experience, critic = self.experience, self.critic
        for start in range(0, len(rows), CHUNK):
            part = rows[start : start + CHUNK]
            critic.forward(experience.features, part)
            for i in range(len(part)):
                experience.values[part[i]] = critic.outputs[i, 0]
        experience.compute_returns(self.gamma, self.gae_lambda, self.reward_scaler.unit())

    def explain_variance(self, rows: np.ndarray) -> None:
        spread = mean_and_std(self.experience.returns, rows)[1]
        unexplained = mean_and_std(self.experience.advantages, rows)[1]
        self.explained_variance = 1.0 - (unexplained / spread) ** 2.0 if spread > 0.0 else math.nan

    def add_policy_gradient(self, batch: np.ndarray) -> None:
        experience, policy, share = self.experience, self.policy, 1.0 / len(batch)
        centre, std = 0.0, 1.0
        if self.normalize_advantage and len(batch) > 1:
            centre, std = mean_and_std(experience.advantages, batch)
            std += 1e-8
        policy_loss = entropy_loss = 0.0
        for start in range(0, len(batch), CHUNK):
            rows = batch[start : start + CHUNK]
            policy.network.forward(experience.features, rows)
            for i in range(len(rows)):
                t = rows[i]
                policy.select(i)
                advantage = (experience.advantages[t] - centre) / std
                objective, d_log_prob = self.policy_objective(t, advantage)
                policy.add_score(experience.actions, t, share * d_log_prob)
                if self.ent_coef != 0.0:
                    policy.add_entropy_gradient(share * self.ent_coef)
                policy_loss -= share * objective
                entropy_loss -= share * policy.entropy()
            policy.network.backward()
        self.policy_loss, self.entropy_loss = policy_loss, entropy_loss

    def add_critic_gradient(self, batch: np.ndarray) -> None:
        critic, share, value_loss = self.critic, 1.0 / len(batch), 0.0
        for start in range(0, len(batch), CHUNK):
            rows = batch[start : start + CHUNK]
            critic.forward(self.experience.features, rows)
            for i in range(len(rows)):
                error, slope = self.value_error(rows[i], np.float64(critic.outputs[i, 0]))
                critic.d_outputs[i, 0] = share * self.vf_coef * 2.0 * error * slope
                value_loss += share * error * error
            critic.backward()
        self.value_loss = value_loss

    def step(self) -> None:
        actor, critic = self.policy.network, self.critic
        actor_norm, critic_norm = actor.gradient.squared_norm(), critic.gradient.squared_norm()
        if self.clip_together:
            actor_norm = critic_norm = actor_norm + critic_norm
        actor.step(self.alpha(), clip_factor(actor_norm, self.max_grad_norm))
        critic.step(self.alpha_w(), clip_factor(critic_norm, self.max_grad_norm))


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


class Automatic(Setting):
    """Left at None, it is ``choose(n_envs, reals)``, where an action has `reals` real numbers."""

    def __init__(self, check: checks.Check, choose: Callable[[int, int], Any]) -> None:
        super().__init__(None, checks.optional(check))
        self.choose = choose

    def __get__(self, agent: Any, owner: Any = None) -> Any:
        if agent is None:
            return self
        policy = agent._current and agent._model.policy
        return self._resolve(agent._settings[self.name], agent.n_envs, policy)

    def to_field(self, value: Any, struct: Any) -> Any:
        return self._resolve(value, len(struct.actions), struct.policy)

    def _resolve(self, value: Any, n_envs: int, policy: Any) -> Any:
        reals = policy.action_size if isinstance(policy, Normal) else 0
        return self.choose(n_envs, reals) if value is None else value


def shared_steps(total: int, least: int) -> Automatic:
    """`n_steps` such that the envs share `total` steps, and each takes at least `least`."""
    return Automatic(checks.whole(1), lambda n_envs, reals: max(least, total // n_envs))


class RolloutAgent(Agent):
    """The keywords that SB3 has mean what they mean there.

    Args:
        clip_together: Clip the two networks' gradients as one vector, as SB3 does.
    """

    LIKE_SB3: ClassVar[dict[str, Any]] = {
        "critic_learning_rate": None,
        "gamma": 0.99,
        "normalize": False,
        "noise_correlation": 0.0,
        "std_rate_factor": 1.0,
        "ent_coef": 0.0,
        "vf_coef": 0.5,
        "max_grad_norm": 0.5,
        "clip_together": True,
    }

    ent_coef = Setting(0.0, checks.number())
    vf_coef = Setting(0.5, checks.number(0))
    max_grad_norm = Setting(0.5, checks.limit, for_none=math.inf)
    clip_together = Setting(False, checks.flag)
    use_sde = Setting(False, checks.flag, fixed=True)
    sde_sample_freq = Setting(-1, checks.whole(-1))

    def __init__(self, policy: str = "MlpPolicy", env: Any = None, **settings: Any) -> None:
        options = checks.policy_kwargs("policy_kwargs", settings.get("policy_kwargs"))
        if settings.get("use_sde"):
            if options.get("state_dependent_std"):
                raise ValueError("use_sde and state_dependent_std are alternatives: choose one")
            settings["policy_kwargs"] = {"log_std_init": SDE_LOG_STD_INIT} | options
        super().__init__(policy, env, **settings)

    @classmethod
    def like_sb3(cls, policy: str = "MlpPolicy", env: Any = None, **overrides: Any) -> Self:
        """Exactly SB3's algorithm and defaults. Any keyword overrides them."""
        options = {
            "log_std_init": 0.0,
            "min_std": 0.0,
            "normalize_images": True,
            "sparse_updates": False,
        }
        options |= checks.policy_kwargs("policy_kwargs", overrides.pop("policy_kwargs", None))
        return cls(policy, env, policy_kwargs=options, **cls.LIKE_SB3 | overrides)
