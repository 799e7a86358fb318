"""The scaling of observations, images and rewards hides nothing that a task depends on."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from reference import RandomTask

import pg_agents as pg
from benchmarks import changed_envs as envs

CARTPOLE = envs.CARTPOLE


def shown(rows, space=None, **settings):
    """An agent that has acted on each of these observations."""
    space = space or Box(-np.inf, np.inf, np.shape(rows)[1:])
    agent = pg.PPO(env=RandomTask(space, Discrete(2)), n_steps=10**6, seed=0, **settings)
    for row in np.asarray(rows, space.dtype):
        agent.act(row)
        agent.observe(0.0, row, True, False)
    return agent


def scaling_of(agent):
    found = agent.get_parameters()["scaling"]
    return {key.removeprefix("observations."): value for key, value in found.items()}


@pytest.mark.parametrize("when", [0, 1, 2, 32, 300, 3000])
def test_a_marker_hardly_moves_the_statistics(when):
    rows = np.random.default_rng(0).normal(size=(5000, 1))
    rows[when] = -9999
    assert scaling_of(shown(rows))["factor"] == pytest.approx(1, rel=0.2)


def test_a_feature_is_measured_from_zero_unless_it_is_far_from_there():
    rows = np.random.default_rng(0).normal([1, 500, 0], [2, 3, 1e-10], (4000, 3))
    found = scaling_of(shown(rows))
    np.testing.assert_allclose(found["centre"], [0, 500, 0], atol=0.2)
    np.testing.assert_allclose(1 / found["factor"], [np.sqrt(5), 3, 1e-10], rtol=0.05)


def test_a_feature_that_never_varied_has_no_effect():
    agent = pg.PPO(env=envs.with_constants(0), seed=0).learn(2048)
    (usual, _), (drifted, _) = (envs.with_constants(d).reset(seed=0) for d in (0, 0.001))
    assert agent.value(usual) == agent.value(drifted)


def test_a_feature_is_scaled_from_when_it_first_varies():
    rows = np.r_[np.full(3000, 100.0), np.random.default_rng(0).normal(100, 2, 600)][:, None]
    assert 1 / scaling_of(shown(rows))["factor"] == pytest.approx(2, rel=0.15)


def test_rare_large_values_stay_apart():
    rng = np.random.default_rng(0)
    agent = shown(rng.uniform(10, 100, (2000, 1)) * (rng.random((2000, 1)) < 0.005))
    assert len(set(agent.value([[60.0], [80.0], [100.0], [1e4]]))) == 4


@pytest.mark.parametrize("space", [Box(0, 255, (4, 4, 2), np.uint8), Box(0, np.inf, (4, 4, 2))])
def test_each_channel_is_scaled_by_the_range_that_it_has_had(space):
    images = np.random.default_rng(0).integers([0, 200], [3, 240], (50, 4, 4, 2))
    options = {"policy": "CnnPolicy", "policy_kwargs": {"channels": "last"}}
    agent = shown(images, space, **options)
    found = agent.get_parameters()["scaling"]
    assert found["pixels.0.lowest"].tolist() == [0, 200]
    assert found["pixels.0.highest"].tolist() == [2, 239]
    stretched = shown(images * [100, 1] - [0, 200], space, **options)
    assert stretched.value(images[0] * [100, 1] - [0, 200]) == pytest.approx(agent.value(images[0]))


@pytest.mark.parametrize("name", ["REINFORCE", "ActorCritic", "AllActionsActorCritic", "PPO"])
def test_values_stay_in_the_envs_units(name):
    def value(env):
        agent = getattr(pg, name)(env=env, gamma=0.9, seed=0).learn(10_000)
        return agent.value(np.zeros(2, np.float32))

    class Ends(gym.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:2], True, False, {}

    assert value(envs.signs(1000, 0.01)) == pytest.approx(10_000, abs=0.5)
    assert value(Ends(envs.signs(1000, 0.01))) == pytest.approx(1000, abs=0.05)


def test_an_enormous_reward_is_forgotten():
    agent = pg.PPO(env=envs.with_an_enormous_reward(), seed=0).learn(8192)
    assert 0 < agent.value(np.zeros(4, np.float32)) < 500
