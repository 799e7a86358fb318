"""``pg-agents evaluate`` and ``pg-agents watch``: the commands that play a saved agent."""

import functools
import os
from collections.abc import Callable
from typing import Any

import click

import pg_agents
from pg_agents.cli import naming
from pg_agents.cli.tasks import Task, saved_task
from pg_agents.cli.values import Count
from pg_agents.cli.wrappers import wrapper_option


def _plays_a_file(play: Callable[..., None]) -> Callable[..., None]:
    """Add the options that both commands have. `play` gets the loaded agent and its task."""

    @functools.wraps(play)
    def command(file: str, env: str | None, env_args: Any, wrappers: Any, **options: Any) -> None:
        agent = pg_agents.load(file)
        play(agent, saved_task(agent, file, env, env_args, wrappers), **options)

    for option in (
        click.option("--max-episode-steps", type=Count(), help="Cut longer episodes."),
        click.option(
            "--deterministic", is_flag=True, help="Take the likeliest action, not a sample."
        ),
        naming.seed_option,
        wrapper_option,
        naming.env_arg_option,
        click.option("--env", metavar="ENV", help="An id or module:id.  [default: the saved id]"),
        click.argument("file"),
    ):
        command = option(command)
    return command


@click.command(short_help="Print the mean return of a saved agent.")
@_plays_a_file
@click.option("--episodes", type=Count(), default=100, help="How many to play.")
def evaluate(agent: Any, task: Task, episodes: int, **options: Any) -> None:
    """Play the agent saved in FILE, and print its mean return."""
    with task.make() as made:
        result = pg_agents.evaluate(agent, made, episodes, **options)
    click.echo(
        f"mean return {result.mean:.6g}, std {result.std:.4g}, "
        f"mean length {result.lengths.mean():.6g}, over {episodes:,} episodes"
    )


@click.command(short_help="Show a saved agent playing, or record it.")
@_plays_a_file
@click.option("--episodes", type=Count(), help="[default: until closed, or 1 with --record]")
@click.option("--fps", type=float, metavar="N", help="Steps per second.  [default: the env's]")
@click.option("--record", metavar="FILE", help="Write a .gif or an .mp4, with no window.")
def watch(agent: Any, task: Task, episodes: int | None, record: str | None, **options: Any) -> None:
    """Show the agent saved in FILE, with its policy, its critic's value and its return.

    Space pauses, Right steps, Up and Down change the speed, and Q closes the window.
    """
    from pg_agents.viz.stage import make_drawable

    with make_drawable(task.make) as made:
        if record is None:
            returns = pg_agents.watch(agent, made, episodes, **options)
            listed = ", ".join(f"{one:.6g}" for one in returns)
            click.echo(f"returns: {listed or 'no episode ended'}")
        else:
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Or SDL complains of no screen.
            click.echo(f"Saved {pg_agents.record(agent, made, record, episodes or 1, **options)}")
