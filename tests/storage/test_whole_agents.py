"""A checkpoint gives back the agent that was saved: its class's settings, its env, its recipe."""

import copy
import io
import json
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from reference import RandomTask
from toys import Walk, make, reloaded, state_of

import pg_agents as pg
from pg_agents.algorithms.a2c import A2CConfig, A2CUpdate
from pg_agents.algorithms.ppo import PPOConfig
from pg_agents.config.kinds import Positive

STORED = Path(__file__).parents[1] / "stored"


def saved(agent, **options):
    agent.save(file := io.BytesIO(), **options)
    return file


@dataclass(kw_only=True)
class ScaledConfig(A2CConfig):
    scale: Positive = 1.0


class ScaledUpdate(A2CUpdate):
    def configure(self, config):
        super().configure(config)
        self.ent_coef = config.scale * config.ent_coef


class Scaled(pg.A2C):
    Config, algorithm = ScaledConfig, ScaledUpdate


@pytest.mark.slow
def test_a_subclass_keeps_a_setting_of_its_own():
    agent = Scaled(env=Walk(), scale=3, ent_coef=0.1, seed=0).learn(100)
    twin = Scaled.load(saved(agent))
    assert twin.scale == 3 and Scaled.load(saved(agent), scale=2).scale == 2
    assert state_of(twin.learn(Walk(), 100)) == state_of(agent.learn(Walk(), 100))
    with pytest.raises(ValueError, match="scale should be"):
        twin.scale = -1


def test_without_its_class_an_agent_acts_but_does_not_learn_by_another_update():
    agent = Scaled(env=Walk(), scale=3)
    plain = reloaded(agent)
    assert plain.value([0.5, 1]) == agent.value([0.5, 1])
    with pytest.raises(TypeError, match=r"Scaled\.load"):
        plain.learn(Walk(), 10)
    assert Scaled.load(saved(plain)).scale == 3


def test_plain_attributes_are_saved_and_others_are_named():
    class Mine(pg.PPO):
        def __init__(self, bonus):
            super().__init__(env=Walk())
            self.bonus = bonus

    data = {1: (2.5, -np.inf), "$x": [{"a"}, None], "b": {"c": np.float32(0.5)}}
    agent = Mine(data)
    agent.table, agent.other = np.arange(3), Walk()
    with pytest.warns(UserWarning, match="attribute other is not saved"):
        twin = Mine.load(saved(agent))
    assert twin.bonus == data and twin.table.tolist() == [0, 1, 2]
    assert not hasattr(Mine.load(saved(agent, exclude=["other", "table"])), "table")


def test_env_keywords_keep_their_types():
    gym.register("Prizes-v0", lambda prizes: Walk(limit=prizes[1][0]))
    try:
        agent = reloaded(make("A2C", gym.make("Prizes-v0", prizes={1: (2, 3)})))
        assert agent.env_kwargs == {"prizes": {1: (2, 3)}}
        assert agent.make_env().unwrapped.limit == 2
    finally:
        del gym.registry["Prizes-v0"]


def test_load_takes_the_newer_of_two_files_that_a_name_can_mean(tmp_path):
    old, new = make("A2C", Walk(), seed=1), make("A2C", Walk(), seed=2)
    (tmp_path / "best").write_bytes(saved(old).getvalue())
    new.save(tmp_path / "best")
    assert (pg.load(tmp_path / "best").theta == new.theta).all()
    os.utime(tmp_path / "best.zip", (0, 0))
    assert (pg.load(tmp_path / "best").theta == old.theta).all()


