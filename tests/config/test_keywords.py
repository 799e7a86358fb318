"""Every keyword is visible to `inspect` and mypy, and means the same by any route."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from toys import Walk, every_agent, make, reloaded

import pg_agents as pg


@every_agent
def test_signatures_list_every_setting(name):
    cls = getattr(pg, name)
    preset = getattr(cls, "textbook", None) or cls.like_sb3
    for function in cls, preset:
        parameters = list(inspect.signature(function).parameters)
        assert parameters[:2] == ["policy", "env"]
        assert set(parameters) == {"env", *cls.Config.settings()}
    assert set(cls.Config.settings()) <= set(vars(cls()))


def test_signatures_show_the_defaults_of_the_constructor_and_of_the_preset():
    assert inspect.signature(pg.PPO).parameters["n_epochs"].default == 10
    assert inspect.signature(pg.A2C.like_sb3).parameters["n_steps"].default == 5
    rate = inspect.signature(pg.REINFORCE.textbook).parameters["learning_rate"]
    assert rate.default is rate.empty
    assert "total_episodes" in inspect.signature(pg.PPO.learn).parameters


@pytest.mark.slow
def test_mypy_checks_keywords(tmp_path):
    good = [
        'pg.PPO("MlpPolicy", "CartPole-v1", 1e-3, gamma=0.9).learn(9, progress_bar=True).save("a")',
        "pg.A2C.like_sb3(n_steps=3).learn(total_episodes=3).gamma",
    ]
    bad = [
        "pg.PPO(gama=0.9)",
        'pg.PPO(gamma="high")',
        "pg.A2C.like_sb3(clip_range=0.2)",
        "pg.REINFORCE.textbook(learning_rat=0.1)",
        "pg.PPO().learn(total_timestep=3)",
    ]
    (program := tmp_path / "program.py").write_text(
        "\n".join(["import pg_agents as pg", *good, *bad])
    )
    command = [sys.executable, "-m", "mypy", str(program)]
    root = Path(pg.__file__).parents[1]
    report = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.splitlines()
    errors = [line for line in report if "program.py" in line and ": error:" in line]
    first_bad = 2 + len(good)
    assert {int(line.split(":")[1]) for line in errors} == {*range(first_bad, first_bad + len(bad))}


@pytest.mark.parametrize(
    "name, setting",
    [
        ("PPO", {"ent_coef": 0.02}),
        ("REINFORCE", {"learning_rate": 1e-3}),
        ("A2C", {"shared_steps": 32}),
    ],
)
def test_a_setting_means_the_same_when_given_assigned_or_loaded(name, setting):
    cls = getattr(pg, name)
    given, assigned = cls(env=Walk(), seed=0, **setting), cls(env=Walk(), seed=0)
    loaded = reloaded(assigned)
    for agent in assigned, loaded:
        setattr(agent, *next(iter(setting.items())))
    thetas = [agent.learn(Walk(), 500).theta for agent in (given, assigned, loaded)]
    assert (thetas[0] == thetas[1]).all() and (thetas[0] == thetas[2]).all()


def test_value_clipping_holds_the_critic_to_where_the_update_began():
    def moved(clip):
        agent = make("PPO", Walk(), n_steps=64, batch_size=64, n_epochs=30, clip_range_vf=clip)
        before = agent.w
        return np.abs(agent.learn(64).w - before).sum()

    assert moved(1e-6) < 0.6 * moved(None)


def test_the_learning_rate_comes_third_as_in_sb3():
    assert pg.PPO("MlpPolicy", "CartPole-v1", 0.01).learning_rate == 0.01
    assert pg.A2C.like_sb3("MlpPolicy", None, 0.01).learning_rate == 0.01


def test_seeding_with_none_changes_nothing():
    first, second = make("A2C", Walk()), make("A2C", Walk())
    second.set_random_seed(None)
    assert (first.learn(50).theta == second.learn(50).theta).all()
