"""Plain functions as an env: the same in both loops and in Python, and clear about mistakes."""

import copy
import functools
import pickle
import subprocess
import sys
import traceback
import types

import cartpole_functions as cartpole
import gymnasium as gym
import numba
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import pg_agents as pg
from pg_agents.envs import FunctionEnv
from pg_agents.envs.functions import machine_code
from pg_agents.envs.functions.rules import Rules
from pg_agents.sources.compiled_envs import compiled_envs

LINE, TWO = spaces.Box(-9, 9, (2,)), spaces.Discrete(2)


def make_cartpole(limit=500, **options):
    space = spaces.Box(-1e3, 1e3, (4,))
    return FunctionEnv(cartpole.reset, cartpole.step, space, TWO, limit, **options)


def origin(rng):
    return np.zeros(2)


def wander(state, action, rng):
    return state + rng.random(), 1.0, False


def draw(state):
    return np.full((8, 12, 3), int(abs(state[0]) * 1000) % 256)


def rewards_of(env, steps=20):
    env.reset(seed=0)
    return [env.step(0)[1] for _ in range(steps)]


@pytest.fixture
def never_in_python(monkeypatch):
    """Python takes over a step that fails, which would hide code that always does."""

    def forbid():
        def call(rules, name, *arguments):
            assert "fill_row_in_python" not in [one.name for one in traceback.extract_stack()]
            return real(rules, name, *arguments)

        real = Rules._call
        monkeypatch.setattr(Rules, "_call", call)

    return forbid


@pytest.mark.filterwarnings("ignore:.*Not able to test alternative render modes")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.slow
def test_it_passes_gymnasiums_checker(compile):
    check_env(make_cartpole(compile=compile, draw=draw, render_mode="rgb_array"))


def test_cartpole_follows_gymnasiums(never_in_python):
    ours, theirs = make_cartpole(6), gym.make("CartPole-v1", max_episode_steps=6)
    never_in_python()
    np.testing.assert_array_equal(ours.reset(seed=3)[0], theirs.reset(seed=3)[0])
    for action in 1, 0, 0, 1, 1, 0:
        (observation, *rest), (expected, *their_rest) = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(observation, expected, rtol=1e-6)
        assert rest == their_rest
    assert rest[2] is True


@pytest.mark.parametrize("mode", [None, *gym.vector.AutoresetMode])
def test_both_loops_and_plain_python_give_the_same_weights(mode, never_in_python):
    def train(make, in_compiled_loop):
        env = make() if mode is None else gym.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode)
        assert bool(compiled_envs(env)) == in_compiled_loop
        return pg.REINFORCE(env=env, seed=0).learn(300).learn(300, reset_num_timesteps=False)

    plain = train(lambda: make_cartpole(15, compile=False), False)
    never_in_python()
    stepped = train(lambda: gym.Wrapper(make_cartpole(15)), False)
    looped = train(lambda: make_cartpole(15), True)
    assert looped.history.lengths.max() == 15
    np.testing.assert_array_equal(looped.theta, stepped.theta)
    np.testing.assert_array_equal(looped.theta, plain.theta)


def drift(state, action, rng):
    push = (action.ravel() * np.arange(1, action.size + 1)).sum()
    state[0] += 0.1 * push + rng.normal()
    state[1] = rng.integers(0, 3)
    return state, -abs(state[0]), state[0] > 3


def parts(state):
    return state[1], (state[0], 0.1), state[0] > 0


PARTS = [spaces.Discrete(3), spaces.Box(-99, 99, (2,), np.float64), spaces.MultiBinary(1)]
SPACES = {
    "box": (spaces.Box(-1, 2, (2, 2)), spaces.Tuple(PARTS), parts),
    "whole": (spaces.Box(-3, 3, (2,), np.int64), spaces.Discrete(3, start=4), lambda s: s[1] + 4),
    "choices": (
        spaces.MultiDiscrete([2, 3], start=[-1, 1]),
        spaces.Box(-99, 99, (2, 2)),
        lambda state: np.outer(state, state).T,
    ),
    "nested": (
        spaces.Tuple([spaces.MultiBinary(2), LINE, TWO]),
        spaces.Dict(list(zip("cab", PARTS, strict=True))),
        parts,
    ),
}


