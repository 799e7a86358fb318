import os
import threading
import tracemalloc

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from PIL import ImageColor
from stable_baselines3 import PPO as SB3PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from viewing import Counter, read_gif

import pg_agents as pg
from pg_agents.viz.canvas import BLUE, GREEN, ORANGE
from pg_agents.viz.dashboard import SIDE, draw_frame
from pg_agents.viz.playback import play
from pg_agents.viz.stage import staged


@pytest.fixture
def gif(tmp_path):
    return tmp_path / "run.gif"


def agent_for(env):
    return pg.PPO(env=env, seed=0)


def first_frame(agent, env):
    scene = next(play(agent, env, 1, False, 0, None))
    return scene, np.asarray(draw_frame(agent, scene))[:, SIDE.left :]


def where(frame, colour):
    return (frame == ImageColor.getrgb(colour)).all(axis=2)


def test_a_gif_holds_every_picture_in_order(gif):
    env = Counter(length=3)
    assert pg.record(agent_for(env), env, gif, n_episodes=2, panel=False) == gif
    frames, _ = read_gif(gif)
    assert [np.unique(frame).tolist() for frame in frames] == [[0], [7], [14], [21]] * 2
    assert not env.closed


def test_a_recurrent_policy_keeps_its_memory_within_an_episode(gif):
    class Alternating:
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            action = 0 if state is None or episode_start[0] else 1 - state
            return action, action

    env = Counter(length=3)
    pg.record(Alternating(), env, gif, n_episodes=2, panel=False)
    assert env.actions == [0, 1, 0] * 2


def test_a_missing_vec_normalize_is_pointed_out(gif):
    agent = agent_for(VecNormalize(make_vec_env("CartPole-v1"))).learn(50)
    with pytest.warns(UserWarning, match="trained behind a VecNormalize"):
        pg.record(agent, "CartPole-v1", gif, max_episode_steps=1)


def test_a_gif_matches_the_frames_that_were_drawn(gif):
    agent = agent_for("CartPole-v1")
    pg.record(agent, "CartPole-v1", gif, seed=0, deterministic=True, max_episode_steps=5)
    with staged(agent) as env:
        drawn = [np.asarray(draw_frame(agent, s), int) for s in play(agent, env, 1, True, 0, 5)]
    errors = np.abs(np.array(read_gif(gif)[0]) - drawn)
    assert errors.mean() < 0.1 and (errors > 24).mean() < 1e-4  # 255 colours a frame.


@pytest.mark.parametrize("fps", [4, 30, 50, 125, None])
def test_a_gif_plays_at_the_right_speed(gif, fps):
    env = Counter(length=59)
    pg.record(agent_for(env), env, gif, fps=fps, panel=False)
    frames, durations = read_gif(gif)
    assert sum(durations) == pytest.approx(60_000 / (fps or 50), abs=20)
    assert min(durations) >= 20  # Browsers slow anything shorter down.
    assert frames[-1][0, 0, 0] == 59 * 7 % 256


def test_keeping_fewer_steps_keeps_the_speed_and_the_ending(gif):
    env = Counter(length=7)
    pg.record(agent_for(env), env, gif, every=3, panel=False)
    frames, durations = read_gif(gif)
    assert [frame[0, 0, 0] // 7 for frame in frames] == [0, 3, 6, 7] and durations == [60] * 4


def test_a_picture_that_stands_still_keeps_its_time(gif):
    env = Counter()
    env.render = lambda: np.full((4, 4, 4), 255, np.uint8)
    pg.record(agent_for(env), env, gif, panel=False)
    frames, durations = read_gif(gif)
    assert np.min(frames) == 255 and sum(durations) == 120


def test_an_mp4_of_odd_size_has_every_frame_at_the_right_rate(tmp_path):
    env = Counter(length=9)
    path = pg.record(agent_for(env), env, tmp_path / "new" / "-a: b.MP4", fps=12.5, panel=False)
    reader = imageio_ffmpeg.read_frames(str(path))
    assert next(reader)["fps"] == 12.5
    assert [frame[0] for frame in reader] == pytest.approx(np.arange(10) * 7, abs=3)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_length(gif):
    def peak(length):
        env, noise = Counter(length), np.random.default_rng(0)
        env.render = lambda: noise.integers(0, 4, (100, 100, 3), np.uint8)
        agent = agent_for(env)
        agent.value(env.reset()[0])
        tracemalloc.start()
        pg.record(agent, env, gif, panel=False)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)
    growth = peak(300) - peak(30)
    assert growth < gif.stat().st_size * 3  # Of the 30 frames, while 270 were added.


