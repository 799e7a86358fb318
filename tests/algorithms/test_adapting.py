"""Each mechanism that adapts the defaults to a task: what it does, and that the task needs it."""

import io
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback
from stored.make import FOLDER

import pg_agents as pg
from benchmarks import changed_envs as envs
from benchmarks import score, trials

TRIALS = {trial.name: trial for trial in trials.CHANGED}
CARTPOLE = envs.CARTPOLE


@pytest.mark.parametrize(
    "name, without",
    [
        ("tiny features", {"robust_observations": False}),
        ("reward offset", {"adaptive_rewards": False}),
        ("reward scale changes", {"adaptive_rewards": False}),
        ("no limit", {"adaptive_actions": False}),
        ("spare action", {"novelty_bonus": 0}),
        ("corridor", {"trace_decay": 0}),
    ],
)
def test_a_changed_task_is_learnt_only_with_its_mechanism(name, without):
    trial = TRIALS[name]
    assert trial.run(0, None, without) < trial.floor <= trial.run(0, None, {})


def scaling_after(env, steps=500):
    return pg.PPO(env=env, learning_rate=0, seed=0).learn(steps).get_parameters()["scaling"]


@pytest.mark.parametrize("when", [1, 2, 3, 32, 33, 300])
def test_a_marker_hardly_moves_the_statistics(when):
    marked, clean = scaling_after(envs.with_a_marker(when)), scaling_after(CARTPOLE)
    ratio = marked["observations.factor"] / clean["observations.factor"]
    assert (ratio > 0.6).all() and (ratio < 1.6).all()


def test_ordinary_observations_get_their_exact_statistics():
    seen = []
    agent, rng = pg.PPO(env=envs.signs(), seed=0), np.random.default_rng(0)
    for _ in range(100):
        seen.append(rng.uniform(-1, 1, 2).astype(np.float32))
        agent.act(seen[-1])
        agent.observe(0.0, seen[-1], True, False)
    scaling, seen = agent.get_parameters()["scaling"], np.float64(seen)
    np.testing.assert_allclose(scaling["observations.mean"], seen.mean(axis=0))
    np.testing.assert_allclose(scaling["observations.factor"], 1 / seen.std(axis=0))


def test_a_feature_that_never_varied_has_no_effect():
    agent = pg.PPO(env=envs.with_constants(0), seed=0).learn(2048)
    (usual, _), (drifted, _) = (envs.with_constants(d).reset(seed=0) for d in (0, 0.001))
    assert agent.value(usual) == agent.value(drifted)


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
    agent = pg.PPO(env=envs.with_an_enormous_reward(), seed=0).learn(4096)
    assert 0 < agent.value(np.zeros(4, np.float32)) < 500


class Logged(BaseCallback):
    def __init__(self, key="train/learning_rate"):
        super().__init__()
        self.key, self.seen = key, []

    def _on_step(self):
        return True

    def _on_training_end(self):
        self.seen.append(self.logger.name_to_value[self.key])


@pytest.mark.parametrize(
    "settings, expected",
    [
        ({}, [1.5e-3 / np.sqrt(1 + 1024 * calls / 30_000) for calls in (1, 2, 3)]),
        ({"learning_rate": 1e-3}, [1e-3] * 3),
    ],
)
def test_only_a_default_rate_falls_with_age_and_each_call_starts_it_anew(settings, expected):
    agent, rates = pg.PPO(env=CARTPOLE, seed=0, **settings), Logged()
    for _ in range(3):
        agent.learn(1024, rates, reset_num_timesteps=False)
    assert rates.seen == pytest.approx(expected)


def test_the_bonus_is_learnt_from_but_never_shown_and_fades():
    make = partial(pg.PPO, env=CARTPOLE, seed=0)
    agent = make(novelty_bonus=5).learn(1024)
    assert (agent.theta != make(novelty_bonus=0).learn(1024).theta).any()
    np.testing.assert_array_equal(agent.history.returns, agent.history.lengths)
    agent = make(learning_rate=0).learn(1024)
    early = agent.get_parameters()["novelty"]["mean"]
    assert agent.learn(50_000).get_parameters()["novelty"]["mean"] < early / 20


def test_a_given_ent_coef_is_the_only_entropy_bonus():
    assert pg.PPO(env=CARTPOLE).fading_entropy > 0
    assert pg.PPO(env=CARTPOLE, ent_coef=0).fading_entropy == 0


def test_fading_entropy_keeps_the_policy_open():
    def least_probability(weight):
        agent = pg.PPO(env=envs.signs(), fading_entropy=weight, seed=0).learn(8192)
        return agent.distribution(np.float32([0.5, 0])).probs.min()

    assert least_probability(2.0) > 5 * least_probability(0.0)


