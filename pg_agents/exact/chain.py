"""The Markov chain that a policy makes of a finite MDP."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu

from pg_agents.envs.tabular import Tabular

LONGEST_EPISODE = 1e10  # Rounding grows with the expected length. Up to here, six digits are safe.
NEGLIGIBLE = 1e-100  # A chance of getting this far, below which the rest of a horizon is skipped.
LONGEST_HORIZON = 1_000_000
MAX_STORED = 100_000_000  # In states times steps.


class Chain:
    """Evaluates a policy, by the policy gradient theorem (Sutton and Barto, section 13.2)::

        J = sum over t, s of d_t(s) (sum over a of pi(a | s) r(s, a))
        dJ / d pi(a | s) = sum over t of d_t(s) q_t(s, a)

    where d_t(s) is gamma^t times the chance of being in s at step t.

    Args:
        pi: The probability of each action, a row for each state.

    Attributes:
        moves: Gamma times the chance of going on to each state, a row for each (s, a).
        transitions: The same under the policy, a row for each s.
    """

    def __init__(self, mdp: Tabular, pi: np.ndarray, gamma: float, horizon: int | None) -> None:
        self.pi, self.starts, self.horizon = pi, mdp.starts[0], horizon
        self.rewards = (mdp.probabilities * mdp.rewards).sum(axis=1).reshape(pi.shape)
        pairs, outcomes = np.nonzero(~mdp.endings)
        chances = gamma * mdp.probabilities[pairs, outcomes]
        next_states, n = mdp.next_states[pairs, outcomes], len(pi)
        self.moves = sparse.csr_array((chances, (pairs, next_states)), (pi.size, n))
        self.transitions = sparse.csr_array(
            (pi.ravel()[pairs] * chances, (pairs // pi.shape[1], next_states)), (n, n)
        )
        self.transitions.eliminate_zeros()
        if horizon is None:
            self._factorise()

    def _factorise(self) -> None:
        """Prepare to solve with I - transitions, over the states that can be reached."""
        sources = np.flatnonzero(self.starts)
        distances = dijkstra(self.transitions, indices=sources, unweighted=True, min_only=True)
        self._reached = reached = np.flatnonzero(np.isfinite(distances))
        system = sparse.eye_array(len(reached)) - self.transitions[reached][:, reached]
        try:
            self._factors = splu(system.tocsc())
            lengths = self._factors.solve(np.ones(len(reached)))
        except RuntimeError:  # The system is singular.
            lengths = np.array([np.inf])
        if not ((lengths > 0) & (lengths < LONGEST_EPISODE)).all():
            raise ValueError(
                "this policy can reach a state from which its episode never ends, or takes more "
                f"than {LONGEST_EPISODE:.0e} steps on average. Give a horizon, or a smaller gamma"
            )

    def _solve(self, right_side: np.ndarray, transposed: bool) -> np.ndarray:
        result, reached = np.zeros(len(self.pi)), self._reached
        result[reached] = self._factors.solve(right_side[reached], "T" if transposed else "N")
        return result

    def _occupancies(self, horizon: int) -> Iterator[np.ndarray]:
        """d_0, d_1, ..."""
        occupancy, forward = self.starts, self.transitions.T
        longest = min(LONGEST_HORIZON, MAX_STORED // len(self.pi))
        for t in range(horizon):
            if t == longest:
                raise ValueError(
                    f"episodes go on past {longest:,} steps, which is the longest horizon for "
                    f"{len(self.pi):,} states. Give a shorter one, or None"
                )
            yield occupancy
            occupancy = forward @ occupancy
            if occupancy.sum() < NEGLIGIBLE:
                return

    def visits(self) -> np.ndarray:
        """The sum over t of d_t."""
        if self.horizon is None:
            return self._solve(self.starts, transposed=True)
        return sum(self._occupancies(self.horizon), np.zeros(len(self.pi)))

    def expected_return(self) -> float:
        return float(self.visits() @ self._mean(self.rewards))

    def policy_gradient(self) -> np.ndarray:
        """dJ / d pi(a | s)."""
        if self.horizon is None:
            values = self._solve(self._mean(self.rewards), transposed=False)
            return self.visits()[:, None] * self._action_values(values)
        result, values = np.zeros(self.pi.shape), np.zeros(len(self.pi))
        for occupancy in reversed(list(self._occupancies(self.horizon))):
            q = self._action_values(values)
            result += occupancy[:, None] * q
            values = self._mean(q)
        return result

    def _action_values(self, next_values: np.ndarray) -> np.ndarray:
        return self.rewards + (self.moves @ next_values).reshape(self.pi.shape)

    def _mean(self, by_action: np.ndarray) -> np.ndarray:
        return (self.pi * by_action).sum(axis=1)
