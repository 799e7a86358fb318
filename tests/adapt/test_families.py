"""The drawn families' optima are what their best policies earn, and the defaults come near."""

import numpy as np
import pytest

import pg_agents as pg
from benchmarks import score
from benchmarks.families import FAMILIES, Bandit, FiniteMDP, LinearSystem, Stock


def mean_return(task, choose, episodes=300, clean=True):
    env, total = task.make_env(clean), 0.0
    env.reset(seed=0)
    for _ in range(episodes):
        env.reset()
        for _ in range(task.limit):
            total += env.step(choose(env.unwrapped.dynamics))[1]
    return total / episodes


def as_action(task, values):
    return np.float32(task.action_shift + task.action_unit * np.asarray(values))


@pytest.mark.parametrize("seed", [100, 103])
def test_riccatis_policy_earns_the_optimum(seed):
    task = LinearSystem(np.random.default_rng(seed))
    gains = task._riccati()
    earned = mean_return(task, lambda now: as_action(task, -gains[now.t] @ now.seen), 1000)
    assert earned == pytest.approx(task.best, rel=0.06)


def test_random_actions_earn_chance_on_a_linear_system():
    task = LinearSystem(np.random.default_rng(103))
    task.action_space.seed(0)
    earned = mean_return(task, lambda now: task.action_space.sample(), 1000)
    assert earned == pytest.approx(task.chance, rel=0.1)


@pytest.mark.parametrize("family, seed", [(FiniteMDP, 107), (Stock, 107), (Bandit, 109)])
def test_random_actions_earn_chance_in_any_disguise(family, seed):
    task = family(np.random.default_rng(seed))
    task.action_space.seed(0)
    paid = mean_return(task, lambda now: task.action_space.sample(), 1500, clean=False)
    earned = paid / task.reward_unit - task.limit * task.reward_shift
    assert earned == pytest.approx(task.chance, abs=0.05 * (task.best - task.chance))


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_ppo_comes_near_the_optimum(name):
    given = score.parse([])
    shares = [score.shares_of_optimum(FAMILIES[name], seed, given)[1] for seed in range(200, 203)]
    assert np.median(shares) > 0.7 and max(shares) < 1.05


def test_the_command_prints_the_mean_and_the_worst(capsys, monkeypatch):
    monkeypatch.setattr(score, "FAMILY_STEPS", 2000)
    score.main(["families", "CartPole", "--seeds", "1", "--agent", pg.A2C.__name__])
    printed = capsys.readouterr().out
    assert all(word in printed for word in (*FAMILIES, "Worst", "CartPole"))