@pytest.mark.parametrize("name", ["run.gif", "run.mp4"])
@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_file_alone(tmp_path, name, failure):
    def fail(step):
        if step == 3:
            raise failure

    env, path = Counter(on_step=fail), tmp_path / name
    path.write_text("old")
    with pytest.raises(failure):
        pg.record(agent_for(env), env, path, panel=False)
    assert path.read_text() == "old" and os.listdir(tmp_path) == [name]


def test_a_failure_of_ffmpeg_is_reported(tmp_path):
    env, path = Counter(), tmp_path / "run.mp4"
    env.render = lambda: np.zeros((2, 40_000, 3), np.uint8)  # Too wide for H.264.
    with pytest.raises(OSError, match="ffmpeg failed"):
        pg.record(agent_for(env), env, path, panel=False)
    assert not os.listdir(tmp_path)


def test_an_endless_episode_is_cut_but_a_long_time_limit_is_kept(gif):
    env = Counter(length=None)
    with pytest.warns(UserWarning, match="cut there"):
        pg.record(agent_for(env), env, gif, panel=False)
    assert env.steps == 1000
    pg.record(agent_for(env), wrappers.TimeLimit(env, 1010), gif, panel=False)
    assert env.steps == 1010
    pg.record(agent_for(env), env, gif, max_episode_steps=7, panel=False)
    assert env.steps == 7


def test_bars_are_as_long_as_the_probabilities():
    env = Counter()
    agent = agent_for(env)
    theta = np.zeros_like(agent.theta)
    theta[-1] = np.log(3)
    agent.theta = theta
    scene, frame = first_frame(agent, env)
    chosen, other = (where(frame, colour).sum(axis=1).max() for colour in BLUE)
    assert chosen / (chosen + other) == pytest.approx([0.25, 0.75][scene.action], abs=0.01)


def test_the_bell_stands_at_the_mean():
    env = Counter(actions=spaces.Box(-2, 2, (1,)))
    agent = agent_for(env)
    scene = next(play(agent, env, 1, False, 0, None))

    def centre(mean):
        scene.distribution = type(scene.distribution)(np.array([mean]), np.array([0.2]))
        frame = np.asarray(draw_frame(agent, scene))[:, SIDE.left :]
        return np.median(np.nonzero(where(frame, BLUE.pale))[1])

    assert centre(1) - centre(0) == pytest.approx(centre(0) - centre(-1), abs=3)
    assert centre(1) - centre(0) > 40


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Discrete(1),
        spaces.Discrete(3, start=-1),
        spaces.Discrete(1000, start=5),
        spaces.MultiDiscrete([[2, 3], [200, 4]], start=[[1, 1], [-5, 0]]),
        spaces.MultiBinary([3, 4]),
        spaces.Box(-np.inf, np.inf, (17,)),
        spaces.Box(0, np.inf, (2,)),
        spaces.Box(-1, 1, ()),
        spaces.Box(0, 9, (1,), np.int64),
    ],
    ids=str,
)
def test_every_kind_of_action_space_is_drawn(gif, actions):
    env = Counter(2, actions)
    pg.record(agent_for(env), env, gif, seed=0)
    frames, _ = read_gif(gif)
    panel = frames[0][: SIDE.top + 164, SIDE.left :].astype(int)
    assert len(frames) == 3 and (panel[..., 2] - panel[..., 0] > 45).sum() > 50  # Blue.


def test_the_panel_shows_what_an_agent_has():
    env = Counter()
    agents = agent_for(env), pg.REINFORCE(env=env, baseline=False), SB3PPO("MlpPolicy", env)
    frames = [first_frame(agent, env)[1] for agent in agents]
    shown = [[where(f, hue.strong).any() for hue in (BLUE, ORANGE, GREEN)] for f in frames]
    assert shown == [[True, True, True], [True, False, True], [False, False, True]]


