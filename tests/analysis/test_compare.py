import csv
import os
import shutil
import time
from functools import partial

import gymnasium as gym
import joblib
import numpy as np
import psutil
import pytest
import sb3_contrib
import scipy.stats
import stable_baselines3 as sb3
from distributed import Client, LocalCluster
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

import pg_agents as pg
from pg_agents.analysis import trial
from pg_agents.analysis.comparison import (
    Comparison,
    bootstrap_interval,
    interquartile_mean,
    markdown_table,
)
from pg_agents.analysis.runs import RunResult, kept_runs
from pg_agents.envs.dynamics import CompiledEnv
from pg_agents.jit import struct

CARTPOLE = "CartPole-v1"
compare = partial(pg.compare, seeds=2, n_jobs=1, n_eval_episodes=4)
# Partial and not a function, so that a worker need not import this module, and torch with it.
REINFORCE = partial(lambda env, seed, **settings: pg.REINFORCE(env=env, seed=seed, **settings))


def sb3_a2c(env, seed, n_steps=32, **settings):
    return sb3.A2C("MlpPolicy", env, seed=seed, n_steps=n_steps, **settings)


def sb3_ppo(env, seed, kind=sb3.PPO, policy="MlpPolicy", **settings):
    return kind(policy, env, seed=seed, n_steps=32, batch_size=32, n_epochs=1, **settings)


def same_runs(first, second):
    assert not first.failures and not second.failures
    for one, other in zip(first.runs, second.runs, strict=True):
        assert (one.name, one.seed, one.setup) == (other.name, other.seed, other.setup)
        assert one.final_return == other.final_return
        np.testing.assert_array_equal(one.returns, other.returns)
        np.testing.assert_array_equal(one.timesteps, other.timesteps)


