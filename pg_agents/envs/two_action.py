"""The smallest task in which the best action depends on the state."""

import gymnasium as gym
import numpy as np

from pg_agents.envs.drawing import FLOOR, PRIZE, draw_row
from pg_agents.envs.tabular import LEFT, RIGHT, Outcome, TabularEnv

POSITIONS = (-1.0, -0.5, 0.0, 0.5, 1.0)
SLIP = 0.1
STEP_COST = 0.1
PRIZES = {LEFT: 0.8, RIGHT: 1.0}


class TwoActionEnv(TabularEnv):
    """Five slippery cells in a row, with a small prize to the left and a larger one to the right.

    Action 0 moves left and 1 right. The observation is ``[x, 1]``, with x the cell's position.
    An episode starts in any cell, and terminates on leaving the row.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        table = [
            [[_move(1 - SLIP, cell, way), _move(SLIP, cell, 1 - way)] for way in (LEFT, RIGHT)]
            for cell in range(len(POSITIONS))
        ]
        starts = [1 / len(POSITIONS)] * len(POSITIONS)
        space = gym.spaces.Box(-1.0, 1.0, (2,), np.float32)
        super().__init__(table, starts, [[x, 1.0] for x in POSITIONS], space, render_mode)

    def draw(self) -> np.ndarray:
        left, right = ((PRIZE, f"exit {PRIZES[side]:+.1f}") for side in (LEFT, RIGHT))
        cells = [left, *((FLOOR, f"x = {x:g}") for x in POSITIONS), right]
        exit_taken = 0 if self.s == 0 else len(cells) - 1
        place = exit_taken if self.dynamics.terminated else 1 + self.s
        rule = f"Each step costs {STEP_COST}, and {SLIP:.0%} go the wrong way."
        return draw_row(self, cells, 1, place, "slipped", rule)


def _move(probability: float, cell: int, direction: int) -> Outcome:
    next_cell = cell + (1 if direction == RIGHT else -1)
    if 0 <= next_cell < len(POSITIONS):
        return Outcome(probability, next_cell, -STEP_COST, False)
    return Outcome(probability, cell, PRIZES[direction] - STEP_COST, True)
