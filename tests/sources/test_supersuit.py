"""PettingZoo's games through SuperSuit, as a vector env of either library."""

import numpy as np
import pettingzoo
import pytest
import supersuit
from gymnasium.spaces import Box, Discrete
from toys import make

import pg_agents as pg

every_base = pytest.mark.parametrize("base", ["gymnasium", "stable_baselines3"])


class Matching(pettingzoo.ParallelEnv):
    """Each player is paid for naming its own cue, for five rounds. Its mask allows only that."""

    spaces = Box(0, 5, (2,)), Discrete(2)

    def __init__(self):
        self.metadata, self.render_mode, self.possible_agents = {}, None, ["a", "b"]
        self.rng = np.random.default_rng(0)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def deal(self):
        self.cues = {one: self.rng.integers(2) for one in "ab"}
        obs = {one: np.float32([cue, self.round]) for one, cue in self.cues.items()}
        return obs, {one: {"action_mask": np.arange(2) == cue} for one, cue in self.cues.items()}

    def reset(self, seed=None, options=None):
        self.agents, self.round = ["a", "b"], 0
        return self.deal()

    def step(self, actions):
        rewards = {one: float(actions[one] == self.cues[one]) for one in "ab"}
        self.round += 1
        over = dict.fromkeys("ab", self.round == 5)
        self.agents, (obs, infos) = [] if self.round == 5 else self.agents, self.deal()
        return obs, rewards, dict.fromkeys("ab", False), over, infos


def games(base):
    game = supersuit.pettingzoo_env_to_vec_env_v1(Matching())
    return supersuit.concat_vec_envs_v1(game, 2, base_class=base)


@every_base
def test_a_game_is_learnt(base):
    agent = make("PPO", env := games(base)).learn(4000)
    assert set(agent.history.lengths) == {5} and len(agent.history) == 800
    assert pg.evaluate(agent, env, 8, deterministic=True).mean == 5


@every_base
def test_masks_come_from_the_infos(base):
    agent = pg.MaskablePPO(env=(env := games(base))).learn(100)
    assert set(agent.history.returns) == set(pg.evaluate(agent, env, 8).returns) == {5}


@every_base
def test_a_callback_sees_both_sides_of_a_reset(base):
    def note(values, _):
        last = values["infos"][0].get("terminal_observation", [0, None])
        rounds.append((values["new_obs"][0, 1], last[1]))
        return True

    rounds = []
    make("A2C", games(base)).learn(40, note)
    assert rounds == [(1, None), (2, None), (3, None), (4, None), (0, 5)] * 2
