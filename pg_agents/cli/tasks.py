"""The env of a command: what was typed, and otherwise what a saved agent was trained on."""

import functools
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import click
import gymnasium as gym
from click import UsageError

import pg_agents
from pg_agents.cli import naming
from pg_agents.cli.values import parse_call, parse_settings
from pg_agents.errors import EnvNotRemakable

REMEMBERED = "command_line_wrappers"  # An attribute, which is saved with the agent.

_repeatable = functools.partial(click.option, multiple=True, metavar="KEY=VALUE")
_WRAPPER_HELP = 'Such as "FrameStackObservation(4)" or module:Class. Repeatable, the inmost first.'


def env_options(command: Any) -> Any:
    command = _repeatable("--wrapper", "wrappers", metavar="NAME", help=_WRAPPER_HELP)(command)
    return _repeatable("--env-arg", "env_args", help="A keyword for gym.make. Repeatable.")(command)


def load_options(command: Any) -> Any:
    command = _repeatable("--set", "assignments", help="Such as gamma=0.9. Repeatable.")(command)
    return click.option("--policy", metavar="NAME", help="A name, or module:Class.")(command)


def agent_options(command: Any) -> Any:
    masks = click.option("--masks", "--use-masks", is_flag=True, help="Obey the env's action mask.")
    return load_options(masks(command))


def load_agent(typed: Any, kind: Any = pg_agents, masks: bool = False, **defaults: Any) -> Any:
    """The agent saved in FILE. Its torch classes are imported only from what was typed."""
    settings = naming.agent_settings(typed.assignments, typed.policy, masks)
    try:
        return kind.load(typed.file, **defaults | settings)
    except pg_agents.CheckpointError as error:
        if not (lack := re.search(r"no code, .*?(policy=|_class': )(\w+)", str(error))):
            raise
        option = "--policy " if lack[1] == "policy=" else "--set features_extractor_class="
        raise UsageError(f"{typed.file} needs its class: add {option}module:{lack[2]}") from error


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
            lack = f"the agent was trained behind {', '.join(missing)}, which this env lacks"
            warnings.warn(f"{lack}. Add wrappers with --wrapper", stacklevel=1)
        return env

    def note_in(self, agent: Any) -> None:
        """Store the typed wrappers in the agent, so that later commands can apply them again."""
        vars(agent).pop(REMEMBERED, None)
        # The arguments of a user's own wrapper could be secret, and would not be used again.
        if self.wrappers and all(stock_wrapper(parse_call(text)[0]) for text in self.wrappers):
            setattr(agent, REMEMBERED, list(self.wrappers))


def task_of(typed: Any, agent: Any = None, env_option: str = "") -> Task:
    """Typed keywords add to a saved agent's, and typed wrappers replace its own."""
    from pg_agents.agent import status_of

    env_id, wrappers, keywords = typed.env_id, typed.wrappers, parse_settings(typed.env_args)
    if env_id is None and agent is None:
        raise UsageError("name an ENV, such as CartPole-v1, or a saved agent")
    if agent is None or (env_id is not None and env_id.rpartition(":")[2] != agent.env_id):
        return Task(functools.partial(gym.make, naming.typed_env_id(env_id), **keywords), wrappers)
    file, wrappers, recipe = typed.file, wrappers or _remembered(agent), status_of(agent).recipe
    if missing := recipe.missing(keywords):
        cause = f"its env needs {missing}, whose text was not saved"
        raise click.ClickException(f"{file}: {cause}. Give each with --env-arg NAME=VALUE")
    if env_id is not None:
        keywords = (recipe.kwargs or {}) | keywords
        make = functools.partial(gym.make, naming.typed_env_id(env_id), **keywords)
        return Task(make, wrappers, agent.env_wrappers)

    def remake(**more: Any) -> gym.Env:
        """Unlike ``gym.make``, it never imports a module that a file names."""
        try:
            return (recipe._replace(wrappers=()) if wrappers else recipe).make(**keywords | more)
        except EnvNotRemakable as error:
            other = ", or its wrappers with --wrapper" if recipe.wrappers and not wrappers else ""
            advice = f"Name one with {env_option}ID or {env_option}module:ID{other}"
            if "VecNormalize" in recipe.wrappers:
                advice = "Its statistics are not in the file: use Python, with VecNormalize.load"
            raise click.ClickException(f"{file}: {error.cause}. {advice}") from error

    return Task(remake, wrappers, agent.env_wrappers)


def _remembered(agent: Any) -> list[str]:
    """The wrappers that `train` was given, if they are all stock ones and still the agent's.

    Those that only watch are left out, since a file must not be able to start a recording.
    """
    from pg_agents.sources.wrapping import Role, role_of

    texts = getattr(agent, REMEMBERED, [])
    kinds = {text: stock_wrapper(parse_call(text)[0]) for text in texts}
    if None in kinds.values():
        return []
    kept = [text for text in texts if role_of(kinds[text]) in (None, Role.SCALES_REWARDS)]
    return kept if [kinds[text].__name__ for text in reversed(kept)] == agent.env_wrappers else []


def stock_wrapper(name: str) -> Any:
    """The class of Gymnasium's or ours with this name, or None. Nothing else is imported."""
    name = re.sub(r"^gym(nasium)?\.wrappers[.:]", "", name)
    if name in ("FourierBasis", "TileCoding"):
        return getattr(pg_agents, name)
    found = vars(gym.wrappers).get(name)
    return found if isinstance(found, type) else None


def _wrapper(name: str) -> Any:
    if (found := stock_wrapper(name)) is None:
        module, _, attribute = name.rpartition(":" if ":" in name else ".")
        if not module:
            raise UsageError(f"gymnasium.wrappers has no {name!r}. For yours, write module:{name}")
        found = naming.import_own(module, attribute)
    if isinstance(found, type) and issubclass(found, gym.wrappers.NormalizeObservation):
        raise UsageError(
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
            raise UsageError(f"--wrapper {text} failed: {error!r}") from error
        if not isinstance(env, gym.Env):
            raise UsageError(f"--wrapper {text} should give an env, not {env!r:.100}")
    return env
