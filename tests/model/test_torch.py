"""Torch modules as the policy or its extractor. "cpu:0" takes the path that a GPU takes."""

import copy
import io
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from exported import Noise, check, observations
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from stable_baselines3.common.torch_layers import NatureCNN
from torch import nn
from torch_parts import Attention, Grid, Normed, Scorer
from toys import TANH, make, state_of

import pg_agents as pg
from pg_agents.layers import Conv2d

ROWS, PICTURE = Box(-3, 5, (6, 4)), Box(0, 255, (36, 40, 3), np.uint8)
CARTPOLE = "pg_agents/CartPole-v1"


def extracting(kind, **keywords):
    return {
        "features_extractor_class": kind,
        "features_extractor_kwargs": keywords,
        "net_arch": [8],
    }


def saved(agent):
    agent.save(file := io.BytesIO())
    file.seek(0)
    return file


@pytest.mark.slow
@pytest.mark.parametrize("name", pg.AGENTS)
@pytest.mark.parametrize("whole", [True, False])
def test_it_works_on_every_agent_with_masks(name, whole, tmp_path):
    env, mask = Noise(ROWS, Discrete(6), mask=[1, 1, 0, 1, 1, 0]), [True, True, False] * 2
    code = {"policy": Scorer} if whole else {"policy_kwargs": extracting(Attention)}
    agent = make(name, env, use_masks=True, **code)
    before = agent.theta, agent.w
    agent.learn(130)
    assert np.mean(agent.theta != before[0]) > 0.3 and (
        not agent.w.size or (agent.w != before[1]).any()
    )
    check(
        agent, tmp_path / "policy.onnx", observations(ROWS, 7), np.tile(mask, (7, 1)), opencv=False
    )
    for twin in (
        pg.load(saved(agent), **code),
        copy.deepcopy(agent),
        pickle.loads(pickle.dumps(agent)),
    ):
        assert state_of(twin) == state_of(agent)
    assert len(pg.evaluate(agent, env, 3).returns) == 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ActorCritic", "PPO", "TRPO"])
def test_a_module_learns_as_the_same_network_of_ours_does(name):
    class Plain(nn.Module):
        def __init__(self, observation_space, action_space):
            super().__init__()
            self.pi, self.vf = (
                nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, n)) for n in (2, 1)
            )

        def forward(self, obs):
            return self.pi(obs), self.vf(obs)

    ours = make(name, CARTPOLE, policy_kwargs=TANH | {"net_arch": [16]})
    theirs = make(name, CARTPOLE, policy=Plain)
    both = np.r_[ours.theta, ours.w]
    for agent, theta, w in (ours, ours.theta.copy(), ours.w.copy()), (theirs, both, both):
        agent._trainer.model.theta.write(theta)
        agent._trainer.model.w.write(w[: len(agent.w)])
        agent.learn(128)
    np.testing.assert_allclose(theirs.theta[: len(ours.theta)], ours.theta, atol=3e-4)
    assert np.abs(ours.theta - both[: len(ours.theta)]).max() > 3e-3


def test_it_is_given_each_part_in_its_spaces_shape():
    seen = []

    class Looker(nn.Module):
        def __init__(self, observation_space, action_space):
            super().__init__()
            self.head = nn.LazyLinear(3)

        def forward(self, obs):
            seen.append(obs)
            both = self.head(obs["rows"].flatten(1))
            return both[:, :2], both[:, 2]

    first = Box(0, 255, (2, 5, 7), np.uint8)
    space = Dict(
        rows=ROWS, last=PICTURE, first=first, one=Discrete(3, start=2), two=MultiDiscrete([2, 4])
    )
    agent, obs = (
        pg.PPO(Looker, Noise(space, Box(-1, 1, (2,))), normalize=False),
        observations(space, 5),
    )
    agent.predict(obs)
    for key, array in obs.items():
        assert seen[-1][key].dtype == torch.float32
        np.testing.assert_array_equal(seen[-1][key], array)


