"""Agents from `from_sb3`, against the real models that they came from."""

import functools

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from exported import Noise, assert_close, by_name, observations, run
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from sb3_contrib import TRPO, MaskablePPO, RecurrentPPO
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize
from toys import reloaded

import pg_agents as pg

VECTOR, THREE, REALS = Box(-2, 5, (3,)), Discrete(3), Box(-0.1, 0.1, (2,))
PICTURE, TINY = Box(0, 255, (36, 40, 3), np.uint8), Box(0, 255, (4, 5, 3), np.uint8)
WIDE = Box(0, 255, (4, 5, 3), np.uint16)
PARTS = Dict([("z", VECTOR), ("a", MultiDiscrete([2, 3])), ("b", Box(10, 11, (2,)))])
RELU = {"activation_fn": torch.nn.ReLU, "net_arch": {"pi": [8], "vf": [5, 4]}}
LSTM = {"lstm_hidden_size": 6, "n_lstm_layers": 2}


def trained(kind, policy, env, **settings):
    settings |= {} if kind is sb3.A2C else {"batch_size": 8}
    settings |= {} if kind in (sb3.A2C, TRPO) else {"n_epochs": 2}
    return kind(policy, env, **{"n_steps": 8, "seed": 0, "learning_rate": 3e-3} | settings).learn(
        16
    )


def values_of(model, obs):
    with torch.no_grad():
        return model.policy.predict_values(model.policy.obs_to_tensor(obs)[0]).numpy().ravel()


def assert_same_policy(agent, model, obs, seen=None, unit=1.0, **masks):
    """`seen` is what the model gets in place of `obs`."""
    seen = obs if seen is None else seen
    expected, _ = model.predict(seen, deterministic=True, **masks)
    assert_close(agent.predict(obs, deterministic=True, **masks)[0], expected)
    assert_close(agent.value(obs), unit * values_of(model, seen))
    with torch.no_grad():
        distribution = model.policy.get_distribution(model.policy.obs_to_tensor(seen)[0], **masks)
        log_probs = distribution.log_prob(torch.as_tensor(expected).float())
    assert_close(agent.log_prob(obs, expected, **masks), log_probs.numpy())


