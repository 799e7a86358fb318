"""Text that was passed to a user's own env stays out of the files that they share."""

import copy
import functools
import io
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv
from toys import Walk, make, reloaded

import pg_agents as pg
from pg_agents.cli import main

KEY, ID = "MADEUPKEY", "pg_agents/Broker-v0"  # An id says nothing of whose env it is.


class Broker(Walk):
    def __init__(self, login=None, limit=7, render_mode=None):
        super().__init__(limit=limit)
        self.login = login

    def __str__(self):
        return f"<Broker<{self.login}>>"


class Signed(gym.Wrapper):
    def __init__(self, env, login):
        super().__init__(env)


@pytest.fixture(autouse=True)
def registered():
    gym.register(ID, Broker)
    yield
    del gym.registry[ID]


def saved(agent, **options):
    agent.save(file := io.BytesIO(), **options)
    return file


def holds_key(file):
    with zipfile.ZipFile(file) as archive:
        return any(KEY.encode() in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    "login", [KEY, KEY.encode(), np.str_(KEY), [1, (2, KEY)], {KEY: 1}, {1: {KEY}}], ids=repr
)
def test_text_is_left_out_and_make_env_asks_for_it(login):
    agent = make("A2C", gym.make(ID, login=login, limit=3))
    assert not holds_key(saved(agent)) and agent.make_env().unwrapped.login == login
    loaded = reloaded(reloaded(agent))
    assert loaded.env_kwargs is None
    with pytest.raises(ValueError, match=r"needs 'login'.*make_env"):
        loaded.make_env()
    env = loaded.make_env(login="other").unwrapped
    assert (env.login, env.limit) == ("other", 3)


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: gym.make_vec(ID, 2, "sync", login=KEY),
        lambda: gym.make_vec(ID, 2, "async", login=KEY),
        lambda: make_vec_env(ID, 2, env_kwargs={"login": KEY}),
        lambda: SubprocVecEnv([functools.partial(gym.make, ID, login=KEY)], "fork"),
    ],
)
def test_it_stays_out_for_many_envs_and_of_an_export(make_env, tmp_path):
    (agent := make("A2C", env := make_env())).export(tmp_path / "policy.onnx")
    env.close()
    assert not holds_key(saved(agent))
    assert KEY.encode() not in (tmp_path / "policy.onnx").read_bytes()


def test_it_is_saved_only_by_a_call_that_asks():
    agent = make("A2C", gym.make(ID, login=KEY))
    loaded = pg.load(saved(agent, include=["env_kwargs"]))
    assert loaded.make_env().unwrapped.login == KEY and not holds_key(saved(loaded))
    del gym.registry[ID]
    assert not holds_key(saved(loaded))
    gym.register(ID, Broker)
    with pytest.raises(ValueError, match='only "env_kwargs"'):
        saved(agent, include=["env"])


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_keeps_it_but_does_not_save_it(twin_of):
    twin = twin_of(make("A2C", make_vec_env(ID, env_kwargs={"login": KEY})))
    assert twin.make_env().unwrapped.login == KEY and not holds_key(saved(twin))
    with pytest.raises(ValueError, match="needs 'login'"):
        twin_of(reloaded(twin)).make_env()


def test_gymnasiums_envs_keep_their_text():
    agent = reloaded(make("A2C", gym.make("FrozenLake-v1", map_name="8x8")))
    assert agent.make_env().observation_space.n == 64


@pytest.mark.slow
def test_the_command_line_asks_for_it(tmp_path):
    def run(*words):
        return CliRunner().invoke(main, list(words))

    path, login = str(tmp_path / "agent.zip"), f"--env-arg=login={KEY}"
    signed = f"--wrapper={__name__}:Signed(login='{KEY}')"
    for wrappers in [signed], []:
        done = run("train", ID, login, *wrappers, "--steps=20", "--force", "--out", path)
        assert done.exit_code == 0 and not holds_key(path), done.output
    assert "login" in run("info", path).output
    for env in [], ["--env", ID]:
        refused = run("evaluate", path, *env)
        assert refused.exit_code and "'login'" in refused.output and "--env-arg" in refused.output
        assert run("evaluate", path, *env, login).exit_code == 0
