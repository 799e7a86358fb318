"""``pg-agents export``."""

from pathlib import Path

import click

import pg_agents


@click.command(short_help="Write a saved agent's policy as an ONNX file.")
@click.argument("file")
@click.argument("out", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("-f", "--force", "--overwrite", is_flag=True, help="Replace OUT if it exists.")
def export(file: str, out: Path | None, force: bool) -> None:
    """Write the agent saved in FILE to OUT, an ONNX file that takes raw observations.

    By default OUT is FILE with the suffix .onnx.
    """
    agent = pg_agents.load(file)
    out = (out or Path(f"{file.removesuffix('.zip')}.onnx")).expanduser()
    if out.exists() and not force:
        raise click.ClickException(f"{out} exists. Choose another name, or replace it with --force")
    agent.export(out)
    click.echo(f"Saved {out}")