class Staircase(gym.Env):
    """Pays `pay` five times, whatever the actions."""

    observation_space = gym.spaces.Box(-10, 10, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, pay=3.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.full(2, self.steps, np.float32), self.pay, self.steps == 5, False, {}


@pytest.fixture
def staircase(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Staircase-v0", Staircase)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    return spec.id


@pytest.mark.slow
def test_a_run_is_what_the_user_would_get_by_hand():
    result = compare({"ours": REINFORCE, "theirs": sb3_a2c}, CARTPOLE, 300, seeds=[7, 3])
    for position, seed in enumerate([7, 3]):
        ours, theirs = result.runs[position], result.runs[2 + position]
        agent = REINFORCE(gym.make(CARTPOLE), seed).learn(300)
        np.testing.assert_array_equal(ours.returns, agent.history.returns)
        played = pg.evaluate(agent, CARTPOLE, 4, seed=trial.EVALUATION_SEEDS_FROM + seed)
        assert result.final_returns["ours"][position] == played.mean

        model = sb3_a2c(gym.make(CARTPOLE), seed).learn(300)
        returns = [episode["r"] for episode in model.ep_info_buffer]
        np.testing.assert_array_equal(theirs.returns, returns)
        np.testing.assert_array_equal(theirs.timesteps, np.cumsum(returns))
        played = pg.evaluate(model, CARTPOLE, 4, seed=trial.EVALUATION_SEEDS_FROM + seed)
        assert result.final_returns["theirs"][position] == played.mean

        assert (ours.steps, theirs.steps) == (300, 320)
        for run in ours, theirs:
            assert (np.diff([0, *run.seconds, run.train_seconds]) >= 0).all()
    assert "theirs finished its last rollout" in result.table()
    assert "320 steps (6.7% over" in result.table()
    assert "ours finished" not in result.table()


class Own(pg.CustomAgent):
    def update(self, episodes):
        self.ascend(self.policy_gradient(episodes[0].observations, episodes[0].actions, 1.0))


@pytest.mark.parametrize("kind", [pg.REINFORCE, pg.TRPO, Own])
@pytest.mark.slow
def test_set_up_and_compiling_are_off_the_clock(monkeypatch, kind):
    """A kernel's first use stands for compiling, and moves the clock on by a day."""
    real_clock, real_entry_point, days, seen = time.perf_counter, struct.entry_point, [0], set()

    def slow_the_first_time(*arguments):
        entry = real_entry_point(*arguments)
        days[0] += entry.address not in seen
        seen.add(entry.address)
        return entry

    def make_slowly(env, seed):
        days[0] = 1
        return kind(env=env, seed=seed)

    monkeypatch.setattr(time, "perf_counter", lambda: real_clock() + 86_400 * days[0])
    monkeypatch.setattr(struct, "entry_point", slow_the_first_time)
    (run,) = compare({"a": make_slowly}, CARTPOLE, 300, seeds=1).runs
    assert run.train_seconds < 86_400 and run.setup_seconds >= 2 * 86_400


def test_a_compiled_env_stays_in_the_compiled_loop(monkeypatch):
    monkeypatch.setattr(CompiledEnv, "step", lambda *_: pytest.fail("Python stepped the env"))
    steps_taken = partial(lambda agent, env: agent.num_timesteps)
    result = compare({"a": REINFORCE}, "pg_agents/CartPole-v1", 2000, score=steps_taken)
    assert result.final_returns["a"].tolist() == [2000, 2000]


def times_ten(env):
    return gym.wrappers.TransformReward(env, lambda reward: 10 * reward)


def copies(env, n_envs=3):
    return [lambda: gym.make(env.spec)] * n_envs


WRAPPINGS = {
    "reward wrapper": times_ten,
    "scaled, no Monitor": lambda env: VecNormalize(DummyVecEnv(copies(env))),
    "stacked": lambda env: VecFrameStack(VecNormalize(make_vec_env(*copies(env, 1), 3)), 2),
    "Monitor outside": lambda env: make_vec_env(lambda: times_ten(gym.make(env.spec)), 3),
    "VecMonitor outside": lambda env: VecMonitor(VecNormalize(DummyVecEnv(copies(env)))),
    "reward wrappers within": lambda env: VecMonitor(
        DummyVecEnv([lambda: times_ten(gym.make(env.spec))])
    ),
}


@pytest.mark.parametrize("make", [REINFORCE, sb3_a2c], ids=["ours", "sb3"])
@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_returns_are_the_tasks_own_under_any_wrapper(make, wrap, staircase):
    agents = {"a": lambda env, seed: make(wrap(env), seed)}
    (run,) = compare(agents, staircase, 60, seeds=1, env_kwargs={"pay": 2.0}).runs
    assert run.final_return == 10
    assert len(run.returns) >= 12 and set(run.returns) == {10}


def test_wrappers_around_an_env_that_was_not_given_are_pointed_out(staircase):
    agents = {"a": lambda env, seed: REINFORCE(times_ten(env.unwrapped), seed)}
    with pytest.warns(UserWarning, match="'a' reports the returns of .*TransformReward"):
        compare(agents, staircase, 20, seeds=1)


def test_make_vec_takes_the_spec_of_an_env_that_has_its_own_vector_class():
    def make(env, seed):
        return REINFORCE(gym.wrappers.vector.ClipReward(gym.make_vec(env.spec, 1), 0, 0.5), seed)

    (run,) = compare({"a": make}, CARTPOLE, 100, seeds=1).runs
    np.testing.assert_array_equal(np.cumsum(run.returns), run.timesteps)


class Costly(Staircase):
    def step(self, action):
        return *super().step(action)[:4], {"cost": 2, "action": action}


def test_an_env_factory_with_info_keys_and_deterministic_actions(tmp_path):
    class Tells:
        def predict(self, obs, deterministic):
            return int(deterministic)

    agents = {"ours": lambda env, seed: REINFORCE(times_ten(env), seed), "rule": Tells()}
    options = {"env_kwargs": {"pay": 1.0}, "info_keys": ["cost", "action"], "output": tmp_path}
    result = compare(agents, Costly, 20, deterministic=True, **options)
    ours, rule = result.summary()
    assert (ours["final_return"], ours["info/cost"], rule["info/action"]) == (5, 10, 5)
    assert "| cost " in result.table() and "Costly, 20 steps" in result.table()
    again = compare(agents, Costly, 20, deterministic=True, resume=True, **options)
    assert again.reused == 4 and again.runs[-1].infos == {"cost": 10, "action": 5}
    with pytest.warns(UserWarning, match="differs in evaluation"):
        assert compare(agents, Costly, 20, resume=True, **options).runs[-1].infos["action"] == 0


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
@pytest.mark.parametrize("recorded", [False, True])
def test_returns_are_raw_under_gymnasiums_vector_wrappers(staircase, kind, mode, recorded):
    def make(env, seed):
        many = kind(copies(env, 2), autoreset_mode=mode)
        many = gym.wrappers.vector.TransformReward(many, lambda rewards: 10 * rewards)
        made.append(gym.wrappers.vector.RecordEpisodeStatistics(many) if recorded else many)
        return REINFORCE(made[0], seed)

    made = []
    (run,) = compare({"a": make}, staircase, 60, seeds=1).runs
    assert {run.final_return, *run.returns} == {15}
    assert not recorded or set(made[0].return_queue) == {150}


@pytest.mark.parametrize(
    "mode", [gym.vector.AutoresetMode.NEXT_STEP, gym.vector.AutoresetMode.SAME_STEP]
)
def test_a_monitor_in_another_process_is_believed(staircase, mode):
    def make(env, seed):
        inner = [lambda: times_ten(gym.wrappers.RecordEpisodeStatistics(gym.make(env.spec)))] * 2
        many = gym.vector.AsyncVectorEnv(inner, autoreset_mode=mode)
        return REINFORCE(gym.wrappers.vector.ClipReward(many, 0, 1), seed)

    (run,) = compare({"a": make}, staircase, 60, seeds=1).runs
    assert {run.final_return, *run.returns} == {15}


@pytest.mark.slow
def test_returns_are_raw_under_wrappers_around_sb3s_processes():
    def make(env, seed):
        return REINFORCE(VecMonitor(VecNormalize(SubprocVecEnv(copies(env, 1)))), seed)

    (run,) = compare({"a": make}, CARTPOLE, 100, seeds=1).runs
    np.testing.assert_array_equal(np.cumsum(run.returns), run.timesteps)


def test_sb3_takes_a_dict_observation(staircase):
    def make(env, seed):
        space = gym.spaces.Dict(stock=env.observation_space)
        env = gym.wrappers.TransformObservation(env, lambda obs: {"stock": obs}, space)
        return sb3_ppo(env, seed, policy="MultiInputPolicy")

    assert compare({"a": make}, staircase, 32, seeds=1).runs[0].final_return == 15


class OneLegalAction(gym.Wrapper):
    def action_masks(self):
        return np.arange(2) == self.unwrapped.steps % 2

    def step(self, action):
        assert self.action_masks()[action], "an illegal action"
        return self.env.step(action)


def test_masks_reach_whoever_takes_them(monkeypatch):
    class FirstLegal:
        def predict(self, obs, action_masks):
            return action_masks.argmax(), None

    spec = gym.envs.registration.EnvSpec("Masked-v0", lambda: OneLegalAction(Staircase()))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    agents = {"a": partial(sb3_ppo, kind=sb3_contrib.MaskablePPO), "rule": FirstLegal()}
    assert [run.final_return for run in compare(agents, spec.id, 32, seeds=1).runs] == [15, 15]


OFF_POLICY = {"buffer_size": 99, "learning_starts": 28, "policy_kwargs": {"net_arch": [4]}}


@pytest.mark.parametrize(
    ("kind", "policy", "settings"),
    [
        (sb3_contrib.RecurrentPPO, "MlpLstmPolicy", {"n_steps": 32, "n_epochs": 1}),
        (sb3_contrib.TRPO, "MlpPolicy", {"n_steps": 32}),
        (sb3.DQN, "MlpPolicy", OFF_POLICY),
        (sb3.SAC, "MlpPolicy", OFF_POLICY),
        (sb3.SAC, "MlpPolicy", OFF_POLICY | {"use_sde": True}),
    ],
)
def test_sb3s_other_algorithms(kind, policy, settings, staircase, monkeypatch):
    if kind is sb3.SAC:
        monkeypatch.setattr(Staircase, "action_space", gym.spaces.Box(-1, 1, (1,)))
    agents = {"a": lambda env, seed: kind(policy, env, seed=seed, batch_size=32, **settings)}
    (run,) = compare(agents, staircase, 32, seeds=1).runs
    assert run.final_return == 15 and run.returns.tolist() == [15] * 6


class Lean:
    """Pushes the cart the way that the pole is falling, and tires."""

    calls = 0

    def predict(self, obs, state=None, episode_start=None, deterministic=False):
        self.calls += 1
        return int(obs[2] + obs[3] > 0 and self.calls < 300), None


class Coin:
    def __init__(self, env, seed):
        self.space = env.action_space

    def predict(self, obs, state=None, episode_start=None, deterministic=False):
        return self.space.sample(), None


def test_a_baseline_is_evaluated_tabulated_and_drawn(tmp_path):
    agents = {"_rule": Lean(), "coin": Coin, "ours": REINFORCE}
    result = compare(agents, CARTPOLE, 100, output=tmp_path)
    seeds = trial.EVALUATION_SEEDS_FROM + np.arange(2)
    by_hand = [pg.evaluate(Lean(), CARTPOLE, 4, seed=seed).mean for seed in seeds]
    assert result.final_returns["_rule"].tolist() == by_hand
    same_runs(result, compare(agents, CARTPOLE, 100))
    assert compare(agents, CARTPOLE, 100, output=tmp_path, resume=True).reused == 6
    assert "coin does not learn" in result.table()
    result.to_csv(tmp_path / "out.csv")
    row = next(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert (float(row["final_return"]), row["steps_per_second"]) == (np.mean(by_hand), "")
    axes = result.plot()
    axes[0].figure.canvas.draw()
    legend = axes[1].get_legend()
    assert [text.get_text() for text in legend.texts] == list(agents)
    assert legend.get_window_extent().x1 <= axes[0].figure.bbox.x1
    for ax in axes:
        assert ax.lines[0].get_ydata()[0] == np.mean(by_hand)
        assert not legend.get_window_extent().overlaps(ax.bbox)
    assert compare({"coin": Coin}, CARTPOLE, 100).plot()[1].get_legend()


@pytest.mark.parametrize(
    "wrap", [gym.wrappers.NormalizeObservation, lambda env: VecNormalize(DummyVecEnv(copies(env)))]
)
def test_evaluation_keeps_the_scaling_that_training_ended_with(wrap):
    made = []

    def make(env, seed):
        made.append(wrap(env))
        return sb3_a2c(made[-1], seed)

    for episodes in 1, 6:
        assert compare({"a": make}, CARTPOLE, 64, seeds=1, n_eval_episodes=episodes).runs
    assert made[0].obs_rms.count == made[1].obs_rms.count > 64


def test_gsde_noise_is_redrawn_in_evaluation():
    def make(env, seed):
        model = sb3_a2c(env, seed, n_steps=4, use_sde=True)
        predict = model.predict

        def spy(*arguments, **keywords):
            noises.add(model.policy.action_dist.exploration_mat.sum().item())
            return predict(*arguments, **keywords)

        model.predict = spy
        return model

    noises = set()
    compare({"a": make}, "Pendulum-v1", 4, seeds=1, n_eval_episodes=1)
    assert len(noises) == 200 / 4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda env, seed: REINFORCE("Acrobot-v1", seed), "would train on Acrobot-v1"),
        (lambda env, seed: REINFORCE(env.spec.id, seed), "gym.make(env.spec)"),
        (lambda env, seed: REINFORCE(env, seed).learn(90), "has trained for 90 steps"),
        (lambda env, seed: None, "should return one of our agents"),
        (lambda env, seed: 1 / 0, "ZeroDivisionError"),
        (lambda env, seed: exit(3), "SystemExit"),
    ],
)
def test_a_failure_is_reported_and_loses_no_other_run(make, message, tmp_path):
    agents = {"bad": lambda env, seed: (make if seed else REINFORCE)(env, seed), "good": REINFORCE}
    with pytest.warns(UserWarning, match="1 of 4 runs failed"):
        result = compare(
            agents, CARTPOLE, 100, output=tmp_path, env_kwargs={"sutton_barto_reward": True}
        )
    (failure,) = result.failures
    assert (failure.name, failure.seed) == ("bad", 1) and message in failure.error
    assert np.isnan(result.final_returns["bad"]).tolist() == [False, True]
    assert len(kept_runs(tmp_path)) == len(result.runs) == 3
    assert "bad failed with seed 1" in result.table()


