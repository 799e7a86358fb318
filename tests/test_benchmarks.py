"""Runs the benchmark's code on the smallest inputs, and asserts nothing about speed."""

import dataclasses
import re
import sys

import gymnasium as gym
import pytest

from benchmarks import __main__ as command
from benchmarks import features, fresh, learning, report, targets, threads, wide, zoo
from benchmarks.options import Options
from benchmarks.timing import Timer

pytestmark = pytest.mark.slow

ONCE = Timer(repeats=1, seconds=0)
CASES = {case.name: case for cases in wide.TABLES.values() for case in cases}


@pytest.fixture
def page(tmp_path, monkeypatch):
    (tmp_path / "page.md").write_bytes(command.PAGE.read_bytes())
    monkeypatch.setattr(command, "PAGE", tmp_path / "page.md")
    return command.PAGE


def test_learning_trains_each_side_apart_and_rewrites_only_its_tables(page, monkeypatch, capsys):
    monkeypatch.setattr(learning, "TASKS", [dataclasses.replace(learning.TASKS[0], steps=40)])
    monkeypatch.setattr(learning, "EVALUATION_EPISODES", 1)
    before, folder = page.read_text("utf-8"), str(page.parent)
    usual = ["learning", "--jobs", "1", "--runs", folder, "--output", folder]
    usual += ["--agents", "REINFORCE", "SB3 A2C", "Zoo A2C"]
    command.main([*usual, "--sides", "sb3", "--seeds", "1"])
    command.main([*usual, "--sides", "ours", "--seeds", "2"])
    command.main([*usual, "--sides", "ours", "--seeds", "1"])
    command.main([*usual, "--sides", "ours", "--seeds", "2", "--resume"])
    assert len(list(page.parent.glob("*/REINFORCE-*.npz"))) == 3
    command.main([*usual, "--sides", "--write-docs"])
    text = (page.parent / "benchmark-learning.md").read_text("utf-8")
    header, _, row = (re.split(r" *\| *", line) for line in text.splitlines()[:3])
    seeds = {name: cell[-2] for name, cell in zip(header, row, strict=True) if "(" in cell}
    assert seeds == {"REINFORCE": "2", "SB3 A2C": "1", "Zoo A2C": "1"}
    assert text in page.read_text("utf-8") and text in capsys.readouterr().out
    emptied = [
        report.replace_section(one, "learning", "") for one in (before, page.read_text("utf-8"))
    ]
    assert emptied[0] == emptied[1]
    for section in command.SECTIONS:
        assert "NEW" in report.replace_section(before, section, "NEW")


def test_a_row_of_the_threads_and_of_the_features():
    assert threads.row("A2C, compiled CartPole", Options(ONCE))[-1].endswith("times")
    (table,) = features.measure(Options(ONCE, only="policy_gradient"))
    assert "torch" in table


def test_each_side_is_held_at_its_own_best(monkeypatch):
    monkeypatch.setattr(threads, "on_one_core", lambda measure, options: [100, 66])
    assert threads.at_best(lambda options: [113, 42], Options(ONCE)) == [113, 66]


def test_the_zoos_settings_reach_the_model():
    model = zoo.make_tuned("A2C", gym.make("Pendulum-v1"), seed=0)
    assert model.n_envs == 8 and model.use_sde and model.get_vec_normalize_env().gamma == 0.9
    assert model.learning_rate(0.5) == pytest.approx(3.5e-4)
    assert model.policy_kwargs["log_std_init"] == -2
    assert zoo.tuned_settings("PPO", "Hopper-v5")["batch_size"] == 32
    assert zoo.tuned_settings("PPO", "pg_agents/TwoAction-v0") is None


def test_an_sb3_model_gets_an_exact_score():
    model = learning.make_sb3("A2C", gym.make("pg_agents/ShortCorridor-v0"), seed=0)
    model.policy.action_net.weight.data[:] = 0
    model.policy.action_net.bias.data[0] = 1.0
    right = 1 / (1 + 2.718281828)
    expected = -2 * (2 - right) / (right * (1 - right))
    assert learning.exact_return(model, model.get_env()) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "name", ["Function callback", "Batch of 16", "evaluate, steps/s", "load, calls/s"]
)
@pytest.mark.parametrize("column", ["REINFORCE", "SB3 A2C"])
def test_an_interface_does_its_work(name, column):
    assert wide.rate(column, CASES[name], ONCE) > 0


def test_a_failure_in_one_cell_is_shown(monkeypatch):
    rates = {"PPO": 30.0, "A2C": 50.0, "SB3 A2C": 10.0, "SB3 PPO": 2.0}
    monkeypatch.setattr(wide, "rate", lambda column, case, timer: rates[column])
    row = wide.row(CASES["CartPole"], ONCE)
    assert row[1] == "FAILED" and row[-1] == "5.00 (A2C)"


def test_a_row_relates_its_two_sides_and_absent_peers_are_skipped(tmp_path):
    options = Options(ONCE, only="rejax|SBX", peers=tmp_path / "absent")
    (table,) = targets.measure(options)
    assert table.count("skipped") == 2
    cells = targets.Row("work", lambda _: [61, 2], other="peer").cells(options)
    assert cells == ["work", "61 steps/s", "peer: 2", "30.5 times"]


def test_the_quick_rows_can_be_measured(monkeypatch):
    monkeypatch.setattr(targets, "ROLLOUT", 5)
    monkeypatch.setattr(targets, "STEPS", 50)
    (table,) = targets.measure(Options(ONCE, only="A2C.like_sb3|predict|EvalCallback|--help"))
    assert len(re.findall(r"\d (?:steps/s|calls/s|µs/step|s) ", table)) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="reads its memory from /proc")
def test_the_jobs_for_fresh_processes_run():
    assert fresh.at_scale("cpu", 40, 2, 3, 10)["episodes"] >= 4
    assert targets.run_fresh("cpu", "first_update", "REINFORCE")["megabytes"] > 10
