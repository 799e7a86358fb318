"""Threads change an update's speed, and never its result."""

import multiprocessing
import os
import threading
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.vector.utils import batch_space
from toys import Walk, finish, make, start_python, state_of

import pg_agents as pg
from benchmarks.envs import Replay
from pg_agents.algorithms.rollout import RolloutAlgorithm
from pg_agents.inference import workspaces
from pg_agents.jit import thread_count
from pg_agents.jit.struct import in_python
from pg_agents.jit.threads import ThreadPool

WIDE = {"policy_kwargs": {"net_arch": [250, 200]}}
BIG = {"n_steps": 12, "fading_entropy": 0.1, "pull_back": 1, "max_grad_norm": 0.1, "frozen": "log"}
IMAGES = Box(0, 255, (20, 20, 2), np.uint8, seed=0)
CASES = {
    "small": lambda **more: make("PPO", Walk(), target_kl=0.003, **more),
    "wide": lambda **more: make("PPO", Walk(continuous=True), **WIDE, **more),
    "wide, in turn": lambda **more: make(
        "REINFORCE", Walk(), n_steps=60, batch_size=50, **WIDE, **more
    ),
    "blocks of rows": lambda **more: make(
        "PPO", gym.make_vec("pg_agents/Pendulum-v1", 200, "sync"), batch_size=1100, **BIG | more
    ).learn(2400),
    "LSTM": lambda **more: make("A2C", Walk(), policy="MlpLstmPolicy", **more),
    "images": lambda **more: make("PPO", Replay(IMAGES, 7), policy="CnnPolicy", **more),
}


@pytest.fixture(autouse=True)
def always_worth_it(monkeypatch):
    monkeypatch.setattr(thread_count, "WORTH_THREADS", 0)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_any_number_of_threads_gives_the_same_weights(case):
    threads = threading.active_count()
    one, *others = (CASES[case](n_threads=count).learn(200) for count in (1, 2, 3, 16))
    for agent in others:
        assert agent._trainer.thread_chooser.shared and state_of(agent) == state_of(one)
    assert not one._trainer.thread_chooser.shared and threading.active_count() == threads


def test_blocks_of_rows_add_up_to_the_whole_batch(monkeypatch):
    split = CASES["blocks of rows"](dtype="float64")
    monkeypatch.setattr(RolloutAlgorithm, "thread_pools", in_python(lambda *_: {}))
    monkeypatch.setattr(RolloutAlgorithm, "_have_workers", in_python(lambda *_: None))
    whole = CASES["blocks of rows"](dtype="float64")
    assert [one._trainer.stream.algorithm.n_workers for one in (split, whole)] == [4, 0]
    np.testing.assert_allclose(np.r_[split.theta, split.w], np.r_[whole.theta, whole.w], atol=1e-9)
    assert split.logger.name_to_value == pytest.approx(whole.logger.name_to_value)


def test_an_error_in_a_helper_thread_reaches_the_caller():
    agent = CASES["small"](n_threads=2).learn(200)
    agent.critic_learning_rate, good = 1e30, agent.w
    with pytest.raises(pg.DivergenceError, match="critic"):
        agent.learn(200)
    agent.critic_learning_rate = 1e-3
    assert (agent.w == good).all() and np.isfinite(agent.learn(200).w).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_they_work_after_a_fork():
    agent = CASES["small"](n_threads=2).learn(200)
    child = multiprocessing.get_context("fork").Process(target=agent.learn, args=(200,))
    child.start(), child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("cores, variable, expected", [(6, "", 6), (6, "4,2", 4), (2, "9", 2)])
def test_auto_keeps_to_the_cores_and_to_omp_num_threads(cores, variable, expected, monkeypatch):
    monkeypatch.setattr(thread_count, "_cores_for", lambda affinity: cores)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(cores)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert thread_count.usable_cores() == expected


