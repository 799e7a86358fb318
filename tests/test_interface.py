"""The constructor, `learn`, the questions to an agent, and `act` with `observe`."""

import copy
import io
import pickle
import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from toys import (
    Guess,
    Walk,
    agents_with_a_rate,
    continuous_agents,
    endless,
    every_agent,
    make,
    play,
    state_of,
)

import pg_agents as pg

MONTE_CARLO = pytest.mark.parametrize("name", ["TrajectoryREINFORCE", "REINFORCE"])


@every_agent
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"gamma": 1.5}, "gamma .* at most 1, not 1.5"),
        ({"gamma": float("nan")}, "gamma"),
        ({"gamma": 10**400}, "gamma"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"learning_rate": "3e-4"}, "learning_rate .* not '3e-4'"),
        ({"learning_rate": 10**400}, "learning_rate"),
        ({"learning_rate": lambda progress: progress - 1.5}, "not negative"),
        ({"learning_rate": lambda: 0.1}, "learning_rate should give a number"),
        ({"lerning_rate": 0.1}, "Did you mean 'learning_rate'"),
        ({"device": "cuda:99"}, "device='cuda:99' cannot be used"),
        ({"seed": -1}, "seed"),
        ({"normalize": "no"}, "normalize should be True or False"),
        ({"policy": "GnnPolicy"}, "class or one of"),
        ({"policy": "CartPole-v1"}, "An env goes second"),
        ({"policy_kwargs": {"net_arch": [0]}}, "net_arch"),
        ({"policy_kwargs": {"net_arch": 64}}, "net_arch"),
        ({"policy_kwargs": {"activation_fn": "swish"}}, "activation_fn"),
        ({"policy_kwargs": {"features_extractor_class": dict}}, "features_extractor_class"),
        ({"policy": "LinearPolicy", "policy_kwargs": {"net_arch": [8]}}, "no hidden layers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_keyword_raises_at_once(name, settings, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(pg, name)(**settings)


def test_values_as_users_type_them_are_taken(tmp_path):
    agent = pg.PPO(
        "MultiInputPolicy",
        "CartPole-v1",
        gamma=np.float32(0.5),
        n_steps=1e2,
        seed=np.int64(3),
        verbose=False,
        device="cpu",
        tensorboard_log=Path("logs"),
        policy_kwargs={"net_arch": {"pi": (np.int64(3),), "vf": []}, "activation_fn": "ReLU"},
    )
    agent.save(tmp_path / "agent")
    agent = pg.load(tmp_path / "agent")
    assert (agent.gamma, agent.n_steps, agent.seed, agent.tensorboard_log) == (0.5, 100, 3, "logs")
    assert (agent.theta.size, agent.w.size) == (5 * 3 + 4 * 2, 5)


@every_agent
def test_every_spelling_of_learn_is_the_same_run(name):
    agent = make(name)
    assert agent.learn(Walk(), 100) is agent and agent.num_timesteps == 100
    for other in (
        make(name, Walk()).learn(100),
        make(name, Walk()).learn(1e2, None, 5, "run", True, False),
        make(name, Walk()).learn(total_timesteps=np.int64(100)),
        make(name).learn(100, env=Walk()),
        make(name).learn(env=Walk(), total_timesteps=100),
    ):
        assert state_of(other) == state_of(agent)
    assert state_of(make(name, seed=1).learn(Walk(), 100)) != state_of(agent)


@pytest.mark.parametrize(
    ("arguments", "keywords", "cause"),
    [
        ((100,), {"total_timesteps": 5}, "total_timesteps twice"),
        ((Walk(),), {"env": Walk()}, "env twice"),
        ((1, None, 1, "run", True, False, 3), {}, "at most 6"),
        ((-1,), {}, "total_timesteps"),
        ((10.5,), {}, "total_timesteps"),
        ((), {"total_episodes": "many"}, "total_episodes"),
        ((), {"timesteps": 5}, "Did you mean 'total_timesteps'"),
        ((), {"log_interval": 0}, "log_interval"),
        ((), {"callback": 3}, "callback"),
        ((Walk,), {}, "env should be"),
        ((Guess(),), {}, "observation space is Discrete"),
        ((Walk(continuous=True),), {}, "action space is Box"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_of_learn_changes_nothing(arguments, keywords, cause):
    agent = make("A2C").learn(Walk(), 50)
    before = state_of(agent)
    with pytest.raises((TypeError, ValueError), match=cause):
        agent.learn(*arguments, **keywords)
    assert state_of(agent) == before


def test_an_agent_without_an_env_says_so():
    agent = pg.REINFORCE()
    for call in agent.learn, lambda: agent.predict(0), lambda: agent.act(0), lambda: agent.theta:
        with pytest.raises(RuntimeError, match="no env"):
            call()
    assert agent.get_env() is None and agent.num_timesteps == len(agent.history.returns) == 0


def test_the_base_class_says_what_to_use():
    with pytest.raises(TypeError, match=r"base class.*pg\.PPO"):
        pg.Agent(env="CartPole-v1")


def test_layer_sizes_may_be_an_array_or_none():
    def sizes(net_arch):
        return pg.PPO(policy_kwargs={"net_arch": net_arch}).policy_kwargs["net_arch"]

    assert sizes(np.array([8, 4])) == {"pi": [8, 4], "vf": [8, 4]}
    assert sizes(None) == pg.PPO().policy_kwargs["net_arch"]


def test_assigning_none_lets_go_of_the_env():
    agent = make("A2C", Walk())
    agent.env = None
    assert agent.get_env() is None
    agent.env = Walk()
    assert agent.learn(3).num_timesteps == 3


def test_the_history_is_cleared_with_num_timesteps():
    agent = make("A2C", Walk()).learn(total_episodes=3)
    agent.num_timesteps = 0
    assert len(agent.learn(total_episodes=2, reset_num_timesteps=False).history) == 2


def test_the_default_budget_is_100_000_steps():
    assert make("REINFORCE").learn("pg_agents/TwoAction-v0").num_timesteps == 100_000


@every_agent
def test_budgets_are_exact_and_the_history_is_what_happened(name):
    agent = make(name, env := Walk())
    untrained = agent.theta
    assert agent.learn(0).num_timesteps == agent.learn(total_episodes=0).num_timesteps == 0
    assert agent.learn(9).num_timesteps == env.steps == 9
    assert (agent.theta != untrained).any()  # Less than a batch, but learnt from.
    assert agent.learn(91, reset_num_timesteps=False).num_timesteps == env.steps == 100
    history = agent.history
    assert list(zip(history.returns, history.lengths, strict=True)) == env.episodes
    assert history.timesteps.tolist() == np.cumsum(history.lengths).tolist()
    assert len(agent.learn(1000, total_episodes=5).history.returns) == 5
    assert agent.learn(20, total_episodes=500).num_timesteps == 20
    episodes = len(agent.history)
    assert len(agent.learn(total_episodes=3, reset_num_timesteps=False).history) == episodes + 3


def test_the_history_keeps_more_episodes_than_the_kernels_buffer():
    history = make("A2C").learn(Guess(), 10_000).history
    assert history.timesteps.tolist() == list(range(1, 10_001))


def test_the_episode_goes_on_unless_the_env_is_given_or_has_been_used():
    walk = endless()
    agent = make("A2C").learn(env := gym.wrappers.TimeLimit(walk, 1000), 10)
    agent.learn(10, reset_num_timesteps=False)
    assert walk.state[1] == 20
    agent.learn(env, 10, reset_num_timesteps=False)
    assert walk.state[1] == 10
    env.step(0)
    agent.learn(5, reset_num_timesteps=False)
    assert walk.state[1] == 5 and len(set(walk.seeds)) == 3


def rates_used(agent, *arguments, **keywords):
    """The latest update's rate, by the step after it."""
    rates = {}

    def note(values, _):
        rates[agent.num_timesteps - 1] = agent.logger.name_to_value.get("train/learning_rate")
        return True

    agent.learn(*arguments, callback=note, log_interval=None, **keywords)
    return rates


@every_agent
def test_a_schedule_follows_the_progress_remaining(name):
    agent = make(name, Guess(), learning_rate=lambda progress: 1e-3 * progress)
    assert rates_used(agent, 256)[64] == pytest.approx(0.75e-3)
    assert 0 <= agent.logger.name_to_value["train/learning_rate"] < 1e-9
    assert rates_used(agent, 256, reset_num_timesteps=False)[384] == pytest.approx(0.25e-3)
    assert rates_used(agent, 1000, total_episodes=128)[64] == pytest.approx(0.5e-3)
    assert rates_used(agent, 128, total_episodes=1000)[64] == pytest.approx(0.5e-3)


@every_agent
def test_without_settling_a_number_is_a_constant_rate(name):
    assert set(rates_used(make(name, Guess(), learning_rate=3e-3), 200).values()) == {None, 3e-3}


@every_agent
def test_a_short_run_learns_under_a_schedule_that_ends_at_zero(name):
    agent = make(name, Walk(), learning_rate=lambda progress: 1e-3 * progress)
    untrained = agent.theta
    assert (agent.learn(10).theta != untrained).any()


@agents_with_a_rate
def test_assigning_a_setting_takes_effect(name):
    agent = make(name, Walk())
    agent.gamma, agent.learning_rate = 0.5, 1e-4
    wanted = make(name, Walk(), gamma=0.5, learning_rate=1e-4)
    assert state_of(agent.learn(100)) == state_of(wanted.learn(100))
    agent.learning_rate, theta = 0, agent.theta
    assert (agent.learn(100, reset_num_timesteps=False).theta == theta).all()
    agent.lr_schedule = lambda progress: progress / 1000
    assert agent.learning_rate(0.5) == wanted.lr_schedule(0.5) * 5 == pytest.approx(5e-4)
    with pytest.raises(ValueError, match="gamma"):
        agent.gamma = 1.5
    with pytest.raises(ValueError, match="normalize is fixed"):
        agent.normalize = not agent.normalize


@pytest.mark.slow
@pytest.mark.parametrize("name", ["REINFORCE", "A2C", "PPO"])
def test_a_callback_can_change_the_size_of_a_rollout(name):
    def grow(values, _):
        values["self"].n_steps = 5000
        return True

    assert make(name).learn(Walk(), 6000, grow).num_timesteps == 6000


@every_agent
def test_nothing_else_disturbs_a_run_and_it_disturbs_nothing(name):
    def meddle(values, _):
        agent = values["self"]
        agent.predict(np.ones((3, 2))), agent.value(np.ones(2)), agent.distribution(np.ones(2))
        if agent.num_timesteps % 50 == 0:
            make(name, seed=5).learn(Walk(), 20)
            pg.evaluate(agent, Walk(), 2)
            agent.save(io.BytesIO())
        return True

    globals_before = pickle.dumps((random.getstate(), np.random.get_state(), np.geterr()))
    assert state_of(make(name).learn(Walk(), 150, meddle)) == state_of(
        make(name).learn(Walk(), 150)
    )
    assert pickle.dumps((random.getstate(), np.random.get_state(), np.geterr())) == globals_before


@every_agent
def test_an_array_changed_in_place_gives_the_same_weights_as_copies(name):
    shared, copies = (make(name).learn(Walk(in_place=flag), 300) for flag in (True, False))
    assert state_of(shared) == state_of(copies)


@every_agent
def test_an_endless_episode_is_bootstrapped_where_there_is_a_critic(name):
    agent = make(name, endless())
    untrained = agent.theta
    assert (agent.learn(6000).theta != untrained).any()
    experience = getattr(agent._trainer.stream.algorithm, "experience", None)
    assert experience is None or experience.capacity < 3000


@MONTE_CARLO
def test_without_a_critic_an_unfinished_episode_is_dropped_and_learn_says_so(name):
    agent = make(name, endless(), baseline=False)
    untrained = agent.theta
    with pytest.warns(UserWarning, match="nothing was learnt") as caught:
        agent.learn(100)
    assert caught[0].filename == __file__ and (agent.theta == untrained).all()
    for ask in lambda: agent.w, lambda: agent.value(np.zeros(2)):
        with pytest.raises(ValueError, match="no critic"):
            ask()


@pytest.mark.slow
def test_without_a_critic_an_endless_episode_raises_at_the_stated_length():
    agent = make("REINFORCE", baseline=False)
    with pytest.raises(ValueError, match=r"not ended in 1,000,000 steps.*TimeLimit"):
        agent.learn(Stuck(), 2_000_000)
    assert agent.num_timesteps == 1_000_001


class Stuck(gym.Env):
    observation_space = action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}


def test_weights_are_copied_when_read_and_ordered_as_documented():
    bare = {"policy": "LinearPolicy", "normalize": False}
    agent = make("A2C", Walk(), policy_kwargs={"bias": False}, **bare)
    agent.theta, agent.w = [1, 2, 3, 5], [2, -1]
    agent.theta.copy()[:] = np.array(agent.w)[:] = 0
    obs = np.array([0.5, 0.25])
    assert agent.distribution(obs).probs[1] == pytest.approx(1 / (1 + np.exp(1 - 2.75)))
    assert agent.value(obs) == pytest.approx(0.75)
    options = {"bias": False, "state_dependent_std": True, "log_std_init": 0, "min_std": 0}
    agent = make("A2C", Walk(continuous=True), policy_kwargs=options, **bare)
    agent.theta = [1, 2, -2, 0]
    normal = agent.distribution(obs)
    assert (normal.mean[0], normal.std[0]) == pytest.approx((1, np.exp(-1)))
    for bad, cause in ([1, 2], "shape"), ([1, 2, 3, np.nan], "finite"), ("abcd", "numbers"):
        with pytest.raises(ValueError, match=cause):
            agent.theta = bad
    assert agent.theta.tolist() == [1, 2, -2, 0]


@agents_with_a_rate
def test_the_value_is_in_the_envs_reward_units(name):
    env = gym.wrappers.TransformReward(Guess(), lambda reward: 1000 * reward)
    agent = make(name, learning_rate=0, critic_learning_rate=lambda left: 3e-3 * left**2)
    agent.learn(env, 4000)  # The policy stays a coin, so half of its guesses are right.
    assert agent.value(np.array([0, 1])) == pytest.approx([500, 500], rel=0.3)


@continuous_agents
def test_the_distribution_is_that_of_the_predictions_in_the_envs_units(name):
    env = Guess(action_space=Box(100, 200, (1,)))
    agent = make(name, env, policy_kwargs={"log_std_init": -2})
    normal, actions = agent.distribution(0), agent.predict(np.zeros(4000, int))[0]
    assert (normal.mean[0], normal.std[0]) == pytest.approx((150, 50 * np.exp(-2)), rel=0.025)
    assert (actions.mean(), actions.std()) == pytest.approx((150, normal.std[0]), rel=0.05)


@every_agent
def test_the_users_loop_gives_the_weights_of_learn(name):
    env = Walk(limit=4, edge=np.inf)  # Every agent's batch ends with step 128.
    learnt, agent = make(name).learn(env, 128), make(name, env)
    play(agent, env, 128, env.reset(seed=env.seeds[0])[0])
    assert state_of(agent) == state_of(learnt)


@every_agent
def test_calls_out_of_order_raise_and_can_be_put_right(name):
    agent, obs = make(name, Walk()), np.zeros(2)
    with pytest.raises(RuntimeError, match="must follow an act"):
        agent.observe(1.0, obs, False, False)
    agent.act(obs)
    with pytest.raises(RuntimeError, match=r"twice in a row.*forget_action"):
        agent.act(obs)
    with pytest.raises(ValueError, match="should each be True or False"):
        agent.observe(1.0, obs, False, {"the old": "info"})
    agent.observe(1.0, obs, False, False)
    with pytest.raises(RuntimeError, match="must follow an act"):
        agent.observe(1.0, obs, False, False)
    agent.act(obs)
    agent.forget_action()
    agent.act(obs)
    assert agent.num_timesteps == 1
    with pytest.raises(RuntimeError, match="during learn"):
        agent.learn(10, lambda *_: agent.act(obs))


@every_agent
def test_an_episode_that_the_user_leaves_counts_as_cut_short(name):
    plain = {"ends_by_clock": False} if name == "SAC" else {}  # Leaving is no time limit.
    left, told = (make(name, Walk(), **plain) for _ in range(2))
    for agent in left, told:
        for start in range(20):
            agent.act(np.array([start, 0.0]))
            agent.observe(1.0, np.array([start, 1.0]), False, agent is told)
        agent.act(np.zeros(2))
    assert state_of(left) == state_of(told)


@pytest.mark.slow
@every_agent
@pytest.mark.parametrize(("reward", "obs"), [(np.nan, 1), (1.0, 10**9), ("1", 1), (1.0, np.nan)])
def test_a_refused_outcome_leaves_no_trace(name, reward, obs):
    refused, clean = make(name, Guess()), make(name, Guess())
    for agent in refused, clean:
        agent.act(0), agent.observe(1.0, 1, False, False), agent.act(1)
    with pytest.raises(ValueError, match=r"reward|observation"):
        refused.observe(reward, obs, False, True)
    clean.forget_action()
    for go_on in (
        lambda agent: agent.learn(20),
        lambda agent: (agent.act(1), agent.observe(0.0, 0, True, False)),
    ):
        first, second = copy.deepcopy(refused), copy.deepcopy(clean)
        go_on(first), go_on(second)
        assert state_of(first) == state_of(second)
    assert state_of(refused.learn(20)) == state_of(clean.learn(20))
