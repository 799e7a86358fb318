"""The env of a command: what was typed, and otherwise what a saved agent was trained on."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import click
import gymnasium as gym

from pg_agents.cli import naming
from pg_agents.cli.values import parse_call, parse_settings
from pg_agents.cli.wrappers import stock_wrapper, wrapped
from pg_agents.errors import EnvNotRemakable

REMEMBERED = "command_line_wrappers"  # An attribute, which is saved with the agent.


class Task(NamedTuple):
    """`trained_behind` names the wrappers that a saved agent had on this same env."""

    make_bare: Callable[..., gym.Env]
    wrappers: Sequence[str]
    trained_behind: Sequence[str] = ()

    def make(self, **keywords: Any) -> gym.Env:
        from pg_agents.sources.recipe import recipe_of

        env = wrapped(self.make_bare(**keywords), self.wrappers)
        # NormalizeReward changes no reported return, and the agent itself warns of VecNormalize.
        present = {*recipe_of(env).wrappers, "NormalizeReward", "VecNormalize"}
        if missing := [name for name in self.trained_behind if name not in present]:
            warnings.warn(
                f"the agent was trained behind {', '.join(missing)}, which this env lacks. "
                "Add wrappers with --wrapper",
                stacklevel=1,
            )
        return env

    def note_in(self, agent: Any) -> None:
        """Store the typed wrappers in the agent, so that later commands can apply them again."""
        vars(agent).pop(REMEMBERED, None)
        # The arguments of a user's own wrapper could be secret, and would not be used again.
        if self.wrappers and all(stock_wrapper(parse_call(text)[0]) for text in self.wrappers):
            setattr(agent, REMEMBERED, list(self.wrappers))


def new_task(env_id: str, env_args: Sequence[str], wrappers: Sequence[str]) -> Task:
    make = functools.partial(gym.make, naming.typed_env_id(env_id), **parse_settings(env_args))
    return Task(make, wrappers)


def saved_task(
    agent: Any,
    file: str,
    env_id: str | None,
    env_args: Sequence[str],
    wrappers: Sequence[str],
    env_option: str = "--env ",
) -> Task:
    """Typed keywords add to the saved ones, and typed wrappers replace them."""
    from pg_agents.agent import status_of

    same = env_id is None or env_id.rpartition(":")[2] == agent.env_id
    wrappers = wrappers or (_remembered(agent) if same else ())
    keywords, recipe = parse_settings(env_args), status_of(agent).recipe
    if same and (missing := recipe.missing(keywords)):
        raise click.ClickException(
            f"{file}: its env needs {missing}, whose text was not saved. "
            "Give each with --env-arg NAME=VALUE"
        )
    if env_id is not None:
        kept = (recipe.kwargs or {}) if same else {}
        make = functools.partial(gym.make, naming.typed_env_id(env_id), **kept | keywords)
        return Task(make, wrappers, agent.env_wrappers if same else ())

    def remake(**more: Any) -> gym.Env:
        """Unlike ``gym.make``, it never imports a module that a file names."""
        try:
            return (recipe._replace(wrappers=()) if wrappers else recipe).make(**keywords | more)
        except EnvNotRemakable as error:
            if "VecNormalize" in recipe.wrappers:
                raise click.ClickException(
                    f"{file} needs the statistics of its VecNormalize, which are not in the file. "
                    "Use it from Python, with VecNormalize.load"
                ) from error
            other = ", or its wrappers with --wrapper" if recipe.wrappers and not wrappers else ""
            raise click.ClickException(
                f"{file}: {error.cause}. Name one with {env_option}ID or {env_option}module:ID"
                + other
            ) from error

    return Task(remake, wrappers, agent.env_wrappers)


def _remembered(agent: Any) -> list[str]:
    """The wrappers that `train` was given, if they are all stock ones and still the agent's.

    Those that only watch are left out, since a file must not be able to start a recording.
    """
    texts = getattr(agent, REMEMBERED, [])
    kinds = {text: stock_wrapper(parse_call(text)[0]) for text in texts}
    if None in kinds.values():
        return []
    from pg_agents.sources.wrapping import Role, role_of

    kept = [text for text in texts if role_of(kinds[text]) in (None, Role.SCALES_REWARDS)]
    return kept if [kinds[text].__name__ for text in reversed(kept)] == agent.env_wrappers else []
