"""Your own task as two functions, compiled into the training loop: stock control in a shop.

Each morning the shop orders goods, which arrive at once. A delivery has a fixed cost, so it pays
to order seldom, but stock costs money overnight and an empty shelf loses sales.
"""

import numpy as np
from gymnasium import spaces
from scipy.stats import poisson

import pg_agents as pg

DAYS, SHELF, MEAN_DEMAND = 30, 12, 3.0
PRICE, UNIT_COST, DELIVERY_COST, STORAGE_COST = 4.0, 2.0, 6.0, 0.3


def trade(stock, order, demand):
    """A day's profit, and the stock that is left. What the shelf cannot hold is not delivered."""
    delivered = min(order, SHELF - stock)
    sold = min(demand, stock + delivered)
    left = stock + delivered - sold
    costs = DELIVERY_COST * (delivered > 0) + UNIT_COST * delivered + STORAGE_COST * left
    return PRICE * sold - costs, left


def reset(rng):
    return np.array([0.0, DAYS])


def step(state, action, rng):
    stock, days_left = state
    profit, stock = trade(stock, action, rng.poisson(MEAN_DEMAND))
    return np.array([stock, days_left - 1]), profit, days_left == 1


def best_profit():
    """The most that any policy can expect, by dynamic programming from the last day backwards."""
    amounts = np.arange(SHELF + 1)
    chances = poisson.pmf(amounts, MEAN_DEMAND)
    chances[-1] += 1 - chances.sum()  # A larger demand empties the shelf just the same.
    profits, left = np.vectorize(trade)(*np.ix_(amounts, amounts, amounts))
    values = np.zeros(SHELF + 1)
    for _ in range(DAYS):
        values = ((profits + values[left]) @ chances).max(axis=1)
    return values[0]


observations = spaces.Box(np.zeros(2, np.float32), np.array([SHELF, DAYS], np.float32))
env = pg.envs.FunctionEnv(reset, step, observations, spaces.Discrete(SHELF + 1))

agent = pg.PPO(env=env, seed=0)
print(f"Untrained, it earns {pg.evaluate(agent, env, 2000, seed=0).mean:.1f} a month.")
trained = pg.evaluate(agent.learn(300_000), env, 2000, deterministic=True, seed=0)
print(f"Trained, it earns {trained.mean:.1f}. The optimum is {best_profit():.1f}.")

orders, _ = agent.predict([[stock, DAYS / 2] for stock in range(SHELF)], deterministic=True)
print("In mid-month, with 0, 1, 2, ... in stock, it orders", *orders)
