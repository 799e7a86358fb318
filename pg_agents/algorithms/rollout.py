"""What A2C and PPO share: fixed-length rollouts, GAE, and one objective with three terms."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from pg_agents import checks
from pg_agents.algorithms.batched import Batched
from pg_agents.algorithms.sharing import (
    ADD_GRADIENT,
    ESTIMATE_VALUES,
    STEP,
    SUM_GRADIENTS,
    Blocks,
    SideBySide,
    blocks_in,
)
from pg_agents.config.base import Config, Sizes
from pg_agents.config.keywords import Result, construct
from pg_agents.config.kinds import Automatic, Count, Fixed, Flag, Limit, Number, Weight
from pg_agents.config.policy import spelling
from pg_agents.interop.sb3 import NATURE_CNN
from pg_agents.jit.compiler import kernel
from pg_agents.jit.struct import in_python
from pg_agents.jit.threads import Job, ThreadPool
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.nn.network import Branch
from pg_agents.nn.optimiser import clip_factor
from pg_agents.spaces.actions import Actions

LARGEST_LOG_RATIO = 20.0  # Past this the gradient is all one sample's anyway, and could overflow.
SDE_LOG_STD_INIT = -2.0  # gSDE's noise adds up over the hidden units, so each starts small.

LIKE_SB3: dict[str, Any] = {
    "critic_learning_rate": None,
    "gamma": 0.99,
    "normalize": False,
    "std_rate_factor": 1.0,
    "ent_coef": 0.0,
    "vf_coef": 0.5,
    "max_grad_norm": 0.5,
    "clip_together": True,
    "policy_kwargs": {
        "activation_fn": "tanh",
        "layer_norm": False,
        "log_std_init": 0.0,
        "min_std": 0.0,
        "normalize_images": True,
        "sparse_updates": False,
    },
}


def as_in_sb3(cls: type[Result], keywords: dict[str, Any], shares: bool = True) -> Result:
    """Add what SB3 decides by the policy's name."""
    policy, options = spelling(keywords.get("policy")), dict[str, Any]()
    name = policy if isinstance(policy, str) else ""
    if "Cnn" in name or "MultiInput" in name:
        size = 512 if "Cnn" in name else 256
        options |= {"conv": NATURE_CNN, "features_dim": size}
        options["share_features_extractor"] = shares
        options["normalized_image"] = not keywords["policy_kwargs"]["normalize_images"]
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
    shared_steps: Automatic[Count] = None
    min_n_steps: Count = 16
    ent_coef: Number = 0.0
    vf_coef: Weight = 0.5
    max_grad_norm: Limit = None
    clip_together: Flag = False
    use_sde: Fixed[Flag] = False
    sde_sample_freq: Annotated[int, checks.whole(-1)] = -1

    def default_policy_kwargs(self) -> dict[str, Any]:
        small = {"log_std_init": SDE_LOG_STD_INIT} if self.use_sde else {}
        return super().default_policy_kwargs() | small

    def check_together(self) -> None:
        if self.use_sde and (self.named("Set") or not isinstance(self.policy, str)):
            raise ValueError(
                f"use_sde needs a last hidden layer, which {self.policy} does not give"
            )
        for name in "state_dependent_std", "distribution":
            if self.use_sde and self.policy_kwargs[name]:
                raise ValueError(f"use_sde and {name} are alternatives: choose one")

    def usual_rollout(self, sizes: Sizes) -> int:
        """The default for `shared_steps`."""
        return 1024

    def fewer_updates(self, sizes: Sizes) -> int:
        """How many times fewer there are by default, because so many envs make a rollout long."""
        return max(type(self).min_n_steps * sizes.n_envs // self.usual_rollout(sizes), 1)

    def choose(self, sizes: Sizes) -> dict[str, Any]:
        usual = self.usual_rollout(sizes)
        return super().choose(sizes) | {
            "shared_steps": usual,
            "n_steps": max(self.min_n_steps, (self.shared_steps or usual) // sizes.n_envs),
            "settling_steps": self.SETTLING_STEPS * self.fewer_updates(sizes),
        }

    def distribution(self, actions: Actions) -> str | None:
        return "sde" if self.use_sde else super().distribution(actions)


class RolloutAlgorithm(Batched):
    """Ascends the mean over a batch of::

        policy objective + ent_coef entropy - vf_coef (return - v)^2

    Attributes:
        entropy_unit: The advantage that `ent_coef` is a share of.
        pool: The threads that run the jobs `side_by_side` and `blocks`, which has `n_workers`.
        share: The weight of each row of the latest batch.
        theta_norm: The squared length of its gradient; likewise `w_norm`.
        centre: With `spread`, what standardises the advantages of the latest batch.
        policy_loss: With `value_loss` and `entropy_loss`, the terms of the latest batch as SB3
            logs them.
    """

    gae_lambda: float
    ent_coef: float
    entropy_unit: float
    vf_coef: float
    normalize_advantage: bool
    clip_together: bool
    pool: ThreadPool
    side_by_side: Job
    blocks: Job
    n_workers: int
    share: float
    theta_norm: float
    w_norm: float
    centre: float
    spread: float
    policy_loss: float
    value_loss: float
    entropy_loss: float
    explained_variance: float

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        self.entropy_unit = 1.0
        self.pool, self.side_by_side, self.blocks = ThreadPool(), SideBySide(self), Job()
        self.model = model

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.gae_lambda, self.normalize_advantage = config.gae_lambda, config.normalize_advantage
        self.ent_coef, self.vf_coef = config.ent_coef, config.vf_coef
        self.clip_together, self.policy.noise_period = config.clip_together, config.sde_sample_freq
        self.largest_batch, self.cramped = getattr(config, "batch_size", math.inf), True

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
        self.set_training(False)
        self._take_batch(rows)
        if self.pool.size > 1 and self.n_workers > 0:
            self.pool.share(self.blocks, ESTIMATE_VALUES, len(rows))
        else:
            self.do_block(ESTIMATE_VALUES, 0, len(rows))
        self.set_training(True)
        self.experience.compute_returns(self.gamma, self.gae_lambda, self.reward_scaler)

    def explain_variance(self, rows: np.ndarray) -> None:
        spread = mean_and_std(self.experience.returns, rows)[1]
        unexplained = mean_and_std(self.experience.advantages, rows)[1]
        self.explained_variance = 1.0 - (unexplained / spread) ** 2.0 if spread > 0.0 else math.nan

    def ratio(self, log_ratio: float) -> float:
        return math.exp(log_ratio if log_ratio < LARGEST_LOG_RATIO else LARGEST_LOG_RATIO)

    @in_python
    def make_room(self) -> None:
        super().make_room()
        count = blocks_in(int(min(self.largest_batch, 2 * self.n_steps * len(self.actor.envs))))
        self._have_workers(count if count > 1 else 0)

    def _have_workers(self, count: int) -> None:
        """Large layers share out their own work, and a user's code may keep sums that we cannot."""
        if count <= self.n_workers or self.has_modes or self.latest.layout.memory:
            return
        optimisers, parts = (self.theta, self.w), (self, self.policy, *self.mechanisms.members)
        is_large = any(
            one.network.gains_from_threads or len(one.gradient.marked) for one in optimisers
        )
        is_ours = all(type(one).__module__.startswith("pg_agents.") for one in parts)
        if is_ours and not (is_large or isinstance(self.critic, Branch)):
            self.blocks, self.n_workers = Blocks(self, count), count

    def work_apart(self) -> None:
        """Called on a worker's copy, which must share nothing that `policy_objective` writes."""

    def take_tallies(self, worker: Any) -> None:
        """Add what a worker's `policy_objective` has counted, and clear that."""

    def thread_pools(self, n_threads: int) -> dict[ThreadPool, int]:
        """Unless there are blocks or shared layers, each network takes half of the threads."""
        if isinstance(self.critic, Branch) or self.has_modes:
            return super().thread_pools(n_threads)
        self._have_workers(2)
        sizes: dict[ThreadPool, int] = {}
        for optimiser, size in (self.theta, n_threads - n_threads // 2), (self.w, n_threads // 2):
            optimiser.network.work_with(pool := ThreadPool(), optimiser.gradient)
            sizes |= {pool: size} if size > 1 and optimiser.network.gains_from_threads else {}
        # Last, so that it ends before the pools that it leads.
        return sizes | {self.pool: min(n_threads, max(self.n_workers, 2))}

    def add_gradients(self, batch: np.ndarray) -> None:
        self.begin_batch(batch)
        self._take_batch(batch)
        if 1 < blocks_in(len(batch)) <= self.n_workers:
            self.pool.share(self.blocks, ADD_GRADIENT, len(batch))
            self.policy_loss = self.value_loss = self.entropy_loss = 0.0
            self.pool.share(self.blocks, SUM_GRADIENTS, len(batch))
            self.theta.mask_gradient()
            self.w.mask_gradient()
            self._measure_gradients(True, True)
        else:
            self._for_both(ADD_GRADIENT, len(batch))

    def _take_batch(self, batch: np.ndarray) -> None:
        for i in range(len(batch)):
            self.experience.batch[i] = batch[i]

    def step(self) -> None:
        if self.clip_together:
            self.theta_norm = self.w_norm = self.theta_norm + self.w_norm
        self._for_both(STEP, 0)

    def _for_both(self, task: int, rows: int) -> None:
        if self.pool.size > 1:
            self.pool.share(self.side_by_side, task, rows)
        else:
            self.do(task, rows, True, True)

    def do(self, task: int, rows: int, of_policy: bool, of_critic: bool) -> None:
        if task == ADD_GRADIENT:
            self._add_terms(self.experience.batch[:rows], of_policy, of_critic)
            self._measure_gradients(of_policy, of_critic)
        if task == STEP and of_policy:
            self.theta.step(self.alpha, clip_factor(self.theta_norm, self.max_grad_norm))
        if task == STEP and of_critic:
            self.w.step(self.alpha_w, clip_factor(self.w_norm, self.max_grad_norm))

    def do_block(self, task: int, first: int, stop: int) -> None:
        steps, critic, rows = self.experience, self.critic, self.experience.batch[first:stop]
        if task == ADD_GRADIENT:
            self._add_terms(rows, True, True)
        for i in range(len(rows) if task == ESTIMATE_VALUES else 0):
            steps.values[rows[i]] = critic.outputs[critic.forward_row(steps.features, rows, i), 0]

    def _add_terms(self, batch: np.ndarray, of_policy: bool, of_critic: bool) -> None:
        """The critic goes first, so that its gradient can reach any layers that it shares."""
        objectives = entropies = value_loss = 0.0
        for i in range(len(batch)):
            if of_critic:
                value_loss += self.add_critic_term(batch, i)
            if of_policy:
                objectives += self.add_policy_term(batch, i)
                entropies += self.policy.entropy()
                self.theta.backward_row(batch, i)
        if of_critic:
            self.value_loss = value_loss
        if of_policy:
            self.policy_loss, self.entropy_loss = -self.share * objectives, -self.share * entropies

    def _measure_gradients(self, of_policy: bool, of_critic: bool) -> None:
        clips = self.max_grad_norm < math.inf
        if of_critic:
            self.w_norm = self.w.gradient.squared_norm() if clips else 0.0
        if of_policy:
            self.theta_norm = self.theta.gradient.squared_norm() if clips else 0.0

    def begin_batch(self, batch: np.ndarray) -> None:
        self.centre, self.spread, self.share = 0.0, 1.0, 1.0 / len(batch)
        if self.normalize_advantage and len(batch) > 1:
            self.centre, self.spread = mean_and_std(self.experience.advantages, batch)
            self.spread += 1e-8

    def add_policy_term(self, batch: np.ndarray, i: int) -> float:
        """Returns the row's policy objective, and leaves its distribution selected."""
        steps, policy, t, share = self.experience, self.policy, batch[i], self.share
        policy.select(policy.network.forward_row(steps.features, batch, i))
        advantage = (steps.advantages[t] - self.centre) / self.spread
        objective, d_log_prob = self.policy_objective(t, advantage)
        policy.add_score(steps.actions, t, share * d_log_prob)
        if self.ent_coef != 0.0:
            policy.add_entropy_gradient(share * self.ent_coef * self.entropy_unit)
        self.mechanisms.on_gradient(share * abs(advantage))
        return objective

    def add_critic_term(self, batch: np.ndarray, i: int) -> float:
        """Returns the row's share of the value loss."""
        critic, share = self.critic, self.share
        row = critic.forward_row(self.experience.features, batch, i)
        error, slope = self.value_error(batch[i], np.float64(critic.outputs[row, 0]))
        critic.d_outputs[row, 0] = share * self.vf_coef * 2.0 * error * slope
        self.w.backward_row(batch, i)
        return share * error * error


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