def test_one_agent_is_not_trained_on_from_seed_to_seed():
    agent = pg.REINFORCE()
    with pytest.warns(UserWarning, match="seed 1: .* should make a new agent each time"):
        compare({"a": lambda env, seed: agent}, CARTPOLE, 100)


def test_a_factory_that_ignores_its_seed_is_pointed_out():
    agents = {"fixed": lambda env, seed: REINFORCE(env, 0), "fair": REINFORCE}
    table = compare(agents, CARTPOLE, 100).table()
    assert "fixed was made with seed 0 every time" in table and "fair was made" not in table


@pytest.mark.filterwarnings("ignore:.*dtype to be float64")
def test_bounds_at_the_largest_floats_do_not_fail_a_run(staircase, monkeypatch):
    largest = np.finfo(np.float64).max
    space = gym.spaces.Box(-largest, largest, (2,), np.float64)
    monkeypatch.setattr(Staircase, "observation_space", space)
    assert compare({"a": REINFORCE}, staircase, 20).final_returns["a"].tolist() == [15, 15]


def test_the_exact_return_scores_an_agent_that_made_its_own_env():
    agents = {"given": REINFORCE, "made": lambda env, seed: REINFORCE(env.spec.id, seed)}
    finals = compare(agents, "FrozenLake-v1", 100, score=pg.exact.expected_return).final_returns
    assert finals["made"].tolist() == finals["given"].tolist()


