import itertools
import subprocess
import sys
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pygame
import pytest
from stable_baselines3.common.callbacks import CallbackList, ConvertCallback
from viewing import Counter

import pg_agents as pg
from pg_agents.viz import live, viewer
from pg_agents.viz.canvas import Box, Canvas
from pg_agents.viz.playback import play
from pg_agents.viz.policy_card import _draw_part
from pg_agents.viz.window import NoScreen, Window


class Clock:
    """Stands in for `time`, so that no test waits or depends on the machine's speed."""

    def __init__(self):
        self.now, self.on_sleep = 0.0, lambda: None

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.on_sleep()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    pygame.display.init()
    pygame.event.clear()
    clock = Clock()
    monkeypatch.setattr(viewer, "time", clock)
    monkeypatch.setattr(live, "time", clock)
    return clock


def press(*keys):
    for key in keys:
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))


def test_watch_plays_the_episodes_that_evaluate_plays():
    agent = pg.PPO(env="CartPole-v1", seed=0)
    expected = pg.evaluate(agent, "CartPole-v1", 3, seed=4).returns.tolist()
    assert pg.watch(agent, "CartPole-v1", 3, seed=4, fps=1000) == expected


def test_the_keys_pause_step_and_change_the_speed(clock):
    env, window = Counter(length=None), Window("keys")
    agent = pg.PPO(env=env, seed=0)
    player = viewer.ScenePlayer(agent, play(agent, env, 1, False, 0, None), window, fps=16)

    def steps_in_a_second(*keys):
        before = env.steps
        press(*keys)
        for _ in range(8):
            clock.sleep(1 / 8)
            player.tick()
        return env.steps - before

    assert steps_in_a_second() == 16
    assert steps_in_a_second(pygame.K_UP, pygame.K_UP) == 64
    assert steps_in_a_second(pygame.K_SPACE) == 0
    assert steps_in_a_second(pygame.K_RIGHT, pygame.K_RIGHT) == 2
    assert steps_in_a_second(pygame.K_SPACE, *[pygame.K_DOWN] * 3) == 8
    assert steps_in_a_second(pygame.K_q) == 0 and window.closed
    window.close()


@pytest.mark.parametrize(
    "event",
    [pygame.event.Event(pygame.QUIT), pygame.event.Event(pygame.KEYDOWN, key=pygame.K_ESCAPE)],
)
def test_closing_ends_the_watch(event):
    env = Counter(length=None, on_step=lambda step: step == 3 and pygame.event.post(event))
    assert pg.watch(pg.PPO(env=env), env, 100) == []
    assert env.steps == 3


def test_a_window_that_nobody_can_close_ends_by_itself():
    env = Counter(length=None)
    with pytest.warns(UserWarning, match="cut there"):
        assert pg.watch(pg.PPO(env=env), env, fps=1e5) == [1000]


