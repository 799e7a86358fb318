"""Soft actor-critic, against SB3's update and the exact soft values of a finite MDP."""

import copy
import io
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from exported import Noise, check, observations
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from reference import RandomTask
from scipy.special import logsumexp
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch_parts import Normed
from toys import Walk, make, play, reloaded, state_of

import pg_agents as pg
from pg_agents.interop.weights import as_ours
from pg_agents.jit.struct import compiled

VECTOR, REALS = Box(-1, 1, (5,)), Box(np.float32([-2, 0]), np.float32([2, 7]))
PICTURE, PENDULUM = Box(0, 255, (36, 36, 1), np.uint8), "pg_agents/Pendulum-v1"


def draws(generator, steps, batch, reals):
    """The batch and the two sets of noise that our next update will take from its generator."""
    rows = []
    while len(rows) < batch:
        if (row := steps[int(generator.random() * len(steps))]) is not None:
            rows.append(row)
    u = generator.random((2, batch, reals, 2))
    noise = np.sqrt(-2 * np.log(1 - u[..., 0])) * np.cos(2 * np.pi * u[..., 1])
    return np.array(rows), torch.tensor(noise).float()


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy, space, settings",
    [
        ("MlpPolicy", VECTOR, {}),
        ("MlpPolicy", VECTOR, {"n_steps": 3, "ent_coef": 0.3, "target_update_interval": 2}),
        ("MlpPolicy", VECTOR, {"ent_coef": "auto_0.2", "target_entropy": 0.5, "tau": 0.3}),
        ("MultiInputPolicy", Dict(a=Discrete(3), b=VECTOR), {"policy_kwargs": {"n_critics": 3}}),
        ("CnnPolicy", PICTURE, {}),
        ("MlpPolicy", VECTOR, {"policy_kwargs": {"features_extractor_class": Normed}}),
    ],
)
def test_like_sb3_makes_its_update(monkeypatch, policy, space, settings):
    """SB3 takes the steps, and we are given them. Then it is given our batches and our noise."""
    settings = copy.deepcopy(settings) | {"batch_size": 20, "buffer_size": 1000}
    settings.setdefault("policy_kwargs", {})["net_arch"] = {"pi": [17, 9], "qf": [20, 33]}
    env = RandomTask(space, REALS)
    model = sb3.SAC(policy, env, learning_starts=58, seed=0, device="cpu", **settings).learn(60)
    agent, steps = pg.from_sb3(model), []
    assert agent.env_wrappers == []
    trainer, stream = agent._trainer, agent._trainer.restart(1)
    for t, step in enumerate(env.steps):
        for rows, obs in (stream.actor.raw, step.obs), (stream.buffer.next_obs, step.next_obs):
            trainer.model.observations.write(obs, rows, None)
        stream.actor.latest.actions[:] = trainer.model.action_scaler.from_env(step.action)
        stream.actor.latest.rewards[0], stream.buffer.terminated[0] = step.reward, step.terminated
        compiled(stream.algorithm.observe)(0)
        is_cut = (step.truncated or t == 59) and not step.terminated
        steps += [t, None] if is_cut else [t]
        if step.terminated or step.truncated:
            stream.algorithm.end_episode(0)
    generator, noises = copy.deepcopy(trainer.random["training"].generator), []

    def sample(batch_size, env):
        rows, (for_target, for_policy) = draws(generator, steps, batch_size, 2)
        noises.extend([for_policy, for_target])
        return model.replay_buffer._get_samples(rows)

    monkeypatch.setattr(model.replay_buffer, "sample", sample)
    monkeypatch.setattr(
        torch.distributions.normal, "_standard_normal", lambda *_, **__: noises.pop(0)
    )
    before = agent.get_parameters()["policy"]
    model.train(gradient_steps=4, batch_size=20)
    agent.gradient_steps = 4
    compiled(stream.algorithm.learn)(False)

    after, expected = (
        agent.get_parameters()["policy"],
        as_ours(model.policy.state_dict(), trainer.model, False),
    )
    assert after.keys() == expected.keys()
    for key in after:
        if "running" in key or "tracked" in key:  # SB3 runs the actor's passes in the other order.
            continue
        close = np.isclose(after[key], expected[key], rtol=0, atol=3e-6)
        assert close.mean() > 0.99, key  # Adam magnifies the rounding in a gradient near 0.
        assert (after[key] != before[key]).any(), key
    ours = stream.algorithm.statistics()["ent_coef"]
    assert ours == pytest.approx(
        settings["ent_coef"] if model.log_ent_coef is None else model.log_ent_coef.exp().item()
    )


