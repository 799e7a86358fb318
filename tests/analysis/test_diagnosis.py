import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv
from toys import CLIFF, TAXI, Guess, Walk, make, state_of

import pg_agents as pg

MISTAKES = [
    *("constant-observation", "constant-reward", "action-has-no-effect", "same-start"),
    *("never-ends", "outside-space", "huge-value", "ignores-seed"),
]
PAIR = Box(0, 9, (2,))
# Each has the spaces, and what makes an observation of a place from 0 to 9.
SPACES = {
    "Box": (PAIR, Box(-2, 2, (2,)), lambda x: np.float32([x, 9 - x])),
    "Dict": (
        Dict(a=Discrete(10), b=PAIR),
        Tuple([Discrete(3, start=1), Box(-np.inf, np.inf, (1,))]),
        lambda x: {"a": int(x), "b": np.float32([x, x])},
    ),
    "MultiDiscrete": (MultiDiscrete([10, 10]), MultiBinary(2), lambda x: np.int64([x, x])),
    "image": (Box(0, 9, (6, 6, 1), np.uint8), Discrete(2), lambda x: np.full((6, 6, 1), x, "u1")),
}


class Ring(gym.Env):
    """Steps round ten places, and is sound but for one `mistake`."""

    def __init__(self, spaces, mistake=None):
        self.observation_space, self.action_space, self.show = SPACES[spaces]
        self.mistake = mistake

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.mistake == "ignores-seed" else seed)
        self.place = 3 if self.mistake == "same-start" else self.np_random.integers(10)
        self.steps, self.start = 0, self.place
        return self.show(self.place), {}

    def step(self, action):
        assert self.action_space.contains(action)
        values = gym.spaces.flatten(self.action_space, action)
        push = 1 if self.mistake == "action-has-no-effect" else values @ range(1, len(values) + 1)
        self.place, self.steps = (self.place + int(push)) % 10, self.steps + 1
        shown = {"constant-observation": self.start, "outside-space": 12 * (self.steps == 7)}
        paid = {"constant-reward": 1.0, "huge-value": -1e9 * (self.steps == 7)}
        ended = self.steps == 12 and self.mistake != "never-ends"
        observation = self.show(shown.get(self.mistake, self.place))
        return observation, paid.get(self.mistake, float(self.place)), ended, False, {}


def codes(env, agent=None, n_steps=500):
    return [one.code for one in pg.diagnose(env, agent, n_steps).findings]


@pytest.mark.slow
@pytest.mark.parametrize("mistake", [None, *MISTAKES])
@pytest.mark.parametrize("spaces", SPACES)
def test_each_mistake_is_found_and_no_other(spaces, mistake):
    assert codes(Ring(spaces, mistake)) == [mistake] * bool(mistake)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*AutoresetMode, "sb3"])
def test_vector_envs(kind):
    for mistake in None, *MISTAKES:
        makers = [lambda mistake=mistake: Ring("Box", mistake)] * 2
        env = DummyVecEnv(makers) if kind == "sb3" else SyncVectorEnv(makers, autoreset_mode=kind)
        assert codes(env, n_steps=200) == [mistake] * bool(mistake)


def test_a_finding_names_the_feature_and_the_step():
    report = pg.diagnose(Ring("Dict", "outside-space"), n_steps=200)
    (finding,) = report.findings
    assert (
        finding.message == "At step 7 of an episode, obs['b'][0] was 12. Its space is from 0 to 9."
    )
    assert "outside-space: At step 7" in str(report) and f"{report.steps:,} trial" in str(report)
    assert "<td>outside-space</td>" in report._repr_html_()


def test_one_part_that_is_lost_is_named():
    env = gym.wrappers.TransformObservation(Ring("Box"), lambda obs: obs * [1, 0], PAIR)
    env = gym.wrappers.TransformAction(env, lambda a: a * np.float32([1, 0]), env.action_space)
    constant, idle = pg.diagnose(env, n_steps=500).findings
    assert "obs[1] was always 0" in constant.message and "action[1]" in idle.message


def test_values_that_training_would_refuse_are_findings():
    def spoilt(value):
        return Walk(faults={30: lambda _, *rest: (value, *rest)})

    assert codes(spoilt(np.zeros(3))) == ["outside-space"]
    assert "huge-value" in codes(spoilt(np.float32([np.nan, 0])))
    with pytest.raises(TypeError, match="agent should be"):
        pg.diagnose(Walk(), "agent.zip")


def test_masks_are_obeyed():
    class Strict(gym.Wrapper):
        def action_masks(self):
            return np.array([True, self.unwrapped.place % 2 == 0])

        def step(self, action):
            assert self.action_masks()[action]
            return self.env.step(action)

    assert codes(Strict(Ring("image"))) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("CartPole-v1", "MountainCar-v0", "Acrobot-v1", "FrozenLake8x8-v1", "Blackjack-v1"),
        *(CLIFF, TAXI, "LunarLander-v3", "Pusher-v5"),
    ],
)
def test_gymnasiums_envs_are_sound(name):
    assert pg.diagnose(name).findings == []


def test_what_can_be_intended_says_so():
    findings = pg.diagnose("pg_agents/ShortCorridor-v0", n_steps=500).findings
    assert len(findings) == 2 and all("can be intended" in one.advice for one in findings)


@pytest.mark.slow
def test_a_trained_agent_passes_and_is_left_alone():
    agent, twin = (make("PPO", Guess()) for _ in range(2))
    assert codes(Guess(), agent) == ["no-better-than-chance"]
    for one in agent, twin:
        one.learn(1500)
    assert codes(Guess(), agent) == []
    assert state_of(agent) == state_of(twin)


@pytest.mark.slow
def test_a_policy_that_is_stuck_or_has_stopped_exploring():
    agent = make("A2C", env := Walk(continuous=True))
    parameters = agent.get_parameters()
    parameters["policy"]["action_net.bias"][:] = -9
    agent.set_parameters(parameters)
    assert "stuck-at-bounds" in codes(env, agent)
    quiet = make("A2C", env, policy_kwargs={"log_std_init": -7})
    assert codes(env, quiet.snapshot()) == ["no-better-than-chance", "stopped-exploring"]


class Recall(gym.Env):
    """Shows a clue, and five steps later pays for repeating it."""

    observation_space, action_space = Box(-1, 1, (3,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clue, self.steps = self.np_random.choice([-1, 1]), 0
        return np.float32([self.clue, 0, 0]), {}

    def step(self, action):
        self.steps += 1
        reward = float(self.clue * (2 * action - 1) * (self.steps == 6))
        obs = np.float32([0, self.steps == 5, self.np_random.random()])
        return obs, reward, self.steps == 6, False, {}


def blind_cartpole():
    space = Box(-np.inf, np.inf, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda obs: obs[::2], space)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_env", "needs"),
    [(Recall, True), (blind_cartpole, True), (lambda: gym.make("Pendulum-v1"), False)],
)
def test_memory_is_advised_only_where_something_is_hidden(make_env, needs):
    assert ("needs-memory" in codes(make_env(), make("A2C", make_env()))) == needs
