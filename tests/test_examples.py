"""Every example runs as a script, and shows something."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest

import pg_agents as pg

pytestmark = pytest.mark.slow

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_runs(example, tmp_path):
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()


def test_the_corridor_plots_the_mean_of_all_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(EXAMPLES[0].with_name("short_corridor.py")))
    runs = []
    for seed in range(example["RUNS"]):
        agent = pg.REINFORCE.textbook(env=example["env"], seed=seed, learning_rate=2**-12)
        agent.theta = [1.47, -1.47]
        runs.append(agent.learn(total_episodes=example["EPISODES"]).history.returns)
    np.testing.assert_allclose(example["rates"].lines[0].get_ydata(), np.mean(runs, axis=0))


def test_tuning_prunes_a_trial_that_does_not_learn():
    objective = runpy.run_path(str(EXAMPLES[0].with_name("tune.py")))["objective"]
    pruner = optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=2)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    for rate in 1e-3, 1e-5:
        study.enqueue_trial({"learning_rate": rate, "one_minus_gamma": 0.05, "n_steps": 1024})
    study.optimize(objective, n_trials=2)
    good, idle = study.trials
    assert good.value > -900 and idle.state == optuna.trial.TrialState.PRUNED
