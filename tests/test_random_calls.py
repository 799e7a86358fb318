"""No order of public calls makes a kernel leave its arrays."""

import pytest
from toys import finish, start_python

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "name, kind", [("PPO", "real"), ("REINFORCE", "discrete"), ("ActorCritic", "discrete")]
)
def test_calls_in_any_order_with_every_index_checked(name, kind, tmp_path):
    arguments = ["", name, kind, "8"]
    run = "runpy.run_module('random_calls', None, '__main__')"
    code = f"import runpy, sys; sys.argv = {arguments}; {run}"
    assert finish(start_python(code, tmp_path, NUMBA_BOUNDSCHECK="1"))[0] == "done\n"
