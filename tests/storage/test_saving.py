"""Checkpoints, copies and pickles."""

import copy
import io
import json
import pickle
import struct
import sys
import tracemalloc
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from toys import TANH, Guess, Walk, continuous_agents, every_agent, make, play, reloaded, state_of

import pg_agents as pg
from pg_agents.storage import file as checkpoint


@every_agent
@pytest.mark.parametrize(
    "duplicate", [reloaded, copy.copy, copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))]
)
def test_a_duplicate_predicts_and_goes_on_bit_for_bit(name, duplicate):
    def env():
        return gym.wrappers.TransformObservation(Walk(), lambda obs: 1000 + obs / 100, None)

    agent = make(name, learning_rate=lambda progress: 3e-3 * progress**2).learn(env(), 333)
    twin, batch = duplicate(agent), 1000 + np.random.default_rng(0).normal(size=(50, 2)) / 100
    assert type(twin) is type(agent) and state_of(twin) == state_of(agent)
    assert (twin.predict(batch)[0] == agent.predict(batch)[0]).all()
    assert (twin.value(batch) == agent.value(batch)).all()
    twin.learn(env(), 200, reset_num_timesteps=False)
    assert agent.num_timesteps == 333
    assert state_of(twin) == state_of(agent.learn(env(), 200, reset_num_timesteps=False))


@continuous_agents
def test_a_continuous_agent_goes_on_bit_for_bit(name):
    agent = make(name).learn(Walk(continuous=True), 150)
    twin = reloaded(agent)
    assert state_of(twin.learn(Walk(True), 150)) == state_of(agent.learn(Walk(True), 150))


@every_agent
@pytest.mark.parametrize("between_calls", [False, True])
def test_the_users_loop_goes_on_from_any_step(name, between_calls):
    agent = make(name, env := Walk(continuous=name != "AllActionsActorCritic"))
    obs = play(agent, env, 87, env.reset(seed=0)[0])
    outcome = env.step(agent.act(obs)) if between_calls else None
    twin = reloaded(agent)
    for one, own_env in (twin, copy.deepcopy(env)), (agent, env):
        if outcome:
            one.observe(outcome[1], outcome[0], *outcome[2:4])
        play(one, own_env, 100, outcome[0] if outcome else obs)
    assert state_of(twin) == state_of(agent)


@every_agent
def test_an_agent_that_has_not_met_an_env_can_be_saved(name):
    agent = make(name, seed=None)
    assert state_of(reloaded(agent).learn(Walk(), 50)) == state_of(agent.learn(Walk(), 50))


class Tagged(pg.A2C):
    def __init__(self, tag):
        super().__init__(env=gym.wrappers.TransformReward(Walk(), lambda reward: -reward))
        self.tag, self._notes = tag, [tag]


def test_a_copy_keeps_its_class_its_attributes_and_an_env_of_its_own():
    agent = Tagged("mine")
    agent.predict(np.zeros(2))
    twin = pickle.loads(pickle.dumps(agent)).learn(20)
    assert (type(twin), twin.tag, twin._notes) == (Tagged, "mine", ["mine"])
    assert agent._env_slot.env.unwrapped.steps == 0
    agent.save(file := io.BytesIO())
    assert (type(Tagged.load(file)), type(pg.load(file))) == (Tagged, pg.A2C)


def test_an_env_that_holds_its_agent_holds_the_copy_in_the_copy():
    env = Walk()
    env.opponent = make("A2C", env)
    twin = copy.deepcopy(env.opponent)
    assert twin._env_slot.env.opponent is twin


def test_a_copy_remembers_the_id_that_its_env_forgets():
    twin = copy.deepcopy(make("A2C", gym.make("LunarLander-v3", gravity=-5.0)))
    assert (twin.env_id, twin.env_kwargs) == ("LunarLander-v3", {"gravity": -5.0})


def test_paths_follow_sb3s_rules(tmp_path):
    agent = make("A2C", Walk())
    for given, written in ("a/b/c", "a/b/c.zip"), ("d.zip", "d.zip"), ("é f.v2", "é f.v2"):
        agent.save(str(tmp_path / given))
        assert zipfile.is_zipfile(tmp_path / written)
        assert state_of(pg.A2C.load(tmp_path / given)) == state_of(agent)
    with pytest.raises(FileNotFoundError, match=r"nowhere\.zip"):
        pg.load(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="needs a file name"):
        agent.save("")
    for call in pg.load, agent.save:
        for wrong in None, 1, io.StringIO():
            with pytest.raises(TypeError, match="a path, or a file opened in binary mode"):
                call(wrong)


@pytest.fixture
def path(tmp_path):
    make("PPO").learn(Walk(), 100).save(tmp_path / "agent.zip")
    return tmp_path / "agent.zip"


