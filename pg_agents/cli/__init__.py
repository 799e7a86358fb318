"""The ``pg-agents`` command. Nothing heavy is imported until a command runs, so help is quick."""

import contextlib
import re
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import gymnasium as gym
from click import echo
from click.exceptions import Exit, NoArgsIsHelpError

import pg_agents
from pg_agents.cli.compare import compare
from pg_agents.cli.info import export, info
from pg_agents.cli.play import diagnose, evaluate, watch
from pg_agents.cli.train import train

_SELF_EXPLAINING = (ValueError, TypeError, OSError, ImportError, RuntimeError, gym.error.Error)
_NOT_ERRORS = NoArgsIsHelpError, Exit, click.Abort, BrokenPipeError


def _one_line(message: Any) -> str:
    return " ".join(re.sub(r"\x1b\[[\d;]*m|WARN: ", "", str(message)).split())


def _is_own(file: Path) -> bool:
    """Whether a file is the user's code: in the current folder, and not part of a library."""
    libraries = Path(sysconfig.get_path("stdlib")), Path(pg_agents.__file__).parent
    return (
        file.is_relative_to(Path.cwd())
        and not any(map(file.is_relative_to, libraries))
        and {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    )


def _explain(error: Exception) -> str:
    """The message. An error out of the user's own code also gets its kind and its place."""
    own = [one for one in traceback.extract_tb(error.__traceback__) if _is_own(Path(one.filename))]
    if own:
        return f"{Path(own[-1].filename).name}, line {own[-1].lineno}: {error!r}"
    return str(error) if isinstance(error, _SELF_EXPLAINING) else repr(error)


@contextlib.contextmanager
def _errors_on_one_line(debug: bool = False) -> Iterator[None]:
    try:
        yield
    except _NOT_ERRORS:
        raise
    except click.ClickException as error:
        brief = click.ClickException(_one_line(error.format_message()))
        brief.exit_code = error.exit_code  # type: ignore[misc]
        raise brief from None
    except KeyboardInterrupt:
        raise Exit(130) from None
    except Exception as error:
        if debug:
            raise
        raise click.ClickException(_one_line(_explain(error))) from error


class _Commands(click.Group):
    def main(self, *arguments: Any, **keywords: Any) -> Any:
        """On Windows, click would otherwise expand $, % and [...] in values that are as typed."""
        return super().main(*arguments, windows_expand_args=False, **keywords)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_on_one_line():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_on_one_line(ctx.params["debug"]), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.showwarning = lambda text, *_: echo(f"Warning: {_one_line(text)}", err=True)
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    commands=[train, diagnose, evaluate, watch, compare, info, export],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(pg_agents.__version__, prog_name="pg-agents")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def main(debug: bool) -> None:
    """Train, evaluate, watch, compare and export policy-gradient agents on Gymnasium envs.

    \b
      pg-agents train CartPole-v1 --algo ppo --out agent.zip
      pg-agents evaluate agent.zip
      pg-agents watch agent.zip
      pg-agents compare CartPole-v1 --algo ppo,sb3-ppo
      pg-agents export agent.zip policy.onnx
    """
