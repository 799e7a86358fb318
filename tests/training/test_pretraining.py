"""`pretrain`: what it clones, what it refuses, and how an agent goes on from there."""

import tracemalloc
from dataclasses import replace

import gymnasium as gym
import minari
import numpy as np
import pytest
from exported import Noise
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from minari.data_collector import EpisodeBuffer
from toys import NESTED, Guess, Walk, nested, reloaded, state_of

import pg_agents as pg

pytestmark = pytest.mark.slow


class Rule:
    def __init__(self, function):
        self.predict = lambda obs: function(obs)


BALANCE = Rule(lambda obs: int(obs[2] + 0.5 * obs[3] > 0))
RIGHT = Rule(lambda obs: np.float32([1]))


class Mine(pg.CustomAgent):
    def update(self, episodes):
        pass


@pytest.fixture(scope="module")
def balanced():
    return pg.collect(BALANCE, "CartPole-v1", 4, seed=0)


@pytest.mark.parametrize("kind", [*(getattr(pg, name) for name in pg.AGENTS), Mine])
def test_every_agent_imitates(kind, balanced):
    agent = kind(env="CartPole-v1", seed=0).pretrain(balanced[:3])
    unseen = balanced[3]
    assert (
        agent.predict(unseen.observations, deterministic=True)[0] == unseen.actions
    ).mean() > 0.9
    assert agent.distribution(unseen.observations).probs.min(axis=1).mean() > 0.01
    assert agent.num_timesteps == 0


@pytest.mark.parametrize("seed", range(3))
def test_learning_keeps_a_good_clone_after_saving(seed, balanced):
    """If it counted as a new agent, A2C would lose about a quarter."""
    agent = pg.A2C(env="CartPole-v1", seed=seed).pretrain(balanced)
    start = pg.evaluate(agent, "CartPole-v1", 10, True, 0).mean
    loaded = reloaded(agent).learn("CartPole-v1", 8000)
    assert pg.evaluate(loaded, "CartPole-v1", 10, True, 0).mean > 0.9 * start > 400
    assert state_of(loaded) == state_of(agent.learn("CartPole-v1", 8000))


@pytest.mark.parametrize("distribution", [None, "squashed", "beta"])
def test_actions_on_the_bounds_leave_room_to_explore(distribution):
    obs = np.random.default_rng(0).normal(size=(500, 2))
    options = {"distribution": distribution, "state_dependent_std": distribution == "squashed"}
    agent = pg.PPO(env=Walk(continuous=True), seed=0, policy_kwargs=options)
    agent.pretrain(observations=obs, actions=np.sign(obs[:, :1]))
    clear = np.array([[-1.0, 0.0], [1.0, 0.0]])
    np.testing.assert_allclose(agent.predict(clear, deterministic=True)[0], clear[:, :1], atol=0.15)
    assert (agent.distribution(clear).std > 0.01).all()


def test_a_noisy_teachers_chances_are_kept():
    rng = np.random.default_rng(0)
    agent = pg.PPO(env=Walk(), seed=0).pretrain(rng.normal(size=(3000, 2)), rng.random(3000) < 0.8)
    chances = agent.distribution(rng.normal(size=(100, 2))).probs[:, 1]
    assert np.abs(chances - 0.8).mean() < 0.05


def test_nested_spaces_by_part_and_by_row():
    space = Dict(move=Box(0, 10, (1,)), pick=Tuple([MultiDiscrete([2, 3]), MultiBinary(2)]))
    answers = [{"move": [2.0 + 6 * k], "pick": ([k, 2 * k], [k, 1 - k])} for k in (0, 1)]
    env = Guess(NESTED, (nested(4), nested(6)), space)
    agent = pg.PPO(env=env, seed=0).pretrain([*env.clues] * 5, answers * 5)
    for clue, answer in zip(env.clues, answers, strict=True):
        action = agent.predict(clue, deterministic=True)[0]
        np.testing.assert_allclose(action["move"], answer["move"], atol=0.5)
        np.testing.assert_array_equal(action["pick"], answer["pick"])
    env.step = lambda action: (env.clues[0], 0.0, True, False, {})
    episodes = pg.collect(agent, env, 20, seed=0, deterministic=True)
    student = pg.PPO(env=env, seed=1).pretrain(episodes)
    assert student.predict(env.clues[1], deterministic=True)[0]["pick"][0].tolist() == [1, 2]


