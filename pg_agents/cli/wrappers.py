"""``--wrapper``: a wrapper of an env, from its name and arguments."""

import re
from collections.abc import Iterable
from typing import Any

import click
import gymnasium as gym

import pg_agents
from pg_agents.cli.naming import import_own
from pg_agents.cli.values import parse_call

_OURS = "FourierBasis", "TileCoding"

wrapper_option = click.option(
    "--wrapper",
    "wrappers",
    multiple=True,
    metavar="NAME",
    help="One of gymnasium.wrappers, TileCoding, FourierBasis or module:Class, with any arguments, "
    'as in "FrameStackObservation(4)". Repeatable, from the inside out.',
)


def stock_wrapper(name: str) -> Any:
    """The class of Gymnasium's or ours with this name, or None. Nothing else is imported."""
    name = re.sub(r"^gym(nasium)?\.wrappers[.:]", "", name)
    if name in _OURS:
        return getattr(pg_agents, name)
    found = vars(gym.wrappers).get(name)
    return found if isinstance(found, type) else None


def _wrapper(name: str) -> Any:
    if (found := stock_wrapper(name)) is None:
        module, _, attribute = name.rpartition(":" if ":" in name else ".")
        if not module:
            raise click.UsageError(
                f"gymnasium.wrappers has no {name!r}. For one of your own, write module:{name}"
            )
        found = import_own(module, attribute)
    if isinstance(found, type) and issubclass(found, gym.wrappers.NormalizeObservation):
        raise click.UsageError(
            "the statistics of NormalizeObservation would not be saved. Leave it out: the agent "
            "scales observations itself, with --set normalize=true"
        )
    return found


def wrapped(env: gym.Env, wrappers: Iterable[str]) -> gym.Env:
    for text in wrappers:
        name, arguments, keywords = parse_call(text)
        try:
            env = _wrapper(name)(env, *arguments, **keywords)
        except (TypeError, ValueError, AssertionError) as error:
            raise click.UsageError(f"--wrapper {text} failed: {error!r}") from error
        if not isinstance(env, gym.Env):
            raise click.UsageError(f"--wrapper {text} should give an env, not {env!r:.100}")
    return env
