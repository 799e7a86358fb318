"""``pg-agents evaluate``, ``watch`` and ``diagnose``: the commands that play without learning."""

import os
from typing import Any

import click
from click import option

import pg_agents
from pg_agents.cli.tasks import env_options, load_agent, load_options, task_of
from pg_agents.cli.values import Count, command, seed_option


def _play_options(function: Any) -> Any:
    for decorate in (
        option("--max-episode-steps", type=Count(), help="Cut longer episodes."),
        option("--deterministic", is_flag=True, help="Take the likeliest action, not a sample."),
        seed_option,
        load_options,
        env_options,
        option("--env", "env_id", metavar="ENV", help="An id or module:id.  [default: as saved]"),
        click.argument("file"),
    ):
        function = decorate(function)
    return function


def _how(typed: Any) -> dict[str, Any]:
    return {key: vars(typed)[key] for key in ("deterministic", "seed", "max_episode_steps")}


@command("Print the mean return of a saved agent.")
@_play_options
@option("--episodes", type=Count(), default=100, help="How many to play.")
def evaluate(typed: Any) -> None:
    """Play the agent saved in FILE, and print its mean return."""
    with task_of(typed, agent := load_agent(typed), "--env ").make() as env:
        result = pg_agents.evaluate(agent, env, typed.episodes, **_how(typed))
    click.echo(
        f"mean return {result.mean:.6g}, std {result.std:.4g}, "
        f"mean length {result.lengths.mean():.6g}, over {typed.episodes:,} episodes"
    )


@command("Look for the reasons why an agent does not learn.")
@click.argument("env_id", metavar="[ENV]", required=False)
@option("--agent", "file", metavar="FILE", help="A saved agent to check too.")
@env_options
@load_options
def diagnose(typed: Any) -> None:
    """Look for the usual mistakes in ENV, which by default is the saved agent's."""
    agent = load_agent(typed) if typed.file else None
    with task_of(typed, agent).make() as env:
        click.echo(pg_agents.diagnose(env, agent))


@command("Show a saved agent playing, or record it.")
@_play_options
@option("--episodes", type=Count(), help="[default: until closed, or 1 with --record]")
@option("--fps", type=float, metavar="N", help="Steps per second.  [default: the env's]")
@option("--record", metavar="FILE", help="Write a .gif or an .mp4, with no window.")
def watch(typed: Any) -> None:
    """Show the agent saved in FILE, with its policy, its critic's value and its return.

    Space pauses, Right steps, Up and Down change the speed, and Q closes the window.
    """
    from pg_agents.viz.stage import make_drawable

    agent, how = load_agent(typed), _how(typed) | {"fps": typed.fps}
    with make_drawable(task_of(typed, agent, "--env ").make) as env:
        if typed.record is None:
            returns = [f"{one:.6g}" for one in pg_agents.watch(agent, env, typed.episodes, **how)]
            click.echo(f"returns: {', '.join(returns) or 'no episode ended'}")
        else:
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Or SDL complains of no screen.
            path = pg_agents.record(agent, env, typed.record, typed.episodes or 1, **how)
            click.echo(f"Saved {path}")
