import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv
from toys import Guess, Walk, endless, every_agent, make, state_of

import pg_agents as pg


@every_agent
def test_it_reports_the_episodes_played_and_leaves_the_agent_alone(name):
    agent, twin = (make(name).learn(Walk(), 50) for _ in range(2))
    result = pg.evaluate(agent, env := Walk(), 20, seed=1)
    assert list(zip(result.returns, result.lengths, strict=True)) == env.episodes
    assert (result.mean, result.std) == (result.returns.mean(), result.returns.std())
    assert (pg.evaluate(agent, Walk(), 20, seed=1).returns == result.returns).all()
    assert (pg.evaluate(agent, Walk(), 20, seed=2).returns != result.returns).any()
    assert (agent.predict(np.zeros((99, 2)))[0] == twin.predict(np.zeros((99, 2)))[0]).all()
    for one in agent, twin:
        one.learn(50, reset_num_timesteps=False)
    assert state_of(agent) == state_of(twin)


def test_it_samples_by_default():
    agent = make("A2C", "pg_agents/ShortCorridor-v0")  # Nearly a coin, which scores -12.
    result = pg.evaluate(agent, "pg_agents/ShortCorridor-v0", 1000, seed=0)
    assert result.mean == pytest.approx(-12, abs=1.5)
    assert pg.evaluate(agent, "pg_agents/ShortCorridor-v0", 1, deterministic=True).mean == -1000
    assert len(pg.evaluate(make("A2C", Guess()), Guess()).returns) == 100


@pytest.mark.parametrize("mode", AutoresetMode)
def test_many_envs_share_the_episodes_however_long_those_are(mode):
    env = SyncVectorEnv(
        [lambda limit=limit: Walk(limit=limit, edge=np.inf) for limit in (1, 5, 20)],
        autoreset_mode=mode,
    )
    env = gym.wrappers.vector.TransformReward(env, lambda rewards: 0 * rewards + 2)
    result = pg.evaluate(make("A2C", env), env, 7)
    assert sorted(result.lengths) == [1, 1, 5, 5, 20, 20, 20]
    assert (result.returns == 2 * result.lengths).all()


def test_it_ends_where_the_env_has_no_time_limit():
    agent = make("A2C", Walk())
    with pytest.warns(UserWarning, match="2 of 2 episodes had not ended after 10,000 steps"):
        assert pg.evaluate(agent, endless(), 2).lengths.tolist() == [10_000] * 2
    for mode in AutoresetMode:
        env = SyncVectorEnv([endless, lambda: Walk(limit=2)], autoreset_mode=mode)
        assert sorted(pg.evaluate(agent, env, 4, max_episode_steps=9).lengths) == [2, 2, 9, 9]
    assert pg.evaluate(agent, gym.wrappers.TimeLimit(endless(), 10_005), 1).lengths == 10_005


def test_evaluating_on_the_training_env_makes_learn_start_a_new_episode():
    agent = make("A2C").learn(env := Walk(), 3)
    pg.evaluate(agent, gym.Wrapper(env), 1)
    agent.learn(3, reset_num_timesteps=False)
    assert len(env.seeds) == 2


def test_it_takes_an_sb3_model():
    from stable_baselines3 import A2C

    result = pg.evaluate(A2C("MlpPolicy", "FrozenLake-v1", seed=0), "FrozenLake-v1", 3, seed=0)
    assert len(result.returns) == 3 and result.lengths.min() >= 2


def test_bad_arguments_are_refused():
    agent = make("A2C", Walk())
    with pytest.raises(ValueError, match="n_episodes"):
        pg.evaluate(agent, Walk(), 0)
    with pytest.raises(ValueError, match="observation space"):
        pg.evaluate(agent, "CartPole-v1")
    with pytest.raises(TypeError, match="agent should be"):
        pg.evaluate(Walk(), agent)


def test_an_env_that_has_played_its_share_is_left_standing():
    envs = [Walk(limit=limit, edge=np.inf) for limit in (3, 50)]
    vec_env = DummyVecEnv([lambda env=env: env for env in envs])
    assert sorted(pg.evaluate(make("A2C", Walk()), vec_env, 4).lengths) == [3, 3, 50, 50]
    assert [env.steps for env in envs] == [6, 100]


class Reports(gym.Wrapper):
    def step(self, action):
        *result, _ = self.env.step(action)
        return *result, {"move": result[1], "name": "a"} | ({"fell": True} if result[2] else {})


def reporting():
    return [lambda limit=limit: Reports(Walk(limit=limit, edge=1.5)) for limit in (2, 5, 30)]


@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize("kind", ["single", "sb3", *AutoresetMode])
def test_info_keys_are_summed_over_each_episode(kind, limit):
    if kind in ("single", "sb3"):
        env = reporting()[2]() if kind == "single" else DummyVecEnv(reporting())
    else:
        env = SyncVectorEnv(reporting(), autoreset_mode=kind)
    options = {"seed": 0, "max_episode_steps": limit, "info_keys": ["move", "fell"]}
    result = pg.evaluate(make("A2C", Walk()), env, 20, **options)
    assert result.infos["move"].tolist() == result.returns.tolist()
    assert result.infos["fell"].max() == 1


def test_a_bad_info_key_is_named():
    agent, env = make("A2C", Walk()), Reports(Walk())
    with pytest.warns(UserWarning, match=r"no info had \['mvoe'\].*'move'"):
        assert pg.evaluate(agent, env, 2, info_keys=["mvoe"]).infos["mvoe"].tolist() == [0, 0]
    with pytest.raises(ValueError, match=r"info\['name'\] should be one number"):
        pg.evaluate(agent, env, 2, info_keys=["name"])