@pytest.mark.parametrize("name", SPACES)
@pytest.mark.slow
def test_every_space_trains_alike_compiled_and_not(name, never_in_python):
    actions, observations, observe = SPACES[name]
    make = functools.partial(FunctionEnv, origin, drift, observations, actions, 9, observe=observe)
    plain = pg.REINFORCE(env=make(compile=False), seed=0).learn(200)
    never_in_python()
    env = make()
    assert compiled_envs(env)
    np.testing.assert_array_equal(pg.REINFORCE(env=env, seed=0).learn(200).theta, plain.theta)
    assert env.reset()[0] in observations and env.step(actions.sample())[0] in observations


@pytest.mark.slow
def test_an_agent_keeps_its_own_order_of_a_dict():
    actions, observations, observe = SPACES["nested"]
    turned = spaces.Dict([*observations.items()][::-1])

    def train(compile):
        first = FunctionEnv(origin, drift, turned, actions, observe=observe, compile=False)
        env = FunctionEnv(origin, drift, observations, actions, 9, observe=observe, compile=compile)
        agent = pg.REINFORCE(env=first, seed=0).learn(env, 200)
        return [*agent.theta, *pg.evaluate(agent, env, 5, seed=0).returns]

    assert train(True) == train(False)


@pytest.mark.slow
def test_evaluate_knows_of_its_time_limit():
    env = FunctionEnv(origin, wander, LINE, TWO, 10_050)
    assert pg.evaluate(pg.REINFORCE(env=env), env, 1).lengths.tolist() == [10_050]


@pytest.mark.slow
def test_masks_follow_the_state(never_in_python):
    assert not make_cartpole().has_wrapper_attr("action_masks")
    env = make_cartpole(action_masks=lambda state: (state[1] > 0, True))
    never_in_python()
    env.reset(seed=0)
    for action, expected in (1, [1, 1]), (0, [0, 1]):
        env.step(action)
        assert env.action_masks().tolist() == env.dynamics.mask.tolist() == expected
    env.state = [0, 1, 0, 0]
    assert env.action_masks().tolist() == [True, True] and env.state[1] == 1
    with pytest.raises(ValueError, match="given a state of length 1, not 4"):
        env.state = [0]


def rarely(state, action, rng):
    """Each mistake needs a rare draw, so Python would miss it with the next random numbers."""
    following, reward = np.array([0.0, state[1] + 1]), 0.0
    if rng.integers(0, 1000) == 7 and rng.random() < 0.2:
        if state[0] == 0:
            reward = state[int(state[1]) + 2]  # index
        elif state[0] == 1:
            following[1] = np.sqrt(-state[1] - 1)
        elif state[0] == 2:
            return np.zeros(3), reward, False
        elif state[0] == 3:
            raise KeyError("out of stock")  # raise
        elif state[0] == 4:
            reward = 1 // (action - action)  # zero
        else:
            return following, np.inf, False
    following[0] = state[0]
    return following, reward, False


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("number", "mark", "kind", "cause"),
    [
        (0, "index", IndexError, "out of bounds"),
        (1, None, ValueError, "step returned a state that is not finite"),
        (2, None, ValueError, "step returned a state of length 3, not 2"),
        (3, "raise", KeyError, "out of stock"),
        (4, "zero", ZeroDivisionError, "by zero"),
        (5, None, ValueError, "step returned a reward that is not finite"),
    ],
)
@pytest.mark.slow
def test_a_rare_mistake_in_the_compiled_loop_is_raised_by_python(number, mark, kind, cause):
    env = FunctionEnv(origin, rarely, LINE, TWO)
    agent = pg.REINFORCE(env=env, seed=0).learn(1)
    env.state = [number, 0]
    with pytest.raises(kind, match=cause) as caught:
        agent.learn(100_000, reset_num_timesteps=False)
    assert mark is None or str(caught.traceback[-1].statement).endswith(f"# {mark}")
    assert env.state[0] == number and env.state[1] > 10  # The last good state.


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_division_by_zero_that_numpy_allows_is_no_error():
    def step(state, action, rng):
        return state, min(1 / state[0], 5.0) + rng.random(), False

    envs = [FunctionEnv(origin, step, LINE, TWO, compile=compile) for compile in (True, False)]
    assert rewards_of(envs[0]) == rewards_of(envs[1])


