"""Envs and wrappers that bend the rules in ways that SB3 lets pass."""

import copy
import gc
import io
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from reference import RandomTask
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper
from toys import START_METHOD, Walk, endless, make, state_of

import pg_agents as pg


class Altered(gym.Wrapper):
    def __init__(self, env, alter):
        super().__init__(env)
        self.alter = alter

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self.alter(obs, terminated), reward, terminated, truncated, info


ALTERATIONS = {
    "a table's row": lambda obs, ended: obs.astype(object),
    "an axis before": lambda obs, ended: obs[None],
    "an axis after": lambda obs, ended: obs[:, None],
    "nothing after the end": lambda obs, ended: None if ended else obs,
    "NaN after the end": lambda obs, ended: obs * np.nan if ended else obs,
}


@pytest.mark.parametrize("name", ["ActorCritic", "PPO"])
@pytest.mark.parametrize("form", ALTERATIONS)
def test_an_observation_in_another_form_gives_the_same_agent(name, form):
    altered = make(name, Altered(Walk(), ALTERATIONS[form])).learn(200)
    assert state_of(altered) == state_of(make(name, Walk()).learn(200))


def test_a_vec_wrapper_reaches_the_real_envs():
    class Curriculum(VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            result = self.venv.step_wait()
            self.venv.set_attr("limit", 2)
            return result

    assert set(make("A2C", Curriculum(DummyVecEnv([Walk]))).learn(20).history.lengths) == {2}


def test_a_callback_reaches_the_real_envs_and_an_error_leaves_them_in_place():
    def look(values, _):
        seen = values["env"].envs[0]
        assert isinstance(seen, Monitor) and seen.env is monitor.env and str(seen) == str(monitor)
        assert type(copy.deepcopy(seen)) is Monitor
        assert pg.exact.expected_return(values["self"], seen) >= 0
        seen.note = "mine"
        raise KeyboardInterrupt

    monitor = Monitor(gym.make("FrozenLake-v1"))
    with pytest.raises(KeyboardInterrupt):
        make("A2C", env := DummyVecEnv([lambda: monitor])).learn(5, look)
    assert env.envs[0] is monitor and monitor.note == "mine"


def test_a_vec_env_need_not_be_seedable():
    class Unseeded(DummyVecEnv):
        def seed(self, seed=None):
            raise NotImplementedError

    assert make("A2C", Unseeded([Walk])).learn(20).num_timesteps == 20


class TwoLives(gym.Wrapper):
    over = True

    def reset(self, **options):
        return self.env.reset(**options) if self.over else (self.unwrapped.observation(), {})

    def step(self, action):
        obs, reward, _, self.over, info = self.env.step(action)
        return obs, reward, obs[1] == 3, self.over, info


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_lost_life_is_not_an_episode(vectorised):
    env = TwoLives(Monitor(game := Walk(edge=np.inf)))
    env = DummyVecEnv([lambda: env]) if vectorised else env
    agent = make("A2C", env).learn(70, lambda *_: True)
    assert agent.history.table()[:, :2].tolist() == list(map(list, game.episodes))
    assert pg.evaluate(agent, env, 3).lengths.tolist() == [7, 7, 7]


@pytest.mark.parametrize("budget", [np.inf, 1e30, 2**63])
def test_an_endless_budget_runs_until_a_callback_stops_it(budget):
    agent = pg.PPO(env=endless())
    agent.learn(budget, lambda values, _: values["self"].num_timesteps < 50, progress_bar=True)
    assert agent.num_timesteps == 50


def test_whole_actions_without_bounds_start_near_zero_also_when_loaded():
    env = RandomTask(Box(-1, 1, (2,)), Box(-np.inf, np.inf, (1,), np.int32))
    (agent := pg.PPO(env=env, seed=0)).save(file := io.BytesIO())
    for one in agent, pg.load(file):
        assert np.abs(one.predict(np.zeros((100, 2)))[0]).max() < 10


def test_evaluating_takes_other_bounds_but_not_another_shape():
    agent = make("A2C", RandomTask(Box(-1, 1, (2,)), Discrete(2)))
    assert len(pg.evaluate(agent, Walk(), 2).returns) == 2
    with pytest.raises(ValueError, match="observation space"):
        pg.evaluate(agent, "CartPole-v1", 2)


@pytest.mark.parametrize("vectorised", [False, True])
def test_evaluating_leaves_gymnasiums_statistics_alone(vectorised):
    wrappers = gym.wrappers.vector if vectorised else gym.wrappers
    core = gym.make_vec("CartPole-v1", 2, "sync") if vectorised else gym.make("CartPole-v1")
    env = wrappers.NormalizeReward(scaled := wrappers.NormalizeObservation(core))
    agent = make("A2C", env).learn(300)
    counts = scaled.obs_rms.count, env.return_rms.count
    result = pg.evaluate(agent, env, 4)
    assert (result.returns == result.lengths).all()
    assert (scaled.obs_rms.count, env.return_rms.count) == counts
    agent.learn(10)
    assert scaled.obs_rms.count > counts[0] and env.return_rms.count > counts[1]


def test_evaluating_uses_a_subclasss_own_predict():
    class Leftward(pg.A2C):
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            return 0, None

    result = pg.evaluate(Leftward(env=Walk()), Walk(), 5)
    assert (result.returns == -result.lengths).all()


@pytest.mark.parametrize("answer", [1, (1, None), np.array(1)])
def test_evaluating_a_rule_that_takes_only_the_observation(answer):
    rule = type("Rule", (), {"predict": lambda self, obs: answer})()
    result = pg.evaluate(rule, Walk(), 5)
    assert (result.returns == result.lengths).all()


def test_repeated_calls_free_their_buffers_without_the_collector():
    env = RandomTask(Box(0, 255, (32, 32, 3), np.uint8), Discrete(2))
    agent = make("PPO", env, n_steps=512).learn(10)
    gc.disable(), tracemalloc.start()
    try:
        for _ in range(6):
            agent.learn(10, lambda *_: True)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop(), gc.enable()
    assert held < 2 * 512 * 32 * 32 * 3 * 4


class Impatient(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated or obs[1] == 2, truncated, info


@pytest.mark.parametrize("kind", ["sync", "subprocess", "lives in a subprocess"])
def test_an_ending_from_outside_the_monitor_is_told_from_a_lost_life(kind):
    monitor = gym.wrappers.RecordEpisodeStatistics if kind == "sync" else Monitor
    outer = TwoLives if "lives" in kind else Impatient
    makers = [lambda: outer(monitor(Walk(edge=np.inf)))] * 2
    env = (
        gym.vector.SyncVectorEnv(makers) if kind == "sync" else SubprocVecEnv(makers, START_METHOD)
    )
    assert set(make("A2C", env).learn(40).history.lengths) == {7 if "lives" in kind else 2}
    env.close()
