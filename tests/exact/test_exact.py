"""`pg.exact` against known values, enumeration, finite differences and sampling."""

import importlib.util
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from toys import CLIFF, TANH, TAXI

import pg_agents as pg
from pg_agents.exact import expected_return, gradient, measure_estimator

TAXI_HAS_OPTIONS = hasattr(gym.make(TAXI).unwrapped, "fickle_passenger")
TWO_ACTION, CORRIDOR = "pg_agents/TwoAction-v0", "pg_agents/ShortCorridor-v0"


def logistic(env, theta, kind=pg.REINFORCE, **settings):
    agent = kind.textbook("LogisticPolicy", env, learning_rate=0.1, **settings)
    agent.theta = theta
    return agent


def tabular(env):
    return pg.REINFORCE.textbook(env=env, learning_rate=0.1)


def shaken(agent, size=0.3):
    agent.theta = agent.theta + size * np.random.default_rng(0).normal(size=agent.theta.size)
    return agent


@pytest.mark.parametrize(
    ("arguments", "value", "slope"),
    [
        ({}, 0.461728, (-0.163736, -0.035963)),
        ({"gamma": 0.9}, 0.357479, (-0.159354, -0.029545)),
        ({"horizon": 6}, 0.375883, (-0.192190, -0.027829)),
        ({"horizon": 10**12}, 0.461728, (-0.163736, -0.035963)),
        ({"horizon": 0}, 0, (0, 0)),
    ],
)
def test_known_values_of_two_action(arguments, value, slope):
    agent = logistic(TWO_ACTION, [-1, 0.5])
    assert expected_return(agent, TWO_ACTION, **arguments) == pytest.approx(value, abs=1e-6)
    assert gradient(agent, TWO_ACTION, **arguments) == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize(
    ("theta", "value"),
    [([-4000, -1000], 0.701843), ([0, -1000], 0.638749), ([0, 1000], 0.448748), ([0, 0], 0.2)],
)
def test_known_policies_of_two_action(theta, value):
    agent = logistic(TWO_ACTION, theta)
    assert expected_return(agent, TWO_ACTION) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("p", [1e-9, 0.05, 0.5, 2 - 2**0.5, 0.95, 1 - 1e-8])
def test_the_corridors_closed_form(p):
    agent = logistic(CORRIDOR, [np.log((1 - p) / p)])
    assert expected_return(agent, CORRIDOR) == pytest.approx(-4 / p - 2 / (1 - p), rel=1e-6)
    slope = 2 * p / (1 - p) - 4 * (1 - p) / p
    assert gradient(agent, CORRIDOR) == pytest.approx([slope], rel=1e-6, abs=1e-9)


def test_enumerating_every_trajectory_gives_the_same_gradient():
    env, theta, gamma, horizon = gym.make(TWO_ACTION).unwrapped, np.array([-1, 0.5]), 0.9, 5
    table = env.P

    def trajectories(state, t, chance, payoff, score):
        x = env.observation_of(state)
        left = 1 / (1 + np.exp(-theta @ x))
        for action, pi in enumerate([left, 1 - left]):
            for p, next_state, reward, terminated in table[state][action]:
                psi = ((action == 0) - left) * x
                so_far = chance * pi * p, payoff + gamma**t * reward, score + psi
                if terminated or t + 1 == horizon:
                    yield so_far
                else:
                    yield from trajectories(next_state, t + 1, *so_far)

    every = [one for start in range(5) for one in trajectories(start, 0, 0.2, 0.0, 0.0)]
    chances, payoffs, scores = map(np.array, zip(*every, strict=True))
    estimates = payoffs[:, None] * scores
    agent = logistic(env, theta, pg.TrajectoryREINFORCE, gamma=gamma)
    assert expected_return(agent, env, gamma, horizon) == pytest.approx(chances @ payoffs, 1e-12)
    assert gradient(agent, env, gamma, horizon) == pytest.approx(chances @ estimates, 1e-12)

    report = measure_estimator(agent, env, 200_000, horizon=horizon, seed=0)
    variance = chances @ (estimates - chances @ estimates) ** 2
    assert report.variance == pytest.approx(variance, rel=0.03)
    assert_unbiased(report)