def test_code_that_numba_refuses_gets_a_short_message():
    def pick(rng):
        return rng.choice([1.0, 2.0])

    def step(state, action, rng):
        return state, pick(rng), False

    with pytest.raises(TypeError, match=r"(?s)compile step.*choice.*compile=False") as caught:
        FunctionEnv(origin, step, LINE, TWO).reset()
    assert f"line {pick.__code__.co_firstlineno + 1}" in str(caught.value.__cause__)
    assert len(str(caught.value).splitlines()) == 2
    assert set(rewards_of(FunctionEnv(origin, step, LINE, TWO, compile=False))) == {1, 2}


def test_a_misspelt_name_is_found():
    cells = {}
    exec("def step(state, action, rng):\n    ended = False\n    return state, pay, ended", cells)
    with pytest.raises(TypeError, match="'pay' is not defined") as caught:
        FunctionEnv(origin, cells["step"], LINE, TWO).reset()
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[-1].lineno == 3


@pytest.mark.parametrize("compile, start", [(True, 0), (True, 1e9), (False, 0)])
def test_a_float_index_is_told_to_use_int(compile, start):
    def step(state, action, rng):
        return state, state[state[0]] if state[0] >= start else 0.0, False

    with pytest.raises((TypeError, IndexError), match=r"int\(\.\.\.\)"):
        rewards_of(FunctionEnv(origin, step, LINE, TWO, compile=compile))


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"step": lambda s, a, rng: (s, 0.0, False, False)}, r"\(next_state, reward, terminated\)"),
        ({"step": lambda s, a, rng: (s, False, 0.5)}, "terminated that is not True or False"),
        ({"reset": lambda rng: np.zeros(3)}, "length 3, but the observation space"),
        ({"reset": lambda rng: np.zeros((2, 1))}, "should be a vector"),
        ({"observation_space": TWO, "observe": lambda s: 2}, r"observe .* not in Discrete\(2\)"),
        ({"action_masks": lambda s: np.ones(3)}, "a mask of length 3, not 2"),
    ],
)
def test_bad_results_are_named(changes, cause, compile):
    usual = {"reset": origin, "step": wander, "observation_space": LINE, "action_space": TWO}
    with pytest.raises(ValueError, match=cause):
        rewards_of(FunctionEnv(**usual | changes, compile=compile))


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"step should be a function of \(state, action, rng\)"):
        FunctionEnv(origin, origin, LINE, TWO)
    with pytest.raises(TypeError, match=r"step is functools.partial.*compile=False"):
        FunctionEnv(origin, functools.partial(wander), LINE, TWO)
    with pytest.raises(ValueError, match=r"observation space Text.* is not supported"):
        FunctionEnv(origin, wander, spaces.Text(3), TWO)
    with pytest.raises(ValueError, match="action_masks needs discrete actions"):
        FunctionEnv(origin, wander, LINE, LINE, action_masks=draw)
    with pytest.raises(gym.error.ResetNeeded):
        make_cartpole().step(0)
    for space, action in (TWO, 2), (TWO, 0.5), (LINE, [0.0]), (LINE, [0.0, np.nan]):
        env = FunctionEnv(origin, wander, LINE, space, compile=False)
        env.reset()
        with pytest.raises(ValueError, match="the action"):
            env.step(action)


CELL = """
def bonus(): return TABLE[0] + settings.extra
def step(state, action, rng): return state, PAY + bonus(), False
"""


