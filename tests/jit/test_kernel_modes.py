"""The kernels also pass their tests with bounds checks, and as plain Python."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "variable, selection",
    [
        ("NUMBA_BOUNDSCHECK", "differences and (softmax or gSDE) or test_wide_layers"),
        ("NUMBA_DISABLE_JIT", "reference and MLP and critic_learning_rate or known"),
    ],
)
def test_under(variable, selection):
    files = [
        Path(__file__).parents[1] / name
        for name in ("nn/test_gradients.py", "algorithms/test_textbook.py")
    ]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", selection, *files],
        env=os.environ | {variable: "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
