"""The squashed and Beta policies: against scipy, and through every way of using an agent."""

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner
from exported import run
from gymnasium.spaces import Box, Dict, Discrete
from reference import RandomTask
from scipy import integrate, stats
from toys import Guess, agents_for_any_actions, make, play, reloaded, state_of

import pg_agents as pg
from pg_agents.cli import main

LOW, HIGH = np.array([-1.0, 20.0]), np.array([9.0, 20.5])
ACTIONS, OBS = Box(LOW, HIGH, dtype=np.float64), np.ones(1)
both = pytest.mark.parametrize("kind", ["squashed", "beta"])
THETAS = [0.3, -1.2, 0.1, -0.8], [2.5, 0.0, -2.0, 0.7]


class SquashedNormal:
    def __init__(self, mean, log_std):
        self.u = stats.norm(mean, np.exp(log_std))

    def cdf(self, x):
        return self.u.cdf(np.arctanh(2 * x - 1))

    def logpdf(self, x):
        return self.u.logpdf(np.arctanh(2 * x - 1)) - np.log(2 * x * (1 - x))

    def expect(self, function):
        ends = np.clip(self.u.interval(1 - 1e-14), -17, 17)
        return integrate.quad(lambda u: self.u.pdf(u) * function(0.5 + np.tanh(u) / 2), *ends)[0]


def laws(kind, theta):
    """Of each value of an action, as a share of the way from its low bound to its high one."""
    if kind == "beta":
        return [stats.beta(*1 + np.logaddexp(0, pair)) for pair in np.reshape(theta, (2, 2)).T]
    return [SquashedNormal(*pair) for pair in np.reshape(theta, (2, 2)).T]


def agent_with(kind, theta, **settings):
    """Its outputs at `OBS` are its weights."""
    options = {"distribution": kind, "bias": False, "min_std": 0}
    env = RandomTask(Box(0, 2, (1,)), ACTIONS)
    agent = pg.A2C("LinearPolicy", env, policy_kwargs=options, dtype="float64", seed=0, **settings)
    agent.theta = theta
    return agent


def divergence(new, old):
    pairs = zip(new, old, strict=True)
    return sum(p.expect(lambda x, p=p, q=q: p.logpdf(x) - q.logpdf(x)) for p, q in pairs)


@both
@pytest.mark.parametrize("theta, normalize", [(THETAS[0], True), (THETAS[1], False)])
def test_the_density_its_moments_and_its_samples(kind, theta, normalize):
    agent, widths = agent_with(kind, theta, normalize=normalize), HIGH - LOW
    exact, many = laws(kind, theta), np.ones((5000, 1))
    actions = agent.predict(many)[0]
    shares = ((actions - LOW) / widths).T
    assert all(stats.kstest(x, law.cdf).pvalue > 1e-3 for x, law in zip(shares, exact, strict=True))
    logs = sum(law.logpdf(x) for x, law in zip(shares, exact, strict=True)) - np.log(widths).sum()
    np.testing.assert_allclose(agent.log_prob(many, actions), logs, atol=1e-6)
    entropy = np.log(widths).sum() - sum(law.expect(law.logpdf) for law in exact)
    assert agent.entropy(OBS) == pytest.approx(entropy, abs=1e-4)
    mean, square = (np.array([law.expect(lambda x, k=k: x**k) for law in exact]) for k in (1, 2))
    np.testing.assert_allclose(agent.distribution(OBS).mean, LOW + widths * mean, atol=1e-6)
    std = widths * np.sqrt(square - mean**2)
    np.testing.assert_allclose(agent.distribution(OBS).std, std, rtol=1e-5)
    middle = mean if kind == "beta" else 0.5 + np.tanh(theta[:2]) / 2
    np.testing.assert_allclose(agent.predict(OBS, deterministic=True)[0], LOW + widths * middle)


