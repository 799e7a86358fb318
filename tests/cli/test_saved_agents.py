"""What the commands do with a saved agent, and with wrappers and classes that the user names."""

import shlex
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner
from exported import run as run_exported
from toys import TAXI

import pg_agents as pg
from pg_agents.cli import main

OWN = """
import gymnasium as gym
import pg_agents as pg

class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

class Counter(pg.CustomAgent):
    def update(self, episodes):
        self.state["episodes"] = self.state.get("episodes", 0) + len(episodes)
"""
SHORT = "CartPole-v1 --env-arg max_episode_steps=3 --steps 9"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("reinforce.py").write_text(OWN)  # Its name is also an algorithm's.
    yield
    sys.modules.pop("reinforce", None)


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout if status == 0 else result.stderr


def test_info_describes_an_agent():
    run(f"train {SHORT} --set gamma=0.5 --set net_arch=8 --wrapper 'ClipReward(0, 0.5)'")
    lines = {" ".join(line.split()) for line in run("info agent.zip").splitlines()}
    assert lines >= {
        "Agent PPO",
        "Env CartPole-v1",
        "Env keywords max_episode_steps=3",
        "Wrappers ClipReward",
        "Actions Discrete(2)",
        "Weights 58 in the policy, 49 in the critic",
        "Trained for 9 steps, 3 episodes",
        "Mean return 1.5 over the last 3 episodes",
        "gamma 0.5",
    }
    pg.A2C(learning_rate=lambda progress: progress).save("new")
    assert all(text in run("info new") for text in ("none yet", "from 1 to 0"))


def test_export_writes_the_policy_and_replaces_nothing_unasked():
    (agent := pg.PPO(env="CartPole-v1")).save("agent")
    run("export agent.zip out/policy.onnx")
    obs = np.ones((1, 4), np.float32)
    found = run_exported("out/policy.onnx", {"obs": obs})
    np.testing.assert_allclose(found["value"], agent.value(obs), atol=1e-5)
    Path("agent.onnx").write_text("old")
    assert "--force" in run("export agent.zip", 1) and Path("agent.onnx").read_text() == "old"
    run("export agent -f")
    assert Path("agent.onnx").read_bytes() == Path("out/policy.onnx").read_bytes()


def test_resuming_needs_neither_the_env_nor_its_stock_wrappers_again():
    stock = "--wrapper 'FrameStackObservation(stack_size=2)' --wrapper 'ReshapeObservation((4, 2))'"
    run(f"train {SHORT} {stock} --wrapper RecordEpisodeStatistics --n-envs 3")
    run("train --resume agent --steps 9 -o more")
    run("train CartPole-v1 --resume more --steps 9 -o most")
    agent = pg.load("most")
    assert (agent.num_timesteps, agent.observation_space.shape) == (27, (4, 2))
    assert agent.history.lengths.max() == 3 and pg.load("more")._trainer.sizes.n_envs == 3
    assert "return 3," in run("evaluate most --episodes 1")


def test_remembered_wrappers_are_dropped_once_the_agent_has_another_env():
    run(f"train {SHORT} --wrapper 'ClipReward(0, 0.5)'")
    assert "return 1.5," in run("evaluate agent --episodes 1")
    pg.load("agent", gym.make("CartPole-v1", max_episode_steps=3)).save("agent")
    assert "return 3," in run("evaluate agent --episodes 1")


def test_a_wrapper_of_the_users_is_imported_only_when_it_is_typed():
    run(f"train {SHORT} --wrapper reinforce:Doubled")
    del sys.modules["reinforce"]
    for command in "evaluate agent", "train --resume agent -f":
        assert "--wrapper" in run(command, 1)
    assert "reinforce" not in sys.modules
    assert "return 6," in run("evaluate agent --episodes 1 --wrapper reinforce.Doubled")


