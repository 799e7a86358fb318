"""Every hand-written gradient matches finite differences, on random shapes and weights."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from reference import RandomTask, grad, network
from toys import TANH

import pg_agents as pg
from pg_agents.distributions.policy import Policy
from pg_agents.jit.struct import Struct, compiled
from pg_agents.loop.actor import SAMPLE, Actor
from pg_agents.nn.activations import ACTIVATIONS
from pg_agents.nn.optimiser import Optimiser


class Probe(Struct):
    """A weighted sum of log-probabilities and entropies over a batch, and its gradient."""

    actor: Actor
    policy: Policy
    theta: Optimiser
    actions: np.ndarray
    weights: np.ndarray

    def __init__(self, agent, observations, rng):
        model = agent._trainer.model
        self.policy, self.theta = model.policy, model.theta
        self.actor = Actor(model, agent._trainer.random["training"], len(observations))
        for row, observation in enumerate(observations):
            model.observations.write(observation, self.actor.buffer.obs[row:], None)
        compiled(self.actor.act)(len(observations), SAMPLE)
        self.actions, self.weights = (
            self.actor.latest.actions,
            rng.normal(size=(len(observations), 2)),
        )

    def objective(self) -> float:
        policy, result = self.policy, 0.0
        self.theta.gradient.clear()
        for t in range(len(self.weights)):
            policy.select(
                policy.network.forward_row(self.actor.latest.features, self.actor.envs, t)
            )
            result += self.weights[t, 0] * policy.log_prob(self.actions, t)
            result += self.weights[t, 1] * policy.entropy()
            policy.add_score(self.actions, t, self.weights[t, 0])
            policy.add_entropy_gradient(self.weights[t, 1])
            self.theta.backward_row(self.actor.envs, t)
        return result

    def gradient(self):
        compiled(self.objective)()
        return self.policy.network.read(self.theta.gradient.values)


REALS = spaces.Box(-1, 1, (3,))
KINDS = {
    "softmax": (spaces.Discrete(19), {}),
    "logistic": (spaces.Discrete(2), {}),
    "several choices": (spaces.MultiDiscrete([2, 5, 3]), {}),
    "bits": (spaces.MultiBinary(3), {}),
    "free deviation": (REALS, {"min_std": 0.4}),
    "state-dependent deviation": (REALS, {"state_dependent_std": True, "min_std": 0.4}),
    "gSDE": (REALS, {}),
    "squashed": (REALS, {"distribution": "squashed", "min_std": 0.4}),
    "squashed, state-dependent": (REALS, {"distribution": "squashed", "state_dependent_std": True}),
    "beta": (REALS, {"distribution": "beta"}),
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", KINDS)
def test_against_finite_differences(kind, seed):
    rng, (actions, options) = np.random.default_rng(seed), KINDS[kind]
    observations = spaces.Box(-1, 1, (int(rng.integers(1, 40)),))
    # gSDE passes no gradient from sigma into hidden layers, so only its linear form is a gradient.
    linear = kind in ("logistic", "gSDE")
    if kind != "gSDE" and seed % 2:
        observations = spaces.Tuple([spaces.Discrete(5), observations, spaces.Discrete(700)])
    options = options | {
        "net_arch": [] if linear else rng.integers(1, 50, seed % 4).tolist(),
        "activation_fn": list(ACTIVATIONS)[(seed + len(kind)) % len(ACTIVATIONS)],
        "layer_norm": seed >= 4,
    }
    agent = pg.PPO(
        "LogisticPolicy" if kind == "logistic" else "MlpPolicy",
        RandomTask(observations, actions),
        policy_kwargs=options,
        use_sde=kind == "gSDE",
        dtype="float64",
        seed=seed,
    )
    agent.theta = theta = rng.normal(scale=0.2, size=agent.theta.shape)
    observations.seed(seed)
    probe = Probe(agent, [observations.sample() for _ in range(rng.integers(1, 150))], rng)
    gradient, objective = probe.gradient(), compiled(probe.objective)

    for direction in rng.normal(size=(4, len(theta))):
        agent.theta = theta + 1e-7 * direction
        above = objective()
        agent.theta = theta - 1e-7 * direction
        slope = (above - objective()) / 2e-7
        assert gradient @ direction == pytest.approx(slope, rel=1e-5, abs=1e-5)


def test_known_gaussian():
    env = RandomTask(spaces.Box(0, 2, (2,)), spaces.Box(-5, 5, (1,)))
    agent = pg.REINFORCE.textbook(env=env, learning_rate=0.1)
    agent.theta = [0.5, -0.1, 0.1, -0.3]
    probe = Probe(agent, [[1.0, 2.0]], np.random.default_rng(0))
    probe.actions[:], probe.weights[:] = 1.0, (1.0, 0.0)
    assert compiled(probe.objective)() == pytest.approx(-1.084918, abs=1e-6)
    assert probe.gradient() == pytest.approx([1.902797, 3.805595, 0.331958, 0.663916], abs=1e-6)


@pytest.mark.parametrize("dtype, tolerance", [("float32", 2e-4), ("float64", 1e-11)])
def test_wide_layers_against_torch(dtype, tolerance):
    """Deep enough for the products to work in several panels, both wide and narrow."""
    rng, hidden = np.random.default_rng(0), [160, 144, 288]
    env = RandomTask(spaces.Box(-1, 1, (300,)), spaces.Discrete(3))
    agent = pg.PPO(env=env, policy_kwargs=TANH | {"net_arch": hidden}, dtype=dtype, normalize=False)
    agent.theta = rng.normal(scale=0.08, size=agent.theta.shape)
    observations = rng.uniform(-1, 1, (14, 300))
    probe = Probe(agent, observations, rng)

    def objective(theta):
        outputs = torch.stack([network(theta, x, hidden, 3) for x in torch.tensor(observations)])
        pi = torch.distributions.Categorical(logits=outputs)
        terms = torch.stack([pi.log_prob(torch.tensor(probe.actions[:, 0])), pi.entropy()], 1)
        return (torch.tensor(probe.weights) * terms).sum()

    expected = grad(objective, torch.tensor(agent.theta, dtype=torch.float64))
    np.testing.assert_allclose(probe.gradient(), expected, rtol=0, atol=tolerance)
