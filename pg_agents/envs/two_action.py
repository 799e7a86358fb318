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

    ## Action space
    `Discrete(2)`: 0 moves left, 1 right. A move goes the wrong way with probability 0.1.

    ## Observation space
    `[x, 1]` in float32, with x one of -1, -0.5, 0, 0.5, 1. A terminal step repeats the last one.

    ## Rewards
    Every step costs 0.1. Leaving on the left also pays 0.8, and leaving on the right 1.0.

    ## Starting state
    Any cell, with equal probability.

    ## Episode end
    Leaving on either side terminates. `gym.make` truncates after 100 steps.

    ## Known values
    The best policy goes left in the first two cells, and returns 0.701843. Always right returns
    0.638749, always left 0.448748, and a coin 0.2.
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
