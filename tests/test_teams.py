"""Threads change an update's speed, and never its result."""

import multiprocessing
import threading

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector.utils import batch_space
from reference import RandomTask
from toys import Walk, make, state_of

import pg_agents as pg
from pg_agents.inference import desks
from pg_agents.jit import crew

WIDE = {"policy_kwargs": {"net_arch": [250, 200]}}
IMAGES = Box(0, 255, (20, 20, 2), np.uint8), Discrete(3)
CASES = {
    "small": lambda **more: make("PPO", Walk(), target_kl=0.003, **more),
    "wide": lambda **more: make("PPO", Walk(continuous=True), **WIDE, **more),
    "wide, in turn": lambda **more: make(
        "REINFORCE", Walk(), n_steps=60, batch_size=50, **WIDE, **more
    ),
    "LSTM": lambda **more: make("A2C", Walk(), policy="MlpLstmPolicy", **more),
    "images": lambda **more: make("PPO", RandomTask(*IMAGES), policy="CnnPolicy", **more),
}


@pytest.fixture(autouse=True)
def always_worth_it(monkeypatch):
    monkeypatch.setattr(crew, "WORTH_THREADS", 0)


@pytest.mark.parametrize("case", CASES)
def test_any_number_of_threads_gives_the_same_weights(case):
    threads = threading.active_count()
    one, *others = (CASES[case](n_threads=count).learn(200) for count in (1, 2, 3, 8))
    for agent in others:
        assert agent._trainer.crew.shared and state_of(agent) == state_of(one)
    assert not one._trainer.crew.shared and threading.active_count() == threads


def test_an_error_in_a_helper_thread_reaches_the_caller():
    agent = CASES["small"](n_threads=2).learn(200)
    agent.critic_learning_rate, good = 1e30, agent.w
    with pytest.raises(pg.DivergenceError, match="critic"):
        agent.learn(200)
    agent.critic_learning_rate = 1e-3
    assert (agent.w == good).all() and np.isfinite(agent.learn(200).w).all()


def test_they_work_after_a_fork():
    agent = CASES["small"](n_threads=2).learn(200)
    child = multiprocessing.get_context("fork").Process(target=agent.learn, args=(200,))
    child.start(), child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("cores, variable, expected", [(6, "", 6), (6, "4,2", 4), (2, "9", 2)])
def test_auto_keeps_to_the_cores_and_to_omp_num_threads(cores, variable, expected, monkeypatch):
    monkeypatch.setattr(crew, "_cores_for", lambda affinity: cores)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(cores)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert crew.usable_cores() == expected


@pytest.mark.parametrize("case", ["wide", "images"])
def test_a_large_batch_gets_the_same_answers_from_any_number_of_threads(case, monkeypatch):
    def answers(n_threads):
        agent = CASES[case](n_threads=n_threads)
        space = batch_space(agent.observation_space, 300)
        space.seed(0)
        obs = space.sample()
        actions, vector = agent.predict(obs)[0], np.ones_like(agent.theta)
        assert len(agent._trainer.predictor.desks._helpers) == n_threads * shared
        return actions, [
            agent.value(obs),
            agent.log_prob(obs, fixed := agent.predict(obs, deterministic=True)[0]),
            agent.policy_gradient(obs, fixed, np.arange(300)),
            agent.value_gradient(obs, np.arange(300)),
            agent.fisher_product(obs, vector),
        ]

    monkeypatch.setattr(desks, "BLOCK_WORK", 2**60)
    shared = False
    whole = answers(1)[1]
    monkeypatch.setattr(desks, "BLOCK_WORK", 1)
    shared = True
    one, *others = map(answers, (1, 2, 5))
    for other in others:
        np.testing.assert_equal(other, one)
    for found, expected in zip(one[1], whole, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_a_bad_row_in_a_shared_batch_is_refused(monkeypatch):
    monkeypatch.setattr(desks, "BLOCK_WORK", 1)
    agent, obs = CASES["small"](n_threads=3), np.zeros((300, 2))
    obs[-1] = np.nan
    with pytest.raises(ValueError, match=r"NaN|finite"):
        agent.predict(obs)
    assert len(agent.predict(obs[:-1])[0]) == 299


def test_calls_of_one_rollout_each_still_get_threads(monkeypatch):
    monkeypatch.setattr(crew, "WORTH_THREADS", 1e-3)
    agent = pg.PPO(env="pg_agents/CartPole-v1", n_threads=2, n_epochs=40, seed=0)
    for _ in range(4):
        agent.learn(agent.n_steps)
        assert agent._trainer.crew.pays
