"""SB3's vector envs, callbacks, logger and evaluation, and RL Zoo's time limit."""

import copy
import csv
import functools

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common import callbacks as stock
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import NESTED, START_METHOD, Guess, Walk, every_agent, make, nested, state_of

import pg_agents as pg

pytestmark = pytest.mark.filterwarnings(
    "ignore:Evaluation environment is not wrapped", "ignore:rich is experimental"
)


def same_step(n):
    return gym.vector.SyncVectorEnv([Walk] * n, autoreset_mode="SameStep")


@every_agent
def test_a_vec_env_gives_what_gymnasiums_does(name):
    env = DummyVecEnv([lambda: Walk(in_place=True)] * 3)
    agent = make(name).learn(env, 300)
    assert agent.get_env() is agent.env is env and agent.n_envs == 3
    assert [type(one) for one in env.envs] == [Walk] * 3
    assert state_of(agent) == state_of(make(name).learn(same_step(3), 300))


def test_subprocesses_give_the_same_and_survive_a_wrapper_that_does_not_pickle():
    def wrapped():
        return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: 2 * reward)

    env = SubprocVecEnv([wrapped] * 2, start_method=START_METHOD)
    try:
        for name in pg.AGENTS:
            agent = make(name).learn(env, 100)
            assert state_of(agent) == state_of(make(name).learn(DummyVecEnv([wrapped] * 2), 100))
        assert (agent.env_id, agent.env_wrappers) == ("CartPole-v1", ["TransformReward"])
        assert len(pg.evaluate(agent, env, 3).returns) == 3
        assert copy.deepcopy(agent).get_env() is None
    finally:
        env.close()


@pytest.mark.parametrize("name", [name for name in pg.AGENTS if name != "SAC"])  # It refuses one.
@pytest.mark.parametrize("monitor", [Monitor, lambda env: env], ids=["Monitor", "bare"])
def test_nothing_is_scaled_twice_behind_vec_normalize(name, monitor):
    def env():
        return vec_env.VecFrameStack(VecNormalize(DummyVecEnv([lambda: monitor(Walk())] * 2)), 2)

    agent = make(name).learn(first := env(), 300)
    unscaled = make(name, normalize=False).learn(env(), 300)
    assert (agent.theta == unscaled.theta).all() and (agent.w == unscaled.w).all()
    assert agent.get_vec_normalize_env() is first.venv
    played = sorted(total for one in first.get_attr("episodes") for total, _ in one)
    assert sorted(agent.history.returns) == played


def test_what_vec_normalize_leaves_alone_is_still_scaled():
    space = gym.spaces.Dict(a=Walk.observation_space, b=Walk.observation_space)
    clues = [{"a": np.full(2, x), "b": np.full(2, x)} for x in (0.0, 1.0)]
    env = VecNormalize(
        DummyVecEnv([lambda: Guess(space, clues)]), norm_obs_keys=["a"], norm_reward=False
    )
    scaling = make("A2C").learn(env, 10).get_parameters()["scaling"]
    assert scaling["observations.standardised"].tolist() == [False, False, True, True]
    assert scaling["rewards.enabled"]


def test_a_missing_vec_normalize_is_pointed_out_and_evaluation_leaves_one_alone(tmp_path):
    agent = make("A2C").learn(env := VecNormalize(DummyVecEnv([Walk])), 50)
    count = env.obs_rms.count
    returns = pg.evaluate(agent, env, 3).returns
    assert env.training and env.obs_rms.count == count
    assert returns.tolist() == [total for total, _ in env.get_attr("episodes")[0][-3:]]
    agent.save(tmp_path / "agent")
    with pytest.warns(UserWarning, match="trained behind a VecNormalize"):
        pg.evaluate(pg.load(tmp_path / "agent"), Walk(), 1)
    assert state_of(copy.deepcopy(agent)) == state_of(agent)


def test_vec_video_recorder(tmp_path):
    env = make_vec_env("pg_agents/CartPole-v1", 1)
    env = vec_env.VecVideoRecorder(env, str(tmp_path), lambda step: step == 0, video_length=3)
    make("A2C").learn(env, 8).env.close()
    assert [video.stat().st_size > 0 for video in tmp_path.glob("*.mp4")] == [True]


@every_agent
def test_evaluate_policy(name):
    agent = make(name).learn(Guess(), 1000)
    for env in agent.get_env(), Guess(), make_vec_env(Guess, 3):
        assert evaluate_policy(agent, env, 6) == (1, 0)


