"""The limit on stored steps counts all the memory that they take."""

import tracemalloc

import gymnasium as gym
import pytest

import pg_agents as pg
from pg_agents import checks


def test_the_limit_is_on_what_is_really_allocated(monkeypatch):
    agent = pg.A2C(env="Pendulum-v1", seed=0)
    agent.act(gym.make("Pendulum-v1").reset(seed=0)[0])
    steps = agent._trainer.driver.stream.algorithm.experience
    tracemalloc.start()
    steps.reserve(100_000)
    taken = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    monkeypatch.setattr(checks, "MAX_BYTES", 2 * taken)
    with pytest.raises(ValueError, match="before the next update"):
        steps.reserve(210_000)
    steps.reserve(190_000)
