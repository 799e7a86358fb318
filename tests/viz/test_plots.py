import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats
from toys import CLIFF

import pg_agents as pg
from pg_agents.loop.history import History
from pg_agents.viz.grids import LONGEST_ARROW


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def history(returns, length=10):
    made = History()
    made.extend([(total, length, length * n) for n, total in enumerate(returns, 1)])
    return made


def band_at(ax, x):
    corners = ax.collections[0].get_paths()[0].vertices
    heights = corners[corners[:, 0] == x, 1]
    return heights.min(), heights.max()


def test_the_line_is_the_mean_and_the_band_its_standard_error():
    returns = np.random.default_rng(0).normal(size=(5, 20))
    ax = pg.plot_learning_curves([history(row) for row in returns], x="episodes", window=1)
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [range(1, 21), returns.mean(axis=0)])
    mean, error = returns[:, 6].mean(), stats.sem(returns[:, 6])
    assert band_at(ax, 7) == pytest.approx((mean - error, mean + error))


def test_seeds_with_their_own_x_share_one_grid():
    runs = [([0, 2], [0, 4]), ([1, 4], [10, 16])]
    ax = pg.plot_learning_curves(runs, x="seconds", band="range")
    assert ax.lines[0].get_xydata().tolist() == [[1, 6], [2, 8], [4, 10]]
    assert band_at(ax, 4) == (4, 16) and ax.get_xlabel() == "seconds"


def test_the_window_averages_the_latest_episodes():
    ax = pg.plot_learning_curves(history([2, 4, 9, 1]), window=2)
    assert ax.lines[0].get_xydata().tolist() == [[10, 2], [20, 3], [30, 6.5], [40, 5]]
    assert not ax.collections and ax.get_legend() is None


def test_agents_are_plotted_from_their_histories():
    agents = tuple(pg.PPO(env="CartPole-v1", seed=seed).learn(200) for seed in range(2))
    ax = pg.plot_learning_curves(agents, window=1)
    assert ax.lines[0].get_ydata()[-1] == np.mean([one.history.returns[-1] for one in agents])


def test_labels_stay_text_and_add_up_over_calls():
    ax = pg.plot_learning_curves({"first": history([1, 2])})
    assert pg.plot_learning_curves({"_b": history([1]), r"$\oops$": history([2])}, ax=ax) is ax
    ax.figure.canvas.draw()
    texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert texts == ["first", "_b", r"\$\oops\$"]


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        ([], {}, "no runs"),
        ({}, {}, "no runs"),
        (History(), {}, "no finished"),
        ([np.ones(3), np.ones(3)], {}, "a run should be"),
        (([2, 1], [0, 0]), {}, "should rise"),
        (history([1]), {"x": "seconds"}, "'steps' or 'episodes'"),
        (history([1]), {"window": 0}, "window"),
        (history([1]), {"band": "wide"}, "band"),
    ],
)
def test_mistakes_are_named(runs, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pg.plot_learning_curves(runs, **options)
    assert not plt.get_fignums()


def linear(env, theta):
    agent = pg.REINFORCE.textbook(env=env, learning_rate=0.1)
    agent.theta = theta
    return agent


def heights(ax):
    return [bar.get_height() for bar in ax.patches]


def test_two_action_shows_the_chance_of_right_in_each_cell():
    cells = np.linspace(-1, 1, 5)
    ax = pg.plot_policy(linear("pg_agents/TwoAction-v0", [0, 0, 2, 1]))
    assert heights(ax) == pytest.approx(stats.logistic.cdf(2 * cells + 1))
    env = gym.make("pg_agents/TwoAction-v0")
    mirrored = gym.wrappers.TransformObservation(env, np.negative, env.observation_space)
    ax = pg.plot_policy(linear(mirrored, [0, 0, 2, 1]))
    assert heights(ax) == pytest.approx(stats.logistic.cdf(-2 * cells - 1))


def test_the_corridor_shows_its_best_policy():
    ax = pg.plot_policy(linear("pg_agents/ShortCorridor-v0", [np.log(3), 0]))
    assert heights(ax) == pytest.approx([0.25] * 3)
    assert ax.collections[0].get_segments()[0][0, 1] == pytest.approx(0.5858, abs=1e-4)
    env = gym.make("pg_agents/ShortCorridor-v0", observe_cell=True)
    ax = pg.plot_policy(linear(env, [0, 0, 0, 0, 30, -30, 0, 0]))
    assert heights(ax) == pytest.approx([1, 0, 0.5])


def test_the_bandit_shows_the_density_or_the_mean_by_context():
    env = gym.make("pg_agents/ContinuousBandit-v0", target=-1.0)
    policy, best = pg.plot_policy(linear(env, [1.5, np.log(0.3)])).lines
    np.testing.assert_allclose(policy.get_ydata(), stats.norm.pdf(policy.get_xdata(), 1.5, 0.3))
    assert best.get_xdata()[0] == -1
    env = gym.make("pg_agents/ContinuousBandit-v0", contextual=True)
    policy, best = pg.plot_policy(linear(env, [1, 2, 0, 0])).lines
    np.testing.assert_allclose(policy.get_xydata(), best.get_xydata(), atol=1e-6)


def test_other_envs_are_sent_to_the_viewer():
    with pytest.raises(ValueError, match=r"pg\.watch"):
        pg.plot_policy(pg.PPO(env="CartPole-v1"))


@pytest.mark.parametrize(
    ("env", "cell", "free_cells"),
    [
        (gym.make("FrozenLake-v1", desc=["SFFH", "FFFF", "HFFG"], is_slippery=False), 5, 9),
        (gym.make(CLIFF), 14, 37),
    ],
)
def test_a_grid_has_arrows_that_point_where_the_actions_lead(env, cell, free_cells):
    agent, rng = (
        pg.ActorCritic.textbook(env=env, learning_rate=0.1, critic_learning_rate=0.1),
        np.random.default_rng(0),
    )
    agent.theta, agent.w = rng.normal(size=agent.theta.shape), rng.normal(size=agent.w.shape)
    ax = pg.plot_policy(agent)
    values, (arrows,) = ax.images[0].get_array(), ax.collections
    assert values.count() == free_cells and values.flat[cell] == pytest.approx(agent.value(cell))
    row, column = divmod(cell, values.shape[1])
    here = np.column_stack([arrows.V, arrows.U])[(row == arrows.Y) & (column == arrows.X)]
    ends = [divmod(env.unwrapped.P[cell][action][0][1], values.shape[1]) for action in range(4)]
    expected = agent.distribution(cell).probs[:, None] * np.subtract(ends, (row, column))
    np.testing.assert_allclose(here, LONGEST_ARROW * expected, rtol=1e-6)
    assert ax.yaxis_inverted()


def test_a_grid_needs_no_critic_and_follows_wrappers():
    env = gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1"))
    ax = pg.plot_policy(pg.REINFORCE.textbook(env=env, learning_rate=0.1))
    assert ax.images[0].get_array().count() == 0 and ax.collections[0].N == 4 * 11


def test_a_grid_has_no_arrow_for_a_forbidden_action():
    env = gym.make("FrozenLake-v1")
    env.action_masks = lambda: [0, 1, 0, 0]
    (arrows,) = pg.plot_policy(pg.MaskablePPO(env=env)).collections
    assert not arrows.U.any() and np.count_nonzero(arrows.V) == 11
