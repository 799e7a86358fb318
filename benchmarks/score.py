"""Score a recipe, from chance (0) to a drawn task's optimum or a trial's floor (1)."""

import argparse
import ast
import sys
from typing import Any

import numpy as np

import pg_agents as pg
from benchmarks.families import FAMILIES
from benchmarks.options import progress
from benchmarks.trials import GROUPS, Trial
from pg_agents.analysis.comparison import figure, markdown_table

HEADER = "Trial", "Agent", "Steps", "Floor", "Median (seeds)", "Range", "Score"
FAMILY_STEPS = 100_000


def setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except SyntaxError as error:
        raise ValueError(text) from error


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.score", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["families"], help=f"trials, families, {', '.join(GROUPS)}")
    add("--set", nargs="+", type=setting, default=[], metavar="KEYWORD=VALUE", dest="settings")
    add("--agent", choices=pg.AGENTS, help="in place of each trial's own")
    add("--seeds", type=int, default=5, help="how many, and so how many tasks of a family")
    add("--first-seed", type=int, default=0, help="tune from 100, and report from 0")
    given = parser.parse_args(arguments)
    known = (
        {"families": []}
        | GROUPS
        | {trial.name: [trial] for group in GROUPS.values() for trial in group}
    )
    if unknown := set(given.names) - known.keys():
        parser.error(f"there is no trial {min(unknown)!r}: choose from {', '.join(known)}")
    if given.seeds < 1:
        parser.error("--seeds should be at least 1")
    given.trials = [trial for name in given.names for trial in known[name]]
    return given


def measure(trial: Trial, given: argparse.Namespace) -> tuple[float, list[str]]:
    """The score of the median run, and the trial's row."""
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    results = [trial.run(seed, given.agent, dict(given.settings)) for seed in seeds]
    progress(f"{trial.name}: {', '.join(map(figure, results))}")
    median = float(np.median(results))
    return trial.score(median), [
        trial.name,
        given.agent or trial.agent,
        f"{trial.steps:,}",
        figure(trial.floor),
        f"{figure(median)} ({len(results)})",
        f"{figure(min(results))} to {figure(max(results))}",
        f"{trial.score(median):.2f}",
    ]


def shares_of_optimum(family: Any, seed: int, given: argparse.Namespace) -> list[float]:
    task = family(np.random.default_rng(seed))
    agent = getattr(pg, given.agent or "PPO")(seed=seed, **dict(given.settings))
    return task.shares_of_optimum(agent.learn(task.training_env(), FAMILY_STEPS))


def score_families(given: argparse.Namespace) -> str:
    seeds, shares = range(given.first_seed, given.first_seed + given.seeds), {}
    for name, family in FAMILIES.items():
        shares[name] = np.array([shares_of_optimum(family, seed, given) for seed in seeds])
        progress(f"{name}: {', '.join(f'{share:.2f}' for share in shares[name][:, 1])}")
    shares["all"] = np.concatenate(list(shares.values()))
    rows = [
        [name, *(f"{value:.3f}" for column in one.T for value in (column.mean(), column.min()))]
        for name, one in shares.items()
    ]
    return markdown_table(["Family", "Mean", "Worst", "Mean, over doing nothing", "Worst"], rows)


def main(arguments: list[str]) -> None:
    given = parse(arguments)
    if "families" in given.names:
        print(score_families(given))
    if not given.trials:
        return
    scores, rows = zip(*(measure(trial, given) for trial in given.trials), strict=True)
    print(markdown_table(HEADER, rows))
    print(f"\nMean {np.mean(scores):.2f}. Worst {min(scores):.2f}: {rows[np.argmin(scores)][0]}.")


if __name__ == "__main__":
    main(sys.argv[1:])
