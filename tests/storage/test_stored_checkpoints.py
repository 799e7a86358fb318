"""Checkpoints from earlier releases open whole, answer as they did, and train on."""

import io
import json
from operator import attrgetter

import numpy as np
import pytest
from stored import make as first
from stored import make_2 as second
from toys import Walk, reloaded, state_of

import pg_agents as pg

FILES = {name: first.FOLDER / f"{name}.zip" for name in first.CASES}
FILES |= {name: second.FOLDER / f"{name.replace(' ', '_')}.zip" for name in second.CASES}
every_file = pytest.mark.parametrize("name", FILES)
# The settings of mechanisms that are gone, and arrays that are gone or have a new form.
GONE = "adaptive_", "robust_observations", "novelty", "braking_kl"
REPLACED = "scaling/", "novelty/", "optimizer/pace", "step/", "batch/bonuses", "schedules/"
CHANGED = "scaling/observations.epsilon", "scaling/rewards.kept", "scaling/actions."
CHANGED += "step/rewards", "step/dense", "step/masks"  # These are worked out again.


def env_for(name):
    return first.make_env(name) if name in first.CASES else second.Task(name)


def answers(name, agent):
    """Those that it gives, and those that it gave when it was saved."""
    if name in first.CASES:
        stored = json.loads((first.FOLDER / f"{name}.json").read_text())
        return first.answers(agent, stored["observations"]), stored["answers"]
    found = second.answers(agent, second.questions(name))
    with np.load(second.FOLDER / "answers.npz") as stored:
        return found, {key: stored[f"{name}: {key}"] for key in found}


@every_file
@pytest.mark.parametrize("again", [lambda agent: agent, reloaded], ids=["old", "saved again"])
def test_it_answers_as_it_did_when_it_was_saved(name, again):
    found, expected = answers(name, again(pg.load(FILES[name])))
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, rtol=1e-4, atol=1e-5, err_msg=key)


@every_file
def test_nothing_in_it_is_lost(name):
    (agent := pg.load(FILES[name])).save(again := io.BytesIO())
    again.seek(0)
    with np.load(FILES[name]) as old, np.load(again) as new:
        for key in set(old) - {"agent.json"}:
            if not key.startswith(CHANGED) and (key in new or not key.startswith(REPLACED)):
                np.testing.assert_array_equal(new[key], old[key], err_msg=key)
            elif key.startswith("schedules/"):  # A default rate, which is now a number.
                assert getattr(agent, key.partition("/")[2]) == old[key][-1]
        old_header, new_header = (json.loads(file["agent.json"]) for file in (old, new))
    old, new = old_header["settings"], vars(agent) | agent.policy_kwargs
    for key, value in (old | old["policy_kwargs"]).items():
        if not key.startswith((*GONE, "policy_kwargs")):
            assert value in (None, new[key]), key  # Format 1 has null for an automatic setting.
    changed = {"settings", "arrays", "format_version", "pg_agents_version", "automatic"}
    for key in old_header.keys() - changed:
        assert new_header[key] == old_header[key]


@every_file
@pytest.mark.slow
def test_it_trains_on(name):
    agent = pg.load(FILES[name], env_for(name))
    theta, steps = agent.theta, agent.num_timesteps
    agent.learn(300, reset_num_timesteps=False)
    assert agent.num_timesteps == steps + 300
    assert np.isfinite(agent.theta).all() and (agent.theta != theta).any()


@pytest.mark.parametrize("name", second.CASES)
def test_its_weights_keep_their_meaning_while_the_scaling_goes_on(name):
    agent = pg.load(FILES[name], env_for(name), learning_rate=0, critic_learning_rate=0)
    if name == "TRPO":
        agent.target_kl = 1e-12
    value = agent.value(second.questions(name))
    before = agent.get_parameters()["scaling"]
    after = agent.learn(3, reset_num_timesteps=False).get_parameters()["scaling"]
    for key in before:
        if key.startswith(("pixels.", "actions.", "observations.centre", "observations.factor")):
            np.testing.assert_allclose(after[key], before[key], rtol=0.05, atol=0.02, err_msg=key)
    assert np.abs(agent.value(second.questions(name)) - value).max() < 0.1 * np.abs(value).max()


@pytest.mark.parametrize("name", second.IN_OWN_LOOP)
def test_it_goes_on_in_the_users_own_loop(name):
    agent, env = pg.load(FILES[name]), second.Task(name)
    env.reset(seed=0)
    for _ in range(30):  # As far as it had come.
        obs = env.step(env.action_space.sample())[0]
    theta, episodes = agent.theta, len(agent.history)
    for step in range(2100):
        action = agent.act(obs, env.action_masks() if agent.use_masks else None)
        obs, reward, *_ = env.step(action)
        agent.observe(reward, obs, False, step % 25 == 3)
    assert agent.history.lengths[episodes] == 5 + 4
    assert np.isfinite(agent.theta).all() and (agent.theta != theta).any()


@pytest.mark.parametrize("kind", ["PPO.like_sb3", "REINFORCE.textbook"])
def test_a_preset_that_was_saved_without_an_env_is_still_that_preset(kind):
    loaded = pg.load(second.FOLDER / f"no_env_{kind}.zip")
    fresh = attrgetter(kind)(pg)(seed=0, **second.WITHOUT_ENV[kind])
    assert state_of(loaded.learn(Walk(True), 200)) == state_of(fresh.learn(Walk(True), 200))


@pytest.mark.parametrize(
    ("path", "rate", "last"),
    [
        (first.FOLDER / "no_env_PPO.zip", "alpha", 1.5e-5),
        (second.FOLDER / "no_env_PPO.zip", "alpha_w", 0.002),
        (second.FOLDER / "no_env_A2C.zip", "alpha", 0.004),
    ],
)
def test_one_that_was_saved_without_an_env_keeps_its_network_and_rates(path, rate, last):
    agent = pg.load(path, n_steps=50)
    update = agent.learn(Walk(True), 200)._trainer.stream.algorithm
    assert agent.policy_kwargs["activation_fn"] == "tanh" and not agent.policy_kwargs["layer_norm"]
    assert getattr(update, rate) == pytest.approx(last)