@both
def test_the_divergence_and_its_curvature_which_is_the_fisher_product(kind):
    start, v = np.array(THETAS[0]), np.array([0.4, -1.0, 0.7, 0.5])
    agent, descriptions = agent_with(kind, start), []
    curvature = sum(divergence(laws(kind, start + d * v), laws(kind, start)) for d in (-1e-2, 1e-2))
    assert v @ agent.fisher_product(OBS, v) == pytest.approx(curvature / 1e-4, rel=1e-3)
    for agent.theta in start + v, start:
        predictor = agent._trainer.predictor
        descriptions.append(
            predictor.answer(predictor.batch(OBS), type(predictor.workspaces.main).describe)
        )
    expected = divergence(laws(kind, start + v), laws(kind, start))
    assert agent._trainer.model.policy.divergence(*descriptions) == pytest.approx(expected, 1e-6)


@both
def test_an_action_at_its_bound_has_a_finite_score(kind):
    agent = agent_with(kind, [40.0, -40.0, -3.0, 40.0] if kind == "beta" else [40, -40, 0, 0])
    for action in LOW, HIGH, agent.predict(OBS)[0]:
        assert action in ACTIONS and np.isfinite(agent.score(OBS, action)).all()


def guess():
    return Guess(action_space=Box(2, 6, (1,)), answers=([3.0], [5.0]))


@both
@agents_for_any_actions
def test_every_agent_learns_with_it_and_resumes_bit_for_bit(kind, name):
    options = {"net_arch": [16], "distribution": kind}
    agent = make(name, guess(), policy_kwargs=options, normalize=len(name) % 2 == 0).learn(4000)
    assert pg.evaluate(agent, guess(), 20, deterministic=True, seed=0).mean > 0.6
    twin = reloaded(agent)
    for one in agent, twin:
        play(one, env := guess(), 100, env.reset(seed=0)[0])
    assert state_of(twin) == state_of(agent)


@both
@pytest.mark.parametrize("normalize", [True, False])
def test_callbacks_and_custom_updates_see_the_actions_of_the_env(kind, normalize):
    class Keeper(pg.CustomAgent):
        def update(self, episodes):
            kept.extend(action for episode in episodes for action in episode.actions)

    def look(values, _):
        np.testing.assert_allclose(values["actions"], values["clipped_actions"])
        return seen.extend(values["actions"]) is None

    kept, seen = [], []
    envs = gym.vector.SyncVectorEnv(
        [lambda: RandomTask(Box(0, 2, (1,)), ACTIONS)] * 2, autoreset_mode="SameStep"
    )
    Keeper(env=envs, normalize=normalize, policy_kwargs={"distribution": kind}, seed=0).learn(
        80, look
    )
    taken = {tuple(step.action) for env in envs.envs for step in env.steps}
    assert len(kept) > 40 and set(map(tuple, kept)) <= taken == set(map(tuple, seen))


@pytest.mark.slow
@both
def test_the_commands_and_compare_take_it(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in (
        f"train Pendulum-v1 --steps 300 --set policy_kwargs.distribution={kind}"
        " --env-arg max_episode_steps=4",
        "evaluate agent.zip --episodes 2",
        "watch agent.zip --episodes 1 --record agent.gif",
        "export agent.zip agent.onnx",
    ):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    agent, obs = pg.load("agent"), np.float32([[0.6, 0.8, 1.0]])
    assert agent.policy_kwargs["distribution"] == kind
    np.testing.assert_allclose(
        run("agent.onnx", {"obs": obs})["std"], agent.distribution(obs).std, 1e-4
    )
    options = {"distribution": kind}
    agents = {kind: lambda env, seed: pg.PPO(env=env, seed=seed, policy_kwargs=options)}
    assert kind in str(pg.compare(agents, "Pendulum-v1", 400, 2, n_jobs=1, n_eval_episodes=2))


@both
@pytest.mark.parametrize("actions", [Discrete(2), Box(0, np.inf, (1,)), Dict(a=ACTIONS)], ids=str)
def test_other_actions_are_refused_by_name(kind, actions):
    with pytest.raises(ValueError, match=f"distribution='{kind}' needs a Box .* finite bounds"):
        pg.PPO(env=RandomTask(Discrete(2), actions), policy_kwargs={"distribution": kind})