@pytest.mark.slow
def test_edits_reach_new_envs_and_no_old_one():
    """As in a notebook: no file, and one namespace that cells keep changing."""
    settings = types.ModuleType("shop_settings")
    settings.extra = 0.0
    cells = {"__name__": "__main__", "PAY": 1.0, "TABLE": np.zeros(1), "settings": settings}
    exec(CELL, cells)
    edits = "PAY = 2.0", "TABLE[0] = 1", "settings.extra = 1.0", "def bonus(): return 3.0"
    envs = [FunctionEnv(origin, cells["step"], LINE, TWO)]
    for edit in edits:
        exec(edit, cells)
        envs.append(FunctionEnv(origin, cells["step"], LINE, TWO))
    assert [rewards_of(env, 1) for env in envs] == [[1], [2], [3], [4], [5]]


def test_a_helper_that_is_jitted_already_gets_bounds_checks():
    @numba.njit
    def look_up(state, index, scale=2.0):
        return scale * state[index]

    env = FunctionEnv(origin, lambda s, a, rng: (s + 1, look_up(s, 10**9 * a), False), LINE, TWO)
    assert rewards_of(env, 2) == [0, 2]
    with pytest.raises(IndexError):
        env.step(1)


def test_a_copy_goes_on_alike_and_compiles_nothing(monkeypatch):
    env = make_cartpole(5, draw=lambda state: draw(state), render_mode="rgb_array")
    rewards_of(env, 3)
    monkeypatch.setattr(machine_code, "_compile_each", lambda *_: pytest.fail("it compiled"))
    results = [
        (one.step(1)[0].tolist(), one.step(1)[3], one.reset()[0].tolist(), one.render().tolist())
        for one in (pickle.loads(pickle.dumps(env)), copy.deepcopy(env), env)
    ]
    assert results[0] == results[1] == results[2] and results[0][1]


@pytest.mark.slow
def test_another_process_gets_the_globals_as_they_were(monkeypatch):
    monkeypatch.setattr(cartpole, "GRAVITY", 3.7)
    env = FunctionEnv(origin, lambda s, a, rng: (s, cartpole.GRAVITY, False), LINE, TWO)
    code = "import pickle, sys; e = pickle.load(sys.stdin.buffer); e.reset(); print(e.step(0)[1])"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(env))
    assert float(printed) == 3.7


@pytest.mark.parametrize("bits", [np.random.MT19937, type("Own", (np.random.PCG64,), {})])
def test_any_generator_can_be_assigned(bits):
    env = make_cartpole()
    env.np_random = np.random.Generator(bits(5))
    expected = np.random.Generator(bits(5)).uniform(-0.05, 0.05, 4)
    env.reset()
    np.testing.assert_array_equal(env.state, expected)


@pytest.mark.slow
def test_sb3_compare_and_the_recorder_take_it(monkeypatch, tmp_path):
    from stable_baselines3 import A2C

    spec = gym.envs.registration.EnvSpec("Pole-v0", make_cartpole, kwargs={"draw": draw})
    monkeypatch.setitem(gym.registry, "Pole-v0", spec)
    agents = {
        "ours": lambda env, seed: pg.REINFORCE(env=env, seed=seed),
        "SB3": lambda env, seed: A2C("MlpPolicy", env, seed=seed),
    }
    result = pg.compare(agents, "Pole-v0", 100, seeds=1, n_jobs=1, n_eval_episodes=2)
    assert not result.failures and all(len(run.returns) for run in result.runs)
    agent = pg.REINFORCE(env=make_cartpole(3, draw=draw), seed=0)
    assert pg.record(agent, path=tmp_path / "pole.gif", panel=False).stat().st_size
    with pytest.raises(ValueError, match="made without draw"):
        pg.record(agent, make_cartpole(), tmp_path / "blind.gif")


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize(
    "space, observe, cause",
    [
        (spaces.Box(0, 1, (2, 3)), lambda state: np.zeros((3, 2)), r"shape \(3, 2\)"),
        (spaces.Dict(a=spaces.Box(0, 1, (1,)), b=LINE), lambda state: (state, 0.0), "order"),
    ],
)
def test_an_observation_of_the_right_length_can_still_be_wrong(space, observe, cause, compile):
    with pytest.raises(ValueError, match=cause):
        FunctionEnv(origin, wander, space, TWO, observe=observe, compile=compile).reset()


