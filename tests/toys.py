"""Small envs and agents for the tests of the interface."""

import io
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import find_highest_version
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

import pg_agents as pg

CONTINUOUS = [name for name in pg.AGENTS if name != "AllActionsActorCritic"]
ANY_ACTIONS = [name for name in CONTINUOUS if name != "SAC"]
# Their versions differ between the releases of Gymnasium that we support.
TAXI, CLIFF = (f"{name}-v{find_highest_version(None, name)}" for name in ("Taxi", "CliffWalking"))
TANH = {"activation_fn": "tanh", "layer_norm": False}  # For a network that a test works out.
TWO = spaces.Discrete(2)
every_agent = pytest.mark.parametrize("name", pg.AGENTS)
# TRPO's learning rate is only its critic's.
agents_with_a_rate = pytest.mark.parametrize("name", [one for one in pg.AGENTS if one != "TRPO"])
continuous_agents = pytest.mark.parametrize("name", CONTINUOUS)
agents_for_any_actions = pytest.mark.parametrize("name", ANY_ACTIONS)


NESTED = Dict(z=Tuple([Discrete(3, start=4), Box(0, 1, (2,))]), a=Dict(b=MultiBinary(2)))


def nested(number):
    return {"z": (number, np.zeros(2, np.float32)), "a": {"b": np.ones(2, np.int8)}}


def reloaded(agent):
    agent.save(file := io.BytesIO())
    twin = pg.load(file)
    if isinstance(agent, pg.SAC) and hasattr(agent, "theta"):
        agent.save_replay_buffer(file := io.BytesIO())
        twin.load_replay_buffer(file)
    return twin


def make(name, env=None, **settings):
    """A small agent that learns quickly, whatever the defaults are."""
    small = {"seed": 0, "learning_rate": 3e-3, "policy_kwargs": {"net_arch": [16]}}
    # So that nothing depends on the budget.
    small |= {"settling_steps": 0, "fading_entropy": 0, "pull_back": 0}
    budgetless_sac = {"target_entropy": "auto", "growing_horizon": 0}
    if settings.get("baseline", True):
        small["critic_learning_rate"] = 3e-3
    small |= {
        "TrajectoryREINFORCE": {"n_steps": 16},
        "REINFORCE": {"n_steps": 16, "batch_size": 16},
        "ActorCritic": {"learning_rate": 5e-4},  # These two take a step for every sample.
        "AllActionsActorCritic": {"learning_rate": 5e-4},
        "SAC": {"learning_starts": 4, "batch_size": 16, "train_freq": 1} | budgetless_sac,
        "A2C": {"n_steps": 16},
        "TRPO": {"n_steps": 64, "batch_size": 32, "n_critic_updates": 3, "cg_max_steps": 5},
        "PPO": {"n_steps": 64, "batch_size": 32, "n_epochs": 3},
    }.get(name, {})
    return getattr(pg, name)(env=env, **small | settings)


def state_of(agent):
    """All that has been learnt, in a form that `==` compares bit for bit."""
    groups = agent.get_parameters().items()
    arrays = {(group, key): a.tobytes() for group, named in groups for key, a in named.items()}
    return arrays, agent.num_timesteps, agent.history.table().tobytes()


class Guess(gym.Env):
    """One step: shows one of two `clues`, and pays 1 for the matching one of the `answers`."""

    def __init__(self, observation_space=TWO, clues=(0, 1), action_space=TWO, answers=(0, 1)):
        self.observation_space, self.action_space = observation_space, action_space
        self.clues, self.answers = clues, answers

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.which = int(self.np_random.random() < 0.5)
        return self.clues[self.which], {}

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        answer = self.answers[self.which]
        if isinstance(self.action_space, spaces.Box):
            reward = 1 - np.abs(action - np.asarray(answer, float)).mean()
        else:
            reward = np.mean(action == np.asarray(answer))
        return self.clues[self.which], float(reward), True, False, {}


class Walk(gym.Env):
    """A noisy walk that pays for going right. It ends by falling off, or is cut after `limit`.

    Args:
        in_place: Return the same array every time.
        faults: From a count of steps to a function that changes that step's result.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, continuous=False, limit=7, edge=3.0, in_place=False, faults=None):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.continuous, self.limit, self.edge, self.in_place = continuous, limit, edge, in_place
        self.faults, self.state = faults or {}, np.zeros(2, np.float32)
        self.steps, self.seeds, self.episodes = 0, [], []

    def observation(self):
        return self.state if self.in_place else self.state.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds += [seed] * (seed is not None)
        self.state[:], self.total = (self.np_random.random() - 0.5, 0), 0.0
        return self.observation(), {}

    def step(self, action):
        move = float(action[0]) if self.continuous else 2.0 * int(action) - 1
        self.state += (move + self.np_random.random() - 0.5, 1)
        self.steps, self.total = self.steps + 1, self.total + move
        terminated = bool(abs(self.state[0]) > self.edge)
        truncated = bool(self.state[1] >= self.limit)
        if terminated or truncated:
            self.episodes.append((self.total, int(self.state[1])))
        result = self.observation(), move, terminated, truncated, {}
        return self.faults[self.steps](*result) if self.steps in self.faults else result


def endless(**options):
    return Walk(limit=np.inf, edge=np.inf, **options)


def play(agent, env, steps, obs):
    """The user's own loop. Returns the observation to go on from."""
    for _ in range(steps):
        obs, reward, terminated, truncated, _ = env.step(agent.act(obs))
        agent.observe(reward, obs, terminated, truncated)
        if terminated or truncated:
            obs, _ = env.reset()
    return obs


START_METHOD = "fork" if sys.platform == "linux" else "spawn"  # Where it is safe, fork is quicker.


def start_python(code, folder, **environment):
    """A new interpreter in `folder`, which can import the package and these toys."""
    paths = [str(Path(pg.__file__).parents[1]), str(Path(__file__).parent)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], cwd=folder, env=environment, **pipes)


def finish(process):
    """The standard output and error of a process that must succeed."""
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out, err
