"""What the command line tells the sections."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.timing import Timer

ROOT = Path(__file__).resolve().parent.parent
SIDES = ("ours", "sb3")


@dataclass(frozen=True)
class Options:
    timer: Timer = field(default_factory=Timer)
    only: str = ""
    peers: Path = ROOT / ".venv-peers"
    runs: Path = ROOT / "output" / "learning"
    tasks: Sequence[str] = ()
    agents: Sequence[str] = ()
    sides: Sequence[str] = SIDES
    seeds: int | None = None
    jobs: int = -1
    resume: bool = False

    def wants(self, row: str) -> bool:
        return re.search(self.only, row, re.IGNORECASE) is not None


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
