"""The gradient's parts, against finite differences, scipy and `pg.exact`."""

import numpy as np
import pytest
from exported import Noise, by_name
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space, create_empty_array
from reference import RandomTask
from scipy import stats
from toys import Walk, make, state_of

import pg_agents as pg
from pg_agents.envs.tabular import TabularEnv
from pg_agents.nn.activations import ACTIVATIONS

VECTOR, WIDE = Box(-30, 50, (5,)), Box(np.float32([-1, 0]), np.float32([9, 0.5]))
MIXED = Dict(a=Discrete(3, start=2), b=WIDE, c=Tuple([MultiBinary(2), Box(-1, 1, (1,))]))
CONV = {"conv": [(3, 3, 2), (17, 2, 1)], "features_dim": 5}
KINDS = {
    "softmax": (Tuple([Discrete(400), VECTOR]), Discrete(4, start=-1), {}, {}),
    "choices": (VECTOR, MultiDiscrete([2, 3]), {}, {"net_arch": []}),
    "bits": (VECTOR, MultiBinary(3), {}, {"activation_fn": "relu"}),
    "gaussian": (VECTOR, WIDE, {}, {"min_std": 0.3}),
    "state-dependent": (VECTOR, WIDE, {}, {"state_dependent_std": True, "min_std": 0.3}),
    "gSDE": (VECTOR, WIDE, {"use_sde": True}, {"net_arch": []}),
    **{
        f"{name}, layer_norm={flag}": (
            VECTOR,
            WIDE,
            {},
            {"activation_fn": name, "layer_norm": flag},
        )
        for name in ACTIVATIONS
        for flag in (False, True)
    },
    "product": (VECTOR, MIXED, {}, {"state_dependent_std": True}),
    "image": (Box(0, 255, (9, 8, 3), np.uint8), Discrete(3), {"policy": "CnnPolicy"}, CONV),
    "images among others": (
        Dict(a=Box(-1, 1, (2, 7, 7)), b=Discrete(3), c=Box(0, 4, (6, 8), np.int64), d=VECTOR),
        WIDE,
        {"policy": "CnnPolicy"},
        CONV | {"share_features_extractor": False},
    ),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def setting(kind, n=70):
    """An agent with scaling statistics and random weights, with a batch for it."""
    observations, actions, settings, options = KINDS[kind]
    options, rng = {"net_arch": [7, 5]} | options, np.random.default_rng(0)
    agent = make(
        "A2C", RandomTask(observations, actions), dtype="float64", policy_kwargs=options, **settings
    )
    agent.learn(20)
    agent.theta, agent.w = (rng.normal(scale=0.3, size=one.shape) for one in (agent.theta, agent.w))
    (batches := batch_space(observations, n)).seed(0)
    obs = batches.sample()
    obs = tuple(map(np.asarray, obs)) if isinstance(obs, tuple) else obs
    return agent, obs, agent.predict(obs)[0], rng


def slope(agent, name, direction, function):
    start, values = getattr(agent, name), []
    for sign in 1, -1:
        setattr(agent, name, start + sign * 1e-7 * direction)
        values.append(function())
    setattr(agent, name, start)
    return (values[0] - values[1]) / 2e-7


@every_kind
def test_gradients_match_finite_differences_and_disturb_nothing(kind):
    agent, obs, actions, rng = setting(kind)
    weights, before = rng.normal(size=70), state_of(agent)
    scores, direction = agent.score(obs, actions), rng.normal(size=agent.theta.shape)
    slopes = slope(agent, "theta", direction, lambda: agent.log_prob(obs, actions))
    np.testing.assert_allclose(scores @ direction, slopes, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(
        agent.policy_gradient(obs, actions, weights), weights @ scores, atol=1e-9
    )
    direction = rng.normal(size=agent.w.shape)
    expected = weights @ slope(agent, "w", direction, lambda: agent.value(obs))
    assert agent.value_gradient(obs, weights) @ direction == pytest.approx(expected, rel=1e-5)
    assert state_of(agent) == before


def flat_parameters(distribution):
    """Each number that describes a distribution, and its weight in the Fisher metric."""
    if isinstance(distribution, dict | tuple):
        parts = distribution.values() if isinstance(distribution, dict) else distribution
        return np.concatenate([flat_parameters(part) for part in parts], axis=1)
    if hasattr(distribution, "std"):
        mean, std = distribution.mean.ravel(), distribution.std.ravel()
        return np.array([np.r_[mean, std], np.r_[1 / std**2, 2 / std**2]])
    probs = distribution.probs
    if not np.allclose(probs.sum(-1).round(), probs.sum(-1)):  # The chances that bits are 1.
        probs = np.array([probs, 1 - probs])
    return np.array([probs.ravel(), 1 / probs.ravel()])


@every_kind
def test_the_fisher_product_is_the_metric_of_the_distribution(kind):
    agent, obs, _, rng = setting(kind)
    u, v = rng.normal(size=(2, len(agent.theta)))
    du, dv = (
        slope(agent, "theta", d, lambda: flat_parameters(agent.distribution(obs))[0])
        for d in (u, v)
    )
    expected = (du * dv * flat_parameters(agent.distribution(obs))[1]).sum() / 70
    assert u @ agent.fisher_product(obs, v) == pytest.approx(expected, rel=1e-5)


def test_densities_are_in_the_envs_units():
    agent, obs, actions, _ = setting("product")
    parts, actions = agent.distribution(obs), actions | {"b": actions["b"] + 20.0}  # Out of bounds.
    laws = [
        (stats.norm(parts["b"].mean, parts["b"].std), actions["b"]),
        (stats.norm(parts["c"][1].mean, parts["c"][1].std), actions["c"][1]),
    ]
    bits, probs = stats.bernoulli(parts["c"][0].probs), parts["a"].probs
    logs = sum(law.logpdf(x).sum(1) for law, x in laws) + bits.logpmf(actions["c"][0]).sum(1)
    logs += np.log(probs[np.arange(70), actions["a"] - 2])
    entropies = sum(law.entropy().sum(1) for law, _ in laws) + bits.entropy().sum(1)
    np.testing.assert_allclose(agent.log_prob(obs, actions), logs, rtol=1e-9)
    np.testing.assert_allclose(agent.entropy(obs), entropies + stats.entropy(probs, axis=1))


def test_a_critic_of_actions_has_the_gradient_of_its_value():
    agent, rng = (
        make("AllActionsActorCritic", Walk(), dtype="float64").learn(50),
        np.random.default_rng(0),
    )
    obs, direction = rng.normal(size=(9, 2)), rng.normal(size=agent.w.shape)
    expected = slope(agent, "w", direction, lambda: agent.value(obs).sum())
    assert agent.value_gradient(obs, 1.0) @ direction == pytest.approx(expected, rel=1e-6)


def test_scores_add_up_to_the_exact_gradient():
    env = TabularEnv([[[(1.0, 0, r, True)] for r in (1.0, -2.0, 0.5)]], [1], [[0]], Discrete(1))
    agent = make("REINFORCE", env, dtype="float64")
    weights = agent.distribution(0).probs * [1.0, -2.0, 0.5]
    gradient = agent.policy_gradient([0, 0, 0], [0, 1, 2], weights)
    np.testing.assert_allclose(gradient, pg.exact.gradient(agent, env), atol=1e-12)
    assert agent.score(0, 1).shape == agent.theta.shape and np.isscalar(agent.log_prob(0, 1))


@pytest.mark.parametrize(
    "actions, weights, cause",
    [
        ([0, 2], [1, 1], "outside"),
        ([0, 0.5], 1, "outside"),
        ([0], 1, "shape"),
        ([0, 1], [1, np.nan], "finite"),
    ],
)
def test_bad_input_is_refused(actions, weights, cause):
    with pytest.raises(ValueError, match=cause):
        make("A2C", Walk()).policy_gradient(np.zeros((2, 2)), actions, weights)


EMPTY = {
    **{kind: ("A2C", *row) for kind, row in KINDS.items() if "layer_norm" not in kind},
    "squashed": ("TRPO", VECTOR, WIDE, {}, {"distribution": "squashed"}),
    "beta": ("REINFORCE", VECTOR, WIDE, {}, {"distribution": "beta"}),
    "logistic": ("TrajectoryREINFORCE", VECTOR, Discrete(2), {"policy": "LogisticPolicy"}, {}),
    "masks": ("AllActionsActorCritic", VECTOR, Discrete(3), {"use_masks": True}, {}),
    "memory": ("RecurrentPPO", VECTOR, MIXED, {}, {}),
    "memory of images": ("PPO", KINDS["image"][0], WIDE, {"policy": "CnnLstmPolicy"}, CONV),
}


@pytest.mark.parametrize("kind", EMPTY)
def test_an_empty_batch_gets_empty_answers(kind):
    name, space, action_space, settings, options = EMPTY[kind]
    env = Noise(space, action_space, [1, 1, 0] if kind == "masks" else None)
    agent = getattr(pg, name)(env=env, policy_kwargs=options, **settings)
    obs = create_empty_array(space, 0)
    masks = {"action_masks": np.ones((0, 3), bool)} if kind == "masks" else {}
    actions, state = agent.predict(obs, **masks)
    for path, part in by_name("", action_space, actions).items():
        summary = by_name("", action_space, agent.distribution(obs, state=state, **masks))[path]
        assert {len(part), *map(len, vars(summary).values())} == {0}
    assert agent.value(obs, state=state, **masks).shape == (0,)
    assert agent.entropy(obs, state=state, **masks).shape == (0,)
    assert agent.log_prob(obs, actions, state=state, **masks).shape == (0,)
    assert agent.score(obs, actions, **masks).shape == (0, len(agent.theta))
    assert (agent.policy_gradient(obs, actions, [], **masks) == np.zeros(len(agent.theta))).all()
    assert (agent.value_gradient(obs, 1.0, **masks) == np.zeros(len(agent.w))).all()
    assert state is not None or not agent.fisher_product(obs, agent.theta, **masks).any()


def test_discounted_returns():
    assert pg.discounted_returns([1, 2, 4], 0.5).tolist() == [3, 4, 4]
    assert pg.discounted_returns([], 1).shape == (0,)