@pytest.mark.parametrize("top", ["", "agent/", "./Downloads/agent 2/"])
def test_a_checkpoint_that_was_zipped_again_loads(top):
    agent, again = make("PPO", Walk()).learn(70), io.BytesIO()
    with (
        zipfile.ZipFile(saved(agent)) as old,
        zipfile.ZipFile(again, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        new.writestr(f"{top}.DS_Store", b"\0"), new.writestr(f"{top}policy/", b"")
        for name in map(PurePosixPath, old.namelist()):
            new.writestr(f"{top}{name}", old.read(str(name)))
            new.writestr(f"__MACOSX/{top}{name.with_name('._' + name.name)}", b"\0")
    assert state_of(pg.load(again)) == state_of(agent)


def test_parameters_for_another_order_of_keys_or_another_activation_are_refused():
    xy, yx = (
        make("A2C", RandomTask(Dict([(key, Box(-1, 1, (1,))) for key in keys]), Discrete(2)))
        for keys in ("xy", "yx")
    )
    for given in saved(xy), xy.get_parameters():
        with pytest.raises(ValueError, match="order"):
            yx.set_parameters(given)
    relu = make("A2C", Walk(), policy_kwargs={"net_arch": [16], "activation_fn": "relu"})
    with pytest.raises(ValueError, match="activation_fn"):
        make("A2C", Walk()).set_parameters(copy.deepcopy(relu.get_parameters()))


@pytest.mark.parametrize("env_id", ["LunarLander-v3", "InvertedPendulum-v5"])
def test_a_copy_keeps_what_was_set_on_an_ezpickle_env(env_id):
    agent = make("A2C", env := gym.make(env_id)).learn(20)
    env.unwrapped.level, env.unwrapped.goals = 3, [np.ones(2)]
    twin = copy.deepcopy(agent)
    core = twin._env_slot.env.unwrapped
    assert core is not env.unwrapped and core.level == 3 and core.goals[0].tolist() == [1, 1]
    assert twin.env_id == env_id and state_of(twin.learn(20)) == state_of(agent.learn(20))


def test_a_file_records_the_automatic_values_in_force():
    agent = pg.PPO(env=gym.make_vec("Pendulum-v1", 4))
    header = json.loads(zipfile.ZipFile(saved(agent)).read("agent.json"))
    for name in "n_steps", "gae_lambda", "noise_correlation":
        assert header["settings"][name] == getattr(agent, name) and name in header["automatic"]
    assert pg.load(saved(agent), "Pendulum-v1").n_steps == pg.PPO(env="Pendulum-v1").n_steps


def test_a_later_default_does_not_change_a_saved_agent(monkeypatch):
    agent, choose = pg.PPO(env="Pendulum-v1"), PPOConfig.choose
    file, changed = saved(agent), {"n_steps": 7, "gae_lambda": 0.5, "noise_correlation": 0.1}
    monkeypatch.setattr(PPOConfig, "choose", lambda *arguments: choose(*arguments) | changed)
    assert pg.PPO(env="Pendulum-v1").n_steps == 7
    assert all(getattr(pg.load(file), name) == getattr(agent, name) for name in changed)
    from_format_1 = pg.load(STORED / "PPO.zip")
    assert [getattr(from_format_1, name) for name in changed] == [128, 0.94, 0.9]
    assert from_format_1.lr_schedule(0) == pytest.approx(0.05 * 3e-4)
    assert pg.load(STORED / "A2C.zip").n_steps == 64


def test_a_setting_that_is_no_plain_data_never_falls_back_to_its_default():
    @dataclass(kw_only=True)
    class ShapedConfig(A2CConfig):
        shape: object = None

    class Shaped(pg.A2C):
        Config = ShapedConfig

    agent = Shaped(env=Walk(), shape=np.tanh)
    agent.logs = agent.connection = agent.algorithm = "mine"
    assert copy.deepcopy(agent).shape is copy.copy(agent).shape is np.tanh
    with pytest.warns(UserWarning, match="shape is not saved"):
        file = saved(agent, exclude=["env"])
    with pytest.raises(pg.CheckpointError, match="pass shape="):
        Shaped.load(file)
    assert Shaped.load(file, shape=np.sin).learn(Walk(), 10).logs == "mine"