def test_images_stay_bytes():
    images = np.zeros((1500, 1, 36, 36), np.uint8)
    images[::2, :, :18] = 3  # Far from the declared range.
    options = {"conv": [(2, 6, 6)], "features_dim": 8}
    env = Guess(Box(0, 255, images.shape[1:], np.uint8))
    agent = pg.PPO("CnnPolicy", env, seed=0, policy_kwargs=options).pretrain(images[:2], [1, 0])
    tracemalloc.start()
    agent.pretrain(images, 1 - np.arange(1500) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * images.nbytes
    assert agent.predict(images[:2], deterministic=True)[0].tolist() == [1, 0]


def test_an_lstm_learns_through_time():
    episodes = []
    for cue in [0, 1] * 20:
        obs = np.zeros((11, 2))
        obs[0, 0], obs[-1, 1] = 2 * cue - 1, 1
        episodes.append({"observations": obs, "actions": [0] * 10 + [cue]})
    agent = pg.RecurrentPPO(env=Walk(), seed=0).pretrain(episodes)
    for episode in episodes[:2]:
        state = None
        for obs in episode["observations"]:
            action, state = agent.predict(obs, state, deterministic=True)
        assert action == episode["actions"][-1]


def test_masks():
    agent = pg.MaskablePPO(env=Guess(action_space=Discrete(3)), seed=0)
    masks, actions = np.array([[1, 1, 1]] + [[0, 1, 1]] * 9), [0] + [2] * 9
    agent.pretrain([0] * 10, actions, action_masks=masks)
    assert [agent.predict(0, deterministic=True, action_masks=m)[0] for m in masks[:2]] == [0, 2]
    with pytest.raises(ValueError, match=r"row 1 .* mask forbids"):
        agent.pretrain([0] * 10, [0] * 10, action_masks=masks)


@pytest.mark.parametrize("terminated", [True, False])
def test_the_critic_bootstraps_only_a_truncation(terminated):
    states = np.arange(5)
    episode = pg.Episode(
        states[:4], np.zeros(4), states[:4] * 100.0, states[1:] % 4, None, None, terminated, False
    )
    agent = pg.PPO(env=Guess(Discrete(4)), gamma=0.5, seed=0).pretrain([episode] * 30)
    moves = np.eye(4, k=1) + np.eye(4, k=-3) * (not terminated)
    exact = np.linalg.solve(np.eye(4) - 0.5 * moves, episode.rewards)
    np.testing.assert_allclose(agent.value(states[:4]), exact, atol=3)


def test_a_critic_of_actions_tells_them_apart():
    agent = pg.AllActionsActorCritic(env=Guess(), seed=0)
    agent.pretrain(pg.collect(agent, Guess(), 200, seed=0))
    agent.pretrain([0, 1] * 5, [0, 0] * 5)  # The value is then about q(s, 0).
    np.testing.assert_allclose(agent.value(np.array([0, 1])), [1, 0], atol=0.15)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("observations", [0, np.nan], "not finite"),
        ("observations", [0, 0, 0], "shape"),
        ("actions", [np.nan], "outside"),
        ("actions", [1.01], "outside"),
        ("actions", [0, 0], "shape"),
        ("rewards", np.inf, "reward should be finite"),
    ],
)
def test_refusals_name_the_row_and_change_nothing(field, value, cause):
    env = Walk(continuous=True, edge=np.inf, limit=100)
    episodes, agent = pg.collect(RIGHT, env, 2, seed=0), pg.PPO(env=env, seed=0)
    before, column = state_of(agent), getattr(episodes[1], field).tolist()
    column[70] = value
    with pytest.raises(ValueError, match=f"row 70 of episode 1: .*{cause}"):
        agent.pretrain([episodes[0], replace(episodes[1], **{field: column})])
    assert state_of(agent) == before


def test_other_refusals():
    agent = pg.PPO(env=Walk(), seed=0)
    with pytest.raises(ValueError, match=r"\[3, 2\]"):
        agent.pretrain(np.zeros((3, 2)), [0, 1])
    with pytest.raises(ValueError, match=r"row 1 .* outside"):
        agent.pretrain(np.zeros((3, 2)), [0, 2, 1])
    for nothing in [], np.zeros((3, 2)):
        with pytest.raises(ValueError, match="should have observations and actions"):
            agent.pretrain(nothing)
    with pytest.raises(pg.DivergenceError):
        pg.PPO.like_sb3("LinearPolicy", Walk(True)).pretrain(np.full((3, 2), 1e30), [0, 0, 0])
    with pytest.raises(RuntimeError, match="during learn"):
        agent.learn(5, callback=lambda *_: agent.pretrain(np.zeros((1, 2)), [0]))


