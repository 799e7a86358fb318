"""A Numba that has changed its private interface is named as the cause."""

import pytest
from toys import finish, start_python

FIRST_USE = """
import numba.core.lowering
import pg_agents as pg
{change}
try:
    pg.PPO(env="CartPole-v1")
except ImportError as error:
    print(error)
"""


@pytest.mark.parametrize(
    "change, missing",
    [
        ("del numba.core.lowering.Lower", "Lower"),
        ("del numba.core.lowering.Lower.alloca_lltype", "alloca_lltype"),
    ],
)
def test_a_missing_hook_is_explained_at_first_use(change, missing, tmp_path):
    out, _ = finish(start_python(FIRST_USE.format(change=change), tmp_path))
    assert missing in out and "pg_agents needs numba.core.lowering" in out and "pip check" in out
