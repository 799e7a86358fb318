"""Living beside plain pygame, and beside pygame's other users."""

import gymnasium as gym
import pygame
import pytest
from viewing import Counter

import pg_agents as pg
from pg_agents.viz.stage import make_drawable, staged


class Idle:
    def predict(self, obs, state=None, episode_start=None, deterministic=False):
        return 0, None


def test_plain_pygame_records_and_says_how_to_get_a_window(monkeypatch, tmp_path):
    monkeypatch.delattr(pygame, "Window")  # The two things of ours that only pygame-ce has.
    monkeypatch.delattr(pygame.draw, "aacircle")
    name, advice = "pg_agents/TwoAction-v0", "pip uninstall -y pygame pygame-ce && pip install"
    assert pg.record(Idle(), name, tmp_path / "run.gif", max_episode_steps=1).exists()
    with pytest.raises(ImportError, match=advice):
        pg.watch(Idle(), name)
    with pytest.raises(ImportError, match=advice):
        gym.make(name, render_mode="human").reset()


@pytest.mark.parametrize("name", ["Blackjack-v1", "FrozenLake-v1", "LunarLander-v3", "Acrobot-v1"])
def test_closing_a_stand_in_leaves_pygame_running(name):
    pygame.display.init()
    with staged(Idle(), name) as env:
        env.reset(seed=0)
        env.render()
    assert pygame.display.get_init()


def test_only_an_env_without_a_render_mode_is_said_to_have_none():
    with pytest.raises(ValueError, match="takes no render_mode"):
        make_drawable(lambda: Counter())
    with pytest.raises(TypeError, match="colour"):
        make_drawable(lambda **keywords: Counter(colour="red", **keywords))
