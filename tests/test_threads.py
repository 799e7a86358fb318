"""Threads that share an agent get the right answer or an error."""

import contextlib
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from toys import Walk, make, state_of

import pg_agents as pg

CARTPOLE = "pg_agents/CartPole-v1"


def learn_beside(agent, steps, meddle):
    """Returns how often `meddle` ran while the agent was learning."""
    done = threading.Event()

    def work():
        count = 0
        while not done.wait(0.0005):
            meddle()
            count += agent._trainer.thread is not None
        return count

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        try:
            agent.learn(steps)
        finally:
            done.set()
        return result.result()


def test_a_pool_serves_predictions_beside_evaluations():
    agent = make("PPO", CARTPOLE).learn(200)
    batches = np.random.default_rng(0).normal(size=(200, 70, 4))

    def answer(k):
        if k % 20 == 0:
            return pg.evaluate(agent, CARTPOLE if k % 40 else "CartPole-v1", 20, seed=k).returns
        return agent.value(batches[k]) if k % 2 else agent.predict(batches[k], None, None, True)[0]

    expected = [answer(k).tolist() for k in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert [one.tolist() for one in pool.map(answer, range(200))] == expected


def test_questions_from_another_thread_do_not_change_training():
    def ask():
        agent.history.returns, agent.predict(np.zeros(4)), agent.theta

    agent = make("REINFORCE", CARTPOLE)
    assert learn_beside(agent, 200_000, ask)
    assert state_of(agent) == state_of(make("REINFORCE", CARTPOLE).learn(200_000))


def test_settings_can_be_assigned_from_another_thread():
    agent, rng = make("PPO", CARTPOLE), np.random.default_rng(0)

    def assign():
        agent.learning_rate = rng.choice([1e-4, lambda progress: 1e-4])
        agent.n_steps, agent.batch_size = rng.integers(2, 5000), rng.integers(2, 100)
        agent.seed = 3

    assert learn_beside(agent, 100_000, assign)
    assert np.isfinite(agent.theta).all() and agent.num_timesteps == 100_000


CALLS = {
    "save": lambda agent: agent.save(io.BytesIO()),
    "get_parameters": lambda agent: agent.get_parameters(),
    "set_parameters": lambda agent: agent.set_parameters({}),
    "theta": lambda agent: setattr(agent, "theta", agent.theta),
    "num_timesteps": lambda agent: setattr(agent, "num_timesteps", 0),
    "act": lambda agent: agent.act(np.zeros(2)),
    "set_env": lambda agent: agent.set_env(Walk()),
    "learn": lambda agent: agent.learn(1),
}


@pytest.mark.parametrize("call", CALLS)
def test_what_needs_the_agent_to_stand_still_is_refused_during_learn(call):
    def from_another_thread(values, _):
        with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="learn"):
            pool.submit(CALLS[call], values["self"]).result()
        return True

    agent = make("A2C", Walk()).learn(20, from_another_thread)
    assert state_of(agent) == state_of(make("A2C", Walk()).learn(20))


def test_two_threads_in_one_own_loop_do_not_crash():
    agent = make("PPO", Walk(), n_steps=8)

    def drive(_):
        for _ in range(2000):
            with contextlib.suppress(RuntimeError):  # The other thread's call came in between.
                agent.act(np.zeros(2))
                agent.observe(1.0, np.zeros(2), False, False)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(drive, range(2)))
    assert agent.num_timesteps >= 1 and np.isfinite(agent.theta).all()