def test_without_a_screen_the_advice_is_to_record(monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER")  # pygame has started already, on its dummy driver.
    with pytest.raises(NoScreen, match=r"pg\.record"):
        pg.watch(pg.PPO(env=Counter()))


def test_other_users_of_pygame_carry_on(tmp_path):
    pygame.font.init()
    screen, font = pygame.display.set_mode((50, 40)), pygame.font.Font(None, 12)
    pygame.event.post(pygame.event.Event(pygame.USEREVENT))
    agent = pg.PPO(env="CartPole-v1")
    pg.watch(agent, "CartPole-v1", 1, fps=1000)
    pg.record(agent, "CartPole-v1", tmp_path / "run.gif", max_episode_steps=1, panel=False)
    assert pygame.display.get_surface() is screen and screen.get_size() == (50, 40)
    assert font.render("still here", True, "white").get_width() > 0
    assert pygame.event.get(pygame.USEREVENT)


def test_the_window_outlives_a_shutdown_of_pygame():
    env = Counter(on_step=lambda step: step == 2 and (pygame.display.quit(), pygame.quit()))
    assert pg.watch(pg.PPO(env=env), env, 1) == [5]


def ticking(clock, seconds, then=lambda step: None):
    """A callback that makes each training step take some time."""
    steps = itertools.count(1)

    def callback(locals_, globals_):
        clock.now += seconds
        then(next(steps))
        return True

    callback.reads_locals = False
    return callback


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("CartPole-v1"),
        lambda: gym.make("CartPole-v1", render_mode="rgb_array"),
        lambda: gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")),
        lambda: gym.make_vec("CartPole-v1", 2, "sync"),
    ],
)
@pytest.mark.parametrize("in_sb3_list", [False, True])
def test_the_live_view_leaves_the_run_as_it_was(clock, make, in_sb3_list):
    env = make()
    view, timer = pg.LiveView(env if in_sb3_list else None), ticking(clock, 0.001)
    callback = CallbackList([view, ConvertCallback(timer)]) if in_sb3_list else [view, timer]
    watched = pg.PPO(env=env, seed=0).learn(300, callback=callback)
    plain = pg.PPO(env=make(), seed=0).learn(300)
    assert view._player.scene.step > 0 and view._player.window.closed
    np.testing.assert_array_equal(watched.theta, plain.theta)
    observations = np.zeros((30, 4))
    np.testing.assert_array_equal(watched.predict(observations)[0], plain.predict(observations)[0])


def test_the_live_view_draws_by_the_clock_and_never_waits(clock):
    shown = Counter(length=None)
    pg.PPO(env=Counter()).learn(5000, callback=[pg.LiveView(shown), ticking(clock, 1e-4)])
    assert clock.now == pytest.approx(0.5)
    assert shown.steps == pytest.approx(25, abs=2) and shown.pictures == pytest.approx(16, abs=2)


def test_slow_frames_are_drawn_less_often(clock):
    shown = Counter(length=None)
    shown.render = lambda: clock.sleep(0.1) or Counter.render(shown)
    pg.PPO(env=Counter()).learn(4000, callback=[pg.LiveView(shown), ticking(clock, 1e-3)])
    assert 4.5 < clock.now < 5.4


def test_training_can_be_slowed_down_to_be_followed(clock):
    pg.PPO(env=Counter()).learn(500, callback=pg.LiveView(max_steps_per_second=1000))
    assert clock.now == pytest.approx(0.5, abs=0.02)


def test_pausing_holds_training_and_closing_lets_it_go_on(clock):
    shown, agent, waits = Counter(length=None), pg.PPO(env=Counter()), []

    def wait():
        waits.append(agent.num_timesteps)
        if len(waits) == 20:
            press(pygame.K_q)

    clock.on_sleep = wait
    timer = ticking(clock, 0.01, lambda step: step == 10 and press(pygame.K_SPACE))
    agent.learn(200, callback=[pg.LiveView(shown), timer])
    assert len(waits) == 20 and len(set(waits)) == 1
    assert agent.num_timesteps == 200 and shown.steps < 10


def test_the_live_view_imports_neither_sb3_nor_torch():
    code = """
import sys, pg_agents as pg
pg.PPO(env="CartPole-v1").learn(100, callback=pg.LiveView())
assert not {"torch", "stable_baselines3"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


@pytest.mark.parametrize("mean", [0.3, 3.0, -500.0])
def test_the_bell_is_drawn_wherever_the_mean_is(mean):
    canvas, policy = Canvas((300, 160)), SimpleNamespace(mean=[mean], std=[0.2])
    space, action = gym.spaces.Box(-1, 1, (1,)), np.clip([mean], -1, 1)
    _draw_part(canvas, Box(0, 0, 300, 160), "policy", None, space, policy, action)
    red, _, blue = np.asarray(canvas.image, int).transpose(2, 0, 1)
    assert (blue - red > 100).any(axis=1).sum() > 80  # Rows that its outline reaches.
