"""With 5 GB of address space, an agent on images runs, or says how much memory it would need."""

import json
import re
import sys

import pytest
from toys import finish, start_python

pytestmark = pytest.mark.slow

PROGRAM = """
import gc, json, resource
resource.setrlimit(resource.RLIMIT_AS, (5 * 10**9,) * 2)
import gymnasium as gym, numpy as np, pg_agents as pg

class Screen(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape):
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.high, {}

    def step(self, action):
        return self.observation_space.high, 1.0, True, False, {}

def attempt(name, policy, shape, n_envs):
    env = gym.vector.SyncVectorEnv([lambda one=Screen(shape): one] * n_envs)
    make = pg.PPO.like_sb3 if name == "like_sb3" else getattr(pg, name)
    try:
        options = {"ortho_init": shape[0] > 300}  # It is slow, so only where it decides.
        agent = make(policy, env, policy_kwargs=options).learn(2 * n_envs)
        agent.predict(env.single_observation_space.high)
        return f"ran: {pg.evaluate(agent, env, n_envs).mean}"
    except ValueError as error:
        return str(error)

for case in CASES:
    print(json.dumps(attempt(*case)))
    gc.collect()
"""
FULL_HD = 1080, 1920, 3
ORDINARY = [
    ("like_sb3", "CnnLstmPolicy", (84, 84, 4), 8),
    ("PPO", "CnnLstmPolicy", (96, 96, 3), 16),
    ("PPO", "CnnLstmPolicy", (210, 160, 3), 1),
    ("like_sb3", "CnnLstmPolicy", (210, 160, 3), 2),
    ("A2C", "CnnPolicy", FULL_HD, 1),
]
TOO_LARGE = [
    ("PPO", "CnnPolicy", FULL_HD, 1),
    ("like_sb3", "CnnPolicy", FULL_HD, 1),
    ("like_sb3", "CnnPolicy", (360, 480, 3), 1),
    ("like_sb3", "CnnPolicy", (210, 160, 3), 32),
    ("A2C", "CnnLstmPolicy", (480, 640, 3), 128),
]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_it_runs_or_is_refused_with_the_size(tmp_path):
    out, _ = finish(start_python(f"CASES = {ORDINARY + TOO_LARGE}{PROGRAM}", tmp_path))
    results = dict(zip(ORDINARY + TOO_LARGE, map(json.loads, out.splitlines()), strict=True))
    for case, result in results.items():
        assert re.search(r"^ran: 1\.0" if case in ORDINARY else r"need [\d.]+ GiB", result), case
