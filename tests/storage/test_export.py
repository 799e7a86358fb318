"""Exported files against `predict`, `distribution` and `value`, in onnxruntime and OpenCV."""

import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import onnx
import pytest
from exported import (
    Noise,
    answers,
    assert_close,
    by_name,
    check,
    has_float64,
    observations,
    run,
    run_in_opencv,
)
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import pg_agents as pg
from pg_agents.distributions.catalogue import DISTRIBUTIONS
from pg_agents.distributions.softmax import Softmax
from pg_agents.nn.activations import ACTIVATIONS

EXTREMES = 0, 1e-30, 30, -1e3, 1e6, -1e20, 1e30
VECTOR, THREE = Box(-2, 2, (3,)), Discrete(3)
# Far from 0 and narrow, so that scaling in float32 would lose it.
OFFSET = Box(np.array([1e7, -1, 5]), np.array([1e7 + 1, 1, 5]), dtype=np.float64)
REALS = Box(np.float32([[0, -np.inf], [-3, 1]]), np.float32([[10, np.inf], [np.inf, 1.5]]))
BOUNDED = Box(np.float32([[0, -1], [-3, 1]]), np.float32([[10, 1], [-2, 1.5]]))
NESTED = Dict(z=Tuple([Discrete(3, start=4), VECTOR]), a=MultiDiscrete([2, 4]), b=MultiBinary(2))
MIXED = Dict(
    turn=Discrete(3, start=-1), push=REALS, more=Tuple([MultiBinary(2), Box(0, 9, (), np.int32)])
)
PICTURE = Box(0, 255, (9, 8, 3), np.uint8)
CONV = {"conv": [(5, 3, 2), (4, 2, 1)], "features_dim": 7}

APART = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("policy.onnx")
names = [one.name for one in session.get_outputs()]
results = session.run(names, dict(numpy.load("inputs.npz")))
numpy.savez("outputs.npz", **dict(zip(names, results)))
assert "pg_agents" not in sys.modules
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.onnx"


def run_apart(path, inputs):
    np.savez(path.with_name("inputs.npz"), **inputs)
    subprocess.run([sys.executable, "-c", APART], cwd=path.parent, check=True)
    return dict(np.load(path.with_name("outputs.npz")))


def shaken(agent):
    """With weights that make every input matter. Training would compile for seconds."""
    rng = np.random.default_rng(0)
    agent.theta += rng.normal(0, 0.2, agent.theta.shape)
    if getattr(agent, "baseline", True):
        agent.w += rng.normal(0, 0.2, agent.w.shape)
    return agent


@pytest.mark.parametrize(
    ("kind", "env_id"),
    [(pg.PPO, "CartPole-v1"), (pg.PPO, "Pendulum-v1"), (pg.AllActionsActorCritic, "Acrobot-v1")],
)
@pytest.mark.slow
def test_a_trained_default_agent_matches_in_a_process_without_the_package(kind, env_id, path):
    agent = kind(env=env_id, seed=0).learn(5000)
    obs = observations(agent.observation_space, 1000, EXTREMES)
    check(agent, path, obs, runner=run_apart)


def test_scaling_keeps_its_digits_and_bounds_hold(path):
    agent = shaken(pg.PPO(env=Noise(OFFSET, REALS), seed=0).learn(3000))
    check(agent, path, obs := observations(OFFSET, 1000, EXTREMES), wide=True)
    found = run(path, {"obs": obs})
    assert (found["action"] != found["mean"]).any()
    assert all(action in REALS for action in found["action"])


@pytest.mark.parametrize(
    "space",
    [Box(1e5, 1e5 + 1, (3,)), Box(-2, 3, (3,), np.float64), Box(-50, 90, (3,), np.int64)],
    ids=["float32 far from 0", "float64", "int64"],
)
def test_float32_is_used_wherever_it_holds_the_observations(space, path):
    agent = shaken(pg.PPO(env=Noise(space, THREE), seed=0).learn(300))
    check(agent, path, observations(space, 1000, EXTREMES))


@pytest.mark.parametrize(("low", "wide"), [(-0.1, False), (1e7, True)])
def test_float64_actions_stay_in_their_space_and_keep_their_digits(low, wide, path):
    actions, obs = Box(low, low + 0.2, (2,), np.float64), observations(VECTOR, 1000)
    (agent := shaken(shaken(pg.PPO(env=Noise(VECTOR, actions), seed=0)))).export(path)
    found = run(path, {"obs": obs})["action"]
    assert has_float64(path) == wide and all(action in actions for action in found)
    assert_close(found - low, agent.predict(obs, deterministic=True)[0] - low)


