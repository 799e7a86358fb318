"""Measuring other processes: a fresh Python, and the peers in their own environment."""

import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.options import ROOT, Options
from benchmarks.peers import FASTEST_XLA_FLAGS
from benchmarks.timing import Sample


class Skipped(Exception):
    """Something optional is not installed."""


@contextlib.contextmanager
def pinned_to(core: int) -> Iterator[None]:
    """Processes that start in this block stay on one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def on_one_core(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a new process, because libraries size their thread pools as they load."""
    spawn = multiprocessing.get_context("spawn")
    with pinned_to(max(os.sched_getaffinity(0))), ProcessPoolExecutor(1, spawn) as pool:
        return pool.submit(function, *arguments).result()


def run_python(clock: str, *arguments: str, **variables: str) -> tuple[float, str]:
    """The seconds from launch to exit, and what it printed."""

    def now() -> float:
        used = os.times()
        return used.children_user + used.children_system if clock == "cpu" else time.perf_counter()

    began = now()
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return now() - began, done.stdout


def run_fresh(clock: str, *job: Any, **variables: str) -> dict[str, Any]:
    """The result of a job in `benchmarks.fresh`, with its "seconds"."""
    seconds, printed = run_python(clock, "-m", "benchmarks.fresh", json.dumps(job), **variables)
    return json.loads(printed) | {"seconds": seconds}


def peers_python(options: Options) -> Path:
    python = options.peers / "bin" / "python" if options.peers.is_dir() else options.peers
    if not python.exists():
        raise Skipped("the peers' environment is not installed")
    return python.absolute()


@contextlib.contextmanager
def peer(options: Options, name: str) -> Iterator[Sample]:
    """A peer that has compiled and warmed up, and sleeps between samples."""
    with subprocess.Popen(
        [peers_python(options), "-m", "benchmarks.peers", name, options.timer.clock],
        cwd=ROOT,
        env=os.environ | {"XLA_FLAGS": FASTEST_XLA_FLAGS, "JAX_PLATFORMS": "cpu"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        if "ready\n" not in process.stdout:
            raise RuntimeError(f"{name} did not start")

        def sample() -> float:
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield sample
