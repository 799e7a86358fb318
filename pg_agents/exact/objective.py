"""J and dJ/dtheta."""

from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.agent import Agent, model_of, status_of
from pg_agents.exact.chain import Chain
from pg_agents.exact.mdp import read_mdp
from pg_agents.exact.policy_table import PolicyTable


class Objective:
    """An agent's policy on an env, with every argument checked."""

    def __init__(self, agent: Agent, env: Any, horizon: Any) -> None:
        if not isinstance(agent, Agent):
            raise TypeError(
                f"agent should be one of pg_agents' agents, not {agent!r:.200}. For an SB3 model, "
                "bring it over with pg.from_sb3"
            )
        self.horizon = checks.optional(checks.whole(0))("horizon", horizon)
        if status_of(agent).settings.recurrent:
            raise ValueError("pg.exact needs a policy that depends on the state alone, not an LSTM")
        self.mdp = read_mdp(env, agent.use_masks)
        agent.check_spaces(self.mdp.observation_space, self.mdp.action_space)
        rows = np.hstack([self.mdp.dynamics.observations, self.mdp.dynamics.masks])
        self.policy = PolicyTable(model_of(agent), rows)

    def chain(self, gamma: Any) -> Chain:
        discount = checks.number(0, 1)("gamma", gamma)
        return Chain(self.mdp.dynamics, self.policy.pi, discount, self.horizon)

    def gradient(self, gamma: Any) -> np.ndarray:
        return self.policy.gradient(self.chain(gamma).policy_gradient())


def expected_return(
    agent: Agent, env: Any, gamma: float = 1.0, horizon: int | None = None
) -> float:
    """J, the expected sum of gamma^t r_(t+1) when the agent samples its actions.

    Args:
        env: An id, or an env with the table ``P``. It starts from its ``initial_state_distrib``.
        gamma: The discount. The agent's own plays no part.
        horizon: Count only this many steps. None means no limit, even if the env has one.

    Raises:
        ValueError: If the table may not describe the env, or if the sum has no end.
    """
    return Objective(agent, env, horizon).chain(gamma).expected_return()


def gradient(agent: Agent, env: Any, gamma: float = 1.0, horizon: int | None = None) -> np.ndarray:
    """The derivative of `expected_return` by ``agent.theta``, in the same order, in float64."""
    return Objective(agent, env, horizon).gradient(gamma)
