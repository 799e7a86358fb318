"""Keeping the result of `learn`, and its warning of a wasted run."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from toys import Guess, Walk, make, state_of

import pg_agents as pg
from pg_agents.callbacks import Checkpoint, KeepBest
from pg_agents.envs.dynamics import CompiledEnv

COMPILED = "pg_agents/CartPole-v1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_they_leave_the_loop_compiled_and_training_as_it_was(monkeypatch, tmp_path):
    monkeypatch.setattr(CompiledEnv, "step", lambda *_: pytest.fail("Python stepped the env"))
    callbacks = [Checkpoint("at/{steps}", every=300), KeepBest("best", COMPILED, every=400)]
    agent = make("PPO", COMPILED).learn(1000, callback=callbacks)
    assert state_of(agent) == state_of(make("PPO", COMPILED).learn(1000))
    assert sorted(int(one.stem) for one in (tmp_path / "at").iterdir()) == [300, 600, 900, 1000]
    assert state_of(pg.load("at/1000")) == state_of(agent)
    assert list(callbacks[1].returns) == [400, 800, 1000]


def test_every_counts_steps_over_all_envs(tmp_path):
    env = gym.vector.SyncVectorEnv([Walk] * 4, autoreset_mode="SameStep")
    make("A2C", env).learn(120, callback=Checkpoint("{steps}", every=50))
    assert sorted(int(one.stem) for one in tmp_path.iterdir()) == [52, 100, 120]


def test_they_work_within_sb3s_list(tmp_path):
    from stable_baselines3.common.callbacks import CallbackList

    make("A2C", Walk()).learn(25, callback=CallbackList([Checkpoint("{steps}", every=10)]))
    assert sorted(int(one.stem) for one in tmp_path.iterdir()) == [10, 20, 25]


def test_the_best_is_kept_and_a_resumed_run_has_to_beat_it():
    agent = make("PPO", Guess()).learn(1000, callback=(best := KeepBest("best", Guess(), 250)))
    assert best.best_return == max(best.returns.values()) == 1
    agent.set_env(Guess(answers=(1, 0)))
    agent.theta = -agent.theta
    agent.learn(300, callback=(later := KeepBest("best", Guess(), 250)), reset_num_timesteps=False)
    assert later.returns[1300] < 1 and pg.load("best").num_timesteps == best.best_step


def rates_of(agent, steps, callback=None, **options):
    def note(*_):
        rates[agent.num_timesteps] = agent._trainer.stream.algorithm.alpha
        return True

    rates = {}
    agent.learn(Walk(), steps, [note, callback], **options)
    return rates


def test_a_checkpoint_goes_on_with_the_rates_of_its_run():
    agent = make("A2C", settling_steps=10**9)
    whole = rates_of(agent, 320, Checkpoint("{steps}", every=160))
    rest = rates_of(pg.load("160"), 160, reset_num_timesteps=False)
    assert [rest[180], rest[320]] == pytest.approx([whole[180], whole[320]])
    anew = rates_of(pg.load("320"), 160, reset_num_timesteps=False)
    assert anew[340] == pytest.approx(whole[20], rel=1e-3)


def test_a_save_that_fails_does_not_stop_training(monkeypatch):
    def save(agent, path):
        if agent.num_timesteps < 30:
            raise OSError("the disk is full")

    monkeypatch.setattr(pg.A2C, "save", save)
    with pytest.warns(UserWarning, match="disk is full"):
        assert make("A2C", Walk()).learn(30, Checkpoint("a", every=20)).num_timesteps == 30


def test_mistakes_show_before_training():
    with pytest.raises(ValueError, match="every"):
        Checkpoint("a", every=0)
    with pytest.raises(OSError, match="cannot write"):
        Checkpoint(f"{__file__}/a")
    with pytest.raises(TypeError, match="n_episodes"):
        KeepBest("a", Walk(), n_episode=3)
    agent = make("A2C", Walk())
    with pytest.raises(ValueError, match="observation space"):
        agent.learn(100, KeepBest("a", "CartPole-v1"))
    assert agent.num_timesteps == 0


def paying(reward, **options):
    env = Walk(**options)
    return gym.wrappers.TransformReward(env, lambda _: reward(env.steps))


@pytest.mark.parametrize(
    ("env", "steps", "message"),
    [
        (lambda: paying(lambda _: 0.0), 2000, "every reward was the same"),
        (lambda: paying(lambda _: 1.0, edge=np.inf), 2000, "every reward was the same"),
        (lambda: paying(lambda step: -step / 1000, edge=np.inf), 2000, "ended below"),
        (lambda: paying(lambda _: 0.0), 500, None),
        (lambda: paying(lambda _: 1.0), 2000, None),  # It is paid for lasting.
        (lambda: paying(lambda step: 100 - step / 1000, edge=np.inf), 2000, None),
        (Walk, 2000, None),
        (lambda: gym.make_vec("CartPole-v1", 256), 2048, None),
    ],
)
def test_learn_warns_once_of_a_wasted_run(env, steps, message):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make("A2C", env()).learn(steps)
    assert [message in str(one.message) for one in caught] == [True] * bool(message)


@pytest.mark.filterwarnings("error")
def test_an_agent_that_once_saw_rewards_vary_may_have_solved_its_task():
    make("A2C", Walk()).learn(100).learn(paying(lambda _: 1.0, edge=np.inf), 2000)