def test_a_run_that_cannot_be_kept_is_still_reported(tmp_path):
    def spoil_the_folder(env, seed):
        shutil.rmtree(tmp_path / "runs")
        (tmp_path / "runs").touch()
        return REINFORCE(env, seed)

    with pytest.warns(UserWarning, match="could not be kept"):
        result = compare({"a": spoil_the_folder}, CARTPOLE, 100, seeds=1, output=tmp_path / "runs")
    assert len(result.runs) == 1


@pytest.mark.slow
def test_a_dead_worker_loses_no_other_run():
    agents = {"dies": lambda env, seed: os._exit(1), "lives": REINFORCE}
    with pytest.warns(UserWarning, match="1 of 2 runs failed"):
        result = compare(agents, CARTPOLE, 300, seeds=1, n_jobs=2)
    assert [(one.name, "Terminated" in one.error) for one in result.failures] == [("dies", True)]
    alone = compare({"lives": REINFORCE}, CARTPOLE, 300, seeds=1)
    assert result.final_returns["lives"] == alone.final_returns["lives"]


@pytest.mark.slow
def test_a_worker_can_start_envs_in_processes_of_their_own():
    agents = {"a": lambda env, seed: REINFORCE(gym.make_vec(env.spec.id, 2, "async"), seed)}
    in_one_process = {"a": lambda env, seed: REINFORCE(gym.make_vec(env.spec.id, 2, "sync"), seed)}
    (run,) = compare(agents, CARTPOLE, 200, seeds=1, n_jobs=2).runs
    assert run.final_return == compare(in_one_process, CARTPOLE, 200, seeds=1).runs[0].final_return


