"""Sutton and Barto's Figures 13.1 and 13.2, against medians from a separate simulation."""

import numpy as np
import pytest

import pg_agents as pg


def median_run(episodes, *windows, **settings):
    runs = []
    for seed in range(100):
        agent = pg.REINFORCE.textbook(env="pg_agents/ShortCorridor-v0", seed=seed, **settings)
        agent.theta = [1.47, -1.47]
        runs.append(agent.learn(total_episodes=episodes).history.returns)
    return [np.median(np.array(runs)[:, first:stop].mean(axis=1)) for first, stop in windows]


def test_reinforce():
    scores = median_run(1000, (90, 110), (190, 210), (900, 1000), learning_rate=2**-13)
    assert scores[:2] == pytest.approx([-31, -21], rel=0.12)
    assert scores[2] == pytest.approx(-12.3, abs=0.5)


def test_reinforce_with_a_baseline():
    settings = {"baseline": True, "learning_rate": 2**-9, "critic_learning_rate": 2**-6}
    assert median_run(200, (100, 200), **settings) == pytest.approx([-12.3], abs=0.5)
