"""The plain constructors learn with no tuning. The benchmark has the slower tasks."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from reference import RandomTask

import pg_agents as pg


def score(agent, env_id):
    if env_id.endswith(("TwoAction-v0", "ShortCorridor-v0")):
        return pg.exact.expected_return(agent, gym.make(env_id))
    return pg.evaluate(agent, env_id, n_episodes=30, seed=0).mean


@pytest.mark.parametrize(
    "name, task, target",
    [
        *((name, "CartPole-v1", 475) for name in ("REINFORCE", "ActorCritic", "A2C", "PPO")),
        *((name, "Acrobot-v1", -110) for name in ("REINFORCE", "ActorCritic")),
        *((name, "TwoAction-v0", 0.67) for name in pg.AGENTS[:4]),
        *((name, "ContinuousBandit-v0", -0.1) for name in pg.AGENTS[:3]),
        *((name, "ShortCorridor-v0", -11.8) for name in pg.AGENTS[:2]),
        ("PPO", "MountainCarContinuous-v0", 90),
    ],
)
@pytest.mark.slow
def test_the_median_run_reaches_its_target(name, task, target):
    env_id = f"pg_agents/{task}"
    agents = (getattr(pg, name)(seed=seed).learn(env_id) for seed in range(3))
    assert np.median([score(agent, env_id) for agent in agents]) >= target


@pytest.mark.parametrize("name, total", [("A2C", 32), ("PPO", 1024)])
def test_envs_share_the_default_rollout_but_not_a_given_one(name, total):
    def updates(**settings):
        agent = getattr(pg, name)(env=gym.make_vec("Pendulum-v1", 4), seed=0, **settings)
        agent.learn(4096)
        return agent.n_steps, agent.logger.name_to_value["train/n_updates"]

    epochs = 10 if name == "PPO" else 1
    assert updates() == (total // 4, epochs * 4096 // total)
    assert updates(n_steps=512) == (512, epochs * 2)


def test_noise_is_correlated_only_at_first():
    class Endless(RandomTask):
        def step(self, action):
            return *super().step(action)[:2], False, False, {}

    env = Endless(spaces.Box(-1, 1, (1,)), spaces.Box(-np.inf, np.inf, (2,)))
    pg.PPO(env=env, learning_rate=0, noise_correlation=0.9, correlated_steps=10_000, seed=0).learn(
        14_000
    )
    actions = np.array([step.action[0] for step in env.steps])
    for part, correlation in (actions[:2000], 0.9), (actions[10_000:], 0.0):
        assert np.corrcoef(part[1:], part[:-1])[0, 1] == pytest.approx(correlation, abs=0.07)
        assert part.std() == pytest.approx(np.exp(-0.5), rel=0.2)


def test_the_deviation_moves_further_by_its_factor():
    def step(factor):
        agent = pg.A2C(env="Pendulum-v1", std_rate_factor=factor, learning_rate=1e-3, seed=0)
        before = agent.theta
        return agent.learn(32).theta - before

    plain, faster = step(1), step(7)
    np.testing.assert_array_equal(faster[:-1], plain[:-1])
    assert plain[-1] != 0 and faster[-1] == pytest.approx(7 * plain[-1], rel=1e-3)


def test_keywords_written_for_sb3_bring_the_defaults_that_they_assume():
    assert pg.A2C(rms_prop_eps=1e-3).use_rms_prop and not pg.A2C().use_rms_prop
    assert pg.PPO(ent_coef=0.01).normalize_advantage and not pg.PPO().normalize_advantage
    assert not pg.PPO(ent_coef=0.01, normalize_advantage=False).normalize_advantage


def test_an_online_rollout_starts_afresh_with_the_env():
    from stable_baselines3.common.callbacks import BaseCallback

    class Ends(BaseCallback):
        def _on_step(self):
            return True

        def _on_rollout_end(self):
            ends.append(self.model.num_timesteps)

    ends = []
    pg.ActorCritic(seed=0).learn("CartPole-v1", 1500).learn(5, Ends())
    assert ends == [5]