def test_sb3s_quick_start_runs():
    model = pg.A2C("MlpPolicy", "CartPole-v1", policy_kwargs={"activation_fn": torch.nn.ReLU})
    env = model.learn(total_timesteps=20).get_env()
    obs, *_ = env.step(model.predict(env.reset(), deterministic=True)[0])
    assert obs.shape == (1, 4) and env.render("rgb_array").shape == (400, 600, 3)
    assert env.envs[0].render_mode is None
    assert model.learn(env, 20).get_env().envs == env.envs
    del model.env  # As RL Zoo does after a trial.
    assert model.get_env() is None


def test_using_the_agents_own_env_restarts_its_episode_or_warns():
    agent = make("A2C").learn(walk := Walk(limit=50, edge=np.inf), 10)
    agent.get_env().reset()
    agent.learn(3, reset_num_timesteps=False)
    assert len(walk.seeds) == 2
    with pytest.warns(UserWarning, match="training env was reset during learn"):
        agent.learn(2, lambda *_: evaluate_policy(agent, agent.get_env(), 1))


@every_agent
@pytest.mark.parametrize("n_envs", [1, 2])
def test_the_stock_callbacks_work_and_leave_the_run_as_it_is(name, n_envs, tmp_path):
    def env():
        return Walk() if n_envs == 1 else DummyVecEnv([Walk] * n_envs)

    callbacks = [
        stock.EvalCallback(Walk(), None, None, 2, 50, tmp_path, tmp_path, verbose=0),
        stock.CheckpointCallback(50, tmp_path, save_vecnormalize=True, save_replay_buffer=True),
        stock.EveryNTimesteps(120, stock.CheckpointCallback(1, tmp_path, "event")),
        stock.ProgressBarCallback(),
        stock.LogEveryNTimesteps(70),
    ]
    agent = make(name).learn(env(), 200, stock.CallbackList(callbacks))
    assert state_of(agent) == state_of(make(name).learn(env(), 200))
    expected = list(range(50 * n_envs, 201, 50 * n_envs))
    assert np.load(tmp_path / "evaluations.npz")["timesteps"].tolist() == expected
    assert pg.load(tmp_path / "best_model").num_timesteps in expected
    assert pg.load(tmp_path / "rl_model_100_steps").num_timesteps == 100
    assert pg.load(tmp_path / "event_120_steps").num_timesteps == 120
    assert callbacks[3].pbar.n == 200


def test_callbacks_on_a_compiled_env_leave_the_run_as_it_is():
    def trained(callback):
        return state_of(make("REINFORCE").learn("pg_agents/TwoAction-v0", 500, callback))

    evaluation = stock.EvalCallback(gym.make("pg_agents/TwoAction-v0"), eval_freq=100, verbose=0)
    assert trained(None) == trained(evaluation) == trained(lambda *_: True)
    assert evaluation.n_calls == 500


def test_eval_callback_copies_the_statistics_of_vec_normalize(tmp_path):
    env, other = (VecNormalize(DummyVecEnv([Walk]), training=flag) for flag in (True, False))
    saver = stock.CheckpointCallback(40, tmp_path, save_vecnormalize=True)
    make("PPO").learn(env, 40, [stock.EvalCallback(other, eval_freq=40, verbose=0), saver])
    assert (other.obs_rms.mean == env.obs_rms.mean).all() and other.obs_rms.count > 40
    assert (tmp_path / "rl_model_vecnormalize_40_steps.pkl").exists()


@every_agent
def test_the_callbacks_that_stop_training(name):
    good = {"callback_on_new_best": stock.StopTrainingOnRewardThreshold(1.0)}
    stale = {"callback_after_eval": stock.StopTrainingOnNoModelImprovement(1)}
    for options in good, stale:
        callback = stock.EvalCallback(Guess(), eval_freq=100, verbose=0, **options)
        steps = make(name).learn(Guess(), 10_000, callback).num_timesteps
        assert steps % 100 == 0 and steps < 3000


@every_agent
@pytest.mark.parametrize("env", [Walk, functools.partial(Guess, NESTED, (nested(4), nested(6)))])
def test_what_was_collected_is_learnt_from_when_a_callback_stops(name, env):
    large = {} if "ActorCritic" in name else {"n_steps": 2048}
    stopped = make(name, **large).learn(env(), callback=stock.StopTrainingOnMaxEpisodes(20))
    assert state_of(stopped) == state_of(make(name, **large).learn(env(), total_episodes=20))
    assert len(stopped.history) == 20 and (stopped.theta != make(name, env()).theta).any()


