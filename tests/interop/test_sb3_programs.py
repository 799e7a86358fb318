"""What programs written for SB3 read from a model, and write into it."""

import os
import threading

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium.spaces import Box, Dict, Discrete
from reference import RandomTask
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from stable_baselines3.ppo import MlpPolicy
from toys import Guess, Walk, every_agent, make

import pg_agents as pg


def each_step(function):
    return lambda values, _: function(values) or True


@every_agent
def test_what_a_callback_writes_into_the_rewards_is_learnt_from(name):
    def triple(values):
        values["rewards"] *= 3

    wrapped = make(
        name, gym.wrappers.TransformReward(Walk(), lambda reward: 3 * reward), normalize=False
    )
    written = make(name, Walk(), normalize=False)
    assert (wrapped.learn(200).theta == written.learn(200, each_step(triple)).theta).all()
    assert (3 * written.history.returns == wrapped.history.returns).all()


def test_what_it_writes_into_observations_and_actions_is_used():
    def meddle(values):
        values["new_obs"][:], values["actions"][:] = 7.0, 1

    agent = make("A2C", Walk(), normalize=False).learn(10, each_step(meddle))
    steps = agent._trainer.stream.algorithm.experience
    assert (steps.features.dense[1:10, :2] == 7).all() and (steps.actions[:10] == 1).all()


@pytest.mark.parametrize(
    "key, value, message",
    [("rewards", np.nan, "reward"), ("dones", True, "dones"), ("actions", 5, "action space")],
)
def test_what_cannot_be_learnt_from_is_refused(key, value, message):
    agent = make("A2C", Walk())
    with pytest.raises(ValueError, match=message):
        agent.learn(10, each_step(lambda values: values[key].fill(value)))


@pytest.mark.parametrize("env", ["CartPole-v1", "pg_agents/CartPole-v1"])
def test_the_training_env_has_a_monitor_that_counts_on_across_calls(env):
    agent = make("A2C", env).learn(200)
    first = agent.history.returns.tolist()
    returns = first + agent.learn(200).history.returns.tolist()
    facade = agent.get_env()
    assert facade.env_is_wrapped(Monitor) == [True]
    assert facade.env_method("get_episode_rewards") == [returns]
    monitor = facade.envs[0]
    assert monitor.get_episode_lengths() == returns and monitor.get_total_steps() == 400
    assert (np.diff(monitor.get_episode_times()) > 0).all()
    evaluate_policy(agent, facade, 2)
    assert len(monitor.get_episode_rewards()) == len(returns) + 2


def test_the_training_env_shows_each_step():
    def compare(values):
        facade = values["env"]
        assert facade.buf_rews == values["rewards"] and facade.buf_dones == values["dones"]
        assert (facade.buf_obs[None] == values["new_obs"]).all()
        counts.append(len(facade.envs[0].get_episode_rewards()))

    counts, env = [], Walk()
    make("A2C", env).learn(50, each_step(compare))
    assert counts[0] == 0 and counts[-1] == len(env.episodes) > 3


def test_a_seed_and_options_wait_for_the_next_learn_and_attributes_reach_the_env():
    class Optional(Walk):
        def reset(self, *, seed=None, options=None):
            seen.append((seed, options))
            return super().reset(seed=seed)

    seen, env = [], Optional()
    facade = (agent := make("A2C", env)).get_env()
    facade.seed(123), facade.set_options({"level": 2}), facade.set_attr("limit", 2)
    agent.learn(4).learn(1)
    assert seen[:2] == [(123, {"level": 2}), (None, None)]
    assert seen[-1][0] not in (123, None) and seen[-1][1] is None
    assert env.limit == facade.envs[0].limit == 2


def test_progress_budget_and_successes():
    def note(values):
        model = values["self"]
        seen.add((model._current_progress_remaining, model._total_timesteps))

    faults = {k: lambda *result: (*result[:4], {"is_success": True}) for k in range(100)}
    seen, agent = set(), make("A2C", Walk(faults=faults))
    agent.learn(64, each_step(note))
    assert seen == {(1.0, 64), (0.75, 64), (0.5, 64), (0.25, 64)}
    assert agent._current_progress_remaining == 0 and agent._n_updates == 4
    assert list(agent.ep_success_buffer) == [True] * len(agent.history)