class Table(gym.Env):
    """Four states and three actions, some masked. The last action may end the episode."""

    observation_space, action_space = Box(-50, 150, (4,)), Discrete(3)
    rng = np.random.default_rng(5)
    chances, rewards = rng.dirichlet(np.full(4, 0.5), (4, 3)), rng.normal(20, 5, (4, 3))
    ends, masks = (
        np.array([0, 0, 0.1]),
        np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]], bool),
    )
    sights = np.float32(100 * np.eye(4) + 7)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.t = self.np_random.integers(4), 0
        return self.sights[self.state], {"action_mask": self.masks[self.state]}

    def step(self, action):
        reward, self.t = self.rewards[self.state, action], self.t + 1
        self.state = self.np_random.choice(4, p=self.chances[self.state, action])
        ended, info = (
            self.np_random.random() < self.ends[action],
            {"action_mask": self.masks[self.state]},
        )
        return self.sights[self.state], reward, ended, self.t == 5, info

    @classmethod
    def soft_values(cls, gamma, temperature):
        q = np.zeros((4, 3))
        for _ in range(500):
            v = temperature * logsumexp(q / temperature, axis=1, b=cls.masks)
            q = cls.rewards + gamma * (1 - cls.ends) * (cls.chances @ v)
        return q, np.exp((q - v[:, None]) / temperature) * cls.masks


@pytest.mark.slow
@pytest.mark.parametrize(
    "mode, n_steps", [*((mode, 3) for mode in AutoresetMode), (AutoresetMode.NEXT_STEP, 1)]
)
def test_the_critic_finds_the_exact_soft_values(mode, n_steps):
    env = SyncVectorEnv([Table] * 4, autoreset_mode=mode)
    settings = {
        "gamma": 0.8,
        "ent_coef": 15.0,
        "n_steps": n_steps,
        "policy_kwargs": {"net_arch": [32]},
    }
    agent = pg.SAC(env=env, use_masks=True, seed=0, **settings).learn(16_000)
    q, pi = Table.soft_values(0.8, 15.0)
    assert np.abs(q - Table.soft_values(0.8, 1e-3)[0]).min() > 12  # The entropy is a large part.
    np.testing.assert_allclose(
        agent.action_values(Table.sights)[Table.masks], q[Table.masks], atol=4
    )
    np.testing.assert_allclose(agent.distribution(Table.sights, Table.masks).probs, pi, atol=0.05)


class Payout(gym.Env):
    """Cut after three steps, of which the last pays 6. `sights` has what is seen at each time."""

    action_space = Discrete(2)

    def __init__(self, space, sights):
        self.observation_space, self.sights = space, np.array(sights, space.dtype)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.sights[0], {}

    def step(self, action):
        self.t += 1
        return self.sights[self.t], 6.0 * (self.t == 3), False, self.t == 3, {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "space, sights, value",
    [
        (Box(0, 3, (1,)), [[0], [1], [2], [3]], 6),
        (Box(0, 9, (2,)), [[9, 3], [9, 2], [9, 1], [9, 0]], 6),
        (Discrete(4), [0, 1, 2, 3], 6),
        (Box(0, 3, (1,)), [[0], [1], [2], [0]], 6 / (1 - 0.8**3)),  # No clock: it goes round.
    ],
)
def test_nothing_follows_a_clock_that_has_run_out(space, sights, value):
    env = Payout(space, sights)
    agent = make("SAC", env, gamma=0.8, ent_coef=0.0, settling_steps=1000).learn(3000)
    assert agent.value(env.sights[2]) == pytest.approx(value, abs=0.3)


