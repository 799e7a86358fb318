import importlib
import os
import signal
import subprocess
import sys
import time

import gymnasium as gym
import joblib
import psutil
import pytest

import pg_agents as pg

pytestmark = pytest.mark.slow

ENV = """
import gymnasium as gym

class Pays(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, PAY, True, False, {}

gym.registry.pop("Pays-v0", None)
gym.register("Pays-v0", Pays)
"""
STUCK = """
import os, signal, time
import pg_agents as pg

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.

def make(env, seed):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(60)

pg.compare({"a": make}, "CartPole-v1", 10, seeds=2, n_jobs=2)
"""


def final_return(env_id, score, n_jobs=2):
    agents = {"a": lambda env, seed: type("Rule", (), {"predict": None})()}
    return pg.compare(agents, env_id, 1, 1, n_jobs, score=score).runs[0].final_return


def test_workers_see_an_env_that_was_edited_and_reloaded(tmp_path, monkeypatch):
    def pay_by_id(agent, env):
        return gym.make("Pays-v0").unwrapped.step(0)[1]

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(gym.registry, "Pays-v0", gym.spec("CartPole-v1"))  # Removes it afterwards.
    for pay in 1, -250:
        (tmp_path / "edited_env.py").write_text(ENV.replace("PAY", str(pay)))
        importlib.reload(importlib.import_module("edited_env"))
        assert final_return("Pays-v0", pay_by_id) == pay


def test_workers_know_an_id_as_the_caller_does(monkeypatch):
    spec = gym.envs.registration.EnvSpec("CartPole-v1", gym.spec("CartPole-v1").entry_point)
    spec.max_episode_steps = 7
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert final_return(spec.id, lambda *_: gym.make("CartPole-v1").spec.max_episode_steps) == 7


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_joblibs_local_backends(backend):
    with joblib.parallel_config(backend=backend, n_jobs=2):
        pid = final_return("CartPole-v1", lambda *_: os.getpid(), n_jobs=None)
    assert (pid != os.getpid()) == (backend == "multiprocessing")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_ends_the_workers():
    def is_running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    with subprocess.Popen([sys.executable, "-c", STUCK], stdout=subprocess.PIPE) as parent:
        workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.send_signal(signal.SIGINT)
        deadline = time.monotonic() + 20
        while any(map(is_running, workers)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not any(map(is_running, workers))