@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_results(tmp_path):
    def make_theirs(env, seed):
        return sb3.A2C("MlpPolicy", env, seed=seed, n_steps=32)

    def away_from(home, make, env, seed):
        assert os.getpid() != home
        return make(env, seed)

    agents = {"ours": REINFORCE, "theirs": make_theirs}
    local = compare(agents, CARTPOLE, 300)
    sent = {name: partial(away_from, os.getpid(), make) for name, make in agents.items()}
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Its health pages.
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, local_directory=tmp_path, **loopback) as c,
        Client(c),
        joblib.parallel_config(backend="dask"),
    ):
        own = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [one for p in own if p.status() != "zombie" for one in p.net_connections()]
        assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
        remote = compare(sent, CARTPOLE, 300, n_jobs=-1, output=tmp_path / "runs")
    same_runs(local, remote)
    assert compare(agents, CARTPOLE, 300, output=tmp_path / "runs", resume=True).reused == 4


def test_a_restart_trains_only_what_is_missing(tmp_path):
    def interrupted(env, seed):
        if seed == 1:
            raise KeyboardInterrupt
        return sb3_a2c(env, seed)

    with pytest.raises(KeyboardInterrupt):
        compare({"ours": REINFORCE, "theirs": interrupted}, CARTPOLE, 100, output=tmp_path)
    times = {run.train_seconds for run in kept_runs(tmp_path)}
    agents = {"ours": REINFORCE, "theirs": sb3_a2c}
    result = compare(agents, CARTPOLE, 100, output=tmp_path, resume=True, threshold=5)
    assert result.reused == len(times) == 3 and times < {run.train_seconds for run in result.runs}
    assert "3 of 4 runs were kept" in result.table()
    same_runs(result, compare(agents, CARTPOLE, 100))


