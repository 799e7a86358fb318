"""Kernels with bounds checks, and as plain Python."""

import json
from pathlib import Path

import numpy as np
import pytest
from miniature import Miniature
from toys import finish, start_python

pytestmark = pytest.mark.slow

PAST_THE_END = """
try:
    print(compiled(Toy().read)(5))
except IndexError:
    print("checked")
"""


def test_checked_and_unchecked_code_share_no_entries(tmp_path):
    """The index is used in a function that is called by a virtual method."""
    miniature = Miniature(tmp_path)
    assert miniature.run(PAST_THE_END) == ("5.0", True)
    assert miniature.run(PAST_THE_END, NUMBA_BOUNDSCHECK="1") == ("checked", True)
    assert miniature.run(PAST_THE_END) == ("5.0", False)


def test_the_unit_tests_pass_as_plain_python(tmp_path):
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ("structs", "primitives")]
    code = f"import pytest; exit(pytest.main(['-q', '-p', 'no:cacheprovider', *{files}]))"
    out, _ = finish(start_python(code, tmp_path, NUMBA_DISABLE_JIT="1"))
    assert "skipped" in out


TRAIN = """
import numpy as np
import pg_agents as pg
agent = pg.PPO(env="CartPole-v1", seed=0, n_steps=24, batch_size=12, n_epochs=2).learn(48)
found = agent.distribution([0.1, 0.2, 0.1, 0.2]).probs.tolist()
for activation, distribution, dtype in [
    ("leaky_relu", "beta", "float32"), ("elu", "squashed", "float32"), ("gelu", None, "float32"),
    ("silu", None, "float32"), ("gelu", None, "float64"),
]:
    options = {"activation_fn": activation, "distribution": distribution}
    options |= {"net_arch": [5], "layer_norm": True}
    agent = pg.A2C(env="Pendulum-v1", seed=0, policy_kwargs=options, dtype=dtype)
    agent.theta, obs = np.sin(np.arange(len(agent.theta))), [0.6, 0.8, -1.0]
    found += [*agent.score(obs, agent.predict(obs)[0]), agent.entropy(obs)]
print(list(map(float, found)))
"""


def test_training_is_the_same_with_bounds_checks_and_as_plain_python(tmp_path):
    checked, plain = (
        json.loads(finish(start_python(TRAIN, tmp_path, **{variable: "1"}))[0])
        for variable in ("NUMBA_BOUNDSCHECK", "NUMBA_DISABLE_JIT")
    )
    np.testing.assert_allclose(checked, plain, rtol=1e-5, atol=1e-6)
