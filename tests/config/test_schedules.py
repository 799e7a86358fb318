"""A schedule is called when its value is needed, and saving leaves it alone."""

import copy
import functools
import threading
import types

import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback
from toys import Walk, agents_with_a_rate, make, reloaded

import pg_agents as pg

CALLS = []


class Plateau:
    def __init__(self):
        self.rate, self.calls = 0.01, 0

    def __call__(self, progress):
        self.calls += 1
        return self.rate * progress


def noting(progress):
    CALLS.append(progress)
    return 0.01 * progress**2


@agents_with_a_rate
def test_a_schedule_that_a_callback_sets_takes_effect_at_once(name):
    rate, frozen = [1e-3], []

    def freeze(values, _):
        if values["self"].num_timesteps == 100:
            rate[0] = 0.0
            frozen.append(values["self"].theta)
        return True

    agent = make(name, Walk(), learning_rate=lambda progress: rate[0])
    untrained = agent.theta
    assert (agent.learn(300, freeze).theta == frozen[0]).all()
    assert (frozen[0] != untrained).any()


@pytest.mark.parametrize("env", ["CartPole-v1", "pg_agents/CartPole-v1"])
def test_it_is_called_once_at_the_start_and_once_per_update(env):
    rates, clips = [], []
    settings = {
        "learning_rate": lambda progress: rates.append(progress) or 1e-3,
        "clip_range": lambda progress: clips.append(progress) or 0.2,
    }
    pg.PPO(env=env, n_steps=100, **settings).learn(400)
    assert rates == clips == [1.0, 0.75, 0.5, 0.25, 0.0]


def test_saving_calls_only_a_copy():
    def through_a_closure(progress):
        return plateau(progress)

    for schedule in (plateau := Plateau()), plateau.__call__, through_a_closure:
        agent = make("A2C", Walk(), learning_rate=schedule)
        calls = plateau.calls
        assert reloaded(agent).lr_schedule(0.3) == pytest.approx(0.003, rel=1e-12)
        assert plateau.calls == calls
    agent = make("A2C", Walk(), learning_rate=functools.partial(noting))
    calls = len(CALLS)
    assert reloaded(agent).lr_schedule(1 / 3) == pytest.approx(0.01 / 9, rel=1e-12)
    assert len(CALLS) == calls


def test_a_schedule_that_reads_its_agent_is_saved():
    agent = make("A2C", Walk())
    agent.learning_rate = lambda progress: progress * agent.gamma / (1 + agent.num_timesteps)
    assert reloaded(agent).lr_schedule(0.5) == pytest.approx(agent.gamma / 2)


def test_what_no_table_can_hold_is_saved_as_its_latest_value():
    rate, lock = [1e-2], threading.Lock()

    def halving(progress):
        rate[0] /= 2
        return rate[0]

    def locked(progress):
        with lock:
            return 0.25 * progress

    agent = make("A2C", Walk(), learning_rate=halving).learn(32)
    with pytest.warns(UserWarning, match="depends on its earlier calls"):
        assert reloaded(agent).lr_schedule(0.5) == rate[0] == 1e-2 / 8
    with pytest.warns(UserWarning, match="could not be tabulated"):
        assert reloaded(make("A2C", learning_rate=locked)).lr_schedule(0.5) == 0.25


@pytest.mark.parametrize("bad", [np.nan, -1.0])
def test_a_bad_value_stops_training_before_it_is_used(bad):
    agent = make("A2C", Walk(), learning_rate=lambda progress: 1e-3 if progress > 0.5 else bad)
    with pytest.raises(ValueError, match="learning_rate should be finite and not negative"):
        agent.learn(160)
    assert np.isfinite(agent.theta).all()


def test_rates_are_numbers_and_clip_ranges_are_callable():
    agent = pg.PPO(clip_range_vf=0.5)
    assert f"{agent.learning_rate:.1e}" == "7.0e-04" and agent.learning_rate * 2 == 1.4e-3
    assert agent.clip_range(0.3) == agent.clip_range == 0.2 and agent.clip_range_vf(0) == 0.5


def test_saving_leaves_a_class_a_module_and_the_global_generator_alone(capsys):
    class Settings:
        rate = 1.0

    module = types.ModuleType("mine")
    module.calls = 0

    def schedule(progress):
        Settings.rate, module.calls = min(Settings.rate, progress), module.calls + 1
        print(np.random.random())
        return Settings.rate

    agent = make("A2C", Walk(), learning_rate=schedule)
    state, _ = np.random.get_state()[1:3], capsys.readouterr()
    with pytest.warns(UserWarning, match="earlier calls"):
        reloaded(agent)
    assert (Settings.rate, module.calls, capsys.readouterr().out) == (1, 1, "")
    np.testing.assert_equal(np.random.get_state()[1:3], state)


def test_a_callbacks_method_is_saved_as_the_function_that_it_is():
    class Decay(BaseCallback):
        def rate(self, progress):
            return 1e-3 * progress

        def _on_step(self):
            return True

    agent = make("A2C", Walk(), learning_rate=(callback := Decay()).rate).learn(32, callback)
    assert reloaded(agent).lr_schedule(0.5) == 5e-4
    agent.callback = callback
    twin = copy.deepcopy(agent)
    assert twin.callback.model is twin


def test_a_deep_copy_has_its_own_live_schedule():
    agent = make("A2C", Walk(), learning_rate=(plateau := Plateau()))
    twin, its_plateau = copy.deepcopy((agent, plateau))
    its_plateau.rate = 0.0
    assert (twin.learn(40).theta == agent.theta).all() and plateau.calls == 1