def decaying(start):
    return lambda left: start * left


def wrapped(wrap):
    return lambda env, seed: REINFORCE(wrap(env), seed)


def scaled_by(factor):
    return wrapped(partial(gym.wrappers.TransformReward, func=lambda reward: factor * reward))


@pytest.mark.parametrize(
    ("before", "after", "change", "named"),
    [
        (REINFORCE, REINFORCE, {"total_timesteps": 61}, "total_timesteps"),
        (REINFORCE, REINFORCE, {"env_id": "pg_agents/TwoAction-v0"}, "env"),
        (REINFORCE, REINFORCE, {"env_kwargs": {"sutton_barto_reward": True}}, "env_kwargs"),
        (REINFORCE, REINFORCE, {"env_kwargs": {"max_episode_steps": 9}}, "max_episode_steps"),
        (REINFORCE, REINFORCE, {"n_eval_episodes": 5}, "evaluation"),
        (REINFORCE, partial(REINFORCE, gamma=0.5), {}, "gamma"),
        (REINFORCE, partial(REINFORCE, learning_rate=lambda left: left / 99), {}, "learning_rate"),
        (REINFORCE, sb3_a2c, {}, "algorithm"),
        (scaled_by(2), scaled_by(3), {}, "wrappers"),
        (REINFORCE, wrapped(gym.wrappers.NormalizeObservation), {}, "wrappers"),
        (*(partial(sb3_a2c, learning_rate=decaying(r)) for r in (0.1, 0.2)), {}, "learning_rate"),
        (sb3_ppo, partial(sb3_ppo, clip_range=0.1), {}, "clip_range"),
        (
            *(partial(REINFORCE, learning_rate=r) for r in (lambda _: 0.1, lambda _: 0.2)),
            {},
            "learning_rate",
        ),
        (sb3_a2c, partial(sb3_a2c, ent_coef=0.1), {}, "ent_coef"),
        (sb3_a2c, partial(sb3_a2c, learning_rate=lambda left: 7e-4 * left), {}, "learning_rate"),
        (sb3_a2c, partial(sb3_a2c, policy_kwargs={"net_arch": [8]}), {}, "policy_kwargs"),
    ],
)
@pytest.mark.slow
def test_a_run_that_was_made_differently_is_not_reused(before, after, change, named, tmp_path):
    usual = {"env_id": CARTPOLE, "total_timesteps": 60, "seeds": 1, "output": tmp_path}
    usual["resume"] = True
    compare({"a": before}, **usual)
    with pytest.warns(UserWarning, match=rf"'a' differs in.* {named}\b"):
        assert compare({"a": after}, **usual | change).reused == 0
    assert compare({"a": before}, **usual).reused == 1
    assert compare({"a": after}, **usual | change).reused == 1


