"""`like_sb3` makes the real SB3's updates, from the same weights and the same steps."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from reference import RandomTask
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import CombinedExtractor, NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv
from torch_parts import Attention, Normed

import pg_agents as pg

VECTOR, REALS = spaces.Box(-1, 1, (5,)), spaces.Box(-100, 100, (2,))
ROLLOUTS = 3


class Shuffles(BaseCallback):
    """Works out the order in which our agent is about to take its minibatches."""

    def __init__(self):
        super().__init__()
        self.orders = []

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        model = self.model
        rng = copy.deepcopy(model._trainer.random["training"].generator)
        rows, orders = np.arange(model.n_steps * model.n_envs), []
        if isinstance(model, pg.TRPO):
            orders.append(rows.copy())
        for _ in range(getattr(model, "n_epochs", getattr(model, "n_critic_updates", 0))):
            if isinstance(model, pg.RecurrentPPO):
                orders.append(int(rng.random() * len(rows)))
                continue
            for i in range(len(rows) - 1, 0, -1):
                j = int(rng.random() * (i + 1))
                rows[[i, j]] = rows[[j, i]]
            orders.append(rows.copy())
        self.orders.append(orders)


class MaskedTask(RandomTask):
    def action_masks(self):
        """It depends on the state, and allows the last option of each choice."""
        space = self.action_space
        sizes = [2] * space.n if isinstance(space, spaces.MultiBinary) else None
        sizes = sizes or np.ravel(getattr(space, "nvec", getattr(space, "n", 0)))
        mask = np.resize(self.obs, sum(sizes)) > 0
        mask[np.cumsum(sizes) - 1] = True
        return mask


def assert_same_updates(
    monkeypatch, name, observations, actions, n_envs=2, policy=None, tolerance=2e-6, **settings
):
    def make_env():
        task = MaskedTask if name == "MaskablePPO" else RandomTask
        return DummyVecEnv([lambda: task(copy.deepcopy(observations), actions)] * n_envs)

    policy = policy or (
        "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    )
    peer = getattr(sb3, name, None) or getattr(sb3_contrib, name)
    theirs = peer(policy, make_env(), seed=0, **copy.deepcopy(settings))
    ours = getattr(pg, name).like_sb3(policy, make_env(), seed=0, **settings)
    ours.set_parameters(theirs.get_parameters())
    before, steps = ours.get_parameters()["policy"], ROLLOUTS * n_envs * ours.n_steps
    ours.learn(steps, callback=(shuffles := Shuffles()))

    # SB3 runs its own loop, but is made to take our actions and our minibatches.
    played = ours.get_env().envs
    taken = zip(*([step.action for step in env.steps] for env in played), strict=True)

    def our_action(deterministic=False):
        action = torch.tensor(np.array(next(taken)))
        return action.float() if isinstance(actions, spaces.MultiBinary) else action

    def permutation(_):
        orders = shuffles.orders[theirs.num_timesteps // (n_envs * ours.n_steps) - 1]
        return orders.pop(0) if orders else np.arange(n_envs * ours.n_steps)

    monkeypatch.setattr(type(theirs.policy.action_dist), "get_actions", staticmethod(our_action))
    theirs.get_env().seed(played[0].first_seed)
    monkeypatch.setattr(
        np.random, "randint" if name == "RecurrentPPO" else "permutation", permutation
    )
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)  # Where TRPO's solver starts.
    theirs.learn(steps)

    after = ours.get_parameters()["policy"]
    expected = theirs.get_parameters()["policy"]
    assert all("features_extractor" in key for key in expected.keys() - after.keys())
    for key in after:
        np.testing.assert_allclose(after[key], expected[key], rtol=0, atol=tolerance, err_msg=key)
        assert np.abs(after[key] - before[key]).max() > min(
            10 * tolerance, 1e-5 if policy != "MlpPolicy" else 1
        ), key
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
@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
@pytest.mark.parametrize(
    "observations, options",
    [
        (VECTOR, {"features_extractor_class": Normed}),
        (VECTOR, {"features_extractor_class": Normed, "share_features_extractor": False}),
        (spaces.Box(-1, 1, (3, 4)), {"features_extractor_class": Attention}),
        (spaces.Box(0, 255, (36, 40, 3), np.uint8), {"features_extractor_class": NatureCNN}),
        (
            spaces.Dict(
                a=spaces.MultiDiscrete([2, 3]),
                b=VECTOR,
                c=spaces.Box(0, 255, (1, 36, 36), np.uint8),
            ),
            {"features_extractor_class": CombinedExtractor},
        ),
    ],
    ids=["batch norm", "unshared", "attention", "NatureCNN", "CombinedExtractor"],
)
def test_torch_extractors(monkeypatch, observations, options, device):
    settings = {"n_steps": 50, "batch_size": 100, "n_epochs": 2, "device": device}
    options = options | {"net_arch": [8]}
    assert_same_updates(
        monkeypatch, "PPO", observations, REALS, tolerance=3e-5, policy_kwargs=options, **settings
    )


@pytest.mark.parametrize(
    "actions, settings",
    [
        (spaces.Discrete(3), {}),
        (spaces.MultiDiscrete([2, 4]), {"cg_max_steps": 4, "normalize_advantage": False}),
        (spaces.MultiBinary(2), {"cg_max_steps": 4}),
        (REALS, {}),
        (REALS, {"target_kl": 0.3, "line_search_shrinking_factor": 0.5, "cg_damping": 0.5}),
        (REALS, {"use_sde": True, "policy_kwargs": {"log_std_init": -2}, "cg_max_steps": 4}),
    ],
)
@pytest.mark.slow
def test_trpo(monkeypatch, actions, settings):
    sizes = {"n_steps": 96, "batch_size": 64, "n_critic_updates": 2}
    assert_same_updates(monkeypatch, "TRPO", VECTOR, actions, tolerance=5e-5, **sizes, **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    "actions", [spaces.Discrete(4), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(3)], ids=str
)
def test_masks(monkeypatch, actions):
    assert_same_updates(monkeypatch, "MaskablePPO", VECTOR, actions, ent_coef=0.05, **PPO_SIZES)


@pytest.mark.parametrize(
    "observations, actions, options",
    [
        (VECTOR, spaces.Discrete(3), {}),
        (spaces.Discrete(5), REALS, {"n_lstm_layers": 2}),
        (VECTOR, REALS, {"shared_lstm": True, "enable_critic_lstm": False}),
        (VECTOR, spaces.Discrete(3), {"enable_critic_lstm": False, "net_arch": []}),
    ],
)
@pytest.mark.slow
def test_lstm(monkeypatch, observations, actions, options):
    settings = {"n_steps": 75, "batch_size": 100, "n_epochs": 3, "policy": "MlpLstmPolicy"}
    options = options | {"lstm_hidden_size": 20}
    assert_same_updates(
        monkeypatch, "RecurrentPPO", observations, actions, policy_kwargs=options, **settings
    )


FIRST, LAST = (spaces.Box(0, 255, shape, np.uint8) for shape in [(2, 44, 36), (36, 45, 3)])


@pytest.mark.parametrize(
    "name, policy, observations, options",
    [
        ("PPO", "CnnPolicy", FIRST, {}),
        ("A2C", "CnnPolicy", LAST, {"share_features_extractor": False}),
        (
            "PPO",
            "MultiInputPolicy",
            spaces.Dict(a=VECTOR, b=LAST, c=spaces.Discrete(3), d=LAST),
            {},
        ),
        ("RecurrentPPO", "CnnLstmPolicy", FIRST, {"lstm_hidden_size": 16}),
    ],
)
@pytest.mark.slow
def test_convolutions(monkeypatch, name, policy, observations, options):
    # Adam's first steps magnify the rounding of a gradient that is all but zero.
    sizes = {} if name == "A2C" else {"n_steps": 10, "batch_size": 10, "n_epochs": 1}
    settings = {"policy": policy, "policy_kwargs": options, "tolerance": 1e-5} | sizes
    assert_same_updates(monkeypatch, name, observations, spaces.Discrete(3), **settings)


@pytest.mark.parametrize("name", ["A2C", "PPO", "TRPO", "MaskablePPO", "RecurrentPPO"])
def test_the_defaults_are_those_of_sb3(name):
    env = "CartPole-v1" if name == "MaskablePPO" else "Pendulum-v1"
    ours = getattr(pg, name).like_sb3(env=env)
    theirs = (getattr(sb3, name, None) or getattr(sb3_contrib, name))(ours.policy, gym.make(env))
    shared = (ours.Config.settings().keys() & vars(theirs).keys()) - {"policy", "policy_kwargs"}
    assert {"learning_rate", "n_steps", "gae_lambda", "max_grad_norm"} <= shared
    unused = {"vf_coef", "max_grad_norm"} if name == "TRPO" else set()
    for key in shared - {"device"} - unused:
        expected = getattr(theirs, key)
        assert getattr(ours, key) == (expected(1.0) if callable(expected) else expected), key
    weights = ours.get_parameters()["policy"]
    for key, expected in theirs.get_parameters()["policy"].items():  # Orthogonal, with SB3's gains.
        assert np.linalg.norm(weights[key]) == pytest.approx(
            float(expected.norm()), rel=0.1 if "lstm" in key else 1e-4
        ), key