@pytest.mark.parametrize("case", ["wide", "images"])
def test_a_large_batch_gets_the_same_answers_from_any_number_of_threads(case, monkeypatch):
    def answers(n_threads):
        agent = CASES[case](n_threads=n_threads)
        space = batch_space(agent.observation_space, 300)
        space.seed(0)
        obs = space.sample()
        actions, vector = agent.predict(obs)[0], np.ones_like(agent.theta)
        assert len(agent._trainer.predictor.workspaces._helpers) == n_threads * shared
        return actions, [
            agent.value(obs),
            agent.log_prob(obs, fixed := agent.predict(obs, deterministic=True)[0]),
            agent.policy_gradient(obs, fixed, np.arange(300)),
            agent.value_gradient(obs, np.arange(300)),
            agent.fisher_product(obs, vector),
        ]

    monkeypatch.setattr(workspaces, "BLOCK_WORK", 2**60)
    shared = False
    whole = answers(1)[1]
    monkeypatch.setattr(workspaces, "BLOCK_WORK", 1)
    shared = True
    one, *others = map(answers, (1, 2, 5))
    for other in others:
        np.testing.assert_equal(other, one)
    for found, expected in zip(one[1], whole, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_a_bad_row_in_a_shared_batch_is_refused(monkeypatch):
    monkeypatch.setattr(workspaces, "BLOCK_WORK", 1)
    agent, obs = CASES["small"](n_threads=3), np.zeros((300, 2))
    obs[-1] = np.nan
    with pytest.raises(ValueError, match=r"NaN|finite"):
        agent.predict(obs)
    assert len(agent.predict(obs[:-1])[0]) == 299


def test_calls_of_one_rollout_each_still_get_threads(monkeypatch):
    monkeypatch.setattr(thread_count, "WORTH_THREADS", 1e-3)
    agent = pg.PPO(env="pg_agents/CartPole-v1", n_threads=2, n_epochs=40, seed=0)
    for _ in range(4):
        agent.learn(agent.n_steps)
        assert agent._trainer.thread_chooser.is_long


def updates_with_threads(monkeypatch, seconds, n_threads="auto"):
    """Of 200 updates, on a made-up clock. `seconds` takes an update's number and its threads."""
    pool, chooser, clock, shared = ThreadPool(), thread_count.ThreadChooser(), [0.0], []
    monkeypatch.setattr(thread_count, "time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(thread_count, "usable_cores", lambda: 2)

    def update():
        clock[0] += seconds(len(shared), pool.size)
        shared.append(pool.size > 1)

    for _ in range(200):
        chooser.run(update, n_threads, lambda count: {pool: count}, leftovers=False)
    return shared


@pytest.mark.slow
def test_auto_keeps_threads_that_gain_however_little(monkeypatch):
    shared = updates_with_threads(monkeypatch, lambda _, threads: 0.004 - 0.0002 * threads)
    assert all(shared[1:17]) and sum(shared) == 195


@pytest.mark.slow
def test_auto_gives_up_threads_that_lose_and_a_given_number_does_not(monkeypatch):
    def busy(update, threads):
        return 5.0 if update == 0 else 0.004 * threads  # The first one compiles.

    assert sum(updates_with_threads(monkeypatch, busy)[20:]) < 10
    assert all(updates_with_threads(monkeypatch, busy, 2)[1:])


def test_auto_takes_threads_again_once_the_cores_are_free(monkeypatch):
    shared = updates_with_threads(monkeypatch, lambda n, threads: threads ** (1 if n < 50 else -1))
    assert sum(shared[:50]) < 10 and sum(shared[100:]) > 95


def test_convolutions_run_with_nothing_compiled(tmp_path):
    program = """
import pg_agents as pg
from gymnasium.spaces import Box
from benchmarks.envs import Replay
env = Replay(Box(0, 1, (4, 4, 1)), 7)
small = {"conv": [(2, 2, 2)], "features_dim": 2}
agent = pg.A2C("CnnPolicy", env, policy_kwargs=small, n_steps=2, n_threads=2)
print(agent.learn(6).num_timesteps)
"""
    assert finish(start_python(program, tmp_path, NUMBA_DISABLE_JIT="1"))[0] == "6\n"
