"""Checkpoints from earlier releases open whole, answer as they did, and train on."""

import io
import json

import numpy as np
import pytest
from stored.make import CASES, FOLDER, answers, make_env

import pg_agents as pg

every_file = pytest.mark.parametrize("name", CASES)


@every_file
def test_it_answers_as_it_did_when_it_was_saved(name):
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    found = answers(pg.load(FOLDER / name), expected["observations"])
    for key, values in expected["answers"].items():
        np.testing.assert_allclose(found[key], values, rtol=1e-4, atol=1e-5, err_msg=key)


@every_file
def test_nothing_in_it_is_lost(name):
    pg.load(FOLDER / name).save(again := io.BytesIO())
    again.seek(0)
    with np.load(FOLDER / f"{name}.zip") as old, np.load(again) as new:
        for key in set(old) - {"agent.json"}:
            np.testing.assert_array_equal(new[key], old[key], strict=True, err_msg=key)
        old_header, new_header = (json.loads(file["agent.json"]) for file in (old, new))
    old, new = (
        one["settings"] | one["settings"]["policy_kwargs"] for one in (old_header, new_header)
    )
    for key in old.keys() - {"policy_kwargs"}:
        assert old[key] in (None, new[key]), key  # Format 1 has null for an automatic setting.
    for key in old_header.keys() - {"settings", "arrays", "format_version", "pg_agents_version"}:
        assert new_header[key] == old_header[key]


@every_file
def test_it_trains_on(name):
    agent = getattr(pg, name).load(FOLDER / name, make_env(name))
    theta, steps = agent.theta, agent.num_timesteps
    agent.learn(300, reset_num_timesteps=False)
    assert agent.num_timesteps == steps + 300
    assert np.isfinite(agent.theta).all() and (agent.theta != theta).any()
