"""Tile coding and the Fourier basis."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import pg_agents as pg

CAR = "MountainCar-v0"


def unit_square():
    return gym.wrappers.TransformObservation(gym.make(CAR), abs, gym.spaces.Box(0, 1, (2,)))


def test_tiles_worked_out_by_hand():
    # Grids of 3 x 5 tiles, shifted by (0, 0), (1/4, 3/4), (1/2, 1/2) and (3/4, 1/4) of a tile.
    env = pg.TileCoding(unit_square(), tilings=4, tiles=[2, 4])
    assert env.observation_space == gym.spaces.MultiDiscrete([15] * 4)
    assert env.observation([0.3, 0.35]).tolist() == [0 * 5 + 1, 0 * 5 + 2, 1 * 5 + 1, 1 * 5 + 1]
    assert env.observation([-7, 0]).tolist() == [0] * 4
    assert env.observation([1, 99]).tolist() == [14] * 4


def test_the_share_of_common_tiles_falls_evenly_to_zero_at_one_tiles_width():
    env = pg.TileCoding(unit_square(), tilings=8, tiles=4)
    origin = np.array([0.301, 0.401])
    for axis in np.eye(2):
        common = [
            (env.observation(origin) == env.observation(origin + axis * k / 32)).sum()
            for k in range(10)
        ]
        assert common == [8, 7, 6, 5, 4, 3, 2, 1, 0, 0]


def test_fourier_features_follow_their_formula():
    env = pg.FourierBasis(gym.make(CAR), order=2)
    x, v = (-0.3 + 1.2) / 1.8, (0.02 + 0.07) / 0.14
    expected = [np.cos(np.pi * (i * x + j * v)) for i in range(3) for j in range(3)]
    assert env.observation([-0.3, 0.02]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("wrapper", [pg.TileCoding, pg.FourierBasis])
def test_gymnasium_checks_and_remakes_them(wrapper):
    env = wrapper(gym.make("CartPole-v1"), 2, low=[-2, -3, -0.2, -3], high=3)
    check_env(env, skip_render_check=True)
    assert np.array_equal(gym.make(env.spec).reset(seed=0)[0], env.reset(seed=0)[0])
    with pytest.raises(ValueError, match="not finite"):
        env.observation([0, np.nan, 0, 0])


@pytest.mark.parametrize(
    ("wrapper", "name", "arguments", "message"),
    [
        (pg.TileCoding, "CartPole-v1", {}, "value 1 runs from -inf to inf. Pass low and high"),
        (pg.FourierBasis, CAR, {"low": 1}, "value 0 runs from 1 to 0.6"),
        (pg.FourierBasis, CAR, {"high": [1, 2, 3]}, "high should be one number"),
        (pg.FourierBasis, "FrozenLake-v1", {}, "needs Box"),
        (pg.FourierBasis, CAR, {"order": 2.5}, "order should be a whole number"),
        (pg.FourierBasis, "Acrobot-v1", {"order": 10_000}, "lower order"),
        (pg.TileCoding, CAR, {"tilings": 0}, "tilings should be a whole number"),
        (pg.TileCoding, CAR, {"tiles": [4, 0]}, "tiles should be a whole number"),
        (pg.TileCoding, "Acrobot-v1", {"tiles": 10_000}, "fewer tiles"),
    ],
)
def test_bad_arguments_are_refused(wrapper, name, arguments, message):
    with pytest.raises(ValueError, match=message):
        wrapper(gym.make(name), **arguments)


@pytest.mark.parametrize(
    ("wrapper", "rate", "critic_rate"), [(pg.TileCoding, 3e-3, 1e-2), (pg.FourierBasis, 1e-3, 3e-3)]
)
def test_a_linear_actor_critic_gets_up_the_mountain(wrapper, rate, critic_rate):
    agent = pg.ActorCritic.textbook(
        learning_rate=rate, critic_learning_rate=critic_rate, trace_decay=0.9, seed=0
    )
    returns = agent.learn(wrapper(gym.make(f"pg_agents/{CAR}")), 50_000).history.returns
    assert returns[0] == -200
    assert np.median(returns[-30:]) > -170
