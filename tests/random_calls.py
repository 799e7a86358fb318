"""Drives an agent's public calls in a random order: ``python random_calls.py NAME KIND SEEDS``."""

import contextlib
import copy
import sys
import warnings

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Tuple
from toys import make, reloaded, state_of

import pg_agents as pg

OBSERVATIONS = [Box(-1, 1, (3,)), Discrete(600, start=2), Tuple([Discrete(3), Box(0, 1, (17,))])]
ACTIONS = {
    "discrete": [Discrete(3), MultiDiscrete([2, 3]), MultiBinary(2)],
    "real": [Box(-1, 2, (2,))],
}


class Chance(gym.Env):
    """Episodes end at random, in both ways. Now and then a reward is not a number."""

    def __init__(self, observation_space, action_space, ending):
        self.observation_space, self.action_space = copy.deepcopy(observation_space), action_space
        self.ending = ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        spoilt, *ended = self.np_random.random(3) < (1e-3, self.ending, self.ending)
        reward = np.nan if spoilt else self.np_random.normal()
        return self.observation_space.sample(), reward, *map(bool, ended), {}


class Driver:
    def __init__(self, name, seed, kind):
        self.rng = np.random.default_rng(seed)
        self.spaces = self.pick(OBSERVATIONS), self.pick(ACTIONS[kind])
        net_arch = self.pick([[], [5], [17, 3]])
        self.agent = make(name, self.env(), seed=seed, policy_kwargs={"net_arch": net_arch})

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def env(self):
        return Chance(*self.spaces, self.pick([0.002, 0.05, 0.6]))

    def any_env(self):
        if self.rng.random() < 0.4:
            return self.env()
        mode = self.pick(list(gym.vector.AutoresetMode))
        return gym.vector.SyncVectorEnv([self.env] * self.pick([1, 3, 70]), autoreset_mode=mode)

    def learn(self):
        agent, steps = self.agent, self.pick([0, 1, 17, 130, 300])
        env = self.any_env() if agent.env is None or self.rng.random() < 0.5 else None
        callback = self.pick([None, None, self.meddle])
        agent.learn(env, steps, callback, reset_num_timesteps=self.pick([True, False]))

    def meddle(self, values, _):
        if self.rng.random() < 0.03:
            self.pick([self.assign, self.ask, self.weights, self.evaluate])()
        return self.rng.random() > 0.005

    def own_loop(self):
        env = self.env()
        obs, _ = env.reset(seed=int(self.rng.integers(100)))
        self.agent.forget_action()
        for _ in range(self.pick([1, 5, 90])):
            obs, reward, *ended, _ = env.step(self.agent.act(obs))
            if self.rng.random() < 0.02:
                self.reload()
            self.agent.observe(reward, obs, *ended)
            obs = env.reset()[0] if any(ended) else obs

    def assign(self):
        values = {
            "n_steps": [1, 7, 65, 200],
            "batch_size": [1, 5, 100],
            "gamma": [0, 0.9, 1],
            "learning_rate": [0, 1e-4, lambda progress: 1e-4 * progress],
            "bootstrap": [True, False],
            "max_importance": [None, 2],
            "trace_decay": [0, 1],
            "num_timesteps": [0, 50],
        }
        name = self.pick([name for name in values if hasattr(self.agent, name)])
        setattr(self.agent, name, self.pick(values[name]))

    def ask(self):
        space = gym.vector.utils.batch_space(self.spaces[0], n := self.pick([1, 64, 65, 200]))
        assert (
            len(self.agent.predict(space.sample())[0]) == len(self.agent.value(space.sample())) == n
        )

    def weights(self):
        self.agent.theta = 0.9 * self.agent.theta
        self.agent.set_parameters(self.agent.get_parameters())

    def evaluate(self):
        assert len(pg.evaluate(self.agent, self.any_env(), 3, max_episode_steps=9).returns) == 3

    def reload(self):
        twin = self.pick([reloaded, copy.deepcopy])(self.agent)
        assert state_of(twin) == state_of(self.agent)
        self.agent = twin

    def run(self, n_calls):
        calls = (
            self.learn,
            self.own_loop,
            self.assign,
            self.ask,
            self.weights,
            self.evaluate,
            self.reload,
        )
        for _ in range(n_calls):
            with refusing_nan():
                self.pick([self.learn, *calls])()
            assert np.isfinite(self.agent.theta).all()


@contextlib.contextmanager
def refusing_nan():
    try:
        yield
    except ValueError as error:
        if "reward" not in str(error) or "is not finite" not in str(error):
            raise


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, kind, seeds = sys.argv[1], sys.argv[2], int(sys.argv[3])
    for seed in range(seeds):
        Driver(name, seed, kind).run(25)
    print("done")
