"""Constructors and presets that take a config's fields as their keywords."""

import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from pg_agents import checks
from pg_agents.config.policy import policy_kwargs

Keywords = ParamSpec("Keywords")
Owner = TypeVar("Owner")
Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty


def keywords_of(
    config: Callable[Keywords, Any], **preset: Any
) -> Callable[
    [Callable[Concatenate[Owner, ...], Result]], Callable[Concatenate[Owner, Keywords], Result]
]:
    """Give a method of ``**keywords`` the signature of `config`, for editors, `help` and mypy.

    Args:
        preset: Defaults in place of the config's own, which the method gets among its keywords.
            A preset has no mechanism on, unless it says so.
    """
    if preset:
        preset = dict.fromkeys(config.mechanisms().values(), 0) | preset  # type: ignore[attr-defined]

    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def call(owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
            given = by_name(("policy", "env", "learning_rate"), arguments, keywords, name)
            if "policy_kwargs" in preset:
                options = policy_kwargs("policy_kwargs", given.get("policy_kwargs"))
                given["policy_kwargs"] = preset["policy_kwargs"] | options
            given = preset | given
            if missing := [key for key, value in given.items() if value is REQUIRED]:
                raise TypeError(f"{name} needs a {missing[0]}")
            return method(owner, **given)

        name = method.__qualname__.removesuffix(".__init__")
        call.__signature__ = _signature(config, method, preset)  # type: ignore[attr-defined]
        return call

    return decorate


def _signature(config: Any, method: Any, preset: dict[str, Any]) -> inspect.Signature:
    own, hints = inspect.signature(method), get_type_hints(config)
    parameters = [next(iter(own.parameters.values()))]
    for name, parameter in inspect.signature(config).parameters.items():
        hint = getattr(hints[name], "type", hints[name])  # That of an InitVar.
        default = preset.get(name, parameter.default)
        kind = parameter.KEYWORD_ONLY if default is REQUIRED else parameter.kind
        parameters.append(parameter.replace(annotation=hint, default=default, kind=kind))
    checks.refuse_unknown(preset, hints, method.__qualname__)
    return own.replace(parameters=parameters)


def by_name(
    names: tuple[str, ...], arguments: tuple[Any, ...], keywords: dict[str, Any], owner: str
) -> dict[str, Any]:
    """A call's arguments, of which those given by position have these `names`."""
    if len(arguments) > len(names):
        raise TypeError(
            f"{owner} takes at most {len(names)} positional arguments here: {', '.join(names)}"
        )
    given = dict(zip(names, arguments, strict=False))
    if twice := given.keys() & keywords.keys():
        raise TypeError(f"{owner} got {min(twice)} twice: by position and by keyword")
    return given | keywords


def construct(cls: Callable[..., Result], keywords: dict[str, Any]) -> Result:
    """For a preset. A user's subclass may know the policy and the env by position alone."""
    return cls(keywords.pop("policy", "MlpPolicy"), keywords.pop("env", None), **keywords)


def steps_may_come_first(learn: Method) -> Method:
    """Let `learn` leave out its first argument, the env, as it does in SB3."""
    _, *parameters = inspect.signature(learn).parameters.values()
    names = tuple(one.name for one in parameters)
    positional = tuple(one.name for one in parameters if one.kind is not one.KEYWORD_ONLY)

    @functools.wraps(learn)
    def call(agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
        checks.refuse_unknown(keywords, names, "learn")
        steps_first = bool(arguments) and isinstance(arguments[0], numbers.Number)
        return learn(agent, **by_name(positional[steps_first:], arguments, keywords, "learn"))

    return call  # type: ignore[return-value]
