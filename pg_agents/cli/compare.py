"""``pg-agents compare``."""

import functools
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
from click import UsageError, option

import pg_agents
from pg_agents.cli import naming
from pg_agents.cli.tasks import agent_options, env_options, wrapped
from pg_agents.cli.values import Count, command, parse_settings
from pg_agents.extras import require
from pg_agents.files import check_writable, replacing

TABLE, CURVES = "results.csv", "curves.png"


@command("Train several agents on the same seeds, and compare them.")
@click.argument("env_id", metavar="ENV")
@option("--algo", multiple=True, default=["reinforce,a2c,ppo"], help="As in train, with commas.")
@option("--steps", "--timesteps", type=Count(), default="100k", help="The budget of each run.")
@option("--seeds", type=Count(), default=10, help="Runs of each agent.")
@agent_options
@env_options
@option("--threshold", type=float, help="The return to reach.  [default: the env's]")
@option("--eval-episodes", type=Count(), default=100, help="Played after each run.")
@option("--deterministic", is_flag=True, help="Evaluate the likeliest action, not a sample.")
@option("-j", "--jobs", "--n-jobs", default=-1, help="Runs at once; -1 for one on each core.")
@option("-o", "--out", type=click.Path(file_okay=False), help="A folder for the results and runs.")
@option("--resume", is_flag=True, help="Skip the runs in --out. Edits to your code go unnoticed.")
@option("-q", "--quiet", is_flag=True, help="No progress bar.")
def compare(typed: Any) -> None:
    """Train each agent on ENV with the same seeds and budget, and print a table.

    sb3-ppo, sb3-a2c and sb3-sac are Stable-Baselines3's own, with its defaults. LABEL=NAME lets an
    algorithm appear twice, and --set LABEL.KEY=VALUE is for one agent alone.

    \b
      pg-agents compare CartPole-v1 --algo ppo,sb3-ppo --out results
      pg-agents compare Acrobot-v1 --algo ppo,slow=ppo --set slow.learning_rate=1e-4
    """
    if typed.resume and typed.out is None:
        raise UsageError("--resume needs --out, the folder that holds the runs")
    env_id, keywords = naming.typed_env_id(typed.env_id), parse_settings(typed.env_args)
    makers = _makers(typed)
    with gym.make(env_id, **keywords) as env:
        for label, make in makers.items():  # A bad setting shows now, not once for each seed.
            try:
                make(env, 0)
            except (ValueError, TypeError, AssertionError) as error:
                raise UsageError(f"{label}: {error}") from error
    if out := typed.out and Path(typed.out).expanduser():
        require("matplotlib", "viz").use("Agg")
        check_writable(out / TABLE)
        check_writable(out / CURVES)
    passed = {key: vars(typed)[key] for key in ("resume", "threshold", "deterministic")}
    passed |= {"output": out, "env_kwargs": keywords, "n_eval_episodes": typed.eval_episodes}
    passed |= {"progress_bar": not typed.quiet}
    result = pg_agents.compare(makers, env_id, typed.steps, typed.seeds, typed.jobs, **passed)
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
        runs = typed.seeds * len(makers)
        raise click.ClickException(f"{len(result.failures)} of {runs} runs failed")


def _makers(typed: Any) -> dict[str, Any]:
    """From each label to its ``make_agent``."""
    algorithms, makers = {}, {}
    for text in ",".join(typed.algo).split(","):
        label, _, name = text.strip().rpartition("=")
        if (label := label or name) in algorithms:
            raise UsageError(f"{label} appears twice. Give one a label, as in other={name}")
        algorithms[label] = name
    shared, own = list[str](), {label: list[str]() for label in algorithms}
    for text in typed.assignments:
        label = max((one for one in own if text.startswith(f"{one}.")), key=len, default="")
        own.get(label, shared).append(text.removeprefix(f"{label}."))
    for label, algorithm in algorithms.items():
        settings = naming.agent_settings(shared + own[label], typed.policy, typed.masks)
        if "seed" in settings:
            raise UsageError("seed cannot be set, since each run has its own: use --seeds")
        makers[label] = functools.partial(_make, algorithm, settings, typed.wrappers)
    return makers


def _make(algorithm: str, settings: dict[str, Any], wrappers: Any, env: gym.Env, seed: int) -> Any:
    return naming.make_agent(algorithm, settings, wrapped(env, wrappers), seed)