@pytest.mark.parametrize(
    ("name", "options", "arguments"),
    [
        (TWO_ACTION, {}, {}),
        (CORRIDOR, {"observe_cell": True}, {"gamma": 0.9}),
        ("FrozenLake-v1", {}, {}),
        (CLIFF, {"is_slippery": True}, {"gamma": 0.95}),
        (TAXI, {"is_rainy": True} if TAXI_HAS_OPTIONS else {}, {"horizon": 30, "gamma": 0.99}),
    ],
)
def test_an_mlps_gradient_matches_finite_differences(name, options, arguments):
    env = gym.make(name, **options)
    agent = shaken(pg.PPO(env=env, seed=0, dtype="float64"), 0.1)
    theta, slope = agent.theta, gradient(agent, env, **arguments)
    for direction in np.random.default_rng(1).normal(size=(2, theta.size)):
        sides = []
        for step in 1e-6, -1e-6:
            agent.theta = theta + step * direction
            sides.append(expected_return(agent, env, **arguments))
        assert (sides[0] - sides[1]) / 2e-6 == pytest.approx(slope @ direction, rel=1e-6)


def scaled_mlp(**settings):
    """A float32 agent whose scaling is far from the identity, with a critic that is wrong."""
    agent = shaken(pg.REINFORCE(env=TWO_ACTION, seed=0, policy_kwargs=TANH, **settings), 0.1)
    parameters = agent.get_parameters()
    parameters["scaling"] |= {
        "observations.count": 10,
        "observations.mean": [0.4, 1.0],
        "observations.centre": [0.4, 1.0],
        "observations.variance": [0.25, 0.0],
        "observations.factor": [2.0, 1e6],
        "rewards.kept.count": 10,
        "rewards.kept.rr": 90.0,
    }
    agent.set_parameters(parameters)
    return agent


