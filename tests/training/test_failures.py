"""Bad numbers, exceptions and Ctrl-C stop a run, and leave an agent that can go on."""

import io
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from toys import (
    CONTINUOUS,
    Guess,
    Walk,
    agents_with_a_rate,
    every_agent,
    make,
    play,
    reloaded,
    state_of,
)

import pg_agents as pg


def reward_of(value):
    return lambda obs, reward, *rest: (obs, value, *rest)


def observation_of(value):
    """Not at a termination, whose observation is never read."""
    return lambda obs, reward, terminated, *rest: (np.array([0, value]), reward, False, *rest)


def assert_can_go_on(agent, env):
    loaded, steps = reloaded(agent), agent.num_timesteps
    assert state_of(loaded) == state_of(agent)
    for one in agent, loaded:
        one.learn(env, 100, reset_num_timesteps=False)
    assert state_of(loaded) == state_of(agent) and agent.num_timesteps == steps + 100


def weights(agent):
    return np.concatenate([agent.theta, agent.w])


@pytest.mark.slow
@every_agent
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (reward_of(np.nan), "reward at step 150 is not finite: nan"),
        (reward_of(-np.inf), "reward at step 150 is not finite: -inf"),
        (reward_of(1e300), "reward at step 150 is too large"),
        (observation_of(np.nan), "observation at step 150 is not finite: .*nan"),
        (observation_of(-1e39), "observation at step 150 is too large"),
    ],
)
def test_one_bad_number_stops_at_once_and_keeps_the_weights(name, fault, message):
    agent, seen = make(name, env := Walk(faults={150: fault})), []
    with pytest.raises(ValueError, match=message):
        agent.learn(1000, lambda *_: seen.append(weights(agent)) is None)
    assert env.steps == 150 and agent.num_timesteps == 149
    good = make(name, Walk()).learn(149, lambda *_: True)
    assert (agent.history.returns == good.history.returns).all()
    assert np.isfinite(weights(agent)).all() and (weights(agent) != seen[0]).any()
    assert_can_go_on(agent, env)


def test_the_env_and_the_value_are_named_among_many():
    env = gym.vector.SyncVectorEnv([Walk, lambda: Walk(faults={2: reward_of(np.inf)}), Walk])
    with pytest.raises(ValueError, match="reward from env 1 at step 5 is not finite: inf"):
        make("PPO").learn(env, 100)
    with pytest.raises(ValueError, match=r"at step 1 is outside the observation space: \[9\.\]"):
        make("PPO").learn(Guess(gym.spaces.Discrete(2, start=5), (9, 9)), 100)


@pytest.mark.slow
@every_agent
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("fault", [reward_of(3e38), observation_of(-3e38), reward_of(1e25)])
def test_a_huge_number_that_is_allowed_never_leaves_nan_behind(name, normalize, fault):
    agent = make(name, normalize=normalize)
    try:
        agent.learn(Walk(faults={20: fault}), 300)
    except pg.DivergenceError:
        assert not normalize
        if name == "SAC":  # The number is still in its buffer, which a checkpoint leaves out.
            agent.save(file := io.BytesIO())
            agent = pg.load(file)
    assert_can_go_on(agent, Walk())


@agents_with_a_rate
def test_divergence_is_named_and_the_last_good_weights_are_kept(name):
    agent = make(name).learn(Walk(), 200)
    agent.learning_rate, good = 1e30, agent.theta
    with pytest.raises(pg.DivergenceError, match=r"diverged at step \d+: the policy's weights"):
        agent.learn(1000, reset_num_timesteps=False)
    assert (agent.theta == good).all() and agent.num_timesteps <= 264
    agent.learning_rate = 1e-3
    assert_can_go_on(agent, Walk())


@pytest.mark.parametrize("name", [name for name in CONTINUOUS if name not in ("TRPO", "SAC")])
@pytest.mark.parametrize("own_loop", [False, True])
def test_a_deviation_that_runs_away_is_caught_while_still_finite(name, own_loop):
    env = Walk(continuous=True)
    agent = make(name, env, learning_rate=100, policy_kwargs={"net_arch": [], "min_std": 0})
    with pytest.raises(pg.DivergenceError, match=r"at step \d+: .*log standard deviation"):
        play(agent, env, 1000, env.reset(seed=0)[0]) if own_loop else agent.learn(1000)
    assert np.isfinite(agent.distribution(np.zeros(2)).std).all()
    agent.learning_rate = 1e-3
    assert_can_go_on(agent, env)


@pytest.mark.slow
@every_agent
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("lost"), pg.DivergenceError()])
@pytest.mark.parametrize("place", ["env", "callback"])
def test_someone_elses_exception_passes_through_untouched(name, error, place):
    agent, last = make(name), []

    def fail(*_):
        last.append(weights(agent))
        raise error

    env = Walk(faults={100: fail} if place == "env" else {})
    with pytest.raises(type(error)) as caught:
        agent.learn(env, 1000, lambda *_: env.steps < 100 or fail())
    assert caught.value is error and (weights(agent) == last[0]).all()
    assert agent.learn(5, reset_num_timesteps=False).num_timesteps in (104, 105)
    assert len(env.seeds) == 2  # The env's state was unknown, so it was reset.
    assert_can_go_on(agent, env)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("name", "env", "settings"),
    [
        ("REINFORCE", lambda: gym.make("pg_agents/TwoAction-v0"), {}),
        ("ActorCritic", Walk, {}),
        ("PPO", Walk, {"n_epochs": 10**12}),
    ],
    ids=["compiled loop", "Python loop", "one endless update"],
)
@pytest.mark.slow
def test_ctrl_c_stops_a_run_that_would_not_end(name, env, settings):
    agent = make(name).learn(env(), 100)  # Compiles, so that the signal finds the loop running.
    before = {key: getattr(agent, key) for key in settings}
    for key, value in settings.items():
        setattr(agent, key, value)
    press = threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # It may be ignored here.
    try:
        with pytest.raises(KeyboardInterrupt):
            press.start()
            agent.learn(10**15)
    finally:
        press.cancel()
        signal.signal(signal.SIGINT, handler)
    for key, value in before.items():
        setattr(agent, key, value)
    assert_can_go_on(agent, env())
