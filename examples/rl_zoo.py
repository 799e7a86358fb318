"""Train, resume and replay an agent with RL Zoo (pip install rl_zoo3 requests)."""

import sys
from pathlib import Path

import rl_zoo3
from rl_zoo3.enjoy import enjoy
from rl_zoo3.train import train

import pg_agents as pg

rl_zoo3.ALGOS["reinforce"] = pg.REINFORCE

# A new algorithm needs settings of its own. Any keyword of the agent can go here.
Path("reinforce.yml").write_text("""
CartPole-v1:
  policy: MlpPolicy
  n_timesteps: 10000
  n_envs: 2
  learning_rate: lin_0.003
""")


def run(command, options):
    """Zoo's commands read the command line."""
    sys.argv[1:] = f"--algo reinforce --env CartPole-v1 -f logs --seed 0 {options}".split()
    command()


def latest():
    return max(Path("logs/reinforce").glob("*/CartPole-v1.zip"), key=lambda p: p.stat().st_mtime)


run(train, "--conf-file reinforce.yml --verbose 0 --eval-freq 5000")
print("trained:", pg.evaluate(pg.load(latest()), "CartPole-v1", 10, seed=0))

run(train, f"--conf-file reinforce.yml --verbose 0 --trained-agent {latest()}")
print("resumed:", pg.evaluate(pg.load(latest()), "CartPole-v1", 10, seed=0))

run(enjoy, "--no-render --n-timesteps 1000")
