"""RL Zoo's stock settings run as they are, or are refused by name, through RL Zoo itself."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# Importing rl_zoo3 patches Gymnasium for the whole process, so this runs in one of its own.
PROGRAM = """
import argparse, pathlib, re, sys
import gymnasium as gym
import numpy as np
import rl_zoo3
import yaml
from rl_zoo3.exp_manager import ExperimentManager
import pg_agents as pg

algo = sys.argv[1]
rl_zoo3.ALGOS[algo] = getattr(pg, algo.upper())
stock = pathlib.Path(rl_zoo3.__file__).parent / "hyperparams" / f"{algo}.yml"
for name, settings in yaml.safe_load(stock.read_text()).items():
    name = name.replace("LunarLander-v2", "LunarLander-v3")  # As an older Zoo has it.
    task = re.sub(r"-v2$", "-v5", name)  # Gymnasium no longer has MuJoCo's v2.
    if task not in gym.registry or "MiniGrid" in task or (algo == "sac" and "CarRacing" in task):
        continue
    config = pathlib.Path("config.yml")
    if algo == "sac":  # Or it would take 10,000 steps before its first update.
        settings |= {"learning_starts": 296}
    config.write_text(yaml.safe_dump({task: settings}))
    manager = ExperimentManager(
        argparse.Namespace(), algo, task, "logs", n_timesteps=300, eval_freq=-1, verbose=0,
        config=str(config), seed=0, log_interval=-1,
    )
    try:
        agent, _ = manager.setup_experiment()
    except ValueError as error:
        assert settings["use_sde"] and re.search("use_sde|use_expln", str(error)), name
        continue
    before = agent.theta
    manager.learn(agent)
    assert agent.num_timesteps >= 300 and not np.array_equal(agent.theta, before), name
    print("ran", name)
"""


@pytest.mark.parametrize("algo, tasks", [("a2c", 15), ("ppo", 20), ("sac", 9)])
def test_stock_settings_train(algo, tasks, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, algo], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-3000:]
    assert done.stdout.count("\nran ") == tasks
