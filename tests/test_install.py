"""The package works once it is installed, away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index"]
PROGRAM = """
import sys
import gymnasium as gym
import pg_agents as pg

agent = pg.REINFORCE(seed=0).learn(gym.make("CartPole-v1"))
agent.save("cartpole")
assert pg.evaluate(pg.load("cartpole"), "CartPole-v1", 10, seed=0).mean >= 475
assert "torch" not in sys.modules
print(pg.__file__)
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_first_example_solves_cartpole(source, tmp_path):
    if source == "wheel":
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
        subprocess.run(build, check=True, capture_output=True)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    target = tmp_path / "site"
    subprocess.run([*PIP, "--target", target, package], check=True, capture_output=True)
    environment = os.environ | {"PYTHONPATH": str(target)}

    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True
    )

    assert done.returncode == 0, done.stderr.decode()
    assert Path(done.stdout.decode().strip()).is_relative_to(target)
    assert (target / "pg_agents" / "py.typed").exists()
