"""Print the benchmark's tables in Markdown, and save each section under output/ as it ends."""

import argparse
import sys
from pathlib import Path

import pg_agents as pg
from benchmarks import learning, report
from benchmarks.options import ROOT, SIDES, Options
from benchmarks.timing import Timer

SECTIONS = ("targets", "features", "networks", "gpu", "threads", "wide", "learning")
PAGE = ROOT / "docs" / "benchmarks.md"


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="section", help=f"{', '.join(SECTIONS)}; by default, all")
    add("--write-docs", action="store_true", help="also rewrite the tables in docs/benchmarks.md")
    add("--output", type=Path, default=ROOT / "output", help="where each section's tables go")
    add = parser.add_argument_group("timing").add_argument
    add("--only", default="", metavar="REGEX", help="measure only the rows that match")
    add("--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a busy machine")
    add("--repeats", type=int, default=Timer.repeats, help="samples for each median")
    add("--peers", type=Path, default=Options.peers, help="the peers' environment or python")
    add = parser.add_argument_group("learning").add_argument
    tasks, agents = [task.name for task in learning.TASKS], (*pg.AGENTS, *learning.PEERS)
    add("--tasks", nargs="+", choices=tasks, default=(), metavar="TASK", help=", ".join(tasks))
    add("--agents", nargs="+", choices=agents, default=(), metavar="NAME", help=", ".join(agents))
    add("--sides", nargs="*", choices=SIDES, default=SIDES, help="whom to train; none tabulates")
    add("--seeds", type=int, help="by default 5, and 3 for a million steps")
    add("--jobs", type=int, default=-1, help="worker processes; by default, one for each core")
    add("--runs", type=Path, default=Options.runs, help="the folder that keeps finished runs")
    add("--resume", action="store_true", help="skip the runs that are kept there already")
    given = parser.parse_args(arguments)
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}: choose from {', '.join(SECTIONS)}")
    if given.only and given.write_docs:
        parser.error("--write-docs needs whole tables, so it cannot go with --only")
    if given.repeats < 1:
        parser.error("--repeats should be at least 1")
    return given


def main(arguments: list[str]) -> None:
    given = parse(arguments)
    passed_on = {k: v for k, v in vars(given).items() if k in Options.__dataclass_fields__}
    options = Options(Timer(given.clock, given.repeats), **passed_on)
    given.output.mkdir(parents=True, exist_ok=True)
    for section in given.sections or SECTIONS:
        text = report.measure_section(section, options)
        print(f"## {section}\n\n{text}\n", flush=True)
        name = f"benchmark-{section}{'-some-rows' if given.only else ''}.md"
        (given.output / name).write_text(text + "\n", "utf-8")
        if given.write_docs:
            PAGE.write_text(report.replace_section(PAGE.read_text("utf-8"), section, text), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