def test_a_custom_agent_trains_resumes_and_is_compared():
    run(f"train {SHORT} --algo reinforce:Counter")
    assert "--algo module:Counter" in run("train --resume agent -f", 2)
    run("train --resume agent -f --steps 9 --algo reinforce.py:Counter")
    assert pg.load("agent").state == {"episodes": 6}
    assert "Counter (a CustomAgent)" in run("info agent")
    options = "--seeds 1 -j 1 --eval-episodes 1 --wrapper 'FrameStackObservation(2)'"
    assert "mine" in run(f"compare {SHORT} --algo mine=reinforce:Counter {options}")


def test_policies_and_masks_can_be_named():
    run(f"train {TAXI} --masks --policy MlpLstmPolicy --set lstm_hidden_size=4 --steps 9")
    agent = pg.load("agent")
    assert (agent.use_masks, agent.policy) == (True, "MlpLstmPolicy")
    assert agent.policy_kwargs["lstm_hidden_size"] == 4
    # An illegal pick-up or drop-off would cost 10.
    assert "return -50," in run("evaluate agent --episodes 2 --max-episode-steps 50 --seed 0")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info missing.zip", "missing.zip"),
        ("export saved saved.zip -f", "checkpoint's name"),
        ("train --resume saved -o new", "no id. Name one with ID"),
        ("train CartPole-v1 --wrapper Flaten", "module:Flaten"),
        ("train CartPole-v1 --wrapper FrameStackObservation", "stack_size"),
        ("train CartPole-v1 --wrapper 'ClipReward(exit())'", "cannot read"),
        ("train CartPole-v1 --wrapper NormalizeObservation", "would not be saved"),
        ("train CartPole-v1 --wrapper reinforce:Tripled", "no class 'Tripled'"),
        ("train CartPole-v1 --algo reinforce:Doubled", "subclass of an agent"),
        ("train CartPole-v1 --algo reinforce:Counter:like-sb3", "no preset"),
        ("train CartPole-v1 --algo reinforce:Counter:textbook", "--set learning_rate"),
        ("train CartPole-v1 --algo ppo:fast", "ppo:like-sb3"),
        ("train CartPole-v1 --policy Mlp", "MlpPolicy"),
        ("compare CartPole-v1 --wrapper Flaten", "module:Flaten"),
    ],
)
def test_a_mistake_gives_one_line(line, message):
    pg.PPO().save("saved")
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code != 0 and result.stderr.count("\n") == 1 and message in result.stderr


def test_leaving_out_a_wrapper_of_training_is_pointed_out():
    run(f"train {SHORT} --wrapper 'gym.wrappers.ClipReward(0, 0.5)'")
    for more, warned in ("", False), ("--wrapper RecordEpisodeStatistics", True):
        result = CliRunner().invoke(main, shlex.split(f"evaluate agent.zip {more}"))
        assert not result.exit_code and ("behind ClipReward" in result.stderr) == warned
    assert "should name a file" in run("export agent.zip folder/", 2)


NETWORKS = """
import torch

class Extractor(torch.nn.Linear):
    features_dim = 3

    def __init__(self, observation_space):
        super().__init__(4, 3)

class Whole(torch.nn.Linear):
    def __init__(self, observation_space, action_space):
        super().__init__(4, 3)

    def forward(self, obs):
        return super().forward(obs).split([2, 1], dim=1)
"""


@pytest.mark.parametrize(
    "given", ["--policy module:Whole", "--set features_extractor_class=module:Extractor"]
)
def test_a_torch_class_is_named_to_train_and_again_to_open(given):
    pytest.importorskip("torch")
    Path("reinforce.py").write_text(NETWORKS)
    typed = given.replace("module:", "reinforce:")
    run(f"train {SHORT} {typed}")
    for line in (
        "train --resume agent.zip --steps 3 -o longer",
        "evaluate agent.zip --episodes 1",
        "info agent.zip",
        "export agent.zip",
    ):
        assert f"add {given}" in run(line, 2)
        run(f"{line} {typed}")
    for line in "watch agent.zip", "diagnose --agent agent.zip":
        assert f"add {given}" in run(line, 2)
