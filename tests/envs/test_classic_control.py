"""The compiled classic-control envs against Gymnasium's own."""

import copy

import gymnasium as gym
import numpy as np
import pytest

import pg_agents  # noqa: F401
from pg_agents.envs.acrobot import AcrobotEnv

NAMES = ["CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
CAR = {"min_position": -0.9, "max_position": 0.1, "max_speed": 0.03, "goal_position": -0.1}
CHANGES = {
    "CartPole-v1": {
        "gravity": 5.0, "masspole": 0.3, "total_mass": 2.0, "length": 0.8, "polemass_length": 0.2,
        "force_mag": 7.0, "tau": 0.05, "x_threshold": 0.2, "theta_threshold_radians": 0.5,
        "kinematics_integrator": "semi-implicit",
    },
    "Acrobot-v1": {
        "dt": 0.1, "LINK_LENGTH_1": 1.2, "LINK_MASS_1": 0.7, "LINK_MASS_2": 0.4, "LINK_MOI": 0.5,
        "LINK_COM_POS_1": 0.4, "LINK_COM_POS_2": 0.6, "MAX_VEL_1": 3.0, "MAX_VEL_2": 5.0,
        "AVAIL_TORQUE": [-4.0, 0.5, 3.0], "torque_noise_max": 0.3, "book_or_nips": "nips",
    },
    "Pendulum-v1": {"g": 4.0, "m": 0.5, "l": 1.5, "dt": 0.1, "max_speed": 2.0, "max_torque": 1.0},
    "MountainCar-v0": CAR | {"force": 0.002, "gravity": 0.003, "goal_velocity": 0.02},
    "MountainCarContinuous-v0": CAR | {"power": 0.003, "min_action": -0.5, "max_action": 0.7},
}  # fmt: skip


def pair(name, **arguments):
    return gym.make(f"pg_agents/{name}", **arguments), gym.make(name, **arguments)


def pumping_action(env, rng):
    """Mostly push the way things are moving, which reaches the walls, the limits and the goals."""
    push = np.sign(env.unwrapped.state[-1]) if rng.random() < 0.8 else rng.uniform(-1, 1)
    space = env.action_space
    if isinstance(space, gym.spaces.Discrete):
        return round((push + 1) / 2 * (space.n - 1))
    return (1.2 * push * space.high).astype(np.float32)


def compare_steps(ours, theirs, steps=1200):
    """Each step starts from Gymnasium's state, since chaos would magnify any rounding."""
    rng, terminations = np.random.default_rng(0), 0
    np.testing.assert_allclose(ours.reset(seed=1)[0], theirs.reset(seed=1)[0], atol=2e-7)
    for _ in range(steps):
        ours.unwrapped.state, action = theirs.unwrapped.state, pumping_action(theirs, rng)
        (obs, reward, *rest), (their_obs, their_reward, *their_rest) = (
            env.step(action) for env in (ours, theirs)
        )
        assert obs.dtype == their_obs.dtype
        assert np.abs(obs - their_obs).max() < 2e-6
        assert abs(reward - their_reward) < 1e-7
        assert rest == their_rest
        terminations += rest[0]
        if rest[0] or rest[1]:
            np.testing.assert_allclose(ours.reset()[0], theirs.reset()[0], atol=2e-7)
    return terminations


@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_steps_and_resets_match_gymnasium(name, changed):
    envs = pair(name)
    for attribute, value in CHANGES[name].items() if changed else ():
        for env in envs:
            assert hasattr(env.unwrapped, attribute)
            setattr(env.unwrapped, attribute, value)
            assert np.array_equal(getattr(env.unwrapped, attribute), value)
    assert compare_steps(*envs) > 0 or name == "Pendulum-v1"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("Pendulum-v1", {"g": 3.7}),
        ("MountainCar-v0", {"goal_velocity": 0.06}),
        ("MountainCarContinuous-v0", {"goal_velocity": 0.06}),
    ],
)
def test_constructor_arguments_match_gymnasium(name, arguments):
    compare_steps(*pair(name, **arguments), steps=300)


@pytest.mark.parametrize("name", NAMES)
def test_spaces_limits_and_pictures_match_gymnasium(name):
    ours, theirs = pair(name, render_mode="rgb_array")
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    assert ours.spec.reward_threshold == theirs.spec.reward_threshold
    for steps in 0, 5:
        compare_steps(ours, theirs, steps)
        assert np.array_equal(ours.render(), theirs.render())


@pytest.mark.parametrize("name", NAMES)
def test_reset_options_hold_for_one_reset(name):
    ours, theirs = pair(name)
    options = {"x_init": 0.2, "y_init": 0.1} if name == "Pendulum-v1" else {"low": -1, "high": 0}
    for given in options, None:
        np.testing.assert_allclose(
            ours.reset(seed=2, options=given)[0], theirs.reset(seed=2, options=given)[0], atol=2e-7
        )
    with pytest.raises(ValueError, match="wide"):
        ours.reset(options=dict.fromkeys(options, "wide"))


@pytest.mark.filterwarnings("ignore:.*already returned terminated")
def test_cartpole_pays_nothing_after_its_fall():
    rewards = []
    for env in pair("CartPole-v1"):
        env.reset(seed=0)
        rewards.append([env.step(1)[1] for _ in range(15)])
    assert rewards[0] == rewards[1] and rewards[0][-1] == 0


def test_state_can_be_kept_and_changed_in_place():
    kept = []
    for env in pair("CartPole-v1"):
        env.reset(seed=0)
        env.unwrapped.state[2] = 0.1
        states = []
        for _ in range(3):
            states.append(env.unwrapped.state)
            env.step(0)
        kept.append(states)
    np.testing.assert_allclose(*kept, rtol=1e-12)


@pytest.mark.parametrize("state", [[0, 0], 0.0, [0, 0, 0, np.nan]])
def test_a_state_that_does_not_fit_is_refused(state):
    with pytest.raises(ValueError, match="state should be 4 finite numbers"):
        gym.make("pg_agents/CartPole-v1").unwrapped.state = state


def test_a_class_can_restate_a_constant_of_acrobot():
    class Light(AcrobotEnv):
        LINK_MASS_2 = 0.2

    Light()
    Light.dt = 0.1
    theirs = gym.make("Acrobot-v1").unwrapped
    theirs.LINK_MASS_2, theirs.dt = 0.2, 0.1
    compare_steps(Light(), theirs, steps=20)
    assert AcrobotEnv().LINK_MASS_2 == 1.0


def test_a_copys_constants_reach_its_own_dynamics():
    class Nips(AcrobotEnv):
        book_or_nips = "nips"

    ours, theirs = copy.deepcopy(Nips()), gym.make("Acrobot-v1").unwrapped
    theirs.book_or_nips, theirs.dt, theirs.AVAIL_TORQUE = "nips", 0.1, [-3.0, 0.0, 1.0]
    ours.dt, ours.AVAIL_TORQUE[0] = 0.1, -3.0
    compare_steps(ours, theirs, steps=50)
    with pytest.raises(ValueError, match="AVAIL_TORQUE should be 3 finite numbers"):
        ours.AVAIL_TORQUE = [1.0]
