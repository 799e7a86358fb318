"""The plain constructors learn with no tuning. The benchmark has the slower tasks."""

import gymnasium as gym
import numpy as np
import pytest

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


@pytest.mark.parametrize("name, total", [("A2C", 32), ("PPO", 2048)])
def test_envs_share_the_default_rollout_but_not_a_given_one(name, total):
    def updates(**settings):
        agent = getattr(pg, name)(env=gym.make_vec("Pendulum-v1", 4), seed=0, **settings)
        agent.learn(4096)
        return agent.n_steps, agent.logger.name_to_value["train/n_updates"]

    epochs = 10 if name == "PPO" else 1
    assert updates() == (total // 4, epochs * 4096 // total)
    assert updates(n_steps=512) == (512, epochs * 2)


def test_the_deviation_moves_further_by_its_factor():
    def step(factor):
        agent = pg.A2C(env="Pendulum-v1", std_rate_factor=factor, settling_steps=0, seed=0)
        before = agent.theta
        return agent.learn(32).theta - before

    plain, faster = step(1), step(7)
    np.testing.assert_array_equal(faster[:-1], plain[:-1])
    assert plain[-1] != 0 and faster[-1] == pytest.approx(7 * plain[-1], rel=1e-3)


def shown(agent):
    return {name: getattr(agent, name) for name in agent.Config.settings()}


@pytest.mark.slow
@pytest.mark.parametrize("env_id, n_envs", [("CartPole-v1", 1), ("Pendulum-v1", 200)])
@pytest.mark.parametrize("name", pg.AGENTS)
def test_the_values_that_an_agent_shows_give_the_same_agent(name, env_id, n_envs):
    def learnt(**settings):
        env_name = "CartPole-v1" if name.startswith("All") else env_id
        env = gym.make_vec(f"pg_agents/{env_name}", n_envs)
        return getattr(pg, name)(env=env, **settings).learn(2500)

    agent = learnt(seed=0)
    plain = {
        key: float(one) if isinstance(one, float) else one for key, one in shown(agent).items()
    }
    assert (learnt(**plain).theta == agent.theta).all()


@pytest.mark.parametrize("name", pg.AGENTS)
def test_a_keyword_changes_only_what_it_names(name):
    kind = getattr(pg, name)
    usual = shown(kind(env="CartPole-v1"))
    refused = ("fading_entropy", "pull_back") * (kind in (pg.TrajectoryREINFORCE, pg.SAC))
    for key, value in usual.items():
        if type(value) in (int, float) and key not in (
            *refused,
            "shared_steps",
        ):  # It sets n_steps.
            other = value + 1 if type(value) is int else value / 2 or 0.01
            assert shown(kind(env="CartPole-v1", **{key: other})) == usual | {key: other}


def test_ppos_ent_coef_is_beside_advantages_of_unit_size():
    def entropy(**settings):
        agent = pg.PPO(env="pg_agents/CartPole-v1", ent_coef=0.3, seed=0, **settings).learn(10_240)
        return agent.entropy(np.random.default_rng(0).normal(0, 0.1, (200, 4))).mean()

    assert entropy() == pytest.approx(entropy(normalize_advantage=True), abs=0.05)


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


@pytest.mark.parametrize("kind", ["", "MultiDiscrete", "MultiBinary"])
def test_ppo_names_what_it_sees_within_2500_steps(kind):
    from stable_baselines3.common import envs

    env = getattr(envs, f"IdentityEnv{kind}")(4)
    agents = (pg.PPO(env=env, gamma=0.4, seed=seed).learn(2500) for seed in range(3))
    returns = [pg.evaluate(agent, env, 5, deterministic=True, seed=0).mean for agent in agents]
    assert np.median(returns) >= 85