CASES = {
    "A2C": (sb3.A2C, "MlpPolicy", Discrete(5), MultiBinary(3), {}),
    "PPO": (sb3.PPO, "MultiInputPolicy", PARTS, REALS, {"policy_kwargs": RELU}),
    "gSDE": (sb3.PPO, "MlpPolicy", VECTOR, REALS, {"use_sde": True}),
    "TRPO": (TRPO, "MlpPolicy", VECTOR, MultiDiscrete([2, 3]), {}),
    "flat image": (sb3.A2C, "MlpPolicy", TINY, THREE, {"use_rms_prop": False}),
    "CNN": (sb3.PPO, "CnnPolicy", PICTURE, THREE, {}),
    "no image": (sb3.A2C, "MlpPolicy", WIDE, THREE, {}),
    "no image in a Dict": (sb3.A2C, "MultiInputPolicy", Dict(a=WIDE, b=VECTOR), THREE, {}),
    "any grid of three axes": (
        sb3.A2C,
        "MultiInputPolicy",
        Dict(a=Box(0, 1, (2, 36, 36)), b=Box(0, 1, (2, 3)), c=PICTURE),
        THREE,
        {"policy_kwargs": {"normalize_images": False}, "learning_rate": 1e-7},
    ),
    "two CNNs": (
        sb3.A2C,
        "MultiInputPolicy",
        Dict(picture=PICTURE, rest=VECTOR),
        THREE,
        {"policy_kwargs": {"share_features_extractor": False}, "learning_rate": 1e-4},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_agent_acts_as_the_model_does(case):
    kind, policy, space, actions, settings = CASES[case]
    model = trained(kind, policy, Noise(space, actions), **settings)
    agent = pg.from_sb3(model)
    assert type(agent) is getattr(pg, kind.__name__) and agent.observation_space == space
    assert_same_policy(agent, model, observations(space, 100))


@pytest.mark.parametrize(
    "options",
    [{}, {"normalize_images": False}, {"features_extractor_kwargs": {"normalized_image": True}}],
)
def test_like_sb3_convolves_the_parts_that_sb3_does(options):
    parts = Dict(
        a=Box(0, 1, (3, 36, 36)), b=Box(0, 255, (1, 36, 36), np.uint16), c=Box(0, 1, (2, 3))
    )
    env = Noise(parts, THREE)
    agent = reloaded(pg.A2C.like_sb3("MultiInputPolicy", env, policy_kwargs=options))
    model = sb3.A2C("MultiInputPolicy", env, policy_kwargs=dict(options))
    agent.set_parameters(model.get_parameters())
    obs = observations(parts, 5)
    assert_close(agent.value(obs), values_of(model, obs))


def test_masks_come_over():
    model = trained(MaskablePPO, "MlpPolicy", Noise(VECTOR, THREE, [1, 0, 1]))
    masks = np.eye(3, dtype=bool)[np.arange(100) % 3] | [False, True, False]
    assert_same_policy(pg.from_sb3(model), model, observations(VECTOR, 100), action_masks=masks)


@pytest.mark.parametrize(
    ("space", "options"),
    [
        (TINY, {}),
        (TINY, {"enable_critic_lstm": False}),
        (VECTOR, {"enable_critic_lstm": False, "shared_lstm": True}),
    ],
)
def test_memory_comes_over_and_is_exported_with_the_critics(space, options, tmp_path):
    env = Noise(space, THREE)
    model = trained(RecurrentPPO, "MlpLstmPolicy", env, policy_kwargs=LSTM | options)
    (agent := pg.from_sb3(model)).export(path := tmp_path / "policy.onnx")
    obs, ours, blank = observations(space, 20), None, (torch.zeros(2, 20, 6),) * 2
    theirs, state = RNNStates(blank, blank), np.zeros((20, 24 if options else 48), np.float32)
    for _ in range(3):
        with torch.no_grad():
            tensor = model.policy.obs_to_tensor(obs)[0]
            actions, values, _, theirs = model.policy(tensor, theirs, torch.zeros(20), True)
        chosen, ours = agent.predict(obs, ours, deterministic=True)
        assert_close(chosen, actions.numpy())
        assert_close(ours, np.array([one.numpy() for one in theirs.pi]))
        found = run(path, {"obs": obs, "state": state})
        assert_close(found["value"], values.numpy().ravel())
        state = found["next_state"]


def test_settings_come_over():
    settings = {"gamma": 0.9, "gae_lambda": 0.8, "ent_coef": 0.02, "target_kl": 0.5, "seed": 3}
    model = trained(
        sb3.PPO,
        "MlpPolicy",
        DummyVecEnv([lambda: gym.make("CartPole-v1")] * 2),
        learning_rate=lambda progress: 1e-3 * progress**2,
        clip_range=0.3,
        policy_kwargs={"optimizer_kwargs": {"eps": 1e-7}},
        **settings,
    )
    agent = pg.from_sb3(model)
    assert {name: getattr(agent, name) for name in settings} == settings
    assert (agent.lr_schedule(0.5), agent.clip_range(0.5), agent.adam_eps) == (2.5e-4, 0.3, 1e-7)
    assert (agent.n_steps, agent.n_envs, agent.num_timesteps) == (8, 2, 16)
    assert agent.env_id == "CartPole-v1" and agent._n_updates == model._n_updates
    agent = pg.from_sb3(TRPO("MlpPolicy", "CartPole-v1", cg_damping=0.3, learning_rate=0.01))
    assert (agent.cg_damping, agent.learning_rate, agent.kl_per_dimension) == (0.3, 0.01, True)


class Script(gym.Env):
    """The same steps whatever is done. With one action, all learners then see the same data."""

    observation_space, action_space = VECTOR, Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.rng, self.steps = np.random.default_rng(0), 0
        return self.rng.uniform(-2, 5, 3).astype(np.float32), {}

    def step(self, action):
        self.steps += 1
        obs, reward = self.rng.uniform(-2, 5, 3).astype(np.float32), self.rng.normal(1, 5)
        return obs, reward, self.steps == 8, False, {}


@pytest.mark.parametrize("kind", [sb3.A2C, sb3.PPO])
def test_the_next_updates_are_those_that_the_model_would_make(kind):
    model = trained(kind, "MlpPolicy", Script())
    agent, obs = pg.from_sb3(model, Script()), observations(VECTOR, 20)
    before = agent.value(obs)
    agent.learn(16), model.learn(16)
    assert np.abs(agent.value(obs) - before).max() > 0.05
    assert_close(agent.value(obs), values_of(model, obs))


def normalised(space=PARTS, **options):
    return VecNormalize(DummyVecEnv([lambda: Noise(space, REALS)] * 2), **options)


def test_statistics_move_into_the_agent_its_checkpoint_and_its_export(tmp_path):
    env = normalised(norm_obs_keys=["b"], clip_obs=1.2, epsilon=0.05)
    model = trained(sb3.PPO, "MultiInputPolicy", VecMonitor(env))
    raw = observations(PARTS, 100, extremes=(0, 3))
    seen, unit = env.normalize_obs(raw), env.unnormalize_reward(np.ones(1))
    agent = pg.from_sb3(model)
    assert agent.get_env() is env.venv and unit > 10
    for one in agent, reloaded(agent):
        assert_same_policy(one, model, raw, seen, unit)
    reloaded(agent).export(path := tmp_path / "policy.onnx")
    found = run(path, by_name("obs", PARTS, raw))
    assert_close(found["action"], model.predict(seen, deterministic=True)[0])
    assert_close(found["value"], unit * values_of(model, seen))
    with pytest.raises(ValueError, match="scale them twice"):
        agent.learn(env, 10)


@pytest.mark.parametrize("training", [True, False])
def test_the_statistics_go_on_as_the_vec_normalize_would(training):
    env = VecNormalize(DummyVecEnv([Script]), epsilon=0.5, clip_reward=0.4)
    model = trained(sb3.PPO, "MlpPolicy", env)
    env.training = training
    agent, raw = pg.from_sb3(model, Script()), observations(VECTOR, 20)
    agent.learn(160), model.learn(160)
    scaler = agent.get_parameters()["scaling"]
    # The two count an episode's first observation at different moments.
    tolerance = 0.03 if training else 1e-9
    deviations = np.sqrt(env.obs_rms.var + 0.5)
    np.testing.assert_allclose(1 / scaler["observations.factor"], deviations, tolerance)
    expected = env.unnormalize_reward(values_of(model, env.normalize_obs(raw)))
    error = np.abs(agent.value(raw) - expected).max() / np.abs(expected).max()
    assert error < (0.1 if training else 1e-4)


def test_a_loaded_model_needs_its_vec_normalize_again(tmp_path):
    model = trained(sb3.A2C, "MlpPolicy", env := normalised(VECTOR, norm_reward=False))
    model.save(tmp_path / "model")
    loaded, raw = sb3.A2C.load(tmp_path / "model"), observations(VECTOR, 100)
    assert_same_policy(pg.from_sb3(loaded, env), model, raw, env.normalize_obs(raw))
    with pytest.warns(UserWarning, match="no longer has"):
        agent = pg.from_sb3(loaded)
    with pytest.raises(ValueError, match="behind a VecNormalize"):
        agent.export(tmp_path / "policy.onnx")


class Policy(ActorCriticPolicy):
    def forward(self, obs, deterministic=False):
        return super().forward(2 * obs, deterministic)


class Learner(sb3.PPO):
    def train(self):
        pass


def ppo(env="Pendulum-v1", use_sde=False, **options):
    return sb3.PPO("MlpPolicy", env, use_sde=use_sde, policy_kwargs=options)


def test_frozen_weights_stay_frozen():
    (model := ppo()).policy.log_std.requires_grad_(False)
    assert pg.from_sb3(model).frozen == ["log_std"]


def normalised_pixels():
    options = {"normalize_images": False}
    return sb3.PPO("CnnPolicy", normalised(Box(0, 1, (1, 36, 36))), policy_kwargs=options)


STEEP = functools.partial(torch.nn.LeakyReLU, 0.2)
REFUSED = {
    "activation_fn=Mish": functools.partial(ppo, activation_fn=torch.nn.Mish),
    "negative_slope=0.2": functools.partial(ppo, activation_fn=STEEP),
    "approximate='tanh'": functools.partial(ppo, activation_fn=lambda: torch.nn.GELU("tanh")),
    "RMSpropTFLike": functools.partial(ppo, optimizer_class=RMSpropTFLike),
    "weight_decay=0.1": functools.partial(ppo, optimizer_kwargs={"weight_decay": 0.1}),
    "squash_output=True": functools.partial(ppo, use_sde=True, squash_output=True),
    "full_std=False": functools.partial(ppo, use_sde=True, full_std=False),
    "Policy, which has its own forward": lambda: sb3.PPO(Policy, "Pendulum-v1"),
    "Learner, which has its own train": lambda: Learner("MlpPolicy", "Pendulum-v1"),
    "DQN": lambda: sb3.DQN("MlpPolicy", "CartPole-v1", buffer_size=10),
    "lstm_kwargs": lambda: RecurrentPPO(
        "MlpLstmPolicy", "CartPole-v1", policy_kwargs=LSTM | {"lstm_kwargs": {"dropout": 0.5}}
    ),
    "VecFrameStack outside": lambda: ppo(VecFrameStack(normalised(VECTOR), 2)),
    "ignores its start": lambda: ppo(Noise(VECTOR, Discrete(2, start=5))),
    "each pixel": normalised_pixels,
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_represented_is_refused_by_name(name):
    model = REFUSED[name]()
    with pytest.raises(ValueError, match=name):
        pg.from_sb3(model)


@pytest.mark.parametrize("name", ["LeakyReLU", "ELU", "GELU", "SiLU"])
def test_each_activation_comes_over(name):
    env, options = Noise(VECTOR, REALS), {"activation_fn": getattr(torch.nn, name), "net_arch": [9]}
    model, obs = trained(sb3.PPO, "MlpPolicy", env, policy_kwargs=options), observations(VECTOR, 50)
    assert_same_policy(pg.from_sb3(model), model, obs)
    agent = pg.PPO.like_sb3(env=env, policy_kwargs=options)
    agent.set_parameters(model.get_parameters())
    assert_same_policy(agent, model, obs)


@pytest.mark.parametrize(
    ("theirs", "ours", "cause"),
    [
        (torch.nn.ELU, {"activation_fn": "gelu"}, "activation_fn='elu'"),
        (STEEP, {"activation_fn": "leaky_relu"}, "negative_slope=0.2"),
        (torch.nn.Tanh, {"layer_norm": True}, "layer_norm=False"),
        (torch.nn.Tanh, {"distribution": "squashed"}, "distribution='Gaussian'"),
    ],
)
def test_weights_that_would_act_otherwise_are_refused(theirs, ours, cause):
    model, agent = ppo(activation_fn=theirs), pg.PPO.like_sb3(env="Pendulum-v1", policy_kwargs=ours)
    with pytest.raises(ValueError, match=cause):
        agent.set_parameters(model.get_parameters())


def test_only_a_live_model_is_taken():
    with pytest.raises(TypeError, match="load it with SB3 first"):
        pg.from_sb3("model.zip")


def pendulums(kind=VecNormalize):
    return kind(DummyVecEnv([lambda: gym.make("Pendulum-v1")] * 2))


def test_the_statistics_are_those_that_the_model_was_trained_with():
    model, obs = trained(sb3.PPO, "MlpPolicy", own := pendulums()), np.ones((1, 3), np.float32)
    expected = model.predict(own.normalize_obs(obs), deterministic=True)[0]
    assert_close(pg.from_sb3(model, pendulums()).predict(obs, deterministic=True)[0], expected)
    with pytest.raises(ValueError, match="different statistics"):
        pg.from_sb3(model, trained(sb3.A2C, "MlpPolicy", pendulums(), seed=1).get_env())
    model.set_env(pendulums())
    with pytest.raises(ValueError, match="seen no step"):
        pg.from_sb3(model)
    own.training = own.norm_reward = False
    with pytest.warns(UserWarning, match="norm_reward"):
        pg.from_sb3(model, own)


def test_a_vec_normalize_with_its_own_scaling_is_refused(tmp_path):
    class Squashing(VecNormalize):
        def _normalize_obs(self, obs, moments):
            return np.tanh(super()._normalize_obs(obs, moments))

    with pytest.raises(ValueError, match="its own _normalize_obs"):
        pg.from_sb3(trained(sb3.PPO, "MlpPolicy", pendulums(Squashing)))
    agent = pg.PPO(env=pendulums(Squashing)).learn(16)
    with pytest.raises(ValueError, match="its own _normalize_obs"):
        agent.export(tmp_path / "policy.onnx")
    with pytest.warns(UserWarning, match="VecNormalize"):
        agent.set_env("Pendulum-v1")
    with pytest.raises(ValueError, match="does not have its statistics"):
        agent.export(tmp_path / "policy.onnx")
    agent.learn(16).export(tmp_path / "policy.onnx")
