"""``pg-agents train``."""

import contextlib
import math
import signal
import time
import warnings
from collections.abc import Iterator
from typing import Any

import click
import gymnasium as gym
from click import UsageError, option

import pg_agents
from pg_agents.cli import naming
from pg_agents.cli.info import check_free, recent_return
from pg_agents.cli.tasks import agent_options, env_options, load_agent, task_of
from pg_agents.cli.values import Count, command, seed_option
from pg_agents.files import unused_name

_ALGO_HELP = f"{', '.join(naming.ALGORITHMS)} or module:Class, with any :like-sb3 or :textbook."


@command("Train an agent and save it.")
@click.argument("env_id", metavar="[ENV]", required=False)
@option("--algo", metavar="NAME", help=f"{_ALGO_HELP}  [default: ppo]")
@option("--steps", "--timesteps", type=Count(), help="The budget.  [default: 100k]")
@option("--episodes", type=Count(), help="A budget in episodes. With both, the first ends it.")
@agent_options
@env_options
@seed_option
@option("--n-envs", type=Count(), help="Copies of the env.  [default: 1; without ENV, as saved]")
@option("--resume", "file", metavar="FILE", help="Go on with a saved agent, by default on its env.")
@option("-o", "--out", type=click.Path(dir_okay=False), default="agent.zip", help="Where to save.")
@option("-f", "--force", "--overwrite", is_flag=True, help="Replace --out if it exists.")
@option("--save-every", type=click.FloatRange(0), default=60, help="In seconds; 0 for never.")
@option("--keep-best", is_flag=True, help="Also keep the best policy, as OUT-best.zip.")
@option("--eval-every", type=Count(), default="10k", help="Steps between its evaluations.")
@option("--live", is_flag=True, help="Watch it learn, in a window.")
@option("-q", "--quiet", is_flag=True, help="No progress bar.")
def train(typed: Any) -> None:
    """Train an agent on ENV and save it. Ctrl-C stops early, and still saves.

    ENV is a Gymnasium id, or module:id for an env that a module of yours registers.

    \b
      pg-agents train CartPole-v1
      pg-agents train Pendulum-v1 --algo a2c --steps 200k --set gamma=0.9
      pg-agents train my_envs:Maze-v0 --out maze.zip
      pg-agents train --resume agent.zip --out longer.zip
    """
    from pg_agents.callbacks import REPLAY_SUFFIX, Checkpoint, KeepBest
    from pg_agents.storage.file import checkpoint_path

    if not typed.out or typed.out.endswith(("/", "\\")):
        raise UsageError(f"--out should name a file, such as {typed.out}agent.zip")
    path, file = checkpoint_path(typed.out), typed.file and checkpoint_path(typed.file)
    settings = naming.agent_settings(typed.assignments, typed.policy, typed.masks)
    agent, n_envs = _resumed(typed, file == path) if file else (None, 1)
    task, n_envs = task_of(typed, agent), typed.n_envs or (1 if typed.env_id else n_envs)
    agent = agent or naming.make_agent(typed.algo or "ppo", settings, None, typed.seed)
    task.note_in(agent)
    env = task.make() if n_envs == 1 else gym.vector.SyncVectorEnv([task.make] * n_envs)
    with contextlib.closing(env), contextlib.ExitStack() as stack:
        agent.set_env(env)
        callbacks: list[Any] = [Checkpoint(path, seconds=typed.save_every or math.inf)]
        if typed.keep_best:
            eval_env = stack.enter_context(task.make())
            best = KeepBest(path.with_stem(f"{path.stem}-best"), eval_env, typed.eval_every)
            callbacks.append(best)
        for one in callbacks:
            check_free(one.path, typed.force)
        callbacks.append(stack.enter_context(pg_agents.LiveView()) if typed.live else None)
        if file and hasattr(agent, "load_replay_buffer"):
            if (buffer := file.with_suffix(REPLAY_SUFFIX)).exists():
                agent.load_replay_buffer(buffer)
            else:
                warnings.warn(f"there is no {buffer}, so the buffer starts empty", stacklevel=1)
        _learn(agent, typed, callbacks)
    if typed.keep_best:
        click.echo(f"Saved {best.path}: {best.best_return:.6g} at step {best.best_step:,}")


def _resumed(typed: Any, in_place: bool) -> tuple[Any, int]:
    """The agent and its number of envs. A user's class is imported only if ``--algo`` names it."""
    from pg_agents.agent import status_of
    from pg_agents.interop.run import UNFINISHED

    kind, preset = naming.agent_class(typed.algo) if typed.algo else (pg_agents, None)
    if typed.algo and (preset or ":" not in typed.algo):
        raise UsageError("--resume keeps the saved algorithm: --algo can only be module:Class")
    status = status_of(agent := load_agent(typed, kind, typed.masks, seed=typed.seed))
    if own := status.missing_class:
        raise UsageError(f"{typed.file} learns by its own update: add --algo module:{own}")
    if (stopped := vars(agent).get(UNFINISHED)) is not None:
        typed.force |= in_place  # A stopped run may go on in its own files.
        left = (stopped[1] - (agent.num_timesteps, len(agent.history))).clip(0)
        if not (typed.steps or typed.episodes):
            typed.steps, typed.episodes = left
    return agent, status.n_envs


def _learn(agent: Any, typed: Any, callbacks: list[Any]) -> None:
    """Save what was learnt, however the run ends. The first callback is the `Checkpoint`."""
    saver, first_step, began = callbacks[0], agent.num_timesteps, time.perf_counter()

    def save() -> None:
        # Another run may have taken the name in the meantime. After one save it is ours.
        saver.path, typed.force = saver.path if typed.force else unused_name(saver.path), True
        with _handling(signal.SIG_IGN):  # A second Ctrl-C must not lose the agent.
            saver.save()

    def report(outcome: str) -> None:
        when = f"at step {agent.num_timesteps:,}, after {time.perf_counter() - began:.1f} s."
        mean = f" Mean return {recent_return(agent)}." if len(agent.history) else ""
        click.echo(f"{outcome} {when}{mean}\nSaved {saver.path}")

    saver.action = save
    options: Any = {"reset_num_timesteps": not typed.file, "progress_bar": not typed.quiet}
    options["callback"] = callbacks
    try:
        with _handling(signal.default_int_handler):
            agent.learn(total_timesteps=typed.steps, total_episodes=typed.episodes, **options)
    except BaseException as error:
        if not (interrupted := isinstance(error, KeyboardInterrupt)):
            saver.path, typed.force = saver.path.with_stem(f"{saver.path.stem}-unfinished"), False
        if agent.num_timesteps > first_step:
            save()
            report("Interrupted" if interrupted else "Failed")
        elif interrupted:
            click.echo("Interrupted before the first step, so nothing was saved", err=True)
        raise
    report("Finished")


@contextlib.contextmanager
def _handling(handler: Any) -> Iterator[None]:
    """Ctrl-C and a job scheduler's SIGTERM both go to `handler`."""
    with contextlib.ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM:
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
