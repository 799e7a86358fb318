"""`collect` records what happened, whatever plays and on whatever kind of env."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from toys import TAXI, Walk, endless

import pg_agents as pg

pytestmark = pytest.mark.slow


class Inwards:
    def predict(self, obs):
        return -np.sign(obs[..., :1]) * 0.25


def walk():
    return Walk(continuous=True, edge=0.7, in_place=True)


def dummy_vec_env():
    from stable_baselines3.common.vec_env import DummyVecEnv

    return DummyVecEnv([walk] * 3)


ENVS = {"single": walk, "sb3": dummy_vec_env}
ENVS |= {m.name: lambda m=m: SyncVectorEnv([walk] * 3, autoreset_mode=m) for m in AutoresetMode}


@pytest.mark.parametrize("name", ENVS)
@pytest.mark.parametrize("ours", [False, True])
def test_episodes_are_those_that_evaluate_plays(name, ours):
    policy = pg.PPO(env=walk(), seed=0) if ours else Inwards()
    episodes = pg.collect(policy, ENVS[name](), 20, seed=1)
    returns = pg.evaluate(policy, ENVS[name](), 20, seed=1).returns
    np.testing.assert_allclose([one.rewards.sum() for one in episodes], returns, atol=1e-6)
    for one in episodes:
        assert one.observations[:, 1].tolist() == list(range(len(one)))
        assert (one.next_observations[:, 1] == one.observations[:, 1] + 1).all()
        assert (one.actions[:, 0] == one.rewards).all()
        assert one.terminated == (abs(one.next_observations[-1, 0]) > 0.7)
        assert one.terminated or (one.truncated and len(one) == 7)
        logs = policy.log_prob(one.observations, one.actions) if ours else one.rewards * np.nan
        np.testing.assert_array_equal(one.log_probs, logs)


def test_an_sb3_model_on_an_id():
    from stable_baselines3 import PPO

    model = PPO("MlpPolicy", "Pendulum-v1", seed=0)
    (one,) = pg.collect(model, "Pendulum-v1", 1, seed=0, deterministic=True)
    expected = model.predict(one.observations, deterministic=True)[0]
    np.testing.assert_allclose(one.actions, expected, atol=1e-6)


class FirstAllowed:
    def predict(self, obs, action_masks):
        return int(np.argmax(action_masks))


def test_masks_are_recorded():
    env = gym.make(TAXI).unwrapped
    env.action_masks = lambda: env.action_mask(env.s)
    for policy in pg.MaskablePPO(env=env, seed=0), FirstAllowed():
        (one,) = pg.collect(policy, gym.wrappers.TimeLimit(env, 20), 1, seed=0)
        assert (one.action_masks == [env.action_mask(s) for s in one.observations]).all()


def test_an_endless_episode_is_cut():
    episodes = pg.collect(Inwards(), endless(continuous=True), 2)
    assert [(len(one), one.truncated) for one in episodes] == [(10_000, True)] * 2