def test_a_logger_has_a_folder_once_it_is_asked_for_one(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    agent = make("A2C", Walk()).learn(20)
    assert not os.listdir(tmp_path)
    assert os.path.isdir(agent.logger.dir) and agent.logger.get_dir() == agent.logger.dir


def test_a_replaced_logger_is_closed(tmp_path):
    agent = make("A2C", Walk(), tensorboard_log=tmp_path).learn(10)
    threads = threading.active_count()
    for _ in range(4):
        agent.learn(10)
    assert threading.active_count() <= threads


def test_the_policy_can_be_sb3s_class_and_can_predict():
    agent = pg.PPO(MlpPolicy, "CartPole-v1", seed=0)
    assert agent.policy == "MlpPolicy"
    observations = np.random.default_rng(0).normal(size=(20, 4))
    actions = [one.predict(observations, deterministic=True)[0] for one in (agent, agent.policy)]
    assert (actions[0] == actions[1]).all()


def test_new_obs_keeps_its_fractions_when_whole_numbers_are_scaled():
    space, seen = Box(0, 9, (1,), np.int64), []
    env = VecNormalize(DummyVecEnv([lambda: Guess(space, (np.array([1]), np.array([8])))]))
    make("A2C", env).learn(30, each_step(lambda values: seen.append(values["new_obs"])))
    assert np.allclose(seen[-1], env.normalize_obs(env.get_original_obs())) and seen[-1] % 1


@pytest.mark.parametrize("net_arch", [[], [8]])
@pytest.mark.parametrize("shape", [(5, 6, 3), (3, 5, 6)])
def test_sb3s_weights_for_images_give_its_values(shape, net_arch):
    env = RandomTask(space := Box(0, 255, shape, np.uint8), Discrete(2))
    options = {"policy_kwargs": {"net_arch": net_arch}}
    theirs, ours = sb3.PPO("MlpPolicy", env, **options), pg.PPO.like_sb3(env=env, **options)
    ours.set_parameters(theirs.get_parameters())
    images = np.stack([space.sample() for _ in range(10)])
    values = theirs.policy.predict_values(theirs.policy.obs_to_tensor(images)[0])
    np.testing.assert_allclose(ours.value(images), values.detach().ravel(), atol=1e-5)


def test_sb3s_weights_for_another_activation_or_key_order_are_refused():
    theirs = sb3.PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"activation_fn": torch.nn.ReLU})
    with pytest.raises(ValueError, match="activation_fn='relu'"):
        pg.PPO.like_sb3(env="CartPole-v1").set_parameters(theirs.get_parameters())
    xy, yx = (
        RandomTask(Dict([(key, Box(-1, 1, (1,))) for key in keys]), Discrete(2))
        for keys in ("xy", "yx")
    )
    theirs = sb3.PPO("MultiInputPolicy", xy)
    with pytest.raises(ValueError, match="order"):
        pg.PPO.like_sb3(env=yx).set_parameters(theirs.get_parameters())


def test_the_training_env_is_seeded_and_can_be_swapped():
    first, second = (make("A2C", "CartPole-v1").get_env().reset() for _ in range(2))
    assert (first == second).all()
    facade = (agent := make("A2C", Walk())).get_env()
    facade.envs[0] = gym.wrappers.TransformReward(facade.envs[0], lambda reward: 0.5)
    seen = set()
    agent.learn(20, each_step(lambda values: seen.add(values["rewards"][0])))
    assert seen == {0.5}


def test_a_logger_takes_its_folder_from_sb3_logdir(tmp_path, monkeypatch):
    monkeypatch.setenv("SB3_LOGDIR", folder := str(tmp_path / "logs"))
    assert make("A2C", Walk()).learn(4).logger.dir == folder and os.path.isdir(folder)


@pytest.mark.parametrize("name", sb3.A2C.policy_aliases)
def test_a_policy_can_be_looked_up_in_the_class(name):
    image = Box(0, 255, (3, 36, 36), np.uint8)
    env = RandomTask(Dict(image=image) if "Multi" in name else image, Discrete(2))
    named, found = (
        pg.A2C.like_sb3(policy, env, seed=0) for policy in (name, pg.A2C.policy_aliases[name])
    )
    assert (named.theta == found.theta).all()