def test_a_minari_dataset_teaches_what_its_episodes_do(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gym.make("CartPole-v1", max_episode_steps=40)
    episodes = pg.collect(Rule(lambda obs: int(obs[2] > 0)), env, 6, seed=0)
    assert {one.terminated for one in episodes} == {True, False}
    buffers = [
        EpisodeBuffer(
            observations=np.vstack([one.observations, one.next_observations[-1:]]),
            actions=one.actions,
            rewards=one.rewards,
            terminations=[False] * (len(one) - 1) + [one.terminated],
            truncations=[False] * (len(one) - 1) + [one.truncated],
        )
        for one in episodes
    ]
    with pytest.warns(UserWarning):  # Of the author's name and the like.
        minari.create_dataset_from_buffers("pole/rule-v0", buffers, env)
    agent = pg.PPO(env=env, seed=0).pretrain(minari.load_dataset("pole/rule-v0"))
    assert state_of(agent) == state_of(pg.PPO(env=env, seed=0).pretrain(episodes))


def test_a_minari_dataset_with_parts_and_masks(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = Guess(Dict(a=Discrete(2), b=Box(0, 1, (2,))), action_space=Discrete(3))
    obs = {"a": np.array([0, 1, 0]), "b": np.zeros((3, 2), np.float32)}
    masks = {"action_mask": np.int8([[1, 1, 0], [0, 1, 1], [0, 0, 0]])}
    ends = {"terminations": [False, True], "truncations": [False, False], "infos": masks}
    buffers = [
        EpisodeBuffer(observations=obs, actions=actions, rewards=[0, 1], **ends)
        for actions in ([1, 2], [1, 0])
    ]
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    with pytest.warns(UserWarning):
        dataset = minari.create_dataset_from_buffers("guess/rule-v0", buffers, **spaces)
    agent = pg.MaskablePPO(env=env, seed=0).pretrain([dataset[0]])
    assert agent.predict(obs, deterministic=True, action_masks=[1, 1, 1])[0][1] == 2
    with pytest.raises(ValueError, match=r"row 1 of episode 1: .* mask forbids"):
        agent.pretrain(dataset)


def test_sac_keeps_the_episodes_in_its_buffer():
    env = gym.wrappers.RescaleAction(Walk(continuous=True), np.float32(0), np.float32(4))
    (episode,) = pg.collect(Rule(lambda obs: np.float32([3])), env, 1, seed=0)
    stored, n = pg.SAC(env=env, seed=0).pretrain([episode]).replay_buffer.arrays(), len(episode)
    assert (stored["numbers"][:n] == episode.observations).all()
    assert (stored["actions"][:n] == 0.5).all() and (stored["rewards"][:n] == episode.rewards).all()
    assert stored["following"][n - 1] == n - episode.terminated


def test_a_dirichlet_policy_imitates_shares_that_reach_zero():
    env = Noise(Box(0, 1, (3,)), Box(0, 1, (3,)))
    obs = np.float32(np.random.default_rng(0).random((2000, 3)))
    shares = (obs > obs.min(axis=1, keepdims=True)) * obs
    shares /= shares.sum(axis=1, keepdims=True)
    agent = pg.PPO(env=env, policy_kwargs={"distribution": "dirichlet"}, seed=0).pretrain(
        obs, shares
    )
    assert np.abs(agent.predict(obs, deterministic=True)[0] - shares).mean() < 0.04


def test_no_step_is_made_up():
    env, episode = (
        Walk(),
        {"observations": np.eye(3, 2), "actions": [0, 1, 0], "rewards": [1, 2, 3]},
    )
    assert pg.SAC(env=env).pretrain([episode]).replay_buffer.size() == 2
    with pytest.raises(ValueError, match="row 1 of episode 0 ends it"):
        pg.SAC(env=env).pretrain([episode | {"terminated": [0, 1, 0]}])
    agent = pg.PPO(
        env=Noise(Box(0, 1, (2,)), Box(0, 1, (2,))), policy_kwargs={"distribution": "dirichlet"}
    )
    with pytest.raises(ValueError, match=r"row 2 .* sum to 1, not 0"):
        agent.pretrain(np.eye(3, 2), [[0, 1], [0.5, 0.5], [0.1, 0.2]])