class Witness(stock.BaseCallback):
    def __init__(self):
        super().__init__()
        self.events, self.steps = "", []

    def _on_training_start(self):
        self.events += "("

    def _on_rollout_start(self):
        self.events += "["

    def _on_step(self):
        self.events += "."
        names = "new_obs", "rewards", "dones", "actions", "clipped_actions", "infos", "n_steps"
        self.steps.append({name: self.locals[name] for name in names} | {"t": self.num_timesteps})
        return True

    def _on_rollout_end(self):
        self.events += "]"

    def _on_training_end(self):
        self.events += ")"


@pytest.mark.slow
def test_a_callback_sees_what_it_would_see_in_sb3():
    from stable_baselines3 import A2C

    ours, theirs = Witness(), Witness()
    for cls, witness in (pg.A2C, ours), (A2C, theirs):
        env = Walk(continuous=True, limit=4, edge=np.inf)
        cls("MlpPolicy", env, n_steps=3).learn(6, witness)
    assert ours.events == theirs.events == "([...][...])"
    for our, their in zip(ours.steps, theirs.steps, strict=True):
        assert (our["t"], our["n_steps"], our["dones"]) == (
            their["t"],
            their["n_steps"],
            their["dones"],
        )
        for key in "new_obs", "rewards", "actions", "clipped_actions":
            assert our[key].shape == their[key].shape
        assert our["new_obs"][0, 1] == their["new_obs"][0, 1]
        assert our["rewards"][0] == our["clipped_actions"][0, 0]
    our, their = ours.steps[3]["infos"][0], theirs.steps[3]["infos"][0]
    assert our.keys() == their.keys() and our["TimeLimit.truncated"] and our["episode"]["l"] == 4
    assert our["terminal_observation"][1] == their["terminal_observation"][1] == 4


def test_a_callback_is_told_the_length_of_a_default_rollout():
    agent = pg.A2C().learn(DummyVecEnv([Walk] * 2), 2, witness := Witness())
    assert witness.locals["n_rollout_steps"] == agent.n_steps > 0


def test_a_function_that_returns_nothing_stops_training_with_a_warning():
    with pytest.warns(UserWarning, match="returned None"):
        assert make("A2C").learn(Walk(), 100, [Witness(), lambda *_: None]).num_timesteps == 1


class Successes(gym.Wrapper):
    def step(self, action):
        *result, _ = self.env.step(action)
        return *result, {"is_success": result[1] > 0}


@every_agent
def test_the_logger_gets_sb3s_keys(name, tmp_path, capsys):
    agent = make(name, Successes(Guess()), stats_window_size=10)
    agent.set_logger(configure(str(tmp_path), ["stdout", "csv", "tensorboard"]))
    agent.learn(128, log_interval=1).logger.close()
    with (tmp_path / "progress.csv").open() as file:
        last = list(csv.DictReader(file))[-1]
    recent = agent.history.returns[-10:].mean()
    assert float(last["rollout/ep_rew_mean"]) == float(last["rollout/success_rate"]) == recent
    assert (last["time/total_timesteps"], last["rollout/ep_len_mean"]) == ("128", "1.0")
    assert (
        float(last["train/learning_rate"]) == agent.learning_rate
        and int(last["train/n_updates"]) > 0
    )
    assert {"time/fps", "time/iterations", "time/time_elapsed"} <= last.keys()
    assert "ep_rew_mean" in capsys.readouterr().out
    assert np.mean([episode["r"] for episode in agent.ep_info_buffer]) == recent
    points = EventAccumulator(str(tmp_path)).Reload().Scalars("rollout/ep_rew_mean")
    assert (points[-1].step, points[-1].value) == (128, pytest.approx(recent))


def test_tensorboard_log_numbers_its_runs_as_sb3_does(tmp_path, capsys):
    agent = make("PPO", Walk(), tensorboard_log=tmp_path)
    agent.learn(64).learn(64, reset_num_timesteps=False).learn(64).learn(64, tb_log_name="other")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["PPO_1", "PPO_2", "other_1"]
    points = EventAccumulator(str(tmp_path / "PPO_1")).Reload().Scalars("time/fps")
    assert [point.step for point in points] == [64, 128] and capsys.readouterr().out == ""


@pytest.mark.parametrize(("interval", "tables"), [(None, 0), (1, 4), (3, 2)])
def test_log_interval_counts_rollouts_and_the_last_is_always_shown(interval, tables, capsys):
    make("A2C", Walk(), verbose=1).learn(64, log_interval=interval)
    assert capsys.readouterr().out.count("total_timesteps") == tables