def test_load_takes_overrides_and_refuses_mistakes(path):
    ignored = {"learning_rate": 0.0, "lr_schedule": lambda _: 0.0, "buffer_size": 1}
    agent = pg.PPO.load(path, Walk(), "cpu", ignored, gamma=0.5, seed=None, verbose=1)
    assert (agent.learning_rate, agent.gamma, agent.seed, agent.verbose) == (0, 0.5, 0, 1)
    with pytest.raises(TypeError, match=r"agent = PPO.load\(path\)"):
        agent.load(path)
    with pytest.raises(TypeError, match="Did you mean 'gamma'"):
        pg.PPO.load(path, gama=0.5)
    for overrides in {"gamma": 1.5}, {"device": "cuda"}, {"policy_kwargs": {"net_arch": [3]}}:
        with pytest.raises(ValueError, match=next(iter(overrides))):
            pg.load(path, **overrides)
    with pytest.raises(pg.CheckpointError, match=r"agent\.zip: it holds PPO, not A2C"):
        pg.A2C.load(path)
    with pytest.raises(pg.CheckpointError, match=r"agent\.zip does not fit .* observation space"):
        pg.load(path, Guess())


def test_set_parameters_takes_all_or_nothing(path):
    agent, source = make("PPO", Walk(), seed=1), pg.load(path)
    before, broken = state_of(agent), source.get_parameters()
    broken["scaling"]["rewards.kept.rr"] = np.nan
    with pytest.raises(ValueError, match=r"rewards\.kept\.rr should be finite"):
        agent.set_parameters(broken)
    with pytest.raises(ValueError, match="shape"):
        make("PPO", Walk(), policy_kwargs={"net_arch": [3]}).set_parameters(path)
    assert state_of(agent) == before
    agent.set_parameters(path)
    assert state_of(agent)[0] == state_of(source)[0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"normalize": False}, "normalize=True"),
        ({"policy_kwargs": TANH | {"activation_fn": "relu"}}, "activation_fn='tanh'"),
        ({"policy_kwargs": TANH | {"layer_norm": True}}, "layer_norm=False"),
        ({"policy_kwargs": TANH | {"distribution": "squashed"}}, "distribution='Gaussian'"),
        ({"policy_kwargs": TANH | {"net_arch": [3]}}, "parameter"),
    ],
)
def test_set_parameters_refuses_a_checkpoint_that_would_act_otherwise(tmp_path, settings, cause):
    pg.PPO(env="Pendulum-v1", seed=0, policy_kwargs=TANH).save(tmp_path / "other")
    agent = pg.PPO(env="Pendulum-v1", seed=1, **settings)
    before = agent.theta
    with pytest.raises(pg.CheckpointError, match=rf"other\.zip does not fit this agent: .*{cause}"):
        agent.set_parameters(tmp_path / "other")
    assert (agent.theta == before).all()
    if cause != "parameter":
        agent.set_parameters(tmp_path / "other", exact_match=False)
        assert (agent.theta == pg.load(tmp_path / "other").theta).all()


def test_set_parameters_names_a_checkpoint_without_weights(tmp_path):
    pg.PPO().save(tmp_path / "new")
    with pytest.raises(pg.CheckpointError, match=r"new\.zip .* no weights"):
        pg.PPO(env=Walk()).set_parameters(tmp_path / "new")


@pytest.mark.parametrize("env", ["Pendulum-v1", "Blackjack-v1"])
@pytest.mark.parametrize("hidden", [[], [37, 18, 5]])
def test_the_parameters_are_in_the_order_of_theta_and_w(env, hidden):
    agent, rng = pg.PPO(env=env, policy_kwargs={"net_arch": hidden}), np.random.default_rng(0)
    agent.theta, agent.w = rng.random(agent.theta.size), rng.random(agent.w.size)
    agent.set_parameters({"optimizer": {"policy.mean": agent.theta}}, exact_match=False)
    parameters = agent.get_parameters()
    weights = np.concatenate([array.ravel() for array in parameters["policy"].values()])
    assert (weights == np.concatenate([agent.theta, agent.w])).all()
    assert (parameters["optimizer"]["policy.mean"] == agent.theta).all()


@pytest.mark.parametrize("error", [OSError("the disk is full"), KeyboardInterrupt()])
def test_a_save_that_fails_halfway_leaves_the_old_file(path, error, monkeypatch):
    old, agent, save, calls = path.read_bytes(), make("A2C", Walk()), np.save, iter(range(99))

    def save_a_few(*arguments, **keywords):
        if next(calls) == 5:
            raise error
        save(*arguments, **keywords)

    monkeypatch.setattr(np, "save", save_a_few)
    with pytest.raises(type(error)):
        agent.save(path)
    assert path.read_bytes() == old and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and permissions")
