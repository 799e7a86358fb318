"""What every registered env promises, and the rules of the toys."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pygame
import pytest
from gymnasium.utils.env_checker import check_env

import pg_agents as pg
from pg_agents.sources.compiled_envs import compiled_envs

IDS = [name for name in gym.registry if name.startswith("pg_agents/")]
TWO_ACTION, CORRIDOR, BANDIT = (
    f"pg_agents/{name}-v0" for name in ("TwoAction", "ShortCorridor", "ContinuousBandit")
)
VARIANTS = [(name, {}) for name in IDS]
VARIANTS += [(CORRIDOR, {"observe_cell": True}), (BANDIT, {"contextual": True})]


def play(env, actions):
    steps = []
    for action in actions:
        obs, reward, terminated, truncated, _ = env.step(action)
        steps.append((np.asarray(obs).tolist(), reward, terminated))
        if terminated or truncated:
            env.reset()
    return steps


def random_actions(env, count):
    env.action_space.seed(0)
    return [env.action_space.sample() for _ in range(count)]


@pytest.fixture(autouse=True)
def no_waiting_between_frames(monkeypatch):
    for name in IDS:
        monkeypatch.setitem(gym.make(name).unwrapped.metadata, "render_fps", 1000)


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|infinity)")
@pytest.mark.parametrize(("name", "arguments"), VARIANTS)
def test_gymnasium_checker(name, arguments):
    check_env(gym.make(name, **arguments).unwrapped)


@pytest.mark.parametrize("name", IDS)
def test_a_copy_goes_on_like_the_original_and_apart_from_it(name):
    env = gym.make(name, render_mode="human")
    env.reset(seed=0)
    env.step(random_actions(env, 1)[0])
    envs = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    env.close()
    for one in envs:
        one.unwrapped.render_mode = None
    first, *others = (play(one, random_actions(env, 100)) for one in envs)
    assert others == [first, first]


def weights_after_training(env):
    agent = pg.REINFORCE.textbook(learning_rate=1e-8, gamma=0.9, seed=0).learn(env, 1500)
    assert agent.theta.any()
    return agent.theta.tolist(), agent.history.returns.tolist()


@pytest.mark.parametrize(("name", "arguments"), VARIANTS)
def test_the_compiled_loop_and_the_python_loop_agree(name, arguments):
    plain, wrapped = gym.make(name, **arguments), gym.Wrapper(gym.make(name, **arguments))
    assert compiled_envs(plain) and not compiled_envs(wrapped)
    assert weights_after_training(plain) == weights_after_training(wrapped)


def test_both_loops_agree_on_a_vector_of_changed_envs():
    def make(gravity, **arguments):
        envs = gym.make_vec("pg_agents/CartPole-v1", 3, **arguments)
        envs.envs[1].unwrapped.gravity = gravity
        return envs

    assert compiled_envs(make(30.0))
    changed = weights_after_training(make(30.0))
    assert changed == weights_after_training(make(30.0, wrappers=[gym.Wrapper]))
    assert changed != weights_after_training(make(9.8))


def test_two_action_follows_its_description():
    env = gym.make(TWO_ACTION).unwrapped
    starts = [env.reset(seed=0 if k == 0 else None)[0][0] for k in range(5000)]
    cells, counts = np.unique(starts, return_counts=True)
    assert cells.tolist() == [-1, -0.5, 0, 0.5, 1]
    assert np.abs(counts - 1000).max() < 120
    exits = {(0, 0): ([-1, 1], 0.7, True), (4, 1): ([1, 1], 0.9, True)}
    slips = {(0, 0): ([-0.5, 1], -0.1, False), (4, 1): ([0.5, 1], -0.1, False)}
    for (cell, action), intended in exits.items():
        seen = []
        for _ in range(3000):
            env.s = cell
            obs, reward, terminated, _, _ = env.step(action)
            seen.append((obs.tolist(), round(reward, 9), terminated))
        assert seen.count(intended) + seen.count(slips[cell, action]) == 3000
        assert abs(seen.count(intended) - 2700) < 70


@pytest.mark.parametrize("observe_cell", [False, True])
def test_the_corridor_swaps_the_moves_in_its_second_cell(observe_cell):
    env = gym.make(CORRIDOR, observe_cell=observe_cell)
    env.reset()
    cells = [0, 1, 0, 1, 2, 1, 2, 3]
    expected = [(cell if observe_cell else [1], -1, cell == 3) for cell in cells]
    assert play(env, [0, 1, 1, 1, 0, 0, 0, 1]) == expected


def test_time_limits():
    limits = [gym.spec(name).max_episode_steps for name in (TWO_ACTION, CORRIDOR, BANDIT)]
    assert limits == [100, 1000, None]


def test_the_bandit_pays_a_noisy_parabola():
    env = gym.make(BANDIT)
    env.reset(seed=0)
    observations, rewards, endings = zip(*play(env, [[0.5]] * 4000), strict=True)
    assert all(endings) and all(obs == [1] for obs in observations)
    assert np.mean(rewards) == pytest.approx(-2.25, abs=0.007)
    assert np.std(rewards) == pytest.approx(0.1, abs=0.005)
    env.unwrapped.target, env.unwrapped.noise = -1, 0
    assert [reward for _, reward, _ in play(env, [[1.0], [99.0]])] == [-4, -36]


def test_the_context_shifts_the_bandits_best_action():
    env, contexts = gym.make(BANDIT, target=1.0, noise=0.0, contextual=True), []
    for seed in range(200):
        obs, _ = env.reset(seed=seed)
        assert play(env, [[1.0 + float(obs[0])]]) == [([obs[0], 1], 0, True)]
        contexts.append(obs[0])
    assert min(contexts) < -0.9 and max(contexts) > 0.9


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (BANDIT, {"noise": -1}, "noise"),
        (BANDIT, {"target": np.nan}, "target"),
        (BANDIT, {"contextual": "no"}, "contextual"),
        (CORRIDOR, {"observe_cell": "False"}, "observe_cell"),
        (TWO_ACTION, {"render_mode": "ansi"}, "render_mode"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_bad_arguments_are_refused(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        gym.make(name, **arguments)


@pytest.mark.parametrize(
    ("name", "action"),
    [(TWO_ACTION, 2), (TWO_ACTION, -1), (TWO_ACTION, 0.5), (BANDIT, [np.nan]), (BANDIT, [1, 2])],
)
def test_bad_actions_are_refused(name, action):
    env = gym.make(name).unwrapped
    env.reset()
    with pytest.raises(ValueError, match="action"):
        env.step(action)


def test_the_start_of_a_finite_env_can_be_moved():
    env = gym.make(TWO_ACTION).unwrapped
    env.initial_state_distrib = [0, 0, 0, 1, 0]
    assert {env.reset()[0][0] for _ in range(20)} == {0.5}
    with pytest.raises(ValueError, match="5 probabilities"):
        env.initial_state_distrib = [1, 1, 0, 0, 0]
    with pytest.raises(ValueError, match="from 0 to 4"):
        env.s = 5


@pytest.mark.parametrize("name", [TWO_ACTION, CORRIDOR])
def test_the_picture_shows_the_agent_in_its_cell(name):
    from pg_agents.envs.drawing import AGENT

    env, places = gym.make(name, render_mode="rgb_array").unwrapped, []
    for cell in env.P:
        env.s = cell
        places.append(np.nonzero((env.render() == pygame.Color(AGENT)[:3]).all(axis=2))[1].mean())
    assert (np.diff(places) > 50).all()


def test_the_bandits_picture_shows_the_action():
    from pg_agents.envs.drawing import AGENT

    env, places = gym.make(BANDIT, render_mode="rgb_array"), []
    for action in -4.0, 0.0, 4.0:
        env.reset()
        env.step([action])
        places.append(np.nonzero((env.render() == pygame.Color(AGENT)[:3]).all(axis=2))[1].mean())
    assert (np.diff(places) > 150).all()


@pytest.mark.parametrize("name", [TWO_ACTION, "pg_agents/CartPole-v1"])
def test_closing_an_env_breaks_no_other(name):
    ours, other, theirs = (
        gym.make(one, render_mode="human") for one in (name, CORRIDOR, "CartPole-v1")
    )
    for env in ours, other, theirs:
        env.reset(seed=0)
    ours.close()
    assert pygame.display.get_surface() is theirs.unwrapped.screen
    assert play(theirs, [0]) and play(other, [0])

    theirs.close()  # This one does shut pygame down.
    play(other, [1])
    shown = pygame.surfarray.array3d(other.unwrapped._window.window.get_surface())
    assert np.array_equal(shown.swapaxes(0, 1), other.unwrapped.draw())
    other.close()