def test_the_brake_holds_updates_near_its_divergence():
    def divergence(**settings):
        env = envs.seen_as(envs.tracking(-1, 1, 0, 1), lambda obs: np.cos(np.arange(200) * obs[0]))
        agent, seen = pg.PPO(env=env, seed=0, **settings), Logged("train/approx_kl")
        for _ in range(12):
            agent.learn(1024, seen, reset_num_timesteps=False)
        return np.mean(seen.seen[-4:])

    assert divergence(braking_kl=0.004) < divergence(braking_kl=0) / 2
    assert pg.PPO().braking_kl > 0 and pg.PPO(learning_rate=1e-3).braking_kl == 0
    assert pg.PPO(critic_learning_rate=1e-3).braking_kl == 0


def limited(steps):
    return gym.make("pg_agents/Pendulum-v1", max_episode_steps=steps)


@pytest.mark.parametrize("limit, gamma", [(10, 0.95), (150, 0.98), (2000, 0.997)])
def test_a_default_discount_stays_within_the_time_limit(limit, gamma):
    agent, seen = pg.PPO(env=limited(limit), seed=0), Logged("train/gamma")
    agent.learn(3072, seen)
    assert seen.seen == [pytest.approx(gamma)]


def test_the_fitted_discount_is_the_one_that_is_learnt_with():
    def value(**settings):
        agent = pg.A2C(env=envs.signs(1000, 0.01), seed=0, **settings).learn(10_000)
        return agent.value(np.zeros(2, np.float32))

    assert value() == pytest.approx(1000 / 0.05, rel=0.1)
    assert value(gamma=0.997) == pytest.approx(1000 / 0.003, rel=0.001)


def test_episodes_that_end_by_themselves_or_by_a_new_call_leave_the_discount_alone():
    agent, seen = pg.PPO(env=CARTPOLE, learning_rate=0, seed=0), Logged("train/gamma")
    agent.learn(1024).learn(1024, seen)
    assert seen.seen == [0.997]


def test_the_first_termination_gives_the_whole_horizon_back():
    agent, obs = pg.A2C(env=CARTPOLE, seed=0), np.zeros(4, np.float32)
    agent.act(obs), agent.observe(1.0, obs, False, True)
    assert agent._trainer.model.horizon.fitted(agent.gamma) == 0.95
    agent.act(obs), agent.observe(1.0, obs, True, False)
    assert agent._trainer.model.horizon.fitted(agent.gamma) == 0.997


def test_a_loaded_agent_goes_on_choosing_its_discount_and_its_critics_rate():
    agent = pg.PPO(env=limited(90), seed=0).learn(2048)
    assert agent.critic_learning_rate == agent.learning_rate / 2
    agent.save(file := io.BytesIO())
    file.seek(0)
    loaded = pg.load(file)
    np.testing.assert_array_equal(*(one.learn(limited(30), 2048).theta for one in (loaded, agent)))
    loaded.gamma, loaded.learning_rate = 0.999, 1e-4
    assert not (loaded.adaptive_gamma or loaded.braking_kl) and loaded.critic_learning_rate is None


def test_a_zoomed_agent_is_saved_whole():
    make = partial(envs.tracking, -1e6, 1e6, 0, 1)
    agent, obs = pg.PPO(env=make(), seed=0).learn(20_000), np.float32([0.5, 0])
    assert agent.get_parameters()["scaling"]["actions.shares"] < 0.1
    agent.save(file := io.BytesIO())
    file.seek(0)
    loaded = pg.load(file)
    assert loaded.distribution(obs).mean == agent.distribution(obs).mean
    np.testing.assert_array_equal(loaded.learn(make(), 3000).theta, agent.learn(make(), 3000).theta)


@pytest.mark.parametrize("name", [path.stem for path in FOLDER.glob("*.zip")])
def test_an_agent_of_format_1_keeps_its_recipe(name):
    agent = pg.load(FOLDER / name)
    new = "robust_observations adaptive_rewards adaptive_actions novelty_bonus settling_steps"
    assert not any(getattr(agent, key, 0) for key in [*new.split(), "fading_entropy"])
    assert not agent.adaptive_gamma and not getattr(agent, "braking_kl", 0)
    assert name != "AllActionsActorCritic" or agent.trace_decay == 0


def test_the_scoring_command_runs_from_random_to_the_floor(capsys):
    score.main(["short run", "--seeds", "1"])
    assert "Worst 1.00" in capsys.readouterr().out
    score.main(["short run", "--seeds", "1", "--set", "learning_rate=0"])
    assert "Worst 0.0" in capsys.readouterr().out
