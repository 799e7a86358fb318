"""Gymnasium's wrappers and vector envs, and what an agent remembers of its env."""

import functools
import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from toys import (
    CLIFF,
    NESTED,
    TAXI,
    Guess,
    Walk,
    agents_for_any_actions,
    every_agent,
    make,
    nested,
    state_of,
)

import pg_agents as pg

every_mode = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)


def walks(n, mode=AutoresetMode.NEXT_STEP, kind=SyncVectorEnv, **options):
    return kind([functools.partial(Walk, **options)] * n, autoreset_mode=mode)


@every_agent
@every_mode
def test_a_vector_env_of_one_is_the_plain_env(name, mode):
    assert state_of(make(name).learn(walks(1, mode), 300)) == state_of(
        make(name).learn(Walk(), 300)
    )


@every_agent
@every_mode
def test_many_envs_give_true_transitions_only(name, mode):
    agent = make(name).learn(env := walks(5, mode), 503)
    assert 503 <= agent.num_timesteps == sum(one.steps for one in env.envs) < 508
    played = sorted(episode for one in env.envs for episode in one.episodes)
    assert sorted(zip(agent.history.returns, agent.history.lengths, strict=True)) == played


@every_agent
def test_the_modes_agree_where_the_envs_end_together(name):
    runs = [make(name).learn(walks(3, mode, edge=np.inf), 420) for mode in AutoresetMode]
    assert state_of(runs[0]) == state_of(runs[1]) == state_of(runs[2])


@every_mode
def test_arrays_changed_in_place_give_the_same_weights_as_copies(mode):
    shared, copies = (make("A2C").learn(walks(2, mode, in_place=flag), 99) for flag in (1, 0))
    assert state_of(shared) == state_of(copies)


def test_a_vector_env_must_give_a_reward_for_each_env():
    env = wrappers.vector.TransformReward(walks(2), lambda rewards: rewards[:1])
    with pytest.raises(ValueError, match="the rewards should be 2 numbers"):
        make("A2C").learn(env, 10)


@every_mode
def test_async_envs_give_what_sync_ones_do(mode):
    env = walks(2, mode, AsyncVectorEnv)
    try:
        for name in pg.AGENTS:
            apart, together = make(name).learn(env, 60), make(name).learn(walks(2, mode), 60)
            assert state_of(apart) == state_of(together)
    finally:
        env.close()


