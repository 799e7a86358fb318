"""Listed layers, sets and sequences: against torch, finite differences and their symmetries."""

import numpy as np
import pytest
import torch
from exported import Noise, check, observations
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.wrappers import TransformObservation
from torch.nn import functional
from toys import make, reloaded, state_of

import pg_agents as pg
from pg_agents.layers import Activation, Conv1d, Conv2d, Dense, LayerNorm, Pool, Residual

ROWS, PICTURE = Box(-3, 5, (9, 3)), Box(0, 255, (9, 8, 3), np.uint8)
BESIDE = Dict(items=ROWS, more=Box(0, 1, (4, 2)), mood=Discrete(3), me=Box(-1, 1, (2,)))
ALONG = [Conv1d(5, 3, stride=2), Activation("tanh"), Conv1d(17, 2), Activation("relu"), Pool("max")]
BY_ROW = [LayerNorm(), Residual([Dense(20), Activation("gelu"), Dense(3)]), Dense(4)]
OVER = [Conv2d(4, (3, 2), (2, 1)), Activation("relu"), Dense(6), Conv2d(3, 2), Pool("mean")]
KINDS = {
    "along rows": ("MlpPolicy", ROWS, Discrete(3), {"encoder": ALONG}),
    "by row": ("MlpPolicy", ROWS, Box(-1, 1, (2,)), {"encoder": BY_ROW}),
    "bytes": ("MlpPolicy", PICTURE, Discrete(3), {"encoder": OVER}),
    "pixel by pixel": ("CnnPolicy", PICTURE, Discrete(3), {"encoder": [Dense(2), Pool("max")]}),
    "floats": ("MlpPolicy", Box(-1, 1, (9, 8, 3)), Discrete(3), {"encoder": OVER}),
    "by key": ("MlpPolicy", BESIDE, Discrete(3), {"encoder": {"items": ALONG, "mood": [Dense(2)]}}),
    "no weights": (
        "MlpPolicy",
        ROWS,
        Discrete(3),
        {"encoder": [Residual([LayerNorm()]), Pool("max")]},
    ),
    "choose a row": ("SetPolicy", ROWS, Discrete(9), {}),
    "choose rows": ("SetPolicy", BESIDE, MultiBinary(9), {}),
    "a choice each": ("SetPolicy", ROWS, MultiDiscrete([3] * 9), {"encoder": BY_ROW}),
    "reals each": ("SetPolicy", BESIDE, Box(-1, 1, (9, 2)), {}),
    "spread each": ("SetPolicy", ROWS, Box(-1, 1, (9, 2)), {"state_dependent_std": True}),
    "shares": ("SetPolicy", ROWS, Box(0, 1, (9,)), {"distribution": "dirichlet"}),
    "a whole set": ("SetPolicy", BESIDE, Discrete(2), {}),
    "sequence": ("SequencePolicy", BESIDE, Discrete(2), {}),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def trained(kind, name="A2C", options=None, **settings):
    policy, space, actions, own = KINDS[kind]
    options = {"net_arch": [6]} | own | (options or {})
    agent = make(name, Noise(space, actions), policy=policy, policy_kwargs=options, **settings)
    rng = np.random.default_rng(0)
    agent.learn(70)
    agent.theta, agent.w = (rng.normal(scale=0.3, size=one.shape) for one in (agent.theta, agent.w))
    return agent, observations(space, 70), rng


def slope(agent, name, direction, function):
    start, values = getattr(agent, name), []
    for sign in 1, -1:
        setattr(agent, name, start + sign * 1e-7 * direction)
        values.append(function())
    setattr(agent, name, start)
    return (values[0] - values[1]) / 2e-7


@every_kind
def test_gradients_and_fisher_products(kind):
    agent, obs, rng = trained(kind, options={"share_features_extractor": False}, dtype="float64")
    actions, weights = agent.predict(obs)[0], rng.normal(size=70)
    u, v = rng.normal(size=(2, len(agent.theta)))
    expected = weights @ slope(agent, "theta", u, lambda: agent.log_prob(obs, actions))
    assert agent.policy_gradient(obs, actions, weights) @ u == pytest.approx(expected, rel=1e-4)
    direction = rng.normal(size=agent.w.shape)
    expected = weights @ slope(agent, "w", direction, lambda: agent.value(obs))
    assert agent.value_gradient(obs, weights) @ direction == pytest.approx(expected, rel=1e-4)
    assert u @ agent.fisher_product(obs, v) == pytest.approx(v @ agent.fisher_product(obs, u))
    if isinstance(agent.action_space, Discrete):
        du, dv = (slope(agent, "theta", d, lambda: agent.distribution(obs).probs) for d in (u, v))
        expected = (du * dv / agent.distribution(obs).probs).sum() / 70
        assert u @ agent.fisher_product(obs, v) == pytest.approx(expected, rel=1e-4)


@every_kind
def test_they_are_saved_and_exported(kind, tmp_path):
    agent, obs, _ = trained(kind)
    twin = reloaded(agent)
    assert state_of(twin) == state_of(agent) and twin.policy_kwargs == agent.policy_kwargs
    check(twin, tmp_path / "policy.onnx", obs)


def by_torch(kind, x, w):
    if kind == "along rows":
        x = functional.conv1d(x.mT, *w[:2], stride=2).tanh()
        return functional.conv1d(x, *w[2:4]).relu().amax(2)
    if kind == "by row":
        x = functional.layer_norm(x, (3,))
        x = x + functional.linear(functional.gelu(functional.linear(x, *w[:2])), *w[2:4])
        return functional.linear(x, *w[4:6]).flatten(1)
    x = functional.conv2d(x.permute(0, 3, 1, 2), *w[:2], stride=(2, 1)).relu()
    x = functional.linear(x.permute(0, 2, 3, 1), *w[2:4]).permute(0, 3, 1, 2)
    return functional.conv2d(x, *w[4:6]).mean((2, 3))


@pytest.mark.parametrize("kind", ["along rows", "by row", "bytes", "floats"])
def test_the_layers_are_torchs(kind):
    options = {"net_arch": [], "share_features_extractor": False}
    agent, obs, _ = trained(kind, options=options, normalize=False, dtype="float64")
    named = agent.get_parameters()["policy"].items()
    w = [torch.tensor(one) for name, one in named if name.startswith(("vf_", "value_"))]
    expected = functional.linear(by_torch(kind, torch.tensor(obs).double(), w), *w[-2:])
    np.testing.assert_allclose(agent.value(obs), expected[:, 0], rtol=1e-9, atol=1e-9)


def test_a_shared_trunk_learns_from_both_losses():
    """With one action the policy has no gradient, so only the critic can move it."""
    env = Noise(ROWS, Discrete(1))
    agent = make("A2C", env, policy_kwargs={"encoder": ALONG})
    before = agent.get_parameters()["policy"]["features_extractor.0.weight"]
    assert (
        agent.learn(64).get_parameters()["policy"]["features_extractor.0.weight"] != before
    ).any()


@pytest.mark.parametrize(
    "kind", ["choose a row", "choose rows", "reals each", "spread each", "shares"]
)
def test_reordering_a_sets_rows_reorders_the_policy(kind):
    agent, obs, rng = trained(kind)
    order = rng.permutation(9)
    mixed = obs | {"items": obs["items"][:, order]} if isinstance(obs, dict) else obs[:, order]
    np.testing.assert_allclose(agent.value(mixed), agent.value(obs), rtol=1e-4, atol=1e-3)
    for name, array in vars(agent.distribution(obs)).items():
        assert array.std(axis=1).min() > 0 or name == "std"
        np.testing.assert_allclose(
            getattr(agent.distribution(mixed), name), array[:, order], 1e-3, 1e-5
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", pg.AGENTS)
@pytest.mark.parametrize("kind", ["choose a row", "sequence", "by key"])
def test_every_agent_learns_with_them(name, kind, tmp_path):
    agent, obs, _ = trained(kind, name)
    before = agent.theta
    assert np.mean(agent.learn(200).theta != before) > 0.3
    check(agent, tmp_path / "policy.onnx", obs)


def test_the_exact_gradient_goes_through_an_encoder():
    options = {"encoder": [Dense(5), Residual([Activation("tanh"), Dense(5)])], "net_arch": [4]}
    agent = pg.A2C(env="FrozenLake-v1", policy_kwargs=options, dtype="float64", seed=0)
    agent.theta, direction = np.random.default_rng(0).normal(size=(2, len(agent.theta)))
    expected = slope(
        agent, "theta", direction, lambda: pg.exact.expected_return(agent, "FrozenLake-v1", 0.9)
    )
    assert pg.exact.gradient(agent, "FrozenLake-v1", 0.9) @ direction == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize(
    "space, encoder, words",
    [
        (ROWS, [Dense(4), Conv1d(2, 10)], r"\(9, 3\).*Conv1d.*\(9, 4\).*\(10, features\)"),
        (ROWS, [Conv2d(2, 2)], r"Conv2d.*\(9, 3\).*\(2, 2, features\)"),
        (ROWS, [Pool("max"), Pool("max")], r"Pool.*\(3,\).*rows, features"),
        (ROWS, [Residual([Dense(4)])], r"Residual.*\(9, 3\).*\(9, 4\)"),
        (ROWS, [Dense], "takes layers of pg_agents.layers"),
        (ROWS, [torch.nn.ReLU()], "features_extractor_class"),
        (ROWS, {"a": [Dense(2)]}, "should be a list"),
        (BESIDE, [Dense(2)], "a dict of lists"),
        (BESIDE, {"item": [Dense(2)]}, "'item'.*'items'"),
    ],
)
def test_a_list_that_does_not_fit_is_refused(space, encoder, words):
    with pytest.raises(ValueError, match=words):
        pg.PPO(env=Noise(space, Discrete(2)), policy_kwargs={"encoder": encoder})


@pytest.mark.parametrize(
    "layer", [lambda: Dense(0), lambda: Pool("sum"), lambda: Conv2d(2, (1, 2, 3))]
)
def test_a_bad_layer_is_refused_at_once(layer):
    with pytest.raises(ValueError, match=r"Dense|Pool|Conv2d"):
        layer()


def test_rows_share_the_statistics_of_their_columns():
    shift = np.arange(9)[:, None] * np.float32([1, 10, 0])
    env = TransformObservation(Noise(ROWS, Discrete(9)), lambda x: x + shift, Box(-99, 99, (9, 3)))
    scaling = make("A2C", env, policy="SetPolicy").learn(2000).get_parameters()["scaling"]
    np.testing.assert_allclose(scaling["observations.mean"], np.tile(1 + shift.mean(0), 9), 0.05)
    np.testing.assert_allclose(
        scaling["observations.variance"], np.tile(64 / 12 + shift.var(0), 9), 0.05
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", pg.AGENTS)
def test_frozen_weights_stay_while_the_others_learn(name):
    agent = make(name, "pg_agents/CartPole-v1").learn(200)  # So that the optimiser has momentum.
    agent.frozen = ["mlp_extractor.policy_net.0.w", "action_net.bias"]
    for one in reloaded(agent), agent:
        before = one.get_parameters()["policy"]
        after = one.learn("pg_agents/CartPole-v1", 300).get_parameters()["policy"]
        still = [key for key in before if (before[key] == after[key]).all()]
        assert still == ["mlp_extractor.policy_net.0.weight", "action_net.bias"]
    agent.frozen = []
    assert (agent.learn(300).get_parameters()["policy"][still[0]] != after[still[0]]).any()


def test_a_frozen_name_that_matches_nothing_is_refused():
    agent = pg.PPO(env="CartPole-v1", frozen="value_net")
    with pytest.raises(ValueError, match=r"'actor'.*action_net\.weight"):
        agent.frozen = ["actor"]
    assert agent.frozen == ["value_net"]