@pytest.mark.parametrize("mode", [None, "human", "rgb_array_list"])
def test_an_env_in_another_mode_is_copied_with_its_wrappers_and_settings(gif, tmp_path, mode):
    core = gym.make("CartPole-v1", render_mode=mode, max_episode_steps=4)
    core.unwrapped.screen_width = 200
    env = Monitor(wrappers.FrameStackObservation(core, 2), str(tmp_path / "log"))
    env.reset(seed=0)
    state = core.unwrapped.state.copy()
    pg.record(agent_for(env), env, gif, panel=False)
    assert np.shape(read_gif(gif)[0]) == (5, 400, 200, 3)
    assert env.render_mode == mode and not env.get_episode_rewards()
    np.testing.assert_array_equal(core.unwrapped.state, state)
    env.step(0)
    env.close()


def test_a_copy_of_a_box2d_env_keeps_its_name_and_settings():
    env = gym.make("LunarLander-v3")
    env.unwrapped.gravity = -3.0
    with staged(agent_for(env), env) as twin:
        assert (twin.unwrapped.gravity, twin.unwrapped.spec.id) == (-3.0, "LunarLander-v3")


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make_vec("CartPole-v1", 2, max_episode_steps=3),
        lambda: gym.make_vec("CartPole-v1", 2, "sync", max_episode_steps=3),
        lambda: gym.make_vec("CartPole-v1", 1, "async", max_episode_steps=3),
        lambda: make_vec_env("CartPole-v1", 2, env_kwargs={"max_episode_steps": 3}),
    ],
)
def test_one_env_of_a_vector_is_shown(gif, make):
    env = make()
    pg.record(agent_for(env), path=gif, panel=False)
    env.close()
    assert len(read_gif(gif)[0]) == 4


def test_scaling_wrappers_apply_and_do_not_adapt():
    vec_env = VecNormalize(make_vec_env("CartPole-v1"))
    vec_env.obs_rms.mean[:] = 3
    plain = wrappers.NormalizeObservation(gym.make("CartPole-v1", render_mode="rgb_array"))
    plain.obs_rms.mean[:] = 3
    for env in vec_env, plain:
        with staged(agent_for(env), env) as shown:
            np.testing.assert_allclose(shown.reset()[0], -3, atol=0.06)
        assert env.obs_rms.count < 1
    assert plain.update_running_mean


def test_a_loaded_agent_is_shown_on_its_own_task(gif, tmp_path):
    agent_for(gym.make("CartPole-v1", max_episode_steps=2)).save(tmp_path / "agent")
    pg.record(pg.load(tmp_path / "agent"), path=gif, panel=False)
    assert len(read_gif(gif)[0]) == 3


@pytest.mark.parametrize("name", ["TwoAction", "ShortCorridor", "ContinuousBandit", "Pendulum"])
def test_our_envs_are_recorded(gif, name):
    env = gym.make(f"pg_agents/{name}-v{int(name == 'Pendulum')}")
    pg.record(agent_for(env), env, gif, seed=0, max_episode_steps=2)
    first, *_, last = (frame[SIDE.top :, : SIDE.left] for frame in read_gif(gif)[0])
    assert (first != last).any()


def test_recording_does_not_disturb_training(gif):
    def train(recording):
        env = gym.make("CartPole-v1", render_mode="rgb_array")
        agent = agent_for(env)

        def midway(locals_, globals_):
            if recording and agent.num_timesteps == 5:
                pg.record(agent, env, gif, panel=False, max_episode_steps=3)
            return True

        agent.learn(50, callback=midway)
        if recording:
            pg.record(agent, path=gif, panel=False, max_episode_steps=3)
        agent.learn(50, reset_num_timesteps=False)
        return [*agent.theta, *agent.predict(np.zeros((30, 4)))[0]]

    assert train(True) == train(False)


def unrenderable():
    env = Counter()
    env.render = lambda: None
    return env


def uncopyable():
    env = Counter(render_mode=None)
    env.lock = threading.Lock()
    return env


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "run.avi"}, r"should end in \.gif or \.mp4"),
        ({"env": "run.gif"}, "second argument is the env"),
        ({"env": "Pendulum-v1"}, "observation space"),
        ({"env": 3}, "an id or an env"),
        ({"env": unrenderable()}, "cannot be drawn"),
        ({"env": uncopyable()}, 'render_mode="rgb_array"'),
        ({"env": VecFrameStack(make_vec_env(Counter), 2)}, "out of a VecFrameStack"),
        ({"n_episodes": 0}, "n_episodes"),
        ({"n_episodes": None}, "n_episodes"),
        ({"fps": 0}, "fps"),
        ({"agent": "agent.zip"}, "should be an agent"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, TypeError), match=message):
        pg.record(**{"agent": agent_for(Counter())} | arguments)
    assert not os.listdir()
