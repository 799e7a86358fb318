"""The arrays that carry a step between an agent and its envs."""

import numpy as np

from pg_agents import checks
from pg_agents.jit.struct import Struct, virtual

NO_LIMIT = 2**62  # For a count of steps or episodes.


class StepBuffer(Struct):
    """One step of every env, a row each, in the envs' own units.

    Attributes:
        obs: What the agent acts on next. A source writes it only when an episode starts.
        next_obs: The true successor, also where the env has been reset since.
        reported_returns: The episode's return and length according to a wrapper such as SB3's
            Monitor, where it has just ended. A length of 0 means that there is no report.
        game_goes_on: The episode has ended for the learner only, as when a life is lost.
        resets_next_step: Gymnasium's NEXT_STEP mode, where the step after an ending only resets.
        first_memory: From this column on, a row of observations holds the agent's recurrent state.
        live: Whether the step is a true transition.
    """

    obs: np.ndarray
    env_actions: np.ndarray
    next_obs: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    reported_returns: np.ndarray
    reported_lengths: np.ndarray
    game_goes_on: np.ndarray
    resets_next_step: bool
    first_memory: int
    live: np.ndarray

    def __init__(self, n_envs: int, observation_width: int, action_width: int) -> None:
        what = f"observations of {observation_width:,} values from {n_envs:,} envs"
        # Two rows of float64, and about as much again in the envs' own batches and the features.
        checks.memory(32 * n_envs * observation_width, what, "Use fewer envs or fewer values")
        self.obs, self.next_obs = np.zeros((2, n_envs, observation_width))
        self.env_actions = np.zeros((n_envs, action_width))
        self.rewards, self.reported_returns = np.zeros((2, n_envs))
        self.reported_lengths = np.zeros(n_envs, np.int64)
        self.terminated, self.truncated, self.game_goes_on = np.zeros((3, n_envs), np.bool_)
        self.first_memory, self.live = observation_width, np.ones(n_envs, np.bool_)

    def ended(self, env: int) -> bool:
        return self.terminated[env] | self.truncated[env]


class Stepper(Struct):
    """Steps the envs with the step buffer's actions, and writes what happened there."""

    @virtual
    def step(self) -> None:
        raise NotImplementedError
