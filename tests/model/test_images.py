"""`CnnPolicy`, and `Dict` and `Tuple` actions, on every agent."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from reference import RandomTask
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecTransposeImage
from toys import agents_for_any_actions, every_agent, make, reloaded, state_of

import pg_agents as pg

CNN = {"policy": "CnnPolicy", "policy_kwargs": {"features_dim": 16}}


class Side(gym.Env):
    """One step: a bright block is on the left or on the right, and naming the side pays 1."""

    observation_space, action_space = Box(0, 255, (8, 10, 1), np.uint8), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.image, self.side = np.zeros((8, 10, 1), np.uint8), int(self.np_random.integers(2))
        self.image[self.np_random.integers(6) :, 6 * self.side : 6 * self.side + 4] = 255
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.side), True, False, {}


@every_agent
@pytest.mark.slow
def test_every_agent_learns_from_images_and_resumes_bit_for_bit(name):
    agent = make(name, Side(), **CNN).learn(1500)
    assert pg.evaluate(agent, Side(), 30, deterministic=True, seed=0).mean > 0.9
    assert state_of(reloaded(agent).learn(Side(), 70)) == state_of(agent.learn(Side(), 70))


def test_channels_first_and_last_give_the_same_agent():
    first, last = (
        make("PPO", wrap(VecFrameStack(DummyVecEnv([Side] * 2), 3)), **CNN).learn(200)
        for wrap in (VecTransposeImage, lambda env: env)
    )
    assert state_of(first) == state_of(last)


def test_gymnasiums_stacked_frames_count_as_channels():
    agent = make("PPO", gym.wrappers.FrameStackObservation(Side(), 4), **CNN).learn(70)
    assert agent.get_parameters()["policy"]["features_extractor.cnn.0.weight"].shape[1] == 4


@pytest.mark.parametrize(
    "space",
    [
        Box(0, 1, (10, 10, 4), bool),
        MultiBinary((3, 3)),
        Box(-2, 2, (2, 6, 7)),
        Box(0, 255, (210, 160, 3), np.uint8),
        Box(0, 9, (1, 40), int),
    ],
    ids=str,
)
@pytest.mark.slow
def test_an_image_of_any_size_and_type_gets_a_network(space):
    agent = make("A2C", RandomTask(space, Discrete(2)), n_steps=3, **CNN)
    before = agent.theta
    assert (agent.learn(6).theta != before).any()


def test_a_rollout_keeps_images_as_bytes():
    space = Box(0, 255, (36, 36, 1), np.uint8)
    agent = make("A2C", RandomTask(space, Discrete(2)), n_steps=200, **CNN).learn(1)
    tracks = agent._trainer.stream.algorithm.experience.tracks()
    assert sum(column.nbytes for column in tracks.values()) < 1.1 * 200 * 36 * 36


def test_what_is_unclear_or_cannot_fit_is_refused_with_advice():
    cube = RandomTask(Box(0, 255, (7, 7, 7), np.uint8), Discrete(2))
    with pytest.raises(ValueError, match='"channels": "first"'):
        pg.PPO("CnnPolicy", cube)
    agent = pg.PPO("CnnPolicy", cube, policy_kwargs={"channels": "last"})
    with pytest.raises(ValueError, match="outside the observation space"):
        agent.predict(np.full((7, 7, 7), 0.5))
    with pytest.raises(ValueError, match="does not fit"):
        pg.PPO.like_sb3("CnnPolicy", Side())
    with pytest.raises(ValueError, match="needs an image"):
        pg.PPO("CnnPolicy", "CartPole-v1")
    with pytest.raises(ValueError, match="conv needs"):
        pg.PPO(env="CartPole-v1", policy_kwargs={"conv": [(8, 3, 1)]})
    with pytest.raises(ValueError, match="needs an LSTM"):
        pg.RecurrentPPO("CnnPolicy", Side())
    with pytest.raises(ValueError, match="limit"):
        pg.PPO("CnnPolicy", Side(), policy_kwargs={"conv": [(10**6, 1, 1)]})


class Order(gym.Env):
    """One step, with an action of four parts. Each has a right value."""

    observation_space = Discrete(1)
    action_space = Dict(
        kind=Discrete(3, start=1),
        size=Box(0, 10, (1,)),
        rest=Tuple([MultiBinary(2), Box(0, 4, (), int)]),
    )

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        bits, count = action["rest"]
        misses = (
            (action["kind"] != 3)
            + abs(action["size"][0] - 8) / 3
            + (bits != [1, 0]).sum()
            + abs(count - 1) / 2
        )
        return 0, -float(misses), True, False, {}


@agents_for_any_actions
@pytest.mark.slow
def test_every_agent_learns_a_nested_action(name):
    agent = make(name, Order()).learn(5000)
    assert pg.evaluate(reloaded(agent), Order(), 3, deterministic=True).mean > -0.6
    assert agent.distribution(0)["kind"].probs.argmax() == 2


def test_nested_actions_in_a_vector_env_and_in_callbacks():
    def look(values, _):
        return values["actions"]["size"].shape == values["clipped_actions"]["size"].shape == (3, 1)

    env = gym.vector.SyncVectorEnv([Order] * 3)
    assert make("PPO", env).learn(90, look).num_timesteps == 90


def test_an_equal_action_space_with_its_keys_in_another_order():
    agent, env = make("A2C", Order()), Order()
    env.action_space = Dict(list(Order.action_space.items())[::-1])
    assert pg.evaluate(agent, env, 50, seed=0).mean == pg.evaluate(agent, Order(), 50, seed=0).mean


@pytest.mark.parametrize("shape", [(6, 7, 8), (6, 7, 12), (4, 4, 12), (12, 4, 4)])
def test_a_board_with_many_planes_must_say_where_they_are(shape):
    with pytest.raises(ValueError, match="first or last"):
        pg.PPO("CnnPolicy", RandomTask(Box(0, 1, shape, np.uint8), Discrete(2)))
