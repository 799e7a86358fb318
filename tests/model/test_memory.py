"""Policies with an LSTM: their state, their gradient, and what they can learn."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv
from toys import Walk, endless, make, play, reloaded, state_of

import pg_agents as pg

LSTM = {"policy": "MlpLstmPolicy", "policy_kwargs": {"net_arch": [8], "lstm_hidden_size": 12}}


class Cue(gym.Env):
    """Shows a cue once, and pays for naming it four steps later."""

    observation_space, action_space = Box(-1, 1, (2,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.t += 1
        last = self.t == 5
        return np.float32([0, self.t == 4]), float(last and action == self.cue), last, False, {}


@pytest.mark.parametrize("name", ["A2C", "PPO"])
def test_it_remembers_through_every_way_of_playing(name):
    agent = make(name, gym.vector.SyncVectorEnv([Cue] * 3), **LSTM).learn(9000)
    for env in Cue(), gym.vector.SyncVectorEnv([Cue] * 2), DummyVecEnv([Cue] * 2):
        assert pg.evaluate(agent, env, 20, deterministic=True).mean == 1
    assert evaluate_policy(reloaded(agent), DummyVecEnv([lambda: Monitor(Cue())] * 2), 20)[0] == 1


def test_predict_keeps_no_state_of_its_own():
    agent, obs = make("PPO", Walk(), **LSTM), np.ones((3, 2))
    _, first = agent.predict(obs)
    _, second = agent.predict(obs, first, [False, True, False])
    assert [part.shape for part in second] == [(1, 3, 12)] * 2
    assert (agent.predict(obs)[1][0] == first[0]).all() and (
        second[1][:, 1] == first[1][:, 1]
    ).all()
    assert (second[1][:, 0] != first[1][:, 0]).all()
    with pytest.raises(ValueError, match="state"):
        agent.predict(obs[0], first)


@pytest.mark.parametrize("options", [{}, {"enable_critic_lstm": False, "shared_lstm": True}])
def test_the_value_in_mid_episode_is_the_one_that_training_used(options):
    options = LSTM["policy_kwargs"] | options
    still = {"learning_rate": 0, "critic_learning_rate": 0, "normalize": False, "n_steps": 6}
    agent = make("A2C", endless(), policy="MlpLstmPolicy", policy_kwargs=options, **still)
    steps, state = agent.learn(6)._trainer.stream.algorithm.experience, None
    for obs, used in zip(steps.features.dense[:6, :2], steps.values, strict=False):
        assert agent.value(obs, state=state) == pytest.approx(used, abs=1e-5)
        state = agent.predict(obs, state)[1]
    assert agent.value(obs, state=state) != agent.value(obs)
    assert agent.value(obs, state=state, episode_start=True) == agent.value(obs)


def test_a_critics_memory_is_not_guessed_from_the_policys():
    agent, obs = make("PPO", Walk(), **LSTM), np.ones(2)
    state = agent.predict(obs)[1]
    assert agent.value(obs, state=copy.deepcopy(state)) == agent.value(obs, state=state)
    with pytest.raises(ValueError, match="state that predict gave"):
        agent.value(obs, state=tuple(state))


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_each_stored_state_is_that_of_its_own_episode_so_far(mode):
    env = gym.vector.SyncVectorEnv([Walk] * 2, autoreset_mode=mode)
    agent = make(
        "A2C", env, learning_rate=0, critic_learning_rate=0, normalize=False, n_steps=40, **LSTM
    )
    steps, state, starts = agent.learn(60)._trainer.stream.algorithm.experience, None, True
    for row in range(25):
        h = np.zeros(12) if starts else state[0][0, 0]
        np.testing.assert_allclose(steps.features.memory[row, :12], h, atol=1e-6)
        state, starts = (
            agent.predict(steps.features.dense[row, :2], state, starts)[1],
            steps.ends[row],
        )
    assert steps.ends[:25].sum() >= 3


@pytest.mark.slow
def test_the_gradient_through_time_matches_finite_differences():
    settings = {"dtype": "float64", "normalize": False, "n_steps": 30, "max_grad_norm": None}
    options = {"net_arch": [], "lstm_hidden_size": 5, "n_lstm_layers": 2}
    # With a huge epsilon, RMSProp's step is the gradient times a constant.
    rule = {"rms_prop_eps": 1e9, "learning_rate": 1e9, "critic_learning_rate": 0}
    rule["use_rms_prop"] = True
    agent = make("A2C", Walk(), policy="MlpLstmPolicy", policy_kwargs=options, **settings, **rule)
    agent.theta = start = np.random.default_rng(0).normal(scale=0.5, size=agent.theta.shape)
    gradient, steps = agent.learn(30).theta - start, agent._trainer.stream.algorithm.experience

    def objective(theta):
        agent.theta, state, total = theta, None, 0.0
        for t in range(30):
            obs = steps.features.dense[t, :2]
            total += (
                steps.advantages[t] * agent.log_prob(obs, steps.actions[t, 0], state=state) / 30
            )
            state = None if steps.ends[t] else agent.predict(obs, state)[1]
        return total

    direction = np.random.default_rng(1).normal(size=len(start))
    slope = (objective(start + 1e-6 * direction) - objective(start - 1e-6 * direction)) / 2e-6
    assert gradient @ direction == pytest.approx(slope, rel=1e-5)


def test_it_resumes_bit_for_bit_amid_an_episode():
    agent, env = make("PPO", Walk(), **LSTM), Walk()
    obs = play(agent, env, 101, env.reset(seed=0)[0])
    twin, twin_env = reloaded(agent), copy.deepcopy(env)
    play(agent, env, 100, obs), play(twin, twin_env, 100, obs)
    assert state_of(twin) == state_of(agent)


def test_what_cannot_have_one_says_so():
    for name in "REINFORCE", "ActorCritic", "TRPO":
        with pytest.raises(ValueError, match="needs PPO or A2C"):
            getattr(pg, name)("MlpLstmPolicy")
    agent = pg.RecurrentPPO(env="FrozenLake-v1")
    with pytest.raises(ValueError, match="LSTM"):
        pg.exact.expected_return(agent, "FrozenLake-v1")
    with pytest.raises(ValueError, match="LSTM"):
        agent.fisher_product(0, agent.theta)
    with pytest.raises(ValueError, match="needs a policy with an LSTM"):
        pg.PPO(policy_kwargs={"lstm_hidden_size": 8})