CASES = {
    "one-hot": (pg.A2C, Discrete(50, start=-3), Discrete(4, start=7), {}),
    "nested": (pg.TRPO, NESTED, MultiDiscrete([[2, 5], [3, 1]], start=[[1, 0], [-4, 2]]), {}),
    "bits": (pg.REINFORCE, VECTOR, MultiBinary((2, 3)), {"baseline": False}),
    "logistic": (pg.TrajectoryREINFORCE, VECTOR, Discrete(2), {"policy": "LogisticPolicy"}),
    "textbook": (pg.REINFORCE.textbook, NESTED, THREE, {"learning_rate": 0.1}),
    "gSDE": (pg.PPO, VECTOR, REALS, {"use_sde": True}),
    "product": (pg.PPO, NESTED, MIXED, {"policy_kwargs": {"state_dependent_std": True}}),
    "squashed": (pg.PPO, VECTOR, BOUNDED, {"policy_kwargs": {"distribution": "squashed"}}),
    "beta": (pg.A2C, NESTED, BOUNDED, {"policy_kwargs": {"distribution": "beta"}}),
    "beta, with huge outputs": (
        *(pg.A2C, Box(-90, 90, (3,)), BOUNDED),
        {"policy": "LinearPolicy", "normalize": False, "policy_kwargs": {"distribution": "beta"}},
    ),
    "channels last": (pg.PPO, PICTURE, THREE, {"policy": "CnnPolicy", "policy_kwargs": CONV}),
    "stacked frames": (pg.TRPO, Box(0, 1, (2, 6, 6, 3)), THREE, {"policy": "CnnPolicy"}),
    "images among others": (
        pg.A2C,
        Dict(a=PICTURE, b=NESTED, c=Box(0, 255, (2, 7, 7), np.uint8), d=VECTOR),
        THREE,
        {"policy_kwargs": CONV},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_space_and_policy_matches(case, path):
    kind, space, actions, settings = CASES[case]
    agent = shaken(kind(env=Noise(space, actions), seed=0, **settings))
    check(agent, path, observations(space, 1000, EXTREMES[:3]))


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_matches(activation, layer_norm, path):
    options = {"activation_fn": activation, "layer_norm": layer_norm, "net_arch": [19, 7]}
    agent = shaken(pg.ActorCritic(env=Noise(VECTOR, THREE), seed=0, policy_kwargs=options))
    check(agent, path, observations(VECTOR, 1000, EXTREMES[:3]))


def test_the_range_of_an_image_and_the_centre_of_a_vector_go_into_the_file(path):
    space = Dict(a=Box(-7, 3, (9, 8, 3)), b=VECTOR)
    agent = pg.PPO("CnnPolicy", Noise(space, THREE), seed=0, policy_kwargs=CONV).learn(40)
    agent.set_parameters({"scaling": {"observations.centre": [1, 0, -1]}}, exact_match=False)
    check(shaken(agent), path, observations(space, 100, EXTREMES[:3]))


@pytest.mark.parametrize(
    ("kind", "actions", "sizes"),
    [
        (pg.MaskablePPO, MultiDiscrete([2, 4]), [2, 4]),
        (pg.MaskablePPO, MultiBinary(2), [2, 2]),
        (pg.AllActionsActorCritic, THREE, [3]),
        (pg.PPO, MIXED, [3, 2, 2]),
    ],
)
def test_masks_match(kind, actions, sizes, path):
    env, rng = Noise(VECTOR, actions, np.ones(sum(sizes))), np.random.default_rng(0)
    agent = shaken(kind(env=env, use_masks=True, seed=0))
    draws = [rng.random((1000, size)) for size in sizes]
    masks = np.hstack([(one > 0.5) | (one == one.max(1, keepdims=True)) for one in draws])
    check(agent, path, observations(VECTOR, 1000), masks)


@pytest.mark.parametrize(
    ("space", "options"),
    [
        (NESTED, {"n_lstm_layers": 2}),
        (VECTOR, {"enable_critic_lstm": False}),
        (PICTURE, {"enable_critic_lstm": False, "shared_lstm": True} | CONV),
    ],
)
def test_the_state_carries_an_lstm_through_time(space, options, path):
    options = options | {"lstm_hidden_size": 5}
    agent = shaken(pg.RecurrentPPO(env=Noise(space, THREE), seed=0, policy_kwargs=options))
    agent.export(path)
    onnx.checker.check_model(model := onnx.load(path), full_check=True)
    size = model.graph.input[-1].type.tensor_type.shape.dim[1].dim_value
    obs, ours, theirs = observations(space, 1000), None, np.zeros((1000, size), np.float32)
    for _ in range(3):
        found = run(path, inputs := by_name("obs", space, obs) | {"state": theirs})
        for name, array in run_in_opencv(path, inputs, found).items():
            assert_close(array, found[name], f"{name} in OpenCV")
        for name, array in answers(agent, obs, state=ours).items():
            assert_close(found[name], array, name)
        assert_close(found["value"], agent.value(obs, state=ours))
        ours, theirs = agent.predict(obs, ours)[1], found["next_state"]
        by_layer = np.transpose(ours, (2, 1, 0, 3)).reshape(1000, -1)
        assert_close(theirs[:, : by_layer.shape[1]], by_layer)


def test_the_batch_size_is_free_and_the_metadata_holds_the_spaces(path):
    space = Dict(picture=PICTURE, rest=Tuple([REALS, Discrete(2, start=1)]))
    pg.PPO(env=Noise(space, MultiDiscrete([2, 3]))).export(str(path))
    for n in 1, 7:
        assert run(path, by_name("obs", space, observations(space, n)))["action"].shape == (n, 2)
    facts = {one.key: one.value for one in onnx.load(path).metadata_props}
    parts = dict(json.loads(facts["observation_space"])["parts"])
    picture = {"type": "Box", "low": 0, "high": 255, "shape": [9, 8, 3], "dtype": "uint8"}
    assert parts["picture"] == picture
    reals, choice = parts["rest"]["parts"]
    assert reals["low"] == [[0, None], [-3, 1]] and (choice["n"], choice["start"]) == (2, 1)
    assert json.loads(facts["action_space"])["nvec"] == [2, 3]


def normalised(space=VECTOR, **options):
    return VecNormalize(DummyVecEnv([lambda: Noise(space, THREE)] * 2), **options)


def test_the_statistics_of_a_vec_normalize_go_into_the_file(path, tmp_path):
    space = Dict(a=OFFSET, b=VECTOR)
    env = normalised(space, clip_obs=1.5, epsilon=0.01, norm_obs_keys=["a"])
    agent = shaken(pg.PPO(env=env, seed=0).learn(200))
    raw = observations(space, 1000, EXTREMES)
    check(agent, path, env.normalize_obs(raw), raw=raw, wide=True)

    agent.save(tmp_path / "agent")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="behind a VecNormalize"):
        pg.load(tmp_path / "agent").export(path)
    assert path.read_bytes() == before
    check(pg.load(tmp_path / "agent", env), path, env.normalize_obs(raw), raw=raw, wide=True)


def test_what_cannot_go_into_the_file_is_named(path, monkeypatch):
    class Greedy(Softmax):
        pass

    monkeypatch.setitem(DISTRIBUTIONS, "softmax", Greedy)
    with pytest.raises(ValueError, match="distribution Greedy"):
        pg.PPO(env="CartPole-v1").export(path)
    monkeypatch.undo()
    with pytest.raises(ValueError, match="VecFrameStack outside"):
        pg.PPO(env=VecFrameStack(normalised(), 2)).export(path)
    with pytest.raises(ValueError, match=r"named 'obs\.a\.b'"):
        pg.PPO(env=Noise(Dict({"a.b": VECTOR, "a": Dict(b=VECTOR)}), THREE)).export(path)
    with pytest.raises(RuntimeError, match="no env"):
        pg.PPO().export(path)
    with pytest.raises(ValueError, match="checkpoint's name"):
        pg.PPO(env="CartPole-v1").export(path.with_suffix(".zip"))
    assert not list(path.parent.iterdir())


def test_what_the_file_leaves_out_is_pointed_out(path):
    class Timid(pg.PPO):
        def predict(self, *arguments, **keywords):
            return 0, None

    with pytest.warns(UserWarning, match="Timid has its own predict"):
        Timid(env="CartPole-v1").export(path)
    with pytest.warns(UserWarning, match="NormalizeObservation"):
        pg.PPO(env=gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))).export(path)


def test_a_missing_extra_gives_the_install_command(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install .*\[onnx\]"):
        pg.PPO(env="CartPole-v1").export(path)
