"""The short corridor with switched actions: Sutton and Barto, Example 13.1."""

import gymnasium as gym
import numpy as np

from pg_agents import checks
from pg_agents.envs.drawing import FLOOR, ODD, PRIZE, draw_row
from pg_agents.envs.tabular import LEFT, RIGHT, Outcome, TabularEnv

SWAPPED, GOAL = 1, 3


class ShortCorridorEnv(TabularEnv):
    """Three cells that look alike, then the goal. The best policy is stochastic.

    Action 0 moves left and 1 right, but the second cell swaps them. Every step pays -1.

    Args:
        observe_cell: Observe the cell, as `Discrete(4)` with the goal last, in place of ``[1]``.
    """

    def __init__(self, observe_cell: bool = False, render_mode: str | None = None) -> None:
        seen = checks.flag("observe_cell", observe_cell)
        cells = range(GOAL + 1)
        table = [[[_move(cell, action)] for action in (LEFT, RIGHT)] for cell in cells]
        observations = [[cell if seen else 1] for cell in cells]
        space = gym.spaces.Discrete(len(cells)) if seen else gym.spaces.Box(0.0, 1.0, (1,))
        super().__init__(table, [1, 0, 0, 0], observations, space, render_mode)

    @property
    def observe_cell(self) -> bool:
        return isinstance(self.observation_space, gym.spaces.Discrete)

    def draw(self) -> np.ndarray:
        cells = [(FLOOR, "start"), (ODD, "swapped"), (FLOOR, ""), (PRIZE, "goal")]
        sight = "sees which cell it is in" if self.observe_cell else "cannot tell the cells apart"
        rule = f"Each step costs 1. The agent {sight}."
        return draw_row(self, cells, 0, self.s, "went the other way", rule)


def _move(cell: int, action: int) -> Outcome:
    if cell == GOAL:
        return Outcome(1.0, GOAL, 0.0, True)
    goes_right = (action == RIGHT) != (cell == SWAPPED)
    next_cell = cell + 1 if goes_right else max(cell - 1, 0)
    return Outcome(1.0, next_cell, -1.0, next_cell == GOAL)