def test_dropout_and_batch_norm_are_on_only_in_updates_and_follow_the_seed():
    def run():
        agent = make("PPO", CARTPOLE, policy_kwargs=extracting(Normed, dropout=0.3))
        before = torch.get_rng_state()
        agent.learn(128)
        assert torch.equal(before, torch.get_rng_state())
        return agent

    Normed.calls.clear()
    agent = run()
    assert {rows for training, rows in Normed.calls if training} == {32}
    weights = agent.get_parameters()["policy"]
    assert weights["features_extractor.net.1.num_batches_tracked"] == 2 * 3 * 2
    assert agent.value(np.ones((2, 4)))[0] == pytest.approx(agent.value(np.ones(4)), rel=1e-5)
    twin = pg.load(saved(agent), policy_kwargs={"features_extractor_class": Normed})
    assert state_of(run()) == state_of(agent) == state_of(twin)


def test_parameters_that_need_no_gradient_stay_as_they_were_made():
    class Fixed(Normed):
        def __init__(self, space):
            super().__init__(space)
            nn.init.constant_(self.net[0].weight, 0.25).requires_grad_(False)

    agent = make("PPO", CARTPOLE, policy_kwargs=extracting(Fixed)).learn(128)
    assert (agent.get_parameters()["policy"]["features_extractor.net.0.weight"] == 0.25).all()


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
def test_a_mistake_gives_its_own_traceback_and_leaves_good_weights(device):
    class Faulty(Normed):
        countdown = 9

        def forward(self, obs):
            Faulty.countdown -= self.training
            if Faulty.countdown == 0:
                raise KeyError("my mistake")
            return super().forward(obs)

    agent = make("PPO", CARTPOLE, policy_kwargs=extracting(Faulty), device=device)
    with pytest.raises(KeyError, match="my mistake") as caught:
        agent.learn(200)
    assert caught.traceback[-1].name == "forward" and np.isfinite(agent.theta).all()
    Faulty.countdown, before = -1, agent.theta
    assert agent.value(np.ones((2, 4)))[0] == pytest.approx(agent.value(np.ones(4)), rel=1e-5)
    assert (agent.learn(64).theta != before).any()


def test_a_nan_in_training_spoils_no_statistics():
    class Spoilt(Normed):
        def forward(self, obs):
            return super().forward(obs * np.nan if self.training else obs)

    agent = make("PPO", CARTPOLE, policy_kwargs=extracting(Spoilt))
    with pytest.raises(pg.DivergenceError, match="Spoilt gave an infinity or a NaN"):
        agent.learn(64)
    assert all(np.isfinite(one).all() for one in agent.get_parameters()["policy"].values())


def test_frozen_holds_an_extractors_statistics_too():
    agent = make("PPO", CARTPOLE, policy_kwargs=extracting(Normed), frozen="features_extractor")
    before, after = (agent.learn(steps).get_parameters()["policy"] for steps in (0, 128))
    for key in before:
        assert (before[key] == after[key]).all() == key.startswith("features_extractor"), key


def test_a_mistake_in_the_constructor_is_not_blamed_on_the_file():
    class Broken(Scorer):
        def __init__(self, *spaces):
            raise NameError("mine")

    with pytest.raises(NameError, match="mine"):
        pg.load(saved(pg.PPO(Scorer, Noise(ROWS, Discrete(6)))), policy=Broken)


def test_a_checkpoint_names_what_it_needs():
    agent = pg.PPO(Scorer, Noise(ROWS, Discrete(6)), policy_kwargs={"module_kwargs": {"width": 5}})
    with pytest.raises(pg.CheckpointError, match="policy=Scorer"):
        pg.load(saved(agent))
    assert state_of(pg.load(saved(agent), policy=Scorer)) == state_of(agent)
    agent.set_parameters(saved(agent))
    options = extracting(Normed, activation=nn.Tanh)
    agent = pg.PPO(env=CARTPOLE, policy_kwargs=options)
    with pytest.raises(pg.CheckpointError, match=r"Normed.*features_extractor_kwargs"):
        pg.load(saved(agent))
    assert state_of(pg.PPO.load(saved(agent), policy_kwargs=options)) == state_of(agent)


