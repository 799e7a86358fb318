"""A section's text: its tables and what they were measured on, and its place in the docs."""

import importlib
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.options import Options
from benchmarks.processes import Skipped, on_one_core, peers_python

_PACKAGES = "pg-agents", "numpy", "numba", "gymnasium", "stable-baselines3", "torch"
_PEERS = "jax", "sbx-rl", "rejax", "gymnax", "gymnasium"
_ASK = (
    "import importlib.metadata as m, json, sys; print(json.dumps([*map(m.version, sys.argv[1:])]))"
)


def _versions(python: str | Path, packages: tuple[str, ...]) -> str:
    found = json.loads(subprocess.check_output([python, "-c", _ASK, *packages]))
    return ", ".join(f"{name} {version}" for name, version in zip(packages, found, strict=True))


def conditions(section: str, options: Options) -> str:
    cpu = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.*)", cpu)
    name = (model[1] if model else platform.machine()) + " with AVX-512" * ("avx512f" in cpu)
    packages = _PACKAGES + ("rl_zoo3", "mujoco") * (section in ("targets", "learning"))
    text = f"{name}, {os.cpu_count()} cores, {platform.system()}. "
    if section != "learning":
        text += f"{'CPU' if options.timer.clock == 'cpu' else 'Wall-clock'} time. "
    text += f"Python {platform.python_version()}, {_versions(sys.executable, packages)}."
    if section == "targets":
        try:
            text += f" Peers: {_versions(peers_python(options), _PEERS)}."
        except Skipped as reason:
            text += f" No other peers: {reason}."
    return text


def _measure(section: str, options: Options) -> str:
    tables = importlib.import_module(f"benchmarks.{section}").measure(options)
    return "\n\n".join([*tables, conditions(section, options)])


def measure_section(section: str, options: Options) -> str:
    if section in ("targets", "features", "networks"):
        return on_one_core(_measure, section, options)
    return _measure(section, options)


def replace_section(page: str, section: str, text: str) -> str:
    """`page`, with `text` between the section's two markers."""
    start, end = f"<!-- {section}: start -->", f"<!-- {section}: end -->"
    before, _, rest = page.partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"the page lacks the markers {start} and {end}")
    return f"{before}{start}\n{text}\n{end}{after}"
