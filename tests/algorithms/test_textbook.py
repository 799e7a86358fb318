"""Every `textbook` agent is its algorithm box."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from reference import RandomTask, Reference

import pg_agents as pg

VARIANTS = [
    ("TrajectoryREINFORCE", {}),
    ("TrajectoryREINFORCE", {"baseline": True, "critic_learning_rate": 0.03}),
    ("REINFORCE", {}),
    ("REINFORCE", {"baseline": True, "critic_learning_rate": 0.03}),
    ("ActorCritic", {"critic_learning_rate": 0.03}),
    ("ActorCritic", {"critic_learning_rate": 0.03, "trace_decay": 0.7}),
    ("AllActionsActorCritic", {"critic_learning_rate": 0.03}),
]
VECTOR, REALS = spaces.Box(-1, 1, (3,)), spaces.Box(-np.inf, np.inf, (2,), np.float64)
MIXED = spaces.Dict(a=spaces.Discrete(3, start=-1), b=VECTOR, c=spaces.MultiDiscrete([2, 4]))
POLICIES = {
    "logistic": ("LogisticPolicy", [], VECTOR, spaces.Discrete(2)),
    "linear softmax": ("LinearPolicy", [], VECTOR, spaces.Discrete(3)),
    "sparse table": ("LinearPolicy", [], spaces.Discrete(600), spaces.Discrete(3)),
    "linear Gaussian": ("LinearPolicy", [], MIXED, REALS),
    "MLP softmax": ("MlpPolicy", [9, 5], MIXED, spaces.Discrete(3)),
    "MLP Gaussian": ("MlpPolicy", [9, 5], VECTOR, REALS),
}
CASES = [
    pytest.param(name, settings, *POLICIES[policy], id=f"{name}{list(settings)}-{policy}")
    for name, settings in VARIANTS
    for policy in POLICIES
    if not (name == "AllActionsActorCritic" and "Gaussian" in policy)
]


@pytest.mark.parametrize("name, settings, policy, hidden, observations, actions", CASES)
def test_matches_the_reference(name, settings, policy, hidden, observations, actions):
    env, options = RandomTask(observations, actions), {"net_arch": hidden}
    agent = getattr(pg, name).textbook(
        policy, env, learning_rate=0.004, gamma=0.9, seed=0, policy_kwargs=options, **settings
    )
    start, w = agent.theta, getattr(agent, "w", None)
    assert hidden or not start.any()
    reference = Reference(env, policy, hidden, start, w, 0.004, 0.03, 0.9)

    agent.learn(total_episodes=12)

    traces = {key: value for key, value in settings.items() if key == "trace_decay"}
    for episode in env.episodes():
        getattr(reference, name)(episode, **traces)
    assert {episode[-1].terminated for episode in env.episodes()} == {True, False}
    assert np.abs(agent.theta - start).max() > 1e-5
    np.testing.assert_allclose(agent.theta, reference.theta, rtol=0, atol=1e-12)
    if w is not None:
        np.testing.assert_allclose(agent.w, reference.w, rtol=0, atol=1e-12)


class SeedSpy(gym.Wrapper):
    """Being a wrapper, it also makes Python step the env."""

    def reset(self, *, seed=None, options=None):
        self.seed = getattr(self, "seed", seed)
        return super().reset(seed=seed, options=options)


@pytest.mark.parametrize("name, settings", VARIANTS[1::2] + VARIANTS[-1:])
def test_the_three_loops_give_the_same_weights(name, settings):
    def make(env):
        return getattr(pg, name).textbook(env=env, learning_rate=0.01, seed=3, **settings)

    task = "pg_agents/TwoAction-v0"
    compiled = make(task).learn(total_episodes=40)
    spy = SeedSpy(gym.make(task))
    stepped = make(spy).learn(total_episodes=40)
    own, env = make(task), gym.make(task)
    for episode in range(40):
        obs, ended = env.reset(seed=None if episode else spy.seed)[0], False
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(own.act(obs))
            own.observe(reward, obs, terminated, truncated)
            ended = terminated or truncated

    assert compiled.theta.any()
    for other in stepped, own:
        np.testing.assert_array_equal(other.theta, compiled.theta)
        np.testing.assert_array_equal(other.w, compiled.w)


def test_known_softmax():
    env = RandomTask(spaces.Box(1, 2, (1,)), spaces.Discrete(4))
    agent = pg.REINFORCE.textbook(env=env, learning_rate=0.1)
    agent.theta = [2, -1, 0, 1]
    expected = [0.643914, 0.032059, 0.087144, 0.236883]
    assert agent.distribution([1.0]).probs == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["ActorCritic", "AllActionsActorCritic"])
def test_the_critic_looks_past_a_time_limit(name):
    """A reward of 1 for ever is worth 1 / (1 - gamma), however often the episode is cut."""

    class Forever(RandomTask):
        def step(self, action):
            return 0, 1.0, False, False, {}

    env = gym.wrappers.TimeLimit(Forever(spaces.Discrete(1), spaces.Discrete(2)), 3)
    agent = getattr(pg, name).textbook(learning_rate=0, critic_learning_rate=0.5, gamma=0.9)
    assert agent.learn(env, 2000).value(0) == pytest.approx(10)
