"""``pg-agents train``."""

import contextlib
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import gymnasium as gym

import pg_agents
from pg_agents.cli import naming
from pg_agents.cli.info import RECENT_EPISODES
from pg_agents.cli.tasks import new_task, saved_task
from pg_agents.cli.values import Count
from pg_agents.cli.wrappers import wrapper_option
from pg_agents.files import check_writable, unused_name


@click.command(short_help="Train an agent and save it.")
@click.argument("env_id", metavar="[ENV]", required=False)
@click.option(
    "--algo",
    metavar="NAME",
    help=f"{', '.join(naming.ALGORITHMS)}, or module:Class for your own. Add :like-sb3 to those up "
    "to a2c, or :textbook to the others, for that preset.  [default: ppo]",
)
@naming.policy_option
@naming.masks_option
@click.option("--steps", "--timesteps", type=Count(), help="The budget.  [default: 100k]")
@click.option(
    "--episodes", type=Count(), help="A budget in episodes. With both, the first ends it."
)
@naming.set_option(help="An agent's setting, such as gamma=0.9 or net_arch=[32,32]. Repeatable.")
@naming.env_arg_option
@wrapper_option
@naming.seed_option
@click.option(
    "--n-envs", type=Count(), help="Copies of the env.  [default: 1; without ENV, as saved]"
)
@click.option(
    "--resume", metavar="FILE", help="Go on training a saved agent, by default on its env."
)
@click.option(
    "-o", "--out", type=click.Path(dir_okay=False), default="agent.zip", help="Where to save."
)
@click.option("-f", "--force", "--overwrite", is_flag=True, help="Replace --out if it exists.")
@click.option("--live", is_flag=True, help="Watch it learn, in a window.")
@click.option("-q", "--quiet", is_flag=True, help="No progress bar.")
def train(
    env_id: str | None,
    algo: str | None,
    policy: str | None,
    masks: bool,
    steps: int | None,
    episodes: int | None,
    assignments: tuple[str, ...],
    env_args: tuple[str, ...],
    wrappers: tuple[str, ...],
    seed: int | None,
    n_envs: int | None,
    resume: str | None,
    out: str,
    force: bool,
    live: bool,
    quiet: bool,
) -> None:
    """Train an agent on ENV and save it. Ctrl-C stops early, and still saves.

    ENV is a Gymnasium id, or module:id for an env that a module of yours registers.

    \b
      pg-agents train CartPole-v1
      pg-agents train Pendulum-v1 --algo a2c --steps 200k --set gamma=0.9
      pg-agents train my_envs:Maze-v0 --out maze.zip
      pg-agents train --resume agent.zip --out longer.zip
    """
    settings = naming.agent_settings(naming.shorthands(policy, masks) + assignments)
    algorithm = naming.algorithm_name(algo or "ppo", naming.ALGORITHMS)
    if resume:
        agent, saved_n_envs = _resumed(resume, algo and algorithm, {"seed": seed} | settings)
        task = saved_task(agent, resume, env_id, env_args, wrappers, env_option="")
    elif env_id is None:
        raise click.UsageError("name an ENV, such as CartPole-v1, or an agent to --resume")
    else:
        task = new_task(env_id, env_args, wrappers)
        agent = naming.make_agent(algorithm, settings, None, seed)
    task.note_in(agent)
    n_envs = n_envs or (1 if env_id else saved_n_envs)
    with contextlib.ExitStack() as stack:
        env = task.make() if n_envs == 1 else gym.vector.SyncVectorEnv([task.make] * n_envs)
        stack.callback(env.close)
        agent.set_env(env)
        path = _checked_path(out, force)
        view = stack.enter_context(pg_agents.LiveView()) if live else None
        first_step, began = agent.num_timesteps, time.perf_counter()
        try:
            with _handling(signal.default_int_handler):
                agent.learn(
                    total_timesteps=steps,
                    total_episodes=episodes,
                    callback=view,
                    reset_num_timesteps=not resume,
                    progress_bar=not quiet,
                )
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            if agent.num_timesteps > first_step and interrupted:
                _save(agent, path if force else unused_name(path), "Interrupted", began)
            elif agent.num_timesteps > first_step:
                unfinished = path.with_stem(f"{path.stem}-unfinished")
                _save(agent, unused_name(unfinished), "Failed", began)
            elif interrupted:
                click.echo("Interrupted before the first step, so nothing was saved", err=True)
            raise
        # Another run may have taken the name in the meantime.
        _save(agent, path if force else unused_name(path), "Finished", began)


def _resumed(file: str, algorithm: str | None, settings: dict[str, Any]) -> tuple[Any, int]:
    """The agent and its number of envs. A user's class is imported only if ``--algo`` names it."""
    from pg_agents.agent import status_of

    kind, preset = naming.agent_class(algorithm) if algorithm else (pg_agents, None)
    if algorithm and (preset or algorithm in naming.ALGORITHMS):
        raise click.UsageError(
            "--resume keeps the saved algorithm, so --algo can only be your own module:Class"
        )
    status = status_of(agent := kind.load(file, **settings))
    if own := status.missing_class:
        raise click.UsageError(f"{file} learns by its own update: add --algo module:{own}")
    return agent, status.n_envs


def _checked_path(out: str, force: bool) -> Path:
    from pg_agents.storage.file import checkpoint_path

    if not out or out.endswith(("/", "\\")):
        raise click.UsageError(f"--out should name a file, such as {out}agent.zip")
    path = checkpoint_path(out)
    check_writable(path)
    if path.exists() and not force:
        raise click.ClickException(
            f"{path} exists. Choose another --out, or replace it with --force"
        )
    return path


@contextlib.contextmanager
def _handling(handler: Any) -> Iterator[None]:
    """Ctrl-C and a job scheduler's SIGTERM both go to `handler`."""
    with contextlib.ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM:
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _save(agent: Any, path: Path, outcome: str, began: float) -> None:
    seconds, recent = time.perf_counter() - began, agent.history.returns[-RECENT_EPISODES:]
    with _handling(signal.SIG_IGN):  # A second Ctrl-C must not lose the agent.
        agent.save(path)
    report = f"{outcome} at step {agent.num_timesteps:,}, after {seconds:.1f} s."
    if len(recent):
        report += f" Mean return of the last {len(recent)} episodes: {recent.mean():.6g}."
    click.echo(report)
    click.echo(f"Saved {path}")
