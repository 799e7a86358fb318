"""Layer normalisation and each activation, against torch's."""

import copy
import itertools

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from reference import RandomTask

import pg_agents as pg
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.nn.layer import Activation

TORCH = {
    "tanh": torch.nn.Tanh,
    "relu": torch.nn.ReLU,
    "leaky_relu": torch.nn.LeakyReLU,
    "elu": torch.nn.ELU,
    "gelu": torch.nn.GELU,
    "silu": torch.nn.SiLU,
}


def critic(inputs, dtype, **options):
    env = RandomTask(Box(-np.inf, np.inf, (inputs,)), Discrete(2))
    return pg.A2C(env=env, normalize=False, dtype=dtype, policy_kwargs=options)


@pytest.mark.parametrize("dtype, tolerance", [("float32", 2e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("name", TORCH)
def test_values_and_gradients(name, layer_norm, dtype, tolerance):
    rng, widths, layers = np.random.default_rng(0), [5, 37, 16, 3], []
    for inputs, width in itertools.pairwise(widths):
        norm = [torch.nn.LayerNorm(width, elementwise_affine=False)] * layer_norm
        layers += [torch.nn.Linear(inputs, width), *norm, TORCH[name]()]
    twin = torch.nn.Sequential(*layers, torch.nn.Linear(3, 1)).double()
    agent = critic(5, dtype, net_arch=widths[1:], activation_fn=name, layer_norm=layer_norm)
    agent.w = rng.normal(scale=0.5, size=agent.w.shape)
    torch.nn.utils.vector_to_parameters(torch.tensor(agent.w).double(), twin.parameters())
    obs, weights = np.float32(rng.normal(size=(70, 5))), rng.normal(size=70)

    values = twin(torch.tensor(obs).double())[:, 0]
    gradient = torch.autograd.grad(values @ torch.tensor(weights), list(twin.parameters()))
    expected = values.detach().numpy(), torch.cat([one.ravel() for one in gradient]).numpy()
    found = agent.value(obs), agent.value_gradient(obs, weights)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 0, tolerance * np.abs(theirs).max())


@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-5), ("float64", 1e-13)])
@pytest.mark.parametrize("name", TORCH)
def test_an_activation_holds_over_the_whole_line(name, dtype, tolerance):
    agent = critic(1, dtype, net_arch=[1], activation_fn=TORCH[name], layer_norm=False)
    agent.w, sizes = [1, 0, 1, 0], np.r_[np.geomspace(1e-9, 1e12, 300), np.linspace(0.1, 20, 200)]
    x = torch.tensor(np.float32(np.r_[sizes, -sizes])).double().requires_grad_()
    (y := TORCH[name]()(x)).sum().backward()
    obs = x.detach().numpy()[:, None]
    slopes = [agent.value_gradient(one, 1.0)[1] for one in obs]
    assert agent.policy_kwargs["activation_fn"] == name
    np.testing.assert_allclose(agent.value(obs), y.detach(), tolerance, tolerance)
    np.testing.assert_allclose(slopes, x.grad, tolerance, tolerance)


@pytest.mark.parametrize("given", [torch.nn.Mish, torch.nn.LeakyReLU(0.2), "swish"], ids=str)
def test_any_other_activation_is_refused(given):
    with pytest.raises(ValueError, match="activation_fn should be 'tanh' or"):
        pg.PPO(policy_kwargs={"activation_fn": given})


class Shifted(Activation):
    def value(self, x):
        return 1.0 + x

    def slope(self, x, y):
        return 1.0 + 0.0 * y


def test_an_activation_need_not_keep_zero(monkeypatch):
    monkeypatch.setitem(ACTIVATIONS, "tanh", Shifted)
    options = {"net_arch": [5, 5], "activation_fn": "tanh"}
    agent = pg.PPO(env="Pendulum-v1", policy_kwargs=options, seed=0).learn(500)
    assert copy.deepcopy(agent).value([1, 0, 2]) == agent.value([1, 0, 2])
