"""A `CustomAgent` gets whole episodes, and everything that the built-in agents have."""

import copy
import io

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from reference import RandomTask
from toys import Walk, play, state_of

import pg_agents as pg
from pg_agents.envs.tabular import TabularEnv

CORRIDOR = "pg_agents/ShortCorridor-v0"


class Whole(pg.CustomAgent):
    def update(self, episodes):
        for episode in episodes:
            total = pg.discounted_returns(episode.rewards, self.gamma)[0]
            gradient = self.policy_gradient(episode.observations, episode.actions, total)
            self.theta += self.learning_rate * gradient


class WithCritic(pg.CustomAgent):
    def update(self, episodes):
        obs, actions = (
            np.concatenate([getattr(e, k) for e in episodes]) for k in ("observations", "actions")
        )
        returns = np.concatenate([pg.discounted_returns(e.rewards, self.gamma) for e in episodes])
        errors = returns - self.value(obs)
        self.ascend(self.policy_gradient(obs, actions, errors), self.value_gradient(obs, errors))
        self.state["seen"] = self.state.get("seen", np.zeros(1)) + len(obs)


@pytest.mark.parametrize("env", [CORRIDOR, "FrozenLake-v1", "pg_agents/Pendulum-v1"])
def test_the_whole_trajectory_update_gives_the_built_in_weights(env):
    settings = {
        "env": env,
        "learning_rate": 1e-7 if "Pend" in env else 2**-10,
        "gamma": 0.99,
        "seed": 1,
    }
    ours, built_in = (
        cls.textbook(**settings).learn(total_episodes=300 if "Lake" in env else 20)
        for cls in (Whole, pg.TrajectoryREINFORCE)
    )
    assert ours.theta.any() and (ours.history.returns == built_in.history.returns).all()
    np.testing.assert_allclose(ours.theta, built_in.theta, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("mode", [None, *gym.vector.AutoresetMode])
def test_episodes_are_what_the_env_gave(mode):
    class Keeper(pg.CustomAgent):
        def update(self, episodes):
            assert sum(map(len, episodes)) >= 9 or self.num_timesteps >= 120
            for one in episodes:
                assert (self.log_prob(one.observations, one.actions) == one.log_probs).all()
            rates.append(self.learning_rate), kept.extend(episodes)

    kept, rates, tasks = [], [], [RandomTask(Box(-9, 9, (2,)), Box(0, 1, (1,))) for _ in range(3)]
    makers = [lambda task=task: task for task in tasks]
    env = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode) if mode else tasks[0]
    Keeper(env=env, n_steps=9, learning_rate=lambda left: left, seed=0).learn(120)
    played = {episode[0].reward: episode for task in tasks for episode in task.episodes()}
    assert len(kept) == len(played) > 10 and rates == sorted(rates, reverse=True)
    for one in kept:
        obs, actions, rewards, next_obs, terminated, truncated = zip(
            *played[one.rewards[0]], strict=True
        )
        assert (one.observations == obs).all() and (one.next_observations == next_obs).all()
        assert np.allclose(one.actions.clip(0, 1), actions) and tuple(one.rewards) == rewards
        assert (one.terminated, one.truncated) == (terminated[-1], truncated[-1])
    assert max(one.actions.max() for one in kept) > 1


def test_the_plain_constructor_learns():
    agent = WithCritic(env="pg_agents/CartPole-v1", seed=0, n_steps=200, learning_rate=5e-3)
    assert pg.evaluate(agent.learn(30_000), "pg_agents/CartPole-v1", 20, seed=0).mean > 150


@pytest.mark.parametrize("mistake", [lambda theta: theta * np.nan, lambda theta: theta[1:], None])
def test_a_mistake_leaves_the_last_good_weights(mistake):
    class Careless(pg.CustomAgent):
        def update(self, episodes):
            self.theta += 1
            self.theta = mistake(self.theta)

    agent = Careless(env=Walk())
    before = agent.theta
    with pytest.raises(ValueError if mistake else TypeError) as caught:
        agent.learn(50)
    assert (agent.theta == before).all() and "update" in [one.name for one in caught.traceback]


