"""An episode of `history` and `evaluate` is a whole game, also where a lost life terminates."""

import gymnasium as gym
import pytest
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

import pg_agents as pg

pytestmark = pytest.mark.slow

SMALL = {"img_height": 8, "img_width": 8, "num_threads": 1}


def ale(n=2, **options):
    return pytest.importorskip("ale_py.vector_env").AtariVectorEnv(
        "breakout", n, **SMALL, **options
    )


def pool(**options):
    envpool = pytest.importorskip("envpool")
    return envpool.make_gymnasium("Breakout-v5", num_envs=2, seed=0, **SMALL, **options)


class Endings(gym.vector.VectorWrapper):
    count = 0

    def step(self, actions):
        result = self.env.step(actions)
        self.count += result[2].sum()
        return result


@pytest.mark.parametrize(
    ("make_env", "lives"),
    [
        (ale, 1),
        (lambda: ale(life_loss_info=True), 5),
        (lambda: ale(life_loss_info=True, autoreset_mode="SameStep"), 5),
        (lambda: RecordEpisodeStatistics(ale(life_loss_info=True)), 5),
        (lambda: DictInfoToList(ale(life_loss_info=True)), 5),
        (lambda: pool(episodic_life=True), 5),
        # With this keyword, ALE starts a new game at the first lost life.
        (lambda: ale(episodic_life=True), 1),
        (lambda: ale(episodic_life=True, autoreset_mode="SameStep"), 1),
    ],
)
def test_an_episode_has_all_of_its_games_terminations(make_env, lives):
    agent = pg.A2C(env=(env := Endings(make_env())), seed=0).learn(total_episodes=4)
    unfinished = env.count - lives * len(agent.history)
    assert len(agent.history) >= 4 and 0 <= unfinished < lives
    assert pg.evaluate(agent, env, 2).lengths.min() > 15 * lives


def test_ales_envs_must_step_together():
    with pytest.raises(ValueError, match="leave out batch_size"):
        pg.A2C(env=ale(batch_size=1))