def test_saving_over_a_file_keeps_its_links_and_permissions(path):
    (link := path.with_name("latest.zip")).symlink_to(path)
    path.chmod(0o600)
    make("A2C", Walk()).save(link)
    assert type(pg.load(path)) is pg.A2C and path.stat().st_mode & 0o777 == 0o600


def rewrite(path, header=None, members=None, method=zipfile.ZIP_DEFLATED):
    """Change a checkpoint's JSON in place by `header`, and replace (or with None drop) members."""
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(contents["agent.json"])
    if header:
        header(document)
    contents |= {"agent.json": json.dumps(document)} | (members or {})
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in contents.items():
            if data is not None:
                archive.writestr(name, data)


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def claiming(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


BIAS = "policy/action_net.bias.npy"
HUGE_NETWORK = {"net_arch": {"pi": [10**6] * 2, "vf": []}}


@pytest.mark.parametrize(
    ("header", "members", "cause"),
    [
        (lambda h: h.update(format_version=4), {}, "version 4.*Upgrade"),
        (lambda h: h.update(format="other"), {}, "not a pg_agents checkpoint"),
        (lambda h: h.update(algorithm="load"), {}, "unknown kind of agent"),
        (lambda h: h.pop("generators"), {}, "damaged.*generators"),
        (lambda h: h["settings"].pop("gamma"), {}, "lacks the setting gamma"),
        (lambda h: h["settings"]["policy_kwargs"].pop("bias"), {}, "lacks the setting bias"),
        (lambda h: h["settings"].update(gamma=2), {}, "gamma"),
        (lambda h: h["settings"].update(env="CartPole-v1"), {}, "no keyword 'env'"),
        (lambda h: h["settings"]["policy_kwargs"].update(HUGE_NETWORK), {}, "the limit is"),
        (lambda h: h["action_space"].update(n=10**12), {}, "10,000,000"),
        (lambda h: h["action_space"].update(n=3), {}, "shape"),
        (None, {"agent.json": None}, "not a pg_agents checkpoint"),
        (None, {"agent.json": "{"}, "not JSON"),
        (None, {"agent.json": "[" * 100_000}, "damaged"),
        (None, {"agent.json": " " * (checkpoint.MAX_JSON_BYTES + 1)}, "limit of 16 MiB"),
        (None, {"_stable_baselines3_version": "2"}, "an SB3 model"),
        (None, {BIAS: None}, "action_net.bias"),
        (None, {BIAS: npy([0.0, np.nan])}, "action_net.bias should be finite"),
        (None, {BIAS: npy(np.array([print, print]))}, "not plain numbers"),
        (None, {BIAS: claiming((10**11,))}, "claims the shape"),
        (None, {"history/episodes.npy": npy(np.zeros(4))}, "history"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_checkpoint_is_refused_by_name_without_a_large_allocation(
    path, header, members, cause
):
    rewrite(path, header, members)
    tracemalloc.start()
    try:
        with pytest.raises(pg.CheckpointError, match=rf"agent\.zip: .*{cause}"):
            pg.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_an_archive_that_could_unpack_past_the_limit_is_refused(path):
    original = path.read_bytes()
    rewrite(path, method=zipfile.ZIP_BZIP2)
    with pytest.raises(pg.CheckpointError, match="other than deflate"):
        pg.load(path)
    data, entry = bytearray(original), 0
    for _ in range(3):  # Each of these entries of the directory now claims nearly 4 GiB.
        entry = data.index(b"PK\x01\x02", entry + 1)
        struct.pack_into("<I", data, entry + 24, 2**32 - 2)
    with pytest.raises(pg.CheckpointError, match="limit of 8 GiB"):
        pg.load(io.BytesIO(data))


def test_a_cut_or_altered_file_is_refused_or_loads_unchanged(path):
    data, wanted, rng = path.read_bytes(), state_of(pg.load(path)), np.random.default_rng(0)
    for length in 0, 10, len(data) // 2, len(data) - 1:
        path.write_bytes(data[:length])
        with pytest.raises(pg.CheckpointError, match=r"agent\.zip: .* cut short"):
            pg.load(path)
    refused = 0
    for place in rng.integers(len(data), size=150):
        altered = bytearray(data)
        altered[place] ^= 1 << rng.integers(8)
        try:
            assert state_of(pg.load(io.BytesIO(altered))) == wanted
        except pg.CheckpointError:
            refused += 1
    assert refused > 75


@pytest.mark.parametrize("member", ["batch/indices", "batch/actions", "step/actions", "step/obs"])
def test_stored_steps_outside_the_spaces_never_reach_a_kernel(path, member):
    agent = make("PPO", env := Guess())
    agent.act(play(agent, env, 5, env.reset(seed=0)[0]))
    agent.save(path)
    rewrite(path, members={f"{member}.npy": npy(np.load(path)[member] + 1000)})
    with pytest.raises(pg.CheckpointError, match=r"outside the \w+ space"):
        pg.load(path)