@every_mode
def test_compiled_envs_in_a_vector_env_can_pass_between_the_two_loops(mode):
    def trained(*callbacks):
        options = {"vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 4}
        agent = make("REINFORCE", gym.make_vec("pg_agents/TwoAction-v0", 3, "sync", **options))
        for callback in callbacks * 5:
            agent.learn(20, callback, reset_num_timesteps=False)
        return state_of(agent)

    def in_python(*_):
        return True

    assert trained(None, None) == trained(None, in_python) == trained(in_python, in_python)


def test_each_env_has_its_own_discount_and_traces():
    """A linear critic and a frozen policy, against TD(lambda) written out for each env."""
    settings = {"gamma": 0.9, "trace_decay": 0.5, "normalize": False, "learning_rate": 0}
    agent = pg.ActorCritic.textbook(critic_learning_rate=1e-3, seed=0, **settings)
    w, traces, states = np.zeros(2), np.zeros((3, 2)), []

    def follow(values, _):
        nonlocal w
        for env, (state, info) in enumerate(zip(states[0], values["infos"], strict=True)):
            after = info.get("terminal_observation", values["new_obs"][env])
            goes_on = not values["dones"][env] or info["TimeLimit.truncated"]
            traces[env] = 0.9 * 0.5 * traces[env] + state
            w = (
                w
                + 1e-3
                * (values["rewards"][env] + 0.9 * goes_on * w @ after - w @ state)
                * traces[env]
            )
            traces[env] *= not values["dones"][env]
        states[0] = values["new_obs"]
        return True

    class FirstStates(gym.vector.VectorWrapper):
        def reset(self, **options):
            obs, info = self.env.reset(**options)
            states.append(obs.copy())
            return obs, info

    agent.learn(FirstStates(walks(3, AutoresetMode.SAME_STEP)), 300, follow)
    assert agent.w == pytest.approx(w, abs=1e-12) and np.abs(w).min() > 1e-4


@every_agent
def test_learns_on_the_native_cartpole_vector_env(name):
    rate = {"learning_rate": 1e-4 if name == "AllActionsActorCritic" else 1e-3}
    agent = make(name, **rate).learn(gym.make_vec("CartPole-v1", 8), 12_000)
    history = agent.history
    assert (history.returns == history.lengths).all() and 12_000 <= agent.num_timesteps < 12_008
    assert history.returns[-30:].mean() > history.returns[:30].mean()


@every_agent
@every_mode
@pytest.mark.slow
def test_learns_nested_observations_through_a_vector_env(name, mode):
    env = SyncVectorEnv([lambda: Guess(NESTED, (nested(4), nested(6)))] * 3, autoreset_mode=mode)
    assert make(name).learn(env, 2000).history.returns[-300:].mean() > 0.65  # A coin gives 0.5.


def lists_can_hold_vector_statistics():
    env = SyncVectorEnv([lambda: gym.make("CartPole-v1", max_episode_steps=1)])
    (env := wrappers.vector.DictInfoToList(wrappers.vector.RecordEpisodeStatistics(env))).reset()
    try:
        env.step(np.zeros(1, int))
    except KeyError:
        return False
    return True


@every_mode
@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("inside", [False, True])
def test_the_history_has_raw_returns_under_vector_wrappers(mode, as_list, inside):
    if as_list and not inside and not lists_can_hold_vector_statistics():
        pytest.skip("this Gymnasium cannot stack the two wrappers")
    envs = [Walk(limit=limit, edge=np.inf) for limit in (3, 5, 7)]
    wrap = wrappers.RecordEpisodeStatistics if inside else lambda env: env
    env = SyncVectorEnv([functools.partial(wrap, one) for one in envs], autoreset_mode=mode)
    env = env if inside else wrappers.vector.RecordEpisodeStatistics(env)
    env = wrappers.vector.TransformReward(env, lambda rewards: 100 * rewards)
    agent = make("A2C").learn(wrappers.vector.DictInfoToList(env) if as_list else env, 210)
    played = sorted(total for one in envs for total, _ in one.episodes)
    assert sorted(agent.history.returns) == played


@pytest.mark.parametrize("key", ["final_obs", "final_observation"])
def test_an_undeclared_reset_within_the_step_is_noticed(key):
    class Undeclared(gym.vector.VectorEnv):
        def __init__(self, env):
            self.metadata, self.inner, self.reset, self.num_envs = {}, env, env.reset, 2
            self.single_observation_space = env.single_observation_space
            self.single_action_space = env.single_action_space

        def step(self, actions):
            *result, info = self.inner.step(actions)
            return *result, {name.replace("final_obs", key): one for name, one in info.items()}

    declared, undeclared = walks(2, "SameStep"), Undeclared(walks(2, "SameStep"))
    assert state_of(make("A2C", declared).learn(99)) == state_of(make("A2C", undeclared).learn(99))


def test_a_partial_reset_leaves_the_other_envs_discounted_returns():
    envs = [functools.partial(Walk, limit=limit, edge=np.inf) for limit in (3, 99)]
    env = wrappers.vector.TransformReward(SyncVectorEnv(envs, autoreset_mode="Disabled"), np.abs)
    make("A2C", env := wrappers.vector.NormalizeReward(env, gamma=1.0)).learn(20)
    assert env.accumulated_reward[1] == 10


@every_agent
@pytest.mark.slow
def test_learns_through_the_standard_wrappers(name):
    env = wrappers.RecordEpisodeStatistics(walk := Walk(edge=6.0))  # So that each step counts.
    env = wrappers.ClipReward(wrappers.NormalizeReward(env), -5, 5)
    env = wrappers.FrameStackObservation(wrappers.NormalizeObservation(env), 3)
    agent = make(name, gamma=0.8).learn(env, 3000)
    assert agent.observation_space.shape == (3, 2)
    assert agent.history.returns.tolist() == [total for total, _ in walk.episodes]
    assert agent.history.returns[-100:].mean() > 1  # A coin gives 0.


@agents_for_any_actions
def test_learns_behind_clip_action(name):
    env = wrappers.ClipAction(Guess(action_space=gym.spaces.Box(-1, 1), answers=([-0.5], [1.0])))
    agent = make(name).learn(env, 3000)  # An untrained one gets 0.25.
    assert not agent.action_space.is_bounded()
    assert pg.evaluate(agent, env, 20, deterministic=True, seed=0).mean > 0.75


def test_record_video_sees_the_training(tmp_path):
    env = gym.make("pg_agents/CartPole-v1", render_mode="rgb_array", max_episode_steps=4)
    with wrappers.RecordVideo(env, tmp_path / "videos", lambda episode: episode == 1) as env:
        make("A2C").learn(env, 10)
    assert (tmp_path / "videos" / "rl-video-episode-1.mp4").stat().st_size > 0


@pytest.mark.parametrize("result", [(np.zeros(2), 0.0, False, {}), None])
def test_an_env_with_the_old_api_is_told_so(result):
    with pytest.raises(ValueError, match=r"step\(\) should return \(obs, reward, terminated"):
        make("A2C").learn(Walk(faults={3: lambda *_: result}), 10)


@pytest.mark.parametrize("reward", [2, np.float32(2), np.array(2.0), np.array([2.0]), np.uint8(2)])
def test_a_reward_may_be_any_single_number(reward):
    env = wrappers.TransformReward(Guess(), lambda _: reward)
    assert make("A2C").learn(env, 3).history.returns.tolist() == [2, 2, 2]


def saved_and_loaded(env):
    make("A2C", env).save(file := io.BytesIO())
    if not isinstance(env, str):
        env.close()
    return pg.load(file)


LAKE = {"is_slippery": False, "max_episode_steps": 9}


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1", **LAKE)),
        lambda: gym.make("FrozenLake-v1", render_mode="ansi", **LAKE),
        lambda: gym.make_vec("FrozenLake-v1", 2, **LAKE),
        lambda: gym.make_vec("FrozenLake-v1", 2, "async", **LAKE),
    ],
)
def test_a_saved_agent_can_make_its_env_again(make_env):
    agent = saved_and_loaded(make_env())
    assert (agent.env_id, agent.env_kwargs, agent.env_wrappers) == ("FrozenLake-v1", LAKE, [])
    env = agent.make_env(render_mode="rgb_array")
    assert len(env.unwrapped.P[0][0]) == 1 and env.spec.max_episode_steps == 9


@pytest.mark.parametrize("env", ["CartPole-v1", CLIFF, gym.make_vec("CartPole-v1", 2)])
def test_a_plain_env_needs_no_keywords(env):
    assert saved_and_loaded(env).env_kwargs == {}


@pytest.mark.parametrize(
    ("make_env", "cause"),
    [
        (Walk, "no id"),
        (lambda: wrappers.ClipReward(gym.make("CartPole-v1"), 0, 1), "wrapped in ClipReward"),
        (lambda: wrappers.vector.ClipReward(gym.make_vec("CartPole-v1"), 0, 1), "ClipReward"),
        (lambda: gym.make("FrozenLake-v1", desc=np.array(["SF", "FG"], "c")), "keywords"),
        (lambda: AsyncVectorEnv([lambda: gym.make("CartPole-v1")]), "CartPole-v1, with keywords"),
        (
            lambda: AsyncVectorEnv([lambda: wrappers.TransformReward(gym.make(TAXI), abs)]),
            f"{TAXI} wrapped in TransformReward",
        ),
    ],
)
def test_it_never_makes_another_task_in_its_place(make_env, cause):
    with pytest.raises(ValueError, match=cause):
        saved_and_loaded(make_env()).make_env()
