"""What only a new process can show: cold caches, read-only installs, kills and imports."""

import pickle
import shutil
import signal
from pathlib import Path

import pytest
from toys import Walk, finish, make, start_python, state_of

import pg_agents as pg

pytestmark = pytest.mark.slow

PREDICT = """
import pg_agents as pg
print(pg.__file__)
print(pg.A2C("MlpPolicy", "CartPole-v1", seed=0).distribution([0, 1, 2, 3]).probs)
"""


def test_two_processes_can_fill_one_cold_cache_at_once(tmp_path):
    def start():
        return start_python(PREDICT, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    first, second = map(finish, [start(), start()])
    warm = finish(start())
    assert first[0] == second[0] == warm[0]
    assert "compiling" in first[1] + second[1] and warm[1] == ""


def test_an_install_works_where_nothing_can_be_written(tmp_path):
    """Files stand where the cache folders would go, which stops even the superuser."""
    package, wall = tmp_path / "pg_agents", tmp_path / "file"
    shutil.copytree(Path(pg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in [*package.rglob("__init__.py")]:
        (module.parent / "__pycache__").touch()
    wall.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(wall))
    out, err = finish(start_python(PREDICT, tmp_path, **folders))
    assert out.startswith(str(package)) and "compiling" in err
    assert not [*tmp_path.rglob("*.nbi")]


ELSEWHERE = """
import pathlib, pickle, sys
import pg_agents as pg
from toys import Walk

agents = pickle.loads(pathlib.Path("agents.pickle").read_bytes())
for agent in agents:
    agent.verbose = 1
    agent.learn(Walk(), 100, lambda *_: True, reset_num_timesteps=False, progress_bar=True)
    pg.evaluate(agent, Walk(), 2)
    agent.save(type(agent).__name__)
assert not {"torch", "stable_baselines3", "pygame", "matplotlib"} & sys.modules.keys()

sys.modules["stable_baselines3"] = None  # As if it were not installed.
assert isinstance(agent.learn(10).get_env(), Walk)
try:
    pg.A2C(tensorboard_log="logs").learn(Walk(), 10)
except ImportError as error:
    print(error)
"""


def test_agents_go_on_in_a_process_without_torch_or_their_schedule(tmp_path):
    agents = [make(name, learning_rate=lambda left: left / 300) for name in pg.AGENTS]
    agents = [agent.learn(Walk(), 100) for agent in agents]
    (tmp_path / "agents.pickle").write_bytes(pickle.dumps(agents))
    out, err = finish(start_python(ELSEWHERE, tmp_path))
    assert out.count("rollout/ep_rew_mean") >= len(agents) and "[sb3]" in out
    assert err.count("100/100") >= len(agents)
    for name, agent in zip(pg.AGENTS, agents, strict=True):
        agent.learn(Walk(), 100, reset_num_timesteps=False)
        assert state_of(pg.load(tmp_path / name)) == state_of(agent)


KILLED = """
import itertools, os, signal
import numpy as np
import pg_agents as pg

save, calls = np.save, itertools.count()
np.save = lambda *a, **k: save(*a, **k) if next(calls) < 8 else os.kill(os.getpid(), signal.SIGKILL)
pg.PPO("MlpPolicy", "CartPole-v1").save("agent")
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_process_killed_during_save_leaves_the_old_file(tmp_path):
    (agent := make("A2C", Walk())).save(tmp_path / "agent")
    process = start_python(KILLED, tmp_path)
    process.communicate(timeout=120)
    assert process.returncode == -signal.SIGKILL
    assert state_of(pg.load(tmp_path / "agent")) == state_of(agent)


UNDER_ZOO = """
import runpy
import gymnasium as gym
from importlib.util import find_spec
from toys import make, state_of
from pg_agents.sources.compiled_envs import compiled_envs

def limited():
    return gym.make("pg_agents/TwoAction-v0", max_episode_steps=3)

before = limited()
# What importing rl_zoo3 does to Gymnasium, without the wait for torch.
runpy.run_path(find_spec("rl_zoo3").submodule_search_locations[0] + "/gym_patches.py",
               run_name="rl_zoo3.gym_patches")
assert type(limited()).__name__ == "PatchedTimeLimit"
assert compiled_envs(before) and compiled_envs(limited())
runs = [make("REINFORCE").learn(env, 500) for env in (before, limited(), gym.Wrapper(limited()))]
assert state_of(runs[0]) == state_of(runs[1]) == state_of(runs[2])
print(runs[1].history.lengths.max())
"""


def test_compiled_envs_keep_their_loop_and_their_limit_under_rl_zoos_patch(tmp_path):
    assert finish(start_python(UNDER_ZOO, tmp_path))[0] == "3\n"
