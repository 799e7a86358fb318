"""``pg-agents export``."""

from pathlib import Path

import click

import pg_agents


@click.command(short_help="Write a saved agent's policy as an ONNX file.")
@click.argument("file")
@click.argument("out", required=False)
@click.option("-f", "--force", "--overwrite", is_flag=True, help="Replace OUT if it exists.")
def export(file: str, out: str | None, force: bool) -> None:
    """Write the agent saved in FILE to OUT, an ONNX file that takes raw observations.

    By default OUT is FILE with the suffix .onnx.
    """
    if out and out.endswith(("/", "\\")):
        raise click.UsageError(f"OUT should name a file, such as {out}policy.onnx")
    agent = pg_agents.load(file)
    path = Path(out or f"{file.removesuffix('.zip')}.onnx").expanduser()
    if path.exists() and not force:
        raise click.ClickException(
            f"{path} exists. Choose another name, or replace it with --force"
        )
    agent.export(path)
    click.echo(f"Saved {path}")
