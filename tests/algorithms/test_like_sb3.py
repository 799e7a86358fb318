"""`like_sb3` makes the real SB3's updates, from the same weights and the same steps."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from reference import RandomTask
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

import pg_agents as pg

VECTOR, REALS = spaces.Box(-1, 1, (5,)), spaces.Box(-100, 100, (2,))
ROLLOUTS = 3


class Shuffles(BaseCallback):
    """Works out the order in which our PPO is about to take its minibatches."""

    def __init__(self):
        super().__init__()
        self.orders = []

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        rng = copy.deepcopy(self.model.trainer.random["training"].generator)
        rows, orders = np.arange(self.model.n_steps * self.model.n_envs), []
        for _ in range(getattr(self.model, "n_epochs", 0)):
            for i in range(len(rows) - 1, 0, -1):
                j = int(rng.random() * (i + 1))
                rows[[i, j]] = rows[[j, i]]
            orders.append(rows.copy())
        self.orders.append(orders)


def assert_same_updates(monkeypatch, name, observations, actions, n_envs=2, **settings):
    def make_env():
        return DummyVecEnv([lambda: RandomTask(copy.deepcopy(observations), actions)] * n_envs)

    policy = "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    theirs = getattr(sb3, name)(policy, make_env(), seed=0, **copy.deepcopy(settings))
    ours = getattr(pg, name).like_sb3(policy, make_env(), seed=0, **settings)
    ours.set_parameters(theirs.get_parameters())
    before, steps = ours.get_parameters()["policy"], ROLLOUTS * n_envs * ours.n_steps
    ours.learn(steps, callback=(shuffles := Shuffles()))

    # SB3 runs its own loop, but is made to take our actions and our minibatches.
    played = ours.get_env().envs
    taken = zip(*([step.action for step in env.steps] for env in played), strict=True)

    def forward(obs):
        action = torch.tensor(np.array(next(taken)))
        graded = action.float() if isinstance(actions, spaces.MultiBinary) else action
        return action, *theirs.policy.evaluate_actions(obs, graded)[:2]

    def permutation(size):
        orders = shuffles.orders[theirs.num_timesteps // size - 1]
        return orders.pop(0) if orders else np.arange(size)

    monkeypatch.setattr(theirs.policy, "forward", forward)
    monkeypatch.setattr(np.random, "permutation", permutation)
    theirs.get_env().seed(played[0].first_seed)
    theirs.learn(steps)

    after = ours.get_parameters()["policy"]
    for key, expected in theirs.get_parameters()["policy"].items():
        np.testing.assert_allclose(after[key], expected, rtol=0, atol=2e-6, err_msg=key)
        assert np.abs(after[key] - before[key]).max() > 2e-5, key
    logged = {k: v for k, v in theirs.logger.name_to_value.items() if k.startswith("train/")}
    assert len(logged) >= 6
    for key, expected in logged.items():
        assert ours.logger.name_to_value[key] == pytest.approx(expected, rel=1e-3, abs=1e-5), key


@pytest.mark.parametrize("name, sizes", [("A2C", {}), ("PPO", {"n_steps": 96, "n_epochs": 3})])
@pytest.mark.parametrize(
    "observations, actions, settings",
    [
        (VECTOR, spaces.Discrete(3), {}),
        (VECTOR, spaces.MultiDiscrete([2, 4]), {"ent_coef": 0.05}),
        (VECTOR, spaces.MultiBinary(3), {"ent_coef": 0.05}),
        (VECTOR, REALS, {"ent_coef": 0.05}),
        (VECTOR, REALS, {"use_sde": True, "sde_sample_freq": 4, "ent_coef": 0.05}),
        (spaces.Discrete(100), spaces.Discrete(3), {}),
        (spaces.Dict(a=spaces.Discrete(4), b=VECTOR), REALS, {}),
    ],
    ids=["Discrete", "MultiDiscrete", "MultiBinary", "Box", "gSDE", "one-hot", "Dict"],
)
def test_each_kind_of_space(monkeypatch, name, sizes, observations, actions, settings):
    assert_same_updates(monkeypatch, name, observations, actions, **sizes, **settings)


PPO_SIZES = {"n_steps": 50, "batch_size": 25, "n_epochs": 4}
RELU = {"net_arch": {"pi": [20], "vf": [33, 7]}, "activation_fn": torch.nn.ReLU}


@pytest.mark.parametrize(
    "name, settings",
    [
        ("A2C", {"n_steps": 80, "normalize_advantage": True, "gae_lambda": 0.8, "gamma": 0.9}),
        ("A2C", {"use_rms_prop": False, "vf_coef": 0.2, "max_grad_norm": 100.0}),
        ("A2C", {"rms_prop_eps": 1e-3, "learning_rate": lambda left: 1e-3 * left + 1e-4}),
        ("PPO", PPO_SIZES | {"normalize_advantage": False, "policy_kwargs": RELU}),
        ("PPO", PPO_SIZES | {"clip_range": lambda left: 0.01 + 0.02 * left, "clip_range_vf": 0.02}),
        ("PPO", PPO_SIZES | {"target_kl": 2e-4}),
        ("PPO", {"n_steps": 90, "batch_size": 100, "n_epochs": 2}),
    ],
)
@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
def test_each_keyword(monkeypatch, name, settings):
    assert_same_updates(monkeypatch, name, VECTOR, REALS, **settings)


@pytest.mark.parametrize("name", ["A2C", "PPO"])
def test_the_defaults_are_those_of_sb3(name):
    theirs = getattr(sb3, name)("MlpPolicy", gym.make("Pendulum-v1"))
    ours = getattr(pg, name).like_sb3(env="Pendulum-v1")
    shared = (ours.Config.settings().keys() & vars(theirs).keys()) - {"policy", "policy_kwargs"}
    assert {"learning_rate", "n_steps", "gae_lambda", "max_grad_norm"} <= shared
    for key in shared - {"device"}:
        expected = getattr(theirs, key)
        assert getattr(ours, key) == (expected(1.0) if callable(expected) else expected), key
    weights = ours.get_parameters()["policy"]
    for key, expected in theirs.get_parameters()["policy"].items():  # Orthogonal, with SB3's gains.
        assert np.linalg.norm(weights[key]) == pytest.approx(float(expected.norm()), rel=1e-4), key