def test_it_is_saved_whole_also_amid_the_users_own_loop():
    agent, env = WithCritic(env=Walk(), n_steps=12, seed=0), Walk()
    obs = play(agent, env, 45, env.reset(seed=0)[0])
    agent.save(file := io.BytesIO())
    twin, twin_env = WithCritic.load(file), copy.deepcopy(env)
    play(agent, env, 40, obs), play(twin, twin_env, 40, obs)
    assert state_of(twin) == state_of(agent) and twin.state["seen"] == agent.state["seen"] > 60
    plain = pg.load(file)
    assert plain.predict(obs)[0] in (0, 1)
    with pytest.raises(TypeError, match="WithCritic"):
        plain.learn(Walk(), 20)


@pytest.mark.parametrize("ascends", [False, True])
def test_its_estimator_is_measured_like_the_built_in_one(ascends):
    class Ascending(pg.CustomAgent):
        def update(self, episodes):
            (one,) = episodes
            self.ascend(self.policy_gradient(one.observations, one.actions, one.rewards.sum()))

    ours, built_in = (
        pg.exact.measure_estimator(
            cls.textbook(env=CORRIDOR, learning_rate=0.01), CORRIDOR, 300, seed=0
        )
        for cls in (Ascending if ascends else Whole, pg.TrajectoryREINFORCE)
    )
    np.testing.assert_allclose([ours.mean, ours.variance], [built_in.mean, built_in.variance])


def test_the_average_reward_form_reaches_the_exact_optimum():
    # Staying in state 0 pays 1 a step. The loop through state 1 pays 0 and then 4 or 2.
    table = [
        [[(1.0, 0, 1.0, False)], [(1.0, 1, 0.0, False)]],
        [[(1.0, 0, 4.0, False)], [(1.0, 0, 2.0, False)]],
    ]
    env = TabularEnv(table, [1, 0], [[0], [1]], gym.spaces.Discrete(2))
    book = {"learning_rate": 0.05, "critic_learning_rate": 0.1, "reward_learning_rate": 0.01}
    for agent in (
        pg.ActorCritic.textbook(continuing=True, seed=0, **book),
        pg.ActorCritic(continuing=True, seed=0),
    ):
        probs = agent.learn(env, 30_000).distribution([0, 1]).probs
        assert probs[0, 1] > 0.98 and probs[1, 0] > 0.98
        assert agent.average_reward == pytest.approx(2.0, abs=0.05)
        agent.save(file := io.BytesIO())
        assert pg.load(file).average_reward == agent.average_reward


def test_assigning_a_setting_in_an_update_keeps_the_present_rates():
    class Annealing(pg.CustomAgent):
        def update(self, episodes):
            rate = self.learning_rate
            self.gamma *= 0.999
            assert self.learning_rate == rate < 1

    agent = Annealing(env=CORRIDOR, learning_rate=lambda left: left / 2, seed=0).learn(300)
    assert agent.gamma < 0.99 and callable(agent.learning_rate)


def test_images_wait_as_bytes_and_arrive_as_they_were():
    class Keeping(pg.CustomAgent):
        def update(self, episodes):
            self.state["first"] = self.state.get("first", episodes[0].observations[0])

    class Noting(gym.ObservationWrapper):
        def observation(self, observation):
            shown.append(observation.copy())
            return observation

    shown, space = [], Box(0, 255, (3, 20, 20), np.uint8)
    agent = Keeping("CnnPolicy", Noting(RandomTask(space, gym.spaces.Discrete(2))), seed=0)
    np.testing.assert_array_equal(agent.learn(100).state["first"], shown[0], strict=True)
    tracks = agent._trainer.stream.algorithm.experience.tracks()
    assert sum(column[0, 0].nbytes for column in tracks.values()) < 1.1 * 3 * 20 * 20