def buffer_of(agent):
    agent.save_replay_buffer(file := io.BytesIO())
    file.seek(0)
    return file


@pytest.mark.parametrize("size", [50, 10**9])
@pytest.mark.parametrize("continuous", [True, False])
def test_with_its_buffer_a_run_resumes_bit_for_bit(size, continuous):
    agent = make("SAC", Walk(continuous), buffer_size=size, train_freq=3).learn(133)
    twin = reloaded(agent)
    assert state_of(twin.learn(Walk(continuous), 400)) == state_of(
        agent.learn(Walk(continuous), 400)
    )

    env = Walk(continuous)
    obs = play(agent, env, 31, env.reset(seed=0)[0])
    twin, its_env = reloaded(agent), copy.deepcopy(env)
    play(twin, its_env, 60, obs), play(agent, env, 60, obs)
    assert state_of(twin) == state_of(agent)


def test_the_buffer_holds_each_image_once_as_bytes():
    env = gym.wrappers.TimeLimit(Noise(PICTURE, Discrete(2)), 4)
    agent = make("SAC", env, policy="CnnPolicy", learning_starts=10**6, gradient_steps=0).learn(400)
    assert agent.replay_buffer.size() == 400
    assert 500 * 36**2 < len(buffer_of(agent).read()) < 1.05 * 500 * 36**2  # With each last one.


def test_a_buffer_past_the_limit_is_refused_before_a_step():
    agent = pg.SAC("CnnPolicy", Noise(Box(0, 255, (84, 84, 4), np.uint8), Discrete(2)))
    with pytest.raises(ValueError, match=r"replay buffer of 1,000,000 steps.*buffer_size"):
        agent.learn(2_000_000)
    assert agent.num_timesteps == 0


def test_a_file_that_does_not_fit_changes_nothing(tmp_path):
    agent = make("SAC", "FrozenLake-v1").learn(50)
    agent.save(tmp_path / "agent")
    spoilt = io.BytesIO()
    with zipfile.ZipFile(buffer_of(agent)) as old, zipfile.ZipFile(spoilt, "w") as new:
        for name in old.namelist():
            with new.open(name, "w") as member:
                if name.endswith("numbers.npy"):
                    np.save(member, np.load(old.open(name)) + 16)
                else:
                    member.write(old.read(name))
    before = buffer_of(agent).read()
    for file, words in (
        (tmp_path / "agent", "holds an agent"),
        (buffer_of(make("SAC", PENDULUM)), "other spaces"),
        (spoilt, "outside the observation space"),
        (io.BytesIO(b"a pickle"), "not a zip"),
    ):
        with pytest.raises(pg.CheckpointError, match=words):
            agent.load_replay_buffer(file)
    assert len(buffer_of(agent).read()) == len(before) and agent.replay_buffer.size() == 50
    with pytest.raises(pg.CheckpointError, match="load_replay_buffer"):
        pg.load(buffer_of(agent))


def test_a_temperature_that_is_assigned_takes_effect():
    agent = make("SAC", PENDULUM, ent_coef=0.01, normalize=False).learn(20)
    agent.ent_coef = "auto_1e-3"
    assert agent.learn(3).logger.name_to_value["train/ent_coef"] == pytest.approx(1e-3, rel=0.02)


def test_sb3s_checkpoints_hold_the_buffer(tmp_path):
    make("SAC", PENDULUM).learn(
        40, callback=CheckpointCallback(40, str(tmp_path), save_replay_buffer=True)
    )
    agent = pg.SAC.load(tmp_path / "rl_model_40_steps")
    agent.load_replay_buffer(tmp_path / "rl_model_replay_buffer_40_steps.pkl")
    assert agent.replay_buffer.size() == 39