def test_the_agents_scaling_is_honoured_in_float64():
    agent, env = scaled_mlp(), gym.make(TWO_ACTION).unwrapped
    weights = {key: np.float64(value) for key, value in agent.get_parameters()["policy"].items()}
    h = np.array([[2 * (x - 0.4), 0] for x in (-1, -0.5, 0, 0.5, 1)])
    for layer in "mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2":
        h = np.tanh(h @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"])
    pi = np.exp(h @ weights["action_net.weight"].T + weights["action_net.bias"])
    pi /= pi.sum(axis=1, keepdims=True)
    system, rewards = np.eye(5), np.zeros(5)
    for s, a in np.ndindex(5, 2):
        for p, next_state, reward, terminated in env.P[s][a]:
            system[s, next_state] -= pi[s, a] * p * (not terminated)
            rewards[s] += pi[s, a] * p * reward
    value = np.linalg.solve(system, rewards).mean()
    assert expected_return(agent, env) == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(("name", "horizon"), [("FrozenLake-v1", 100), (CLIFF, 10), (TAXI, 10)])
def test_the_expected_return_is_what_gymnasiums_env_pays(name, horizon):
    env, rng = gym.make(name, max_episode_steps=horizon), np.random.default_rng(0)
    agent, returns = shaken(tabular(env), 1.0), np.zeros(1000)
    pi = np.exp(agent.theta.reshape(env.action_space.n, -1).T)
    thresholds = (pi / pi.sum(axis=1, keepdims=True)).cumsum(axis=1)
    for episode in range(len(returns)):
        state, ended = env.reset(seed=0 if episode == 0 else None)[0], False
        while not ended:
            state, reward, *endings, _ = env.step(thresholds[state].searchsorted(rng.random()))
            returns[episode] += reward
            ended = any(endings)
    error = returns.mean() - expected_return(agent, env, horizon=horizon)
    assert abs(error) < 4 * returns.std() / len(returns) ** 0.5


@pytest.mark.parametrize("function", [expected_return, gradient, measure_estimator])
@pytest.mark.parametrize("logit", [-1000, -50, 30, 1000])
def test_a_policy_that_never_ends_is_refused(function, logit):
    with pytest.raises(ValueError, match="never ends"):
        function(logistic(CORRIDOR, [logit]), CORRIDOR)


def test_a_policy_that_never_ends_has_a_discounted_or_limited_return():
    agent = logistic(CORRIDOR, [1000], gamma=0.9)
    assert expected_return(agent, CORRIDOR, gamma=0.9) == pytest.approx(-10)
    assert expected_return(agent, CORRIDOR, horizon=1000) == pytest.approx(-1000)
    with pytest.raises(ValueError, match="Give a horizon"):
        measure_estimator(agent, CORRIDOR)


def test_a_trap_counts_only_if_it_can_be_reached():
    env = gym.make("FrozenLake-v1", desc=["FSG"], is_slippery=False)
    agent, left, right = tabular(env), 0, 2
    preferences = np.zeros((4, 3))
    preferences[left, 0] = preferences[right, 1] = 1000
    agent.theta = preferences.ravel()
    assert expected_return(agent, env) == 1
    preferences[left, 1] = 990
    agent.theta = preferences.ravel()
    with pytest.raises(ValueError, match="never ends"):
        expected_return(agent, env)


class CostlyLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


class Coin(gym.Env):
    """An env of a user's own. Action 1 ends it, and pays `prize`; its table says 3."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    initial_state_distrib = (1.0,)

    def __init__(self, prize=3, stay=((0.5, 0, -1, False), (0.5, 0, -1, False))):
        self.prize, self.P = prize, [[stay, [(1.0, 0, 3, True)]]]

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.prize if action else -1, action == 1, False, {}


def lake():
    return gym.make("FrozenLake-v1")


def patched_lake():
    env = lake()
    env.unwrapped.reset = lambda **_: (5, {})
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make("CartPole-v1"), "not a finite MDP"),
        (lambda: gym.make("Blackjack-v1"), "not a finite MDP"),
        (lambda: gym.make("pg_agents/ContinuousBandit-v0"), "not a finite MDP"),
        (lambda: wrappers.TransformReward(lake(), abs), "wrapper TransformReward"),
        (lambda: wrappers.TimeLimit(wrappers.StickyAction(lake(), 0.5), 9), "wrapper StickyAction"),
        (lambda: wrappers.FlattenObservation(lake()), "wrapper FlattenObservation"),
        (lambda: wrappers.Autoreset(lake()), "wrapper Autoreset"),
        pytest.param(
            lambda: gym.make(TAXI, fickle_passenger=True),
            "fickle_passenger",
            marks=pytest.mark.skipif(not TAXI_HAS_OPTIONS, reason="this Taxi is never fickle"),
        ),
        (CostlyLake, "CostlyLake overrides step"),
        (patched_lake, "overrides reset"),
        (lambda: Coin(prize=4), "does not follow its table"),
        (lambda: Coin(stay=[(0.9, 0, -1, False)]), r"P\[0\]\[0\] should have probabilities"),
        (lambda: Coin(stay=[(1.0, 7, -1, False)]), "next states that exist"),
        (lambda: Coin(stay=[(1.0, 0, np.nan, False)]), "finite rewards"),
        (lambda: Coin(stay=[]), "should list"),
    ],
)
def test_an_env_that_its_table_may_not_describe_is_refused(make, message):
    env = make()
    with pytest.raises(ValueError, match=message):
        expected_return(tabular(env), env)


def test_rl_zoos_time_limit_is_accepted(monkeypatch):
    """Importing RL Zoo puts it in place of Gymnasium's. Here that is undone afterwards."""
    agent = tabular("FrozenLake-v1")
    usual = expected_return(agent, "FrozenLake-v1")
    for module in wrappers, wrappers.common, gym.envs.registration:
        monkeypatch.setattr(module, "TimeLimit", wrappers.TimeLimit, raising=False)
    patches = Path(importlib.util.find_spec("rl_zoo3").origin).with_name("gym_patches.py")
    runpy.run_path(patches, run_name="rl_zoo3.gym_patches")
    env = gym.make("FrozenLake-v1")
    assert type(env).__name__ == "PatchedTimeLimit" and expected_return(agent, env) == usual


def test_own_envs_and_wrappers_that_only_watch_are_accepted():
    assert expected_return(tabular(Coin()), Coin()) == pytest.approx(2)
    agent, watched = tabular(lake()), gym.Wrapper(wrappers.RecordEpisodeStatistics(lake()))
    assert expected_return(agent, watched) == expected_return(agent, agent.get_env())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "FrozenLake-v1"}, "observation space"),
        ({"env": gym.make_vec(TWO_ACTION, 2)}, "single gymnasium.Env"),
        ({"gamma": 1.1}, "gamma"),
        ({"horizon": -1}, "horizon"),
        ({"horizon": 2.5}, "horizon"),
        ({"agent": "agent.zip"}, "agent should be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gradient(**{"agent": tabular(TWO_ACTION), "env": TWO_ACTION} | arguments)


def assert_unbiased(report):
    """No bias is seen, by a measurement that would see one of a tenth."""
    bias, error, size = map(np.linalg.norm, (report.bias, report.standard_error, report.gradient))
    assert bias < 4 * error < 0.1 * size


@pytest.mark.parametrize("gamma", [1.0, 0.9])
@pytest.mark.slow
def test_the_monte_carlo_estimators_are_unbiased_and_each_is_steadier_than_the_last(gamma):
    def make(kind, **settings):
        return logistic(CORRIDOR, [1.0], kind, gamma=gamma, **settings)

    agents = [make(pg.TrajectoryREINFORCE), make(pg.REINFORCE)]
    agents.append(make(pg.REINFORCE, baseline=True, critic_learning_rate=0.1))
    agents[-1].w = [expected_return(agents[-1], CORRIDOR, gamma)]
    reports = [measure_estimator(agent, CORRIDOR, 300_000, seed=0) for agent in agents]
    for report in reports:
        assert_unbiased(report)
    assert reports[0].total_variance > reports[1].total_variance > reports[2].total_variance


def test_dropping_gamma_to_the_t_is_biased():
    agent = logistic(CORRIDOR, [0.0], gamma=0.9, discounted_gradient=False)
    report = measure_estimator(agent, CORRIDOR, 200_000, seed=0)
    assert report.gradient == pytest.approx([-0.486229], abs=1e-6)
    assert abs(report.mean + 1.048174) < 4 * report.standard_error < abs(report.bias) / 4


def test_an_actor_critic_is_unbiased_only_with_the_true_values():
    env = gym.make(CORRIDOR, observe_cell=True)
    agent = pg.ActorCritic.textbook(env=env, learning_rate=0.1, critic_learning_rate=0.1)
    untrained = measure_estimator(agent, env, 50_000, seed=0)
    assert np.linalg.norm(untrained.bias) > 0.9 * np.linalg.norm(untrained.gradient)
    agent.w = [-12, -10, -6, 0]
    assert_unbiased(measure_estimator(agent, env, 50_000, seed=0))


@pytest.mark.slow
def test_batches_scaling_and_clipping_are_taken_out_and_the_agent_is_left_alone():
    agent, env = scaled_mlp(gamma=1.0), gym.make(TWO_ACTION)
    env.reset(seed=0)

    def snapshot():
        groups = agent.get_parameters().values()
        generators = env.np_random, *(random.generator for random in agent._trainer.random.values())
        arrays = [array.tolist() for group in groups for array in group.values()]
        return arrays, [one.bit_generator.state for one in generators], agent.num_timesteps

    before, report = snapshot(), measure_estimator(agent, env, 40_000, seed=0)
    assert snapshot() == before
    assert np.linalg.norm(report.bias) < 4 * np.linalg.norm(report.standard_error)
    assert np.linalg.norm(report.standard_error) < 0.1 * np.linalg.norm(report.gradient)


@pytest.mark.slow
def test_ppo_with_monte_carlo_returns_is_unbiased_and_its_standard_error_is_right():
    settings = {"n_steps": 1000, "batch_size": 50, "gae_lambda": 1.0, "normalize_advantage": False}
    agent = pg.PPO.like_sb3("LogisticPolicy", TWO_ACTION, gamma=1.0, seed=0, **settings)
    assert_unbiased(measure_estimator(agent, TWO_ACTION, 100_000, seed=0))
    reports = [measure_estimator(agent, TWO_ACTION, 5000, seed=seed) for seed in range(60)]
    claimed = np.mean([report.standard_error for report in reports], axis=0)
    assert np.std([report.mean for report in reports], axis=0) == pytest.approx(claimed, rel=0.3)
