"""What each mechanism does, on tasks drawn from several seeds; and one of a user's own."""

from dataclasses import dataclass
from typing import Annotated

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from reference import RandomTask

import pg_agents as pg
from benchmarks import changed_envs as envs
from pg_agents.adapt.mechanism import Mechanism
from pg_agents.algorithms.a2c import A2CConfig
from pg_agents.config.kinds import Weight

CARTPOLE, PENDULUM = envs.CARTPOLE, "pg_agents/Pendulum-v1"


def rate_after(agent, steps):
    agent.learn(steps, reset_num_timesteps=False)
    return agent.logger.name_to_value["train/learning_rate"]


@pytest.mark.parametrize("rate", [{}, {"learning_rate": 2e-3}])
def test_a_rate_falls_with_age_and_within_each_call(rate):
    agent = pg.PPO(env=CARTPOLE, settling_steps=10_000, seed=0, **rate)
    for age, steps, line in (1024, 1024, 1), (2048, 1024, 1), (4096, 2048, 0.525):
        expected = agent.learning_rate * line / np.sqrt(1 + age / 10_000)
        assert rate_after(agent, steps) == pytest.approx(expected)


@pytest.mark.parametrize("how", [{"settling_steps": 0}, {"learning_rate": lambda left: 2e-3}])
def test_a_rate_can_be_kept_constant(how):
    agent = pg.PPO(env=PENDULUM, seed=0, **{"learning_rate": 2e-3} | how)
    assert rate_after(agent, 8192) == 2e-3


def test_the_policys_rate_falls_with_the_root_of_its_deviation():
    def rate(log_std):
        agent = pg.A2C(env=PENDULUM, seed=0)
        agent.theta = np.r_[agent.theta[:-1], log_std]
        return rate_after(agent, 32)

    assert rate(-2.5) / rate(-0.5) == pytest.approx(np.exp(-1), rel=1e-3)
    assert rate(1.0) == rate(-0.5)


@pytest.mark.parametrize("name", ["REINFORCE", "ActorCritic", "A2C", "PPO"])
def test_fading_entropy_keeps_a_policy_open_on_noise(name):
    def entropy(weight, seed):
        noise = np.random.default_rng(seed)
        env = envs.Questions(lambda x, action: noise.normal(), Discrete(4))
        agent = getattr(pg, name)(env=env, fading_entropy=weight, pull_back=0, seed=seed)
        return agent.learn(4096).entropy(noise.uniform(-1, 1, (50, 2))).mean()

    assert all(entropy(1.0, seed) > entropy(0.0, seed) for seed in range(3))


def test_no_entropy_bonus_makes_a_deviation_run_away():
    env = envs.Questions(lambda x, action: x, Box(-1, 1, (1,)))
    agent = pg.PPO(env=env, fading_entropy=3, seed=0).learn(20_480)
    assert 0.8 < agent.distribution([0, 0]).std < 1.5


@pytest.mark.parametrize("name", ["REINFORCE", "ActorCritic", "A2C", "PPO"])
def test_a_mean_is_pulled_back_to_its_box(name):
    def mean(weight):
        noise = np.random.default_rng(0)
        env = envs.Questions(lambda x, action: noise.normal(), Box(-1, 1, (1,)))
        agent = getattr(pg, name)("LinearPolicy", env, pull_back=weight, std_rate_factor=0, seed=0)
        agent.theta = [0, 0, 5, -0.5]
        return agent.learn(20_480).distribution([0, 0]).mean[0]

    assert mean(10) < mean(0) - 1


@pytest.mark.slow
def test_no_action_is_given_up_early_but_it_is_in_the_end():
    def shares(**settings):
        agent = pg.PPO(env=envs.Questions(lambda x, action: action, Discrete(2)), **settings)
        returns = agent.learn(40_000).history.returns
        return 1 - returns[400:500].mean() / 20, 1 - returns[-100:].mean() / 20

    for seed in range(3):
        early, late = shares(seed=seed)
        assert early > 0.15 and late < 0.01 and shares(seed=seed, pull_back=0)[0] < 0.02


def test_a_trained_policy_is_not_opened_up_again():
    agent = pg.PPO(env=envs.Questions(lambda x, action: action, Discrete(2)), seed=0).learn(30_000)
    assert agent.learn(30_000).history.returns.min() >= 18


@pytest.mark.parametrize("space", [Box(-np.inf, np.inf, (1,)), Discrete(2)])
def test_noise_is_correlated_in_every_second_episode_and_only_at_first(space):
    class Endless(RandomTask):
        def step(self, action):
            return *super().step(action)[:2], False, False, {}

    env = Endless(Box(-1, 1, (1,)), space)
    agent = pg.PPO(learning_rate=0, correlated_steps=10_000, seed=0)
    agent.learn(gym.wrappers.TimeLimit(env, 1000), 14_000)
    episodes = np.reshape([step.action for step in env.steps], (14, 1000))
    # The signs of two normal numbers have the correlation 2 arcsin(rho) / pi.
    expected = 0.88 if isinstance(space, Box) else 2 * np.arcsin(0.88) / np.pi
    for actions, correlation in zip(episodes[[0, 1, 2, 11]], [0, expected, 0, 0], strict=True):
        assert np.corrcoef(actions[1:], actions[:-1])[0, 1] == pytest.approx(correlation, abs=0.1)
        assert actions.std() == pytest.approx(episodes[0].std(), rel=0.25)


def test_a_rare_advantage_moves_the_policy_further():
    def chance(rare_advantage):
        paid = []

        def reward(x, action):
            paid.append(action == 1 and not any(paid))
            return 1000.0 * paid[-1]

        env = gym.wrappers.TransformObservation(
            envs.Questions(reward, Discrete(2)), np.zeros_like, None
        )
        agent = pg.PPO(env=env, gamma=0, rare_advantage=rare_advantage, pull_back=0, seed=0)
        return agent.learn(1024).distribution([0, 0]).probs[1]

    assert 0.5 < chance(None) < chance(3) - 0.1


def test_the_presets_have_none():
    for agent in pg.PPO.like_sb3(), pg.REINFORCE.textbook(learning_rate=1):
        assert not any(getattr(agent, name) for name in agent.Config.mechanisms().values())


class Toll(Mechanism):
    SAVED = ("steps", "episodes")

    steps: int
    episodes: int

    def on_step(self, env):
        self.steps += 1
        self.context.latest.rewards[env] -= self.strength

    def on_episode_end(self, env):
        self.episodes += 1


@dataclass(kw_only=True)
class TollConfig(A2CConfig):
    toll: Annotated[Weight, Toll] = 0.5


class TollA2C(pg.A2C):
    Config = TollConfig


def test_a_users_mechanism_is_called_and_saved(tmp_path):
    agent = TollA2C(env=CARTPOLE, normalize=False, seed=0).learn(640)
    cheaper = gym.wrappers.TransformReward(gym.make(CARTPOLE), lambda reward: reward - 0.5)
    assert (agent.theta == pg.A2C(env=cheaper, normalize=False, seed=0).learn(640).theta).all()
    agent.save(tmp_path / "toll")
    saved = TollA2C.load(tmp_path / "toll").get_parameters()["scaling"]
    assert (saved["toll.steps"], saved["toll.episodes"]) == (640, len(agent.history))
    assert (pg.load(tmp_path / "toll").theta == agent.theta).all()