@pytest.mark.parametrize(
    "policy, space",
    [
        ("MlpPolicy", Dict(a=Discrete(3), b=VECTOR)),
        ("SetPolicy", Box(0, 1, (2, 3))),
        ("CnnPolicy", PICTURE),
    ],
)
def test_values_of_real_actions(policy, space, tmp_path):
    agent, obs = make("SAC", Noise(space, REALS), policy=policy).learn(100), observations(space, 9)
    best = agent.predict(obs, deterministic=True)[0]
    np.testing.assert_allclose(agent.action_values(obs, best), agent.value(obs), 1e-5)
    assert (agent.action_values(obs, best[:, ::-1] / 2) != agent.value(obs)).all()
    check(agent, tmp_path / "policy.onnx", obs)
    with pytest.raises(ValueError, match="needs them"):
        agent.action_values(obs)


@pytest.mark.parametrize("name", ["SAC", "AllActionsActorCritic"])
def test_values_of_discrete_actions(name):
    agent, obs = make(name, Noise(VECTOR, Discrete(3, start=4))).learn(100), observations(VECTOR, 9)
    q = agent.action_values(obs)
    np.testing.assert_allclose((q * agent.distribution(obs).probs).sum(1), agent.value(obs), 1e-5)
    assert agent.action_values(obs[2], 5) == pytest.approx(q[2, 1])


@pytest.mark.parametrize(
    "keywords, words",
    [
        ({"env": Noise(VECTOR, MultiDiscrete([2, 2]))}, "SAC needs Discrete"),
        ({"env": Noise(VECTOR, Box(-np.inf, 1, (1,)))}, "finite bounds"),
        ({"policy": "MlpLstmPolicy"}, "MlpLstmPolicy"),
        ({"use_sde": True, "policy_kwargs": {"use_expln": True}}, "use_sde|use_expln"),
        ({"replay_buffer_class": sb3.HerReplayBuffer}, "replay_buffer_class"),
        ({"ent_coef": "auto_x"}, "auto_0.1"),
        ({"train_freq": (1, "hour")}, "train_freq"),
        ({"env": VecNormalize(DummyVecEnv([Walk]))}, "VecNormalize"),
    ],
)
def test_what_it_cannot_do_is_refused(keywords, words):
    with pytest.raises(ValueError, match=words):
        pg.SAC(**{"env": PENDULUM} | keywords).learn(1)


@pytest.mark.parametrize(
    "settings, updates",
    [
        ({}, 596),
        ({"train_freq": (1, "episode"), "gradient_steps": 5}, 15),
        ({"train_freq": 100, "gradient_steps": -1}, 600),
    ],
)
def test_it_updates_as_often_as_sb3(settings, updates):
    assert make("SAC", PENDULUM, **{"train_freq": 1} | settings).learn(600)._n_updates == updates


@pytest.mark.slow
def test_it_solves_pendulum_and_takes_demonstrations():
    teacher = pg.SAC(env=PENDULUM, seed=0).learn(8000)
    assert pg.evaluate(teacher, PENDULUM, 50, seed=0).mean > -200
    agent = pg.SAC(env=PENDULUM, seed=0).pretrain(pg.collect(teacher, PENDULUM, 20, seed=0))
    assert agent.replay_buffer.size() == 4000
    assert pg.evaluate(agent.learn(3000), PENDULUM, 50, seed=0).mean > -200


@pytest.mark.parametrize("gamma, first", [(0.995, 0.98), (0.9, 0.9)])
def test_the_horizon_grows_to_gamma_within_a_call_and_with_age(gamma, first):
    def discounts(agent):
        seen = []
        agent.learn(100, lambda *_: seen.append(agent._trainer.stream.algorithm.context.gamma) or 1)
        return seen[6:]

    agent = make("SAC", PENDULUM, gamma=gamma, growing_horizon=200)
    young, _, old = (discounts(agent) for _ in range(3))
    assert young[0] == pytest.approx(first, abs=0.003) and young == sorted(young)
    assert set(young[-25:]) == set(old) == {gamma}
