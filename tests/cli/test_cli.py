import csv
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path

import click
import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
from click.testing import CliRunner
from viewing import read_gif

import pg_agents as pg
from pg_agents.cli import main, naming
from pg_agents.cli.values import Count, parse_settings, parse_value

POSIX_ONLY = pytest.mark.skipif(os.name == "nt", reason="Windows takes such a name for a free one")
OWN_ENV = """
import pathlib, signal
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Own(CartPoleEnv):
    def __init__(self, at_step_50=None):
        super().__init__()
        self.steps, self.event = 0, at_step_50

    def step(self, action):
        self.steps += 1
        if self.steps == 50 and self.event == "crash":
            raise KeyError("oops")
        if self.steps == 50 and self.event == "rival":
            pathlib.Path("agent.zip").write_text("a rival's")
        elif self.steps == 50 and self.event:
            signal.raise_signal(getattr(signal, self.event))
        return super().step(action)

gym.register("Own-v0", Own, max_episode_steps=20)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_envs.py").write_text(OWN_ENV)
    yield
    forget_own_env()


def forget_own_env():
    sys.modules.pop("own_envs", None)
    gym.registry.pop("Own-v0", None)


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pg_agents", "train", "--help"]
    source = {"PYTHONPATH": str(Path(pg.__file__).parents[1])}
    result = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | source
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--set" in result.stdout and "click" in imported
    assert not imported & {"numba", "scipy", "torch", "pygame", "matplotlib", "joblib", "PIL"}


def test_train_evaluate_and_watch_agree_with_the_library():
    result = run("train CartPole-v1 --steps 1e3 --seed 3 --out runs/a --set gamma=0.9")
    assert "100%" in result.stderr and "a.zip" in result.stdout
    agent = pg.PPO(env="CartPole-v1", seed=3, gamma=0.9).learn(1000)
    np.testing.assert_array_equal(pg.load("runs/a.zip").theta, agent.theta)
    expected = pg.evaluate(agent, "CartPole-v1", 4, seed=1)
    assert f"return {expected.mean:.6g}," in run("evaluate runs/a --episodes 4 --seed 1").stdout
    shown = run("watch runs/a --episodes 1 --seed 1 --fps 1e4").stdout
    assert shown == f"returns: {expected.returns[0]:g}\n"
    run("watch runs/a --record out/a.gif --max-episode-steps 3")
    assert len(read_gif("out/a.gif")[0]) == 4


def test_budgets_many_envs_and_resuming():
    run("train CartPole-v1 --episodes 3 --seed 0 --live")
    assert len(pg.load("agent").history) == 3
    run("train CartPole-v1 --steps 99 --n-envs 4 --seed 0 -f")
    steps = pg.load("agent").num_timesteps
    assert 99 <= steps < 99 + 4
    run("train CartPole-v1 --steps 50 --resume agent --set gamma=0.5 -o more")
    assert (pg.load("more").num_timesteps, pg.load("more").gamma) == (steps + 50, 0.5)


@pytest.mark.parametrize("name", pg.AGENTS)
def test_every_agent_can_be_named(name):
    assert type(naming.make_agent(name, {}, None, 0)) is getattr(pg, name)


@pytest.mark.slow
def test_presets_and_real_sb3_models_can_be_named():
    book = naming.make_agent("reinforce:textbook", {"learning_rate": 0.5}, None, 0)
    assert (book.policy, book.baseline, book.learning_rate) == ("LinearPolicy", False, 0.5)
    assert naming.agent_class("PPO:like_sb3") == (pg.PPO, "like_sb3")
    assert naming.make_agent("ppo:like-sb3", {}, None, 0).n_steps == 2048
    settings = naming.agent_settings(["activation_fn=relu", "n_steps=1e2"])
    model = naming.make_agent("sb3-a2c", settings, gym.make("CartPole-v1"), 7)
    assert type(model) is stable_baselines3.A2C
    assert (model.policy.activation_fn, model.n_steps, model.seed) == (torch.nn.ReLU, 100, 7)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("1e3", 1000),
        ("1.0", 1.0),
        ("-.5", -0.5),
        ("+5", 5),
        ("1_000", 1000),
        ("1e30", 1e30),
        ("12345678901234567891", 12345678901234567891),
        ("-inf", -math.inf),
        ("(3, 4)", (3, 4)),
        ("1,2,3", [1, 2, 3]),
        ("0.1,0.2", [0.1, 0.2]),
        ("['S#', '.G']", ["S#", ".G"]),
        ("[2020/10/12, 0x10, a.csv]", ["2020/10/12", "0x10", "a.csv"]),
        (r"'C:\Users\new'", r"C:\Users\new"),
        ("'10,000'", "10,000"),
        *((text, text) for text in ["2020/10/12", "2020-10-12", "2020_10_12", "007", "00", "1j"]),
        *((text, text) for text in [r"C:\new", "--5", "...", "0x10", "Hello, world", "nn.csv"]),
        ("inf", math.inf),
        ("True", True),
        ("false", False),
        ("none", None),
        ("None", None),
        ("[64,64]", [64, 64]),
        ("64, 64", [64, 64]),
        ("{pi: [8], 'vf': []}", {"pi": [8], "vf": []}),
        ('{"ortho_init": false}', {"ortho_init": False}),
        ("dict(net_arch=[8], activation_fn=relu)", {"net_arch": [8], "activation_fn": "relu"}),
        ("'2024'", "2024"),
        *((text, text) for text in ["8x8", "runs/a", "2026-11-12", "a#b", "", "exit(1)", "a=b"]),
    ],
)
def test_values_are_read_as_people_type_them(text, value):
    assert repr(parse_value(text)) == repr(value)


@pytest.mark.parametrize(
    "text",
    ["10,000", "0,5", "1,000,000", "1.000,5", "1,000.5", "1,5e-3", "2,5k", "a,b", "NO", "off"],
)
def test_an_ambiguous_value_is_named(text):
    with pytest.raises(click.UsageError, match=f"'{text}' is ambiguous"):
        parse_value(text)


@pytest.mark.parametrize("text", ["1/4", "2**-13", "10^5", "[1, 2*3]"])
def test_no_arithmetic_is_evaluated(text):
    with pytest.raises(click.UsageError, match="arithmetic"):
        parse_value(text)


def test_settings_nest_and_merge():
    typed = ["policy_kwargs={bias: no}", "policy-kwargs.net_arch.pi=[8]", "log_std_init=-1"]
    expected = {"bias": False, "net_arch": {"pi": [8]}, "log_std_init": -1}
    assert naming.agent_settings(typed) == {"policy_kwargs": expected}
    for text, options in {
        "net_arch=8": {"net_arch": [8]},
        "net_arch=256,256": {"net_arch": [256, 256]},
        "policy_kwargs.net_arch.pi=64,64": {"net_arch": {"pi": [64, 64]}},
        "policy_kwargs=dict(activation_fn=th.nn.ReLU)": {"activation_fn": "ReLU"},
    }.items():
        assert naming.agent_settings([text]) == {"policy_kwargs": options}
    assert parse_settings(["a=1", "a = 2"]) == {"a": 2}


def test_counts_are_read_as_people_type_them():
    for text in "100000", "100_000", "100,000", "100 000", "1e5", "100k", "0.1M":
        assert Count().convert(text, None, None) == 100_000
    for text in "0", "-5", "1.5", "nan", "inf", "1e999", "lots", "":
        with pytest.raises(click.BadParameter):
            Count().convert(text, None, None)


@pytest.mark.parametrize("text", ["1,5", "1,5M", "2,5k", "1,500k", "0,500", "100.000", "1,0e3"])
def test_an_ambiguous_count_is_named(text):
    assert f"'{text}' is ambiguous" in run(f"train CartPole-v1 --steps {text}", 2).stderr


@pytest.mark.parametrize(
    "file", [r".\own_envs.py", "./own_envs", "{}/My (x86)/own_envs.py", r"..\My (x86)\own_envs.py"]
)
def test_a_module_can_be_named_by_its_path(file, tmp_path, monkeypatch):
    source = OWN_ENV + "from gymnasium.wrappers import ClipReward\nfrom pg_agents import A2C\n"
    for name in "here", "My (x86)":
        (tmp_path / name).mkdir()
    (tmp_path / ("My (x86)" if "My" in file else "here") / "own_envs.py").write_text(source)
    monkeypatch.chdir("here")
    file = shlex.quote(file.format(tmp_path))
    own = f"--algo {file}:A2C:like-sb3 --wrapper {file}:'ClipReward(0, 0.5)'"
    run(f"train {file}:Own-v0 {own} --steps 5")
    agent = pg.load("agent")
    assert (type(agent), agent.env_id, agent.env_wrappers) == (pg.A2C, "Own-v0", ["ClipReward"])


def test_an_env_in_this_folder_is_imported_only_when_the_user_names_it():
    run("train own_envs:Own-v0 --steps 100 --env-arg max_episode_steps=3")
    forget_own_env()
    assert "--env" in run("evaluate agent.zip", 1).stderr
    agent = pg.load("agent")
    agent._env_slot.recipe = agent._env_slot.recipe._replace(id="own_envs:Own-v0")
    agent.save("named")
    for command in "evaluate named", "watch named --record a.gif":
        assert "--env" in run(command, 1).stderr
    assert "own_envs" not in sys.modules
    assert "return 3," in run("evaluate agent.zip --env own_envs.py:Own-v0").stdout
    assert "takes no render_mode" in run("watch agent.zip --env own_envs:Own-v0", 1).stderr


def test_the_env_keywords_of_training_are_used_again():
    run("train CartPole-v1 --steps 10 --seed 0 --env-arg max_episode_steps=3")
    assert "return 3," in run("evaluate agent").stdout
    assert "return 2," in run("evaluate agent --env-arg max_episode_steps=2").stdout
    run("train CartPole-v1 --steps 100 --resume agent -f")
    assert pg.load("agent").history.lengths.max() == 3


@pytest.mark.parametrize("signal", ["SIGINT", "SIGTERM"])
def test_an_interruption_saves(signal):
    result = run(f"train own_envs:Own-v0 --env-arg at_step_50={signal}", 130)
    assert "Interrupted" in result.stdout and pg.load("agent").num_timesteps == 49


def test_a_crash_is_placed_and_loses_neither_the_old_agent_nor_the_new():
    Path("agent.zip").write_text("old")
    result = run("train own_envs:Own-v0 --env-arg at_step_50=crash -qf", 1)
    assert result.stderr.splitlines()[-1] == "Error: own_envs.py, line 14: KeyError('oops')"
    assert Path("agent.zip").read_text() == "old"
    assert pg.load("agent-unfinished").num_timesteps == 49
    with pytest.raises(KeyError):
        run("--debug train own_envs:Own-v0 --env-arg at_step_50=crash -f")


def test_a_killed_run_leaves_a_file_and_resumes_where_its_rates_had_got_to(monkeypatch):
    def kill(agent, *arguments):
        save(agent, *arguments)
        if agent.num_timesteps > 1000:
            monkeypatch.undo()
            os.chdir(here)
            Path("killed.zip").write_bytes(Path("agent.zip").read_bytes())

    save, here = pg.PPO.save, Path.cwd()
    monkeypatch.setattr(pg.PPO, "save", kill)
    run("train CartPole-v1 --steps 4000 --seed 0 --set n_steps=500 --save-every 1e-9 -q")
    assert 1000 < pg.load("killed").num_timesteps < 3000
    assert "step 4,000" in run("train --resume killed -o killed -q").stdout
    assert "--force" in run("train --resume killed -o killed", 1).stderr  # It is finished now.
    assert "step 4,010" in run("train --resume killed -o more --steps 10").stdout


def test_keep_best_saves_beside_the_agent():
    line = "train CartPole-v1 --steps 600 --seed 0 --keep-best --eval-every 200"
    said = run(line).stdout
    best = pg.load("agent-best")
    mean = pg.evaluate(best, "CartPole-v1", 10, seed=0).mean
    assert f"agent-best.zip: {mean:.6g} at step {best.num_timesteps}" in said
    Path("agent.zip").unlink()
    assert "agent-best.zip exists" in run(line, 1).stderr


def test_a_replay_buffer_is_saved_and_resumed(monkeypatch):
    loaded = []
    methods = {
        "save_replay_buffer": lambda agent, path: path.write_text(str(agent.num_timesteps)),
        "load_replay_buffer": lambda agent, path: loaded.append(path.read_text()),
    }
    for name, method in methods.items():
        monkeypatch.setattr(pg.PPO, name, method, raising=False)
    run("train CartPole-v1 --steps 30")
    run("train --resume agent --steps 5 -o more")
    assert loaded == ["30"] and Path("more.replay.npz").read_text() == "35"
    Path("agent.replay.npz").unlink()
    assert "starts empty" in run("train --resume agent --steps 5 -f").stderr


@pytest.mark.slow
def test_diagnose_takes_an_env_or_a_saved_agent():
    assert "constant-reward" in run("diagnose CartPole-v1 --wrapper 'ClipReward(-1, 0)'").stdout
    pg.PPO(env="CartPole-v1", seed=0).save("agent")
    assert run("diagnose --agent agent").stdout.startswith("no-better-than-chance")
    assert "ENV" in run("diagnose", 2).stderr


def test_a_file_that_appears_during_training_is_kept():
    run("train own_envs:Own-v0 --env-arg at_step_50=rival --steps 60")
    assert Path("agent.zip").read_text() == "a rival's" and pg.load("agent-2").num_timesteps == 60


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "trian"),
        ("--nonsense", "--nonsense"),
        ("train", "ENV"),
        ("train CartPol-v1", "CartPole"),
        ("train TwoAction-v0", "pg_agents/TwoAction-v0"),
        ("train Pendulum-v0", "Pendulum-v1"),
        ("train missing:Own-v0", "missing"),
        ("train a:b:c", "module:id"),
        (r"train 'C:\missing\envs.py:Own-v0'", r"no file C:\missing\envs.py"),
        (r"train CartPole-v1 --algo 'C:\missing.py:Own'", r"no file C:\missing.py"),
        ("train CartPole-v1 --set gamma=0,99", "ambiguous"),
        ("train CartPole-v1 --algo dqn", "actor-critic"),
        ("train CartPole-v1 --algo ppo:textbook", "ppo:like-sb3"),
        ("train CartPole-v1 --algo reinforce:textbook", "--set learning_rate"),
        ("train Pendulum-v1 --algo all-actions", "Discrete"),
        ("train CartPole-v1 --steps lots", "--steps"),
        ("train CartPole-v1 --set gamma", "key=value"),
        ("train CartPole-v1 --set gama=1", "'gamma'"),
        ("train CartPole-v1 --set gamma=2", "at most 1"),
        ("train CartPole-v1 --set net_arch=[64,", "brackets"),
        ("train CartPole-v1 --env-arg colour=red", "colour"),
        ("train CartPole-v1 --resume saved --algo a2c", "--resume"),
        # Found before training, or the progress bar would add a line.
        ("train CartPole-v1 --out saved", "--force"),
        ("train CartPole-v1 --out own_envs.py/agent", "cannot write"),
        pytest.param(f"train CartPole-v1 --out {'long' * 100}", "too long", marks=POSIX_ONLY),
        ("train CartPole-v1 --out runs/", "name a file"),
        ("compare CartPole-v1 --out own_envs.py/runs", "cannot write"),
        ("evaluate missing.zip", "missing.zip"),
        ("evaluate own_envs.py", "not a zip"),
        ("evaluate saved --env Pendulum-v1", "observation space"),
        ("evaluate wrapped", "ClipReward. Name one with --env"),
        ("watch saved --record run.avi", ".gif or .mp4"),
        ("compare CartPole-v1 --algo ppo,ppo", "twice"),
        ("compare CartPole-v1 --algo ppo,a2c --set n_epochs=2", "a2c: "),
        ("compare CartPole-v1 --set seed=1", "--seeds"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_nothing(line, message):
    pg.PPO(env="CartPole-v1").save("saved")
    pg.PPO(env=gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5)).save("wrapped")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code != 0 and not result.stdout
    assert result.stderr.count("\n") == 1 and message in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_compare_sets_each_agent_apart_and_writes_its_files():
    result = run(
        "compare CartPole-v1 --algo ppo,lr0.0=ppo --algo sb3-a2c --steps 200 --seeds 2 -j 1 -o out "
        "--eval-episodes 3 --set gamma=0.9 --set lr0.0.learning_rate=0"
    )
    with open("out/results.csv", newline="") as file:
        _, *rows = csv.reader(file)
    assert [row[0] for row in rows] == ["ppo", "lr0.0", "sb3-a2c"]
    assert Path("out/curves.png").read_bytes().startswith(b"\x89PNG") and "sb3-a2c" in result.stdout
    makers = {
        "ppo": lambda env, seed: pg.PPO(env=env, seed=seed, gamma=0.9),
        "lr0.0": lambda env, seed: pg.PPO(env=env, seed=seed, gamma=0.9, learning_rate=0),
    }
    pg.compare(makers, "CartPole-v1", 200, 2, 1, output="out", resume=True, n_eval_episodes=3)
    assert len(list(Path("out").glob("*.npz"))) == 6  # The same settings, so no new runs.


def test_compare_skips_kept_runs_only_when_resuming():
    line = "compare CartPole-v1 --algo ppo --steps 3 --seeds 1 --eval-episodes 1 -j 1"
    assert "needs --out" in run(f"{line} --resume", 2).stderr
    results = [run(f"{line} -o out {flag}") for flag in ("", "", "--resume")]
    assert ["were kept" in result.stdout for result in results] == [False, False, True]
    assert "1/1" in results[0].stderr and "\r" not in results[0].stderr


def test_compare_fails_if_a_run_does():
    line = "compare own_envs:Own-v0 --algo ppo --env-arg at_step_50=crash --seeds 2 -j 1 -q"
    Path("results.csv").write_text("earlier")
    assert "Error: 2 of 2 runs failed" in run(f"{line} -o .", 1).stderr
    assert Path("results.csv").read_text() == "earlier"


def test_compare_succeeds_with_no_episode_to_plot():
    line = "compare CartPole-v1 --algo ppo --steps 3 --seeds 1 --eval-episodes 1 -j 1 -o out"
    assert "curves.png was not written" in run(line).stdout and Path("out/results.csv").exists()


def test_a_bad_env_keyword_is_not_blamed_on_the_file():
    pg.PPO(env="pg_agents/ContinuousBandit-v0").save("agent")
    error = run("evaluate agent --env-arg noise=-1", 1).stderr
    assert error.startswith("Error: noise should be") and "--env" not in error


def test_python_itself_is_not_taken_for_the_users_code(tmp_path, monkeypatch):
    pg.PPO(env="CartPole-v1").save("agent")
    monkeypatch.chdir(Path(os.__file__).parents[1])
    line = f"watch '{tmp_path}/agent' --env Pendulum-v1 --record '{tmp_path}/a.gif'"
    assert run(line, 1).stderr.startswith("Error: the env's observation space")
