"""``pg-agents compare``."""

import functools
from pathlib import Path
from typing import Any

import click
import gymnasium as gym

import pg_agents
from pg_agents.cli import naming
from pg_agents.cli.values import Count, parse_settings
from pg_agents.cli.wrappers import wrapped, wrapper_option
from pg_agents.extras import require
from pg_agents.files import check_writable, replacing

_KNOWN = naming.ALGORITHMS | naming.SB3_ALGORITHMS
TABLE, CURVES = "results.csv", "curves.png"


@click.command(short_help="Train several agents on the same seeds, and compare them.")
@click.argument("env_id", metavar="ENV")
@click.option(
    "--algo",
    "algos",
    multiple=True,
    default=["reinforce,a2c,ppo"],
    metavar="NAMES",
    help=f"Any of {', '.join(_KNOWN)}, with commas or repeated. Presets and module:Class are as in "
    "train. LABEL=NAME lets one algorithm appear twice.",
)
@click.option(
    "--steps", "--timesteps", type=Count(), default="100k", help="The budget of each run."
)
@click.option("--seeds", type=Count(), default=10, help="Runs of each agent.")
@naming.set_option(help="A setting for every agent, or LABEL.KEY=VALUE for one. Repeatable.")
@naming.policy_option
@naming.masks_option
@naming.env_arg_option
@wrapper_option
@click.option("--threshold", type=float, help="The return to reach.  [default: the env's]")
@click.option("--eval-episodes", type=Count(), default=100, help="Played after each run.")
@click.option("-j", "--jobs", "--n-jobs", default=-1, help="Runs at once; -1 for one on each core.")
@click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"A folder for {TABLE}, {CURVES} and the finished runs.",
)
@click.option(
    "--resume",
    is_flag=True,
    help="Skip the runs that --out holds already. Edits to your code go unnoticed.",
)
@click.option("-q", "--quiet", is_flag=True, help="No progress bar.")
def compare(
    env_id: str,
    algos: tuple[str, ...],
    steps: int,
    seeds: int,
    assignments: tuple[str, ...],
    policy: str | None,
    masks: bool,
    env_args: tuple[str, ...],
    wrappers: tuple[str, ...],
    eval_episodes: int,
    jobs: int,
    out: Path | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Train each agent on ENV with the same seeds and budget, and print a table.

    sb3-ppo and sb3-a2c are Stable-Baselines3's own, with its defaults.

    \b
      pg-agents compare CartPole-v1 --algo ppo,sb3-ppo --out results
      pg-agents compare Acrobot-v1 --algo ppo,slow=ppo --set slow.learning_rate=1e-4
    """
    if options["resume"] and out is None:
        raise click.UsageError("--resume needs --out, the folder that holds the runs")
    env_id, keywords = naming.typed_env_id(env_id), parse_settings(env_args)
    makers = _makers(_labelled(algos), naming.shorthands(policy, masks) + assignments, wrappers)
    with gym.make(env_id, **keywords) as env:
        for label, make in makers.items():  # A bad setting shows now, not once for each seed.
            try:
                make(env, 0)
            except (ValueError, TypeError, AssertionError) as error:
                raise click.UsageError(f"{label}: {error}") from error
    if out is not None:
        out = out.expanduser()
        require("matplotlib", "viz").use("Agg")
        check_writable(out / TABLE)
        check_writable(out / CURVES)
    options |= {"n_eval_episodes": eval_episodes, "env_kwargs": keywords, "progress_bar": not quiet}
    result = pg_agents.compare(makers, env_id, steps, seeds, jobs, output=out, **options)
    click.echo(result)
    if out is not None and result.runs:  # An empty table must not replace an earlier one.
        result.to_csv(out / TABLE)
        click.echo(f"\nSaved {out / TABLE}")
        if any(len(run.returns) for run in result.runs):
            with replacing(out / CURVES) as partial:
                result.plot()[0].figure.savefig(partial, format="png", dpi=150)
            click.echo(f"Saved {out / CURVES}")
        else:
            click.echo(f"{out / CURVES} was not written: no run finished a training episode")
    if result.failures:
        raise click.ClickException(f"{len(result.failures)} of {seeds * len(makers)} runs failed")


def _labelled(algos: tuple[str, ...]) -> dict[str, str]:
    """From each label to its algorithm."""
    algorithms = {}
    for text in ",".join(algos).split(","):
        label, _, name = text.strip().rpartition("=")
        algorithm = naming.algorithm_name(name, _KNOWN)
        label = label or name
        if label in algorithms:
            raise click.UsageError(f"{label} appears twice. Give one a label, as in other={name}")
        algorithms[label] = algorithm
    return algorithms


def _makers(
    algorithms: dict[str, str], assignments: tuple[str, ...], wrappers: tuple[str, ...]
) -> dict[str, Any]:
    shared, own = [], {label: list[str]() for label in algorithms}
    for text in assignments:
        label = max((one for one in own if text.startswith(f"{one}.")), key=len, default=None)
        if label is None:
            shared.append(text)
        else:
            own[label].append(text.removeprefix(f"{label}."))
    settings = {label: naming.agent_settings(shared + own[label]) for label in algorithms}
    if any("seed" in one for one in settings.values()):
        raise click.UsageError("seed cannot be set, since each run has its own: use --seeds")
    return {
        label: functools.partial(_make, algorithm, settings[label], wrappers)
        for label, algorithm in algorithms.items()
    }


def _make(
    algorithm: str, settings: dict[str, Any], wrappers: tuple[str, ...], env: gym.Env, seed: int
) -> Any:
    return naming.make_agent(algorithm, settings, wrapped(env, wrappers), seed)
