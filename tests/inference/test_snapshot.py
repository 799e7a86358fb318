import gc
import pickle
import weakref

import numpy as np
import pytest
from toys import TAXI, Walk, make, state_of

import pg_agents as pg
from pg_agents.inference import snapshot as module

OBS = np.random.default_rng(0).normal(size=(99, 2))


@pytest.mark.parametrize("continuous", [False, True])
def test_it_keeps_the_policy_as_it_was(continuous):
    agent = make("PPO", Walk(continuous), learning_rate=lambda left: 0.01).learn(200)
    snapshot, played = agent.snapshot(), pg.evaluate(agent, Walk(continuous), seed=1).returns
    actions = agent.predict(OBS, deterministic=True)[0]
    agent.learn(500)
    for one in snapshot, pickle.loads(pickle.dumps(snapshot)):
        np.testing.assert_array_equal(one.predict(OBS, deterministic=True)[0], actions)
        np.testing.assert_array_equal(pg.evaluate(one, Walk(continuous), seed=1).returns, played)
    with pytest.raises(ValueError, match="observation space"):
        pg.evaluate(snapshot, "CartPole-v1")


def test_it_changes_nothing_and_draws_its_own_numbers():
    agent, twin = (make("A2C", Walk()).learn(50) for _ in range(2))
    first, second = (agent.snapshot().predict(OBS)[0] for _ in range(2))
    assert (first != second).any() and (first == twin.snapshot().predict(OBS)[0]).all()
    assert (agent.predict(OBS)[0] == twin.predict(OBS)[0]).all()
    assert state_of(agent.learn(50)) == state_of(twin.learn(50))


@pytest.mark.slow
def test_masks_and_memory():
    agent = pg.PPO("MlpLstmPolicy", TAXI, use_masks=True, seed=0)
    options = {"action_masks": [1, 1, 0, 1, 0, 0], "deterministic": True}
    snapshot, state, its_state = agent.snapshot(), None, None
    for obs in range(5):
        action, state = agent.predict(obs, state, **options)
        its_action, its_state = snapshot.predict(obs, its_state, **options)
        assert its_action == action and (np.array(its_state) == state).all()
    assert pg.evaluate(snapshot, TAXI, 1, seed=0, max_episode_steps=30).mean == -30


def test_it_is_small_and_lets_the_agent_go(monkeypatch):
    monkeypatch.setattr(module, "MOST_PREDICTORS", 3)
    agent = pg.PPO(env=Walk())
    pool, weights = [agent.snapshot() for _ in range(6)], agent.theta.nbytes
    assert len(pickle.dumps(pool[0])) < 1.4 * weights
    for one in pool:
        one.predict(OBS)
    assert len(module._PREDICTORS) == 3
    gone, agent = weakref.ref(agent._trainer.model), None
    gc.collect()
    assert gone() is None
