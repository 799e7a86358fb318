"""Action masks: tic-tac-toe against a player who moves at random."""

import gymnasium as gym
import numpy as np

import pg_agents as pg

CELLS = np.arange(9).reshape(3, 3)
LINES = np.array([*CELLS, *CELLS.T, CELLS.diagonal(), CELLS[::-1].diagonal()])


class TicTacToe(gym.Env):
    """The agent moves first. A cell is 0 if empty, 1 if the agent's, and 2 if the opponent's."""

    observation_space = gym.spaces.MultiDiscrete([3] * 9)
    action_space = gym.spaces.Discrete(9)

    def action_masks(self):
        return self.board == 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board = np.zeros(9, np.int64)
        return self.board.copy(), {}

    def step(self, action):
        won = self.play(action, 1)
        free = np.flatnonzero(self.board == 0)
        lost = not won and len(free) > 0 and self.play(self.np_random.choice(free), 2)
        return self.board.copy(), float(won) - float(lost), won or lost or not len(free), False, {}

    def play(self, cell, player):
        self.board[cell] = player
        return bool((self.board[LINES] == player).all(axis=1).any())


if __name__ == "__main__":
    agent = pg.MaskablePPO(env=TicTacToe(), seed=0).learn(30_000)
    returns = pg.evaluate(agent, TicTacToe(), 1000, seed=0).returns
    print(f"It wins {np.mean(returns == 1):.0%} and loses {np.mean(returns == -1):.0%}.")
