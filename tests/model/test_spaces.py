"""Every supported space is learnt on, and every other input is refused by name."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import concatenate, create_empty_array
from toys import ANY_ACTIONS, NESTED, Guess, Walk, every_agent, make, nested, reloaded, state_of

from pg_agents.storage.spaces import discrete, rebuild_space


def pair(shape, dtype, first, second):
    return np.full(shape, first, dtype), np.full(shape, second, dtype)


OBSERVATIONS = {
    "far from zero": (Box(1000, 1001, (3,), np.float64), pair(3, np.float64, 1000, 1001)),
    "scalar": (Box(-1, 1, ()), pair((), np.float32, -1, 1)),
    "image": (Box(0, 255, (4, 4, 3), np.uint8), pair((4, 4, 3), np.uint8, 10, 200)),
    "bool": (Box(0, 1, (2,), np.bool_), pair(2, np.bool_, False, True)),
    "half": (Box(-1, 1, (2, 2), np.float16), pair((2, 2), np.float16, -1, 1)),
    "start": (discrete(3, -5, np.int32), (np.int32(-5), np.int32(-3))),
    "large": (Discrete(20_000), (7, 19_999)),
    "multi": (MultiDiscrete([[2, 3]], start=[[1, -1]]), (np.array([[1, -1]]), np.array([[1, 1]]))),
    "bits": (MultiBinary([2, 2]), pair((2, 2), np.int8, 0, 1)),
    "tuple": (Tuple([Discrete(2), Discrete(5)]), ((1, 0), (1, 4))),
    "empty part": (Tuple([Box(0, 1, (0,)), Discrete(2)]), ((np.zeros(0), 0), (np.zeros(0), 1))),
    "nested": (NESTED, (nested(4), nested(6))),
}
ACTIONS = {
    "start": (Discrete(3, start=-1), (-1, 1)),
    "int32": (discrete(3, 5, np.int32), (7, 6)),
    "multi": (MultiDiscrete([[2, 3]], np.int16, start=[[1, -1]]), ([[1, 1]], [[2, -1]])),
    "bits": (MultiBinary([1, 2]), ([[0, 1]], [[1, 1]])),
    "10 to 20": (Box(10, 20, (1,)), ([17], [17])),
    "matrix": (Box(-1, 1, (2, 1), np.float64), ([[0.5], [-0.5]], [[-0.5], [0.5]])),
    "scalar": (Box(-1, 1, ()), (0.5, -0.5)),
    "unbounded": (Box(-np.inf, np.inf, (1,)), ([1], [-1])),
    "one bound": (Box(3, np.inf, (1,)), ([3.5], [5])),
    "whole": (Box(0, 4, (1,), np.int32), ([1], [3])),
}


def test_a_saved_discrete_space_keeps_its_dtype_if_gymnasium_can():
    try:
        expected = Discrete(3, start=5, dtype=np.int32)
    except TypeError:
        expected = Discrete(3, start=5)
    space = rebuild_space({"type": "Discrete", "n": 3, "start": 5, "dtype": "int32"}, {})
    assert space == expected and space.dtype == expected.dtype


def batch_of(space, items):
    return concatenate(space, items, create_empty_array(space, len(items)))


@pytest.mark.slow
@every_agent
@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_learns_from_each_kind_of_observation(name, kind):
    space, clues = OBSERVATIONS[kind]
    agent = make(name).learn(Guess(space, clues), 1500)
    for one in agent, reloaded(agent):
        assert one.observation_space == space
        probs = one.distribution(batch_of(space, clues)).probs
        assert probs.diagonal().min() > 0.6
        assert one.distribution(clues[1]).probs == pytest.approx(probs[1], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in ANY_ACTIONS for kind in ACTIONS]
    + [("SAC", kind) for kind in ACTIONS if kind not in ("multi", "bits", "unbounded", "one bound")]
    + [("AllActionsActorCritic", "start"), ("AllActionsActorCritic", "int32")],
)
@pytest.mark.slow
def test_learns_each_kind_of_action_and_sends_only_legal_ones(name, kind):
    space, answers = ACTIONS[kind]
    agent = reloaded(make(name).learn(Guess(action_space=space, answers=answers), 3000))
    assert agent.action_space == space
    batch, _ = agent.predict(np.array([0, 1]), deterministic=True)
    assert batch.shape == (2, *space.shape) and batch.dtype == space.dtype
    tolerance = 0.8 if kind == "10 to 20" else 0.4
    np.testing.assert_allclose(batch, answers, atol=tolerance)
    assert all(space.contains(agent.predict(0)[0]) for _ in range(20))


@every_agent
def test_a_discrete_action_goes_straight_into_a_toy_text_env(name):
    env = gym.make("FrozenLake-v1")
    obs, _ = env.reset(seed=0)
    agent = make(name, env)
    for spelling in obs, np.int32(obs), np.array(obs):
        action, state = agent.predict(spelling)
        assert isinstance(action, np.integer) and state is None
        env.step(action)
    assert agent.predict(np.array([obs]))[0].shape == (1,)


@every_agent
@pytest.mark.slow
def test_learns_blackjack(name):
    agent = make(name, learning_rate=1e-3).learn("Blackjack-v1", 5000)
    assert agent.distribution((20, 10, 0)).probs[0] > 0.75  # Stick on 20.


@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_a_callback_gets_each_kind_of_observation_in_its_own_form(kind):
    space, (clue, _) = OBSERVATIONS[kind]
    seen = {}
    make("A2C").learn(Guess(space, (clue, clue)), 1, lambda values, _: seen.update(values) is None)
    np.testing.assert_equal(seen["new_obs"], batch_of(space, [clue]))
    np.testing.assert_equal(seen["infos"][0]["terminal_observation"], clue)


def test_a_dict_in_another_order_is_the_same_space():
    def env(keys):
        space = Dict([(key, Discrete(2)) for key in keys])
        return Guess(space, ({"a": 0, "b": 1}, {"a": 1, "b": 1}))

    first = reloaded(make("A2C", env("ba")))
    assert list(first.observation_space) == ["b", "a"]
    assert state_of(first.learn(env("ab"), 200)) == state_of(make("A2C").learn(env("ba"), 200))


def test_a_large_discrete_observation_moves_only_the_weights_of_the_states_seen():
    agent = make("ActorCritic", Guess(Discrete(20_000), (7, 19_999)))
    before = agent.get_parameters()["policy"]["mlp_extractor.policy_net.0.weight"]
    after = agent.learn(50).get_parameters()["policy"]["mlp_extractor.policy_net.0.weight"]
    assert np.flatnonzero((before != after).any(axis=0)).tolist() == [7, 19_999]


def test_a_batch_may_be_empty_a_list_or_larger_than_the_buffers():
    agent = make("A2C", Walk(continuous=True)).learn(100)
    batch = np.asfortranarray(np.random.default_rng(0).normal(size=(9000, 2)))
    assert agent.predict(batch[:0])[0].shape == (0, 1)
    actions, values = agent.predict(batch, deterministic=True)[0], agent.value(batch)
    for row in 0, 4321, 8999:
        one = batch[row].tolist()
        assert agent.predict(one, deterministic=True)[0] == pytest.approx(actions[row], abs=1e-5)
        assert agent.value(one) == pytest.approx(values[row], abs=1e-4)


@pytest.mark.parametrize(
    "space", [spaces.Text(5), spaces.Sequence(Discrete(2)), Dict(a=spaces.OneOf([Discrete(2)]))]
)
def test_other_observation_spaces_are_refused_with_what_to_do(space):
    with pytest.raises(ValueError, match=r"observation space .*TransformObservation"):
        make("PPO", Guess(space))


@pytest.mark.parametrize("space", [spaces.Text(5), Dict(a=spaces.Sequence(Discrete(2)))])
def test_other_action_spaces_are_refused_with_what_to_do(space):
    with pytest.raises(ValueError, match=r"action space .*TransformAction"):
        make("PPO", Guess(action_space=space))


@pytest.mark.parametrize("space", [Discrete(10**12), MultiBinary(10**12)])
def test_huge_spaces_are_refused_before_anything_is_allocated(space):
    for env in Guess(space), Guess(action_space=space):
        with pytest.raises(ValueError, match="10,000,000"):
            make("PPO", env)


def test_all_actions_needs_one_discrete_choice():
    with pytest.raises(ValueError, match=r"needs a Discrete .* Use ActorCritic"):
        make("AllActionsActorCritic", Walk(continuous=True))


VECTOR, CELL = Box(-1, 1, (2,)), Discrete(3, start=1)


@pytest.mark.parametrize(
    ("space", "bad", "cause"),
    [
        (VECTOR, np.zeros(3), r"shape \(3,\), but should have shape \(2,\)"),
        (VECTOR, np.zeros((2, 3)), "shape"),
        (VECTOR, 0.5, "shape"),
        (VECTOR, None, "should be in Box"),
        (VECTOR, ["a", "b"], "should be in Box"),
        (VECTOR, np.array([1j, 0]), "should be in Box"),
        (VECTOR, (np.zeros(2), {}), "pass only obs"),
        (VECTOR, np.array([0, np.nan]), "not finite"),
        (VECTOR, np.array([0, 1e300]), "too large"),
        (CELL, 0, "outside the observation space"),
        (CELL, 4, "outside the observation space"),
        (CELL, 1.5, "outside the observation space"),
        (CELL, 10**400, "should be in Discrete"),
        (CELL, np.ones((2, 1), int), "shape"),
        (CELL, (1, {"prob": 1}), "pass only obs"),
        (MultiDiscrete([2, 2]), np.array([0, 2]), "outside the observation space"),
        (Tuple([CELL, CELL]), (1, 1, 1), "2 parts"),
        (Tuple([CELL, CELL]), ((1, 1), {}), "pass only obs"),
        (NESTED, {"z": nested(4)["z"]}, r"observation\['a'\]\['b'\]"),
        (NESTED, nested(4) | {"z": (4, np.zeros(2), 0)}, "2 parts"),
        (NESTED, (nested(4), {}), "pass only obs"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_observation_is_refused_at_every_way_in(space, bad, cause):
    agent = make("A2C", Guess(space, (bad, bad)))
    before = state_of(agent)
    for call in agent.predict, agent.distribution, agent.value, agent.act:
        with pytest.raises(ValueError, match=cause):
            call(bad)
    with pytest.raises(ValueError, match=cause):
        agent.learn(10)
    assert state_of(reloaded(agent)) == before