def test_recursion_is_refused_since_it_could_crash():
    def depth(n):
        return deeper(n) + 1.0 if n > 5 else 0.0

    def deeper(n):
        return depth(n + 1)

    def step(state, action, rng):
        return state, depth(action), False

    with pytest.raises(TypeError, match=r"(?i)recursion"):
        rewards_of(FunctionEnv(origin, step, LINE, TWO))


LATE = """
def step(state, action, rng):
    grid, two, far = np.arange(9.0).reshape(3, 3), np.arange(2), int(state[0]) * 4_000_000
    if state[0] == 1000 + action:
        LINE
    return state, grid[1, 0], False
"""


def at_a_late_state(line, **options):
    """An env that stands before a branch which random play from the start never reaches."""
    cells = {"__name__": "__main__", "np": np, "TABLE": np.zeros(2)}
    exec(LATE.replace("LINE", line), cells)
    space = spaces.Box(-1e9, 1e9, (4,))
    env = FunctionEnv(lambda rng: np.zeros(4), cells["step"], space, TWO, **options)
    env.reset(seed=0)
    env.state = [1000, 2, 3, 4]
    return env


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("state += two", ValueError),
        ("np.sin(state, state[:2])", ValueError),
        ("grid.flat[far] = 1.0", IndexError),
        ("state[1] = grid.flat[9]", IndexError),
        ("grid[..., state > 0] = 0.0", IndexError),
        ("state[two > 0] = 0.0", IndexError),
        ("state[1] = np.delete(state, two + far)[0]", IndexError),
        ("TABLE.flat[0] = 1.0", TypeError),
        ("state[1] = np.lib.stride_tricks.as_strided(state, (far,), (8,))[-1]", TypeError),
    ],
)
@pytest.mark.slow
def test_a_late_branch_cannot_go_past_an_array(line, kind):
    with pytest.raises(kind):
        at_a_late_state(line).step(0)


@pytest.mark.slow
def test_a_late_branch_computes_what_numpy_does(never_in_python):
    line = "state[1:] += state[:-1]; grid += grid.T; state[0] = grid.flat[-2]"
    expected = at_a_late_state(line, compile=False).step(0)
    never_in_python()
    observation, reward, *_ = at_a_late_state(line).step(0)
    assert observation.tolist() == expected[0].tolist() == [12, 1002, 5, 7] and reward == 4


@pytest.mark.slow
def test_an_env_that_numba_would_get_wrong_runs_as_python(capsys):
    def step(state, action, rng):
        print("a step")
        return state + 1, 2 ** -int(state[0]), False

    with pytest.warns(UserWarning, match=r"gives 0.5 as Python, but 0 when compiled"):
        assert rewards_of(env := FunctionEnv(origin, step, LINE, TWO, 3), 3) == [1, 0.5, 0.25]
    assert capsys.readouterr().out == "a step\n" * 3
    assert set(pg.REINFORCE(env=env, seed=0).learn(30).history.returns) == {1.75}


def test_a_global_that_is_named_like_an_attribute_is_not_read():
    cells = {"__name__": "__main__", "np": np, "size": sys.stdin.buffer}
    exec("def clip(x): return np.clip(x, 1.0, 2.0)", cells)
    exec("def step(state, action, rng): return state, clip(state)[0] * state.size, False", cells)
    env = FunctionEnv(origin, cells["step"], LINE, TWO)
    assert rewards_of(pickle.loads(pickle.dumps(env)), 1) == [2]


def test_envs_and_their_copies_share_a_table():
    table = np.arange(5.0)
    envs = [FunctionEnv(origin, lambda s, a, rng: (s, table[a], False), LINE, TWO) for _ in "ab"]
    steps = [env.dynamics.rules.functions["step"] for env in (*envs, copy.deepcopy(envs[0]))]
    assert len({id(step.__closure__[0].cell_contents) for step in steps} - {id(table)}) == 1


@pytest.mark.parametrize("make", [make_cartpole, lambda: gym.make("pg_agents/TwoAction-v0")])
def test_options_that_reset_cannot_take_are_refused(make):
    make().reset(options={})
    with pytest.raises(ValueError, match="takes no options"):
        make().reset(options={"day": 48})
