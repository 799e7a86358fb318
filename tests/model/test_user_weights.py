"""Weights that users set keep their meaning, and no write to them is lost."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from reference import RandomTask
from toys import Walk, every_agent, make, play, reloaded, state_of

import pg_agents as pg

GAUGES, IMAGE = Box(np.float32([900, -1e-3]), np.float32([1100, 0])), Box(3, 9, (6, 6, 1))
STILL = {"learning_rate": 0, "critic_learning_rate": 0}
CNN = {"policy": "CnnPolicy", "policy_kwargs": {"features_dim": 8}}
every_input = pytest.mark.parametrize("space, settings", [(GAUGES, {}), (IMAGE, CNN)], ids=str)


def task(space=GAUGES):
    return RandomTask(space, Discrete(3))


def probs(agent):
    space = copy.deepcopy(agent.observation_space)
    space.seed(0)
    return agent.distribution(np.array([space.sample() for _ in range(9)])).probs


def adapts(agent):
    before = agent.get_parameters()["scaling"]
    after = agent.learn(task(), 50).get_parameters()["scaling"]
    return all(after[key] > before[key] for key in ("observations.count", "rewards.kept.count"))


def by_name(new, old):
    new.set_parameters({"policy": old.get_parameters()["policy"]}, exact_match=False)


def flat(new, old):
    new.theta, new.w = old.theta, old.w


def whole(new, old):
    new.set_parameters(pickle.loads(pickle.dumps(old.get_parameters())))


every_way = pytest.mark.parametrize("move", [by_name, flat, whole])


@every_way
@every_input
def test_weights_move_to_a_new_agent_with_their_scaling(move, space, settings):
    old = make("PPO", task(space), **settings).learn(300)
    move(new := make("PPO", task(space), seed=1, **settings), old)
    assert (probs(new) == probs(old)).all()
    assert new.value(space.low) == old.value(space.low)


@every_way
def test_an_unedited_copy_leaves_the_scaling_free(move):
    move(new := make("A2C", task(), seed=1), make("A2C", task()))
    move(new, new)
    assert adapts(new)


def test_weights_that_were_learnt_on_raw_observations_go_on_getting_them():
    old = make("A2C", task(), normalize=False).learn(50)
    for move in by_name, flat:
        move(new := make("A2C", task(), seed=1, **STILL), old)
        np.testing.assert_allclose(probs(new.learn(task(), 50)), probs(old), atol=1e-6)


def test_weights_without_their_scaling_are_refused_by_an_agent_that_has_none():
    weights = dict(make("A2C", task()).learn(50).get_parameters()["policy"])
    before = state_of(new := make("A2C", task(), seed=1))
    with pytest.raises(ValueError, match='"scaling"'):
        new.set_parameters({"policy": weights}, exact_match=False)
    assert state_of(new) == before


def assign(agent):
    agent.theta += np.random.default_rng(0).normal(0, 0.1, agent.theta.shape)


def edit(agent):
    parameters = agent.get_parameters()
    parameters["policy"]["action_net.weight"][0] += 1
    agent.set_parameters(parameters)


@every_input
@pytest.mark.parametrize("change", [assign, edit])
def test_a_policy_that_was_set_by_hand_survives_saving_and_learn(change, space, settings):
    change(agent := make("PPO", task(space), **STILL, **settings))
    assert (probs(reloaded(agent).learn(task(space), 100)) == probs(agent)).all()


@every_agent
def test_a_critic_that_was_set_by_hand_survives_learn(name):
    agent = make(name, task(), **STILL).learn(40)
    agent.w += 0.1
    before = agent.value(GAUGES.low)
    assert agent.learn(task(), 100).value(GAUGES.low) == before


def test_a_write_into_theta_is_never_lost():
    agent = make("A2C", task())
    before = agent.theta.copy()
    for write in "agent.theta[0] = 5", "agent.w[:2] += 1", "agent.theta.reshape(1, -1)[0, 0] = 5":
        with pytest.raises(ValueError, match=r"assign agent\.theta"):
            exec(write)
    for write in "agent.theta.fill(5)", "np.negative(before, out=agent.theta)":
        with pytest.raises(ValueError, match="read-only"):
            exec(write)
    kept = agent.theta
    agent.theta += 1
    agent.theta *= 2
    assert (kept == before).all() and (agent.theta == 2 * (before + 1)).all()
    assert type(agent.theta + 1) is np.ndarray and np.isscalar(agent.theta.sum())


class Assigning(pg.CustomAgent):
    def update(self, episodes):
        self.state |= {"lengths": [len(episode) for episode in episodes], "theta": self.theta}
        self.theta, self.w = self.theta + 1e-3, self.w + 1e-3


class Ascending(pg.CustomAgent):
    def update(self, episodes):
        self.ascend(np.ones_like(self.theta), np.ones_like(self.w))


@pytest.mark.parametrize("kind", [Assigning, Ascending])
def test_a_custom_agents_own_updates_leave_the_scaling_free(kind):
    assert adapts(kind(env=task(), seed=0).learn(100))


@pytest.mark.parametrize("length", [14, 15, 16, 17, 20, 70, 200])
def test_a_custom_agent_resumes_just_before_an_episode_ends(length, tmp_path):
    agent, env = Assigning(env=Walk(), seed=0), Walk(limit=length, edge=np.inf)
    obs = play(agent, env, length - 1, env.reset(seed=0)[0])
    agent.save(tmp_path / "agent")
    play(agent := Assigning.load(tmp_path / "agent"), env, 1, obs)
    agent.save(tmp_path / "agent")
    assert Assigning.load(tmp_path / "agent").state["lengths"] == [length]


def test_kept_weights_bring_back_the_scaling_that_they_had():
    agent = pg.PPO(env="Pendulum-v1", seed=0).learn(300)
    best, before = agent.theta, agent.distribution([1, 0, 2]).mean
    agent.learn(3000).theta = best
    assert agent.distribution([1, 0, 2]).mean == before


def test_a_critics_weights_leave_the_policy_alone():
    agent = pg.PPO(env="Pendulum-v1", seed=0).learn(3000)
    before = agent.distribution([1, 0, 2]).mean
    agent.w = pg.PPO(env="Pendulum-v1", seed=1).w
    assert agent.distribution([1, 0, 2]).mean == before


def test_weights_do_not_cross_between_scaled_and_raw_agents():
    scaled, raw = (pg.PPO(env="Pendulum-v1", normalize=on).learn(300) for on in (True, False))
    for source, target in (scaled, raw), (raw, scaled):
        with pytest.raises(ValueError, match="normalize"):
            target.theta = source.theta