@pytest.mark.parametrize(
    "keywords, words",
    [
        ({"policy": Scorer}, r"Scorer gives 6 outputs.*Discrete\(2\) needs 2"),
        ({"policy": Scorer(ROWS, None)}, "Pass the module's class"),
        ({"policy": Scorer, "use_sde": True}, "use_sde"),
        ({"policy": Scorer, "policy_kwargs": {"state_dependent_std": True}}, "state_dependent_std"),
        ({"policy": "SetPolicy", "policy_kwargs": extracting(Attention)}, "alternatives"),
        ({"policy_kwargs": extracting(dict)}, "subclass of torch.nn.Module"),
        ({"policy_kwargs": {"module_kwargs": {}}}, "needs a torch module"),
        ({"device": "cuda:99"}, "cuda:99.*cannot be used"),
    ],
)
def test_what_cannot_work_is_refused(keywords, words):
    with pytest.raises(ValueError, match=words):
        pg.PPO(env=Noise(ROWS, Discrete(2)), **keywords)


@pytest.mark.slow
@pytest.mark.parametrize("name, listed", [("PPO", False), ("PPO", True), ("SAC", False)])
def test_convolutions_on_a_device_are_our_own(name, listed):
    """They start from the same weights and learn the same, and each opens the other's file."""
    env = Noise(Dict(a=PICTURE, b=ROWS, c=PICTURE), Discrete(3))
    options = {"conv": [(4, 8, 4), (3, 3, 2)], "features_dim": 6, "net_arch": [8]}
    options["encoder"] = {"c": [Conv2d(2, 8, 8)]} if listed else {}
    settings = {"policy": "MultiInputPolicy", "policy_kwargs": options, "learning_rate": 1e-4}
    settings |= {"critic_learning_rate": None} | ({} if name == "SAC" else {"max_grad_norm": 0.01})
    ours, theirs = (
        make(name, copy.deepcopy(env), device=one, **settings) for one in ("cpu", "cpu:0")
    )
    assert state_of(ours) == state_of(theirs)
    first = ours.theta
    for agent in ours, theirs:
        agent.learn(128)
    moved = np.linalg.norm(ours.theta - first)
    assert np.linalg.norm(theirs.theta - ours.theta) < 0.02 * moved
    obs = observations(env.observation_space, 5)
    for agent, device in (ours, "cpu:0"), (theirs, "auto"):
        twin = pg.load(saved(agent), device=device)
        assert state_of(twin) == state_of(agent) and twin.device == device
        np.testing.assert_allclose(twin.value(obs), agent.value(obs), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Grid, NatureCNN, Normed])
def test_from_sb3_takes_a_model_with_an_extractor(kind, tmp_path):
    space = Box(-1, 1, (4,)) if kind is Normed else PICTURE
    options = {"policy_kwargs": extracting(kind), "n_steps": 16, "batch_size": 16, "n_epochs": 1}
    model = sb3.PPO("MlpPolicy", Noise(space, Discrete(3)), seed=0, **options).learn(32)
    agent, obs = pg.from_sb3(model), observations(space, 5)
    expected = model.policy.eval().predict_values(model.policy.obs_to_tensor(obs)[0])
    np.testing.assert_allclose(agent.value(obs), expected.detach()[:, 0], 1e-4, 1e-5)
    check(agent.learn(32), tmp_path / "policy.onnx", obs, opencv=False)


@pytest.mark.slow
def test_minigrids_recipe_learns():
    from minigrid.wrappers import ImgObsWrapper

    env = ImgObsWrapper(gym.make("MiniGrid-Empty-5x5-v0"))
    options = {"features_extractor_class": Grid, "features_extractor_kwargs": {"features_dim": 32}}
    agent = pg.PPO("CnnPolicy", env, policy_kwargs=options, seed=0)
    assert pg.evaluate(agent.learn(5000), env, 30, seed=0).mean > 0.7  # Chance gets about 0.25.


@pytest.mark.slow
def test_the_core_imports_no_torch():
    code = (
        "import sys, pg_agents as pg; pg.SAC(env='Pendulum-v1'); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