def test_a_call_trains_afresh_and_resuming_takes_the_newest(staircase, tmp_path, monkeypatch):
    def final_return(**options):
        result = compare({"a": REINFORCE}, staircase, 20, seeds=1, output=tmp_path, **options)
        return result.runs[0].final_return, result.reused

    assert final_return() == (15, 0)
    (old,) = tmp_path.iterdir()
    contents = old.read_bytes()
    monkeypatch.setattr(Staircase, "__init__", lambda env: setattr(env, "pay", -1.0))
    assert final_return() == (-5, 0)
    assert old.read_bytes() == contents and len(kept_runs(tmp_path)) == 2
    os.utime(old, (2e9, 2e9))  # As a copy of the folder might leave it.
    assert final_return(resume=True) == (-5, 1)


def test_runs_of_another_version_are_left_alone(tmp_path, monkeypatch):
    compare({"a": REINFORCE}, CARTPOLE, 20, seeds=1, output=tmp_path)
    for version in "8.0", "9.0":
        monkeypatch.setattr(pg, "__version__", version)
        with pytest.warns(UserWarning, match="'a' differs in versions$"):
            compare({"a": REINFORCE}, CARTPOLE, 20, seeds=1, output=tmp_path, resume=True)
    assert len(kept_runs(tmp_path)) == 3


def test_a_schedule_is_called_only_by_training(tmp_path):
    def make(env, seed):
        return sb3_a2c(env, seed, learning_rate=lambda left: calls.append(left) or 1e-3)

    calls = []
    make(gym.make(CARTPOLE), 0).learn(64)
    by_hand, calls = calls, []
    compare({"a": make}, CARTPOLE, 64, seeds=1, output=tmp_path)
    assert calls == by_hand


def test_a_damaged_file_is_named_and_its_run_made_again(tmp_path):
    first = compare({"a": REINFORCE}, CARTPOLE, 100, output=tmp_path)
    path = min(tmp_path.iterdir())
    path.write_bytes(path.read_bytes()[:200])
    with pytest.warns(UserWarning, match=path.name):
        second = compare({"a": REINFORCE}, CARTPOLE, 100, output=tmp_path, resume=True)
    assert second.reused == 1
    same_runs(first, second)


def test_names_stay_text(tmp_path):
    names = ["=1+1", " @x", "-a", "../up", "a|b\nc", "a b", "A B", "$\\x$", "_λ" * 150]
    agents, folder = dict.fromkeys(names, REINFORCE), tmp_path / "runs"
    result = compare(agents, CARTPOLE, 100, seeds=1, output=folder, n_eval_episodes=1)
    assert list(tmp_path.iterdir()) == [folder]
    assert sorted(run.name for run in kept_runs(folder)) == sorted(names)
    assert markdown_table(["[a](b) <i> a_b"], []).startswith(r"| [a]\(b) \<i> a_b |")
    lines = result.table().split("\n\n")[0].splitlines()
    assert len(lines) == 2 + len(names)
    assert len({line.replace("\\|", "").count("|") for line in lines}) == 1
    for per_run in False, True:
        result.to_csv(tmp_path / "out.csv", per_run)
        with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
            cells = [row["agent"] for row in csv.DictReader(file)]
        assert cells == [f"'{name}" for name in names[:3]] + names[3:]
    result.names.pop()  # It would leave no room for the curves.
    result.plot()[0].figure.savefig(tmp_path / "curves.png", dpi=30)


