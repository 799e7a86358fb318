"""``pg-agents info`` and ``pg-agents export``: the commands that need no env."""

from pathlib import Path
from typing import Any

import click

from pg_agents.cli.tasks import load_agent, load_options
from pg_agents.cli.values import command


def recent_return(agent: Any) -> str:
    last = agent.history.returns[-20:]
    return f"{last.mean():.6g} over the last {len(last)} episodes" if len(last) else ""


def check_free(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise click.ClickException(f"{path} exists. Choose another name, or add --force")


@command("Write a saved agent's policy as an ONNX file.")
@click.argument("file")
@click.argument("out", required=False)
@click.option("-f", "--force", "--overwrite", is_flag=True, help="Replace OUT if it exists.")
@load_options
def export(typed: Any) -> None:
    """Write the agent saved in FILE to OUT, an ONNX file that takes raw observations.

    By default OUT is FILE with the suffix .onnx.
    """
    if (out := typed.out) and out.endswith(("/", "\\")):
        raise click.UsageError(f"OUT should name a file, such as {out}policy.onnx")
    path = Path(out or f"{typed.file.removesuffix('.zip')}.onnx").expanduser()
    check_free(path, typed.force)
    load_agent(typed).export(path)
    click.echo(f"Saved {path}")


@command("Describe a saved agent.")
@click.argument("file")
@load_options
def info(typed: Any) -> None:
    """Print what the agent saved in FILE is, what it was trained on, and its settings."""
    from pg_agents.agent import model_of, status_of

    agent = load_agent(typed)
    name, status = type(agent).__name__, status_of(agent)
    kind = f"{status.missing_class} (a {name})" if status.missing_class else name
    facts = {"Agent": kind, "Policy": agent.policy, "Env": "none yet"}
    if hasattr(agent, "action_space"):
        facts |= _training(agent, model_of(agent), status.recipe)
    click.echo(_table(facts))
    click.echo(f"\nSettings\n{_table(_settings(agent), indent='  ')}")


def _training(agent: Any, model: Any, recipe: Any) -> dict[str, Any]:
    sizes = [f"{one.network.size:,} in the {role}" for role, one in model.optimisers.items()]
    facts = {
        "Env": agent.env_id or "one with no id",
        "Env keywords": ", ".join(f"{k}={v!r}" for k, v in (recipe.kwargs or {}).items()),
        "Keywords not saved": ", ".join(recipe.withheld),
        "Wrappers": ", ".join(reversed(agent.env_wrappers)),
        "Observations": agent.observation_space,
        "Actions": agent.action_space,
        "Weights": ", ".join(sizes),
        "Trained for": f"{agent.num_timesteps:,} steps, {len(agent.history):,} episodes",
        "Mean return": recent_return(agent),
    }
    return {name: value for name, value in facts.items() if str(value)}


def _settings(agent: Any) -> dict[str, Any]:
    """The agent's settings, under the names that ``--set`` takes."""
    settings = {name: getattr(agent, name) for name in agent.Config.settings() if name != "policy"}
    inner = {f"policy_kwargs.{key}": one for key, one in settings.pop("policy_kwargs").items()}
    return {name: _shown(value) for name, value in sorted(settings.items())} | inner


def _shown(value: Any) -> Any:
    if not callable(value):
        return value
    first, last = value(1.0), value(0.0)
    return f"{first:g}" if first == last == value(0.5) else f"from {first:g} to {last:g}"


def _table(rows: dict[str, Any], indent: str = "") -> str:
    width = max(map(len, rows))
    lines = [f"{indent}{name:{width}}  {' '.join(str(one).split())}" for name, one in rows.items()]
    return "\n".join("".join(filter(str.isprintable, line)) for line in lines)
