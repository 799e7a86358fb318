"""A2C: the synchronous form of Mnih et al. (2016)."""

from typing import Any

from pg_agents import checks
from pg_agents.algorithms.rollout import SB3_ADAM_EPS, RolloutAgent, RolloutAlgorithm, shared_steps
from pg_agents.checks import Setting
from pg_agents.nn.step_rules import Adam, PlainAscent, RMSProp


class A2CUpdate(RolloutAlgorithm):
    """One gradient step per rollout, on the policy objective A ln pi(a | s)."""

    def update(self) -> None:
        self.close_rollout()
        rows = self.experience.rows[: self.experience.list_closed()]
        self.estimate_advantages(rows)
        self.explain_variance(rows)
        self.add_policy_gradient(rows)
        self.add_critic_gradient(rows)
        self.step()
        self.experience.discard_closed()
        self.updates += 1

    def policy_objective(self, t: int, advantage: float) -> tuple[float, float]:
        return advantage * self.policy.log_prob(self.experience.actions, t), advantage

    def statistics(self) -> dict[str, float]:
        names = "policy_loss", "value_loss", "entropy_loss", "explained_variance"
        return super().statistics() | {name: getattr(self, name) for name in names}


class A2C(RolloutAgent):
    """Advantage actor-critic, with SB3's keywords. `like_sb3` gives SB3's defaults too."""

    algorithm = A2CUpdate
    LOG_INTERVAL = 100
    LIKE_SB3 = RolloutAgent.LIKE_SB3 | {
        "learning_rate": 7e-4,
        "n_steps": 5,
        "gae_lambda": 1.0,
        "normalize_advantage": False,
        "use_rms_prop": True,
    }

    learning_rate = checks.policy_rate(1e-3)
    critic_learning_rate = checks.critic_rate(None)
    n_steps = shared_steps(total=64, least=8)
    gae_lambda = Setting(0.9, checks.number(0, 1))
    normalize_advantage = Setting(False, checks.flag)
    use_rms_prop = Setting(False, checks.flag, fixed=True)
    rms_prop_eps = Setting(1e-5, checks.number(0, above=True), fixed=True)

    def __init__(self, policy: str = "MlpPolicy", env: Any = None, **settings: Any) -> None:
        if "rms_prop_eps" in settings:  # Written for SB3, where RMSProp is the default.
            settings.setdefault("use_rms_prop", True)
        super().__init__(policy, env, **settings)

    def _make_rule(self) -> PlainAscent:
        if self.use_rms_prop:
            return RMSProp(0.99, self.rms_prop_eps, debiased=False)
        return Adam(SB3_ADAM_EPS)