def made_up(seed, final_return, returns):
    timesteps = 10 * np.arange(1, len(returns) + 1)
    setup, curves = {"total_timesteps": 50}, (np.array(returns, float), timesteps, timesteps / 100)
    return RunResult("a", seed, setup, final_return, 60, 0.6, 0.6, 2.0, *curves)


def test_the_summary_and_the_curves(tmp_path):
    runs = [
        made_up(0, -9.0, [9, 1, 0, 0, 0, 0]),  # One good episode is not enough.
        made_up(1, -2.0, [0, 6, 6, 0, 0, 0]),
        made_up(2, -1.0, [0, 0, 5, 7, 9, 9]),
        made_up(3, 50.0, [0, 0, 0, 0, 9, 9]),  # Past the budget.
        made_up(4, -3.0, [6, 6, 6, 6, 6, 6]),
    ]
    result = Comparison("Env-v0", 50, ["a"], [*range(5)], runs, [], 6, window=2, reused=0)
    assert [run.reached(6, 2)[0] for run in runs] == [np.inf, 30, 40, np.inf, 20]
    result.to_csv(tmp_path / "new" / "summary.csv")
    (row,) = csv.DictReader((tmp_path / "new" / "summary.csv").read_text().splitlines())
    expected = {"final_return": -2, "reached": 3, "steps_to_threshold": 40}
    expected |= {"seconds_to_threshold": 0.4, "steps_per_second": 100, "setup_seconds": 2}
    assert {key: float(row[key]) for key in expected} == pytest.approx(expected)
    by_steps, by_seconds = result.plot()
    assert by_steps.lines[0].get_xydata()[-1] == pytest.approx([60, 4.8])
    assert by_seconds.lines[0].get_xydata()[-1] == pytest.approx([0.6, 4.8])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="pipe: it is not a regular file"):
        Comparison("Env-v0", 50, ["a"], [0], [], [], None, 2, 0).to_csv(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("count", [3, 5, 10, 23])
def test_the_statistics_agree_with_scipy(count):
    values = np.random.default_rng(count).normal(size=count)
    trimmed = partial(scipy.stats.trim_mean, proportiontocut=0.25)
    assert interquartile_mean(values) == pytest.approx(trimmed(values))
    theirs = scipy.stats.bootstrap([values], trimmed, method="percentile", rng=1)
    assert bootstrap_interval(values) == pytest.approx(theirs.confidence_interval, abs=0.08)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agents": {}}, "agents should be a dict"),
        ({"agents": {"a": pg.PPO}}, r"function of \(env, seed\)"),
        ({"agents": {1: REINFORCE}}, "name should be some text"),
        ({"env_id": gym.make(CARTPOLE)}, "id of a registered env"),
        ({"env_id": lambda: gym.make_vec(CARTPOLE)}, "makes one gym.Env"),
        ({"info_keys": "cost"}, "list of keys"),
        ({"env_id": "CartPol-v1"}, "Did you mean"),
        ({"total_timesteps": 0}, "total_timesteps"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": [1, 1]}, "without repeats"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"resume": True}, "needs output"),
        ({"threshold": "high"}, "threshold"),
        ({"output": __file__}, "test_compare.py"),
    ],
)
def test_bad_arguments_are_refused_before_any_run(change, message):
    agents = {"a": lambda env, seed: pytest.fail("a run was started")}
    with pytest.raises((TypeError, ValueError, OSError, gym.error.Error), match=message):
        compare(**{"agents": agents, "env_id": CARTPOLE, "total_timesteps": 10} | change)
