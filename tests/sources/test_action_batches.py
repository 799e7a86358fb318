"""Each env gets its own Dict or Tuple action, whichever library's vector env steps it."""

import copy
import functools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecCheckNan, VecMonitor
from toys import make, state_of

import pg_agents as pg

SPACES = {
    "twins": Tuple([Discrete(2), Discrete(2)]),  # Swapped between two envs, they are still valid.
    "dict": Dict(gear=Discrete(2), lever=Box(-1, 1, (2,))),
    "numbered": Dict({0: Discrete(2), 1: Discrete(2)}),
    "nested": Tuple([Discrete(2), Dict(a=MultiBinary(3), b=Tuple([Box(0, 1, (1,))]))]),
}
every_space = pytest.mark.parametrize("kind", SPACES)


class Echo(gym.Env):
    """One step, which pays 1 if the action's first part names the observation."""

    observation_space = Discrete(2)

    def __init__(self, kind):
        self.action_space, self.first = SPACES[kind], "gear" if kind == "dict" else 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.cue, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.cue, float(action[self.first] == self.cue), True, False, {}


def echoes(kind, n):
    return [functools.partial(Echo, kind)] * n


@functools.cache
def trained(kind):
    return make("PPO", Echo(kind)).learn(2000)


@every_space
@pytest.mark.parametrize("n", [1, 2, 3])
def test_learning_in_a_vec_env_is_as_in_gymnasiums(kind, n):
    theirs = gym.vector.SyncVectorEnv(echoes(kind, n), autoreset_mode="SameStep")
    agents = (make("PPO", env).learn(200) for env in (DummyVecEnv(echoes(kind, n)), theirs))
    assert state_of(next(agents)) == state_of(next(agents))


@every_space
@pytest.mark.parametrize("vec_env", [DummyVecEnv, lambda envs: SubprocVecEnv(envs, "fork")])
def test_sb3s_tools_give_each_env_its_action(kind, vec_env):
    env = VecMonitor(vec_env(echoes(kind, 2)))
    assert evaluate_policy(trained(kind), env, 40) == (1, 0)
    callback = EvalCallback(env, n_eval_episodes=40, eval_freq=1, verbose=0)
    copy.deepcopy(trained(kind)).learn(VecMonitor(DummyVecEnv(echoes(kind, 1))), 1, callback)
    assert callback.last_mean_reward == 1
    env.close()


@pytest.mark.parametrize("kind", ["twins", "dict"])
def test_the_users_own_loop_on_either_kind_of_vector_env(kind):
    agent, ours = trained(kind), DummyVecEnv(echoes(kind, 2))
    ours = ours if kind == "dict" else VecCheckNan(ours, raise_exception=True)  # It takes no Dict.
    theirs = gym.vector.SyncVectorEnv(echoes(kind, 2))
    for seed in range(8):
        for env, obs in (ours, ours.reset()), (theirs, theirs.reset(seed=seed)[0]):
            assert env.step(agent.predict(obs, deterministic=True)[0])[1].all()
    assert pg.evaluate(agent, ours, 20, deterministic=True).mean == 1


def test_other_code_sees_a_batch_by_part():
    cues = np.array([0, 1, 1])
    first, _ = batch = trained("twins").predict(cues, deterministic=True)[0]
    assert len(batch) == 2 and first.tolist() == batch[0].tolist() == [0, 1, 1]
    batch = pickle.loads(pickle.dumps(trained("dict").predict(cues, deterministic=True)[0]))
    assert list(batch) == ["gear", "lever"] and batch["lever"].shape == (3, 2)
