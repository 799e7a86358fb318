"""Self-play on PettingZoo's tic-tac-toe, against a growing pool of the agent's own snapshots."""

import gymnasium as gym
import numpy as np
from pettingzoo.classic import tictactoe_v3

import pg_agents as pg


class OneSeat(gym.Env):
    """A turn-based game as one player sees it. Each game draws a seat and an opponent.

    An opponent is anything with `predict`, or None for random moves.
    """

    def __init__(self, game, opponents):
        self.game, self.opponents, first = game, opponents, game.possible_agents[0]
        self.observation_space = game.observation_space(first)
        self.action_space = game.action_space(first)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.game.reset(seed=seed)
        self.seat = str(self.np_random.choice(self.game.possible_agents))
        self.opponent = self.opponents[self.np_random.integers(len(self.opponents))]
        return self.let_the_opponent_move()[0], {}

    def step(self, action):
        self.game.step(action)
        return self.let_the_opponent_move()

    def let_the_opponent_move(self):
        game, seat = self.game, self.seat
        while game.agent_selection != seat and not game.terminations[seat]:
            obs = game.observe(game.agent_selection)  # It holds the action mask.
            if self.opponent is None:
                game.step(self.np_random.choice(np.flatnonzero(obs["action_mask"])))
            else:
                game.step(self.opponent.predict(obs)[0])
        return game.observe(seat), game.rewards[seat], game.terminations[seat], False, {}


def report(agent, name, opponent):
    returns = pg.evaluate(agent, OneSeat(tictactoe_v3.raw_env(), [opponent]), 500, seed=0).returns
    print(f"Against {name} it wins {np.mean(returns > 0):.0%}, loses {np.mean(returns < 0):.0%}.")


if __name__ == "__main__":
    pool = [None]
    agent = pg.MaskablePPO(env=OneSeat(tictactoe_v3.raw_env(), pool), seed=0)
    for _ in range(6):
        agent.learn(10_000, reset_num_timesteps=False)
        pool.append(agent.snapshot())
    report(agent, "random moves", None)
    report(agent, "its first snapshot", pool[1])
