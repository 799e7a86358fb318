"""EnvPool's Gymnasium interface, against the real package."""

import copy

import gymnasium as gym
import numpy as np
import pytest

import pg_agents as pg

pytestmark = pytest.mark.slow

envpool = pytest.importorskip("envpool")  # It has wheels for few platforms.
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered", "error:EnvPool seeds")


def pool(name="CartPole-v1", **options):
    return envpool.make_gymnasium(name, num_envs=4, num_threads=1, seed=0, **options)


def test_what_is_learnt_in_a_pool_works_in_gymnasium():
    agent = pg.PPO(env=pool(), seed=0).learn(20_000)
    # CartPole pays 1 a step, so a step that only resets would show as a difference.
    np.testing.assert_array_equal(agent.history.returns, agent.history.lengths)
    assert pg.evaluate(agent, "CartPole-v1", 10, seed=0).mean > 200
    copy.deepcopy(agent).learn(pool(), 100)


def test_continuous_actions_wrappers_and_a_callback_that_reads_infos():
    env, steps = gym.wrappers.vector.RecordEpisodeStatistics(pool("Pendulum-v1")), []

    def note(values, _):
        steps.append(values["infos"][3]["elapsed_step"])
        return True

    agent = pg.A2C(env=env, seed=0).learn(900, callback=note)
    assert agent.history.lengths.tolist() == [200] * 4 and steps[:3] == [1, 2, 3]
    np.testing.assert_allclose(agent.history.returns, env.return_queue, rtol=1e-5)


def test_evaluate_knows_of_a_pools_time_limit():
    env = pool("Pendulum-v1", max_episode_steps=10_020)
    assert pg.evaluate(pg.PPO(env=env), env, 1).lengths.tolist() == [10_020]


def test_compare_takes_an_agent_that_trains_in_a_pool():
    agents = {"pool": lambda env, seed: pg.PPO(env=pool(), seed=seed)}
    (run,) = pg.compare(agents, "CartPole-v1", 500, 1, n_jobs=1, n_eval_episodes=4).runs
    assert len(run.returns) > 4 and run.final_return > 8


def test_what_cannot_work_is_refused(tmp_path):
    with pytest.raises(ValueError, match="leave out batch_size"):
        pg.PPO(env=pool(batch_size=2))
    with pytest.raises(ValueError, match=r"has 2 players, but an agent needs an env for one$"):
        pg.PPO(env=pool("TicTacToe-v1"))
    with pytest.raises(ValueError, match="Pass a single env"):
        pg.record(pg.PPO(env=pool()), path=tmp_path / "pool.gif")
