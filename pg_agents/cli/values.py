"""Numbers and settings, as people type them. Nothing is run as code, and nothing is guessed."""

import ast
import contextlib
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import click
from click import UsageError

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_WORDS_FOR_FLAGS = {"yes": True, "on": True, "no": False, "off": False}
# With a leading zero or odd underscores, as in 007 and 2020_10_12, digits are a name.
_NUMBER = r"[+-]?(inf|((0|[1-9]\d*(_\d{3})*)(\.\d*)?|\.\d+)(e[+-]?\d+)?)"
_NUMBER_WITH_COMMAS = r"[+-]?(\d+(\.\d{3})*,\d+|\d+(,\d{2,3})*,\d{3}(\.\d*)?)(e[+-]?\d+|k|m)?"
_AS_TEXT = "For text, put quotes inside the shell's, as in \"key='text'\""


seed_option = click.option("--seed", type=click.IntRange(0), metavar="N", help="To repeat a run.")


def command(summary: str) -> Callable[[Any], click.Command]:
    """A command whose function gets all that was typed as the attributes of one object."""

    def decorate(function: Any) -> click.Command:
        made = click.command(short_help=summary)(function)
        made.callback = lambda **typed: function(SimpleNamespace(**typed))
        return made

    return decorate


def _matches(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII) is not None


class Count(click.ParamType):
    """A positive whole number: 100000, 100_000, 100,000, 1e5, 100k or 0.1M."""

    name = "count"

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        text = str(value).strip().lower()
        if _matches(r"[1-9]\d{0,2}([, ]\d{3})+", text):
            text = re.sub("[, ]", "", text)
        elif "," in text or _matches(r"\d{1,3}(\.\d{3})+", text):
            self.fail(f"{value!r} is ambiguous: decimals or thousands? Write it like 2500 or 2.5k.")
        with contextlib.suppress(ArithmeticError):
            number = Decimal(text.replace("k", "e3").replace("m", "e6"))
            if 1 <= number < 2**53 and not number % 1:
                return int(number)
        self.fail(f"{value!r} is not a positive whole number, such as 500, 1e5 or 100k.")


def parse_value(text: str, yes_is_true: bool = False) -> Any:
    """A Python or JSON value, in which quotes are optional. Anything else is text.

    `yes_is_true` is for settings that are known to take none of yes, no, on and off as text.
    """
    text = text.strip()
    if _matches(_NUMBER_WITH_COMMAS, text):
        raise UsageError(
            f"{text!r} is ambiguous. Write a number with no comma, as in 10000 or 0.5, and a list "
            f"in brackets, as in [{text}]. {_AS_TEXT}"
        )
    if _matches(rf"{_NUMBER}(\s*,\s*{_NUMBER})+", text):
        text = f"[{text}]"
    if not text.startswith(("[", "{", "(", "dict(", "'", '"')):
        if _matches(r"[\w.+-]+(,[\w.+-]*)+", text):
            raise UsageError(f"{text!r} is ambiguous. For a list, write [{text}]. {_AS_TEXT}")
        return _single_value(text, yes_is_true)
    source = text.replace("\\", "\\\\")  # A backslash is itself, as in a Windows path.
    try:
        return _value(ast.parse(source, mode="eval").body, source, yes_is_true)
    except (SyntaxError, ValueError, TypeError):
        raise UsageError(f"cannot read {text!r}. Check its brackets and quotes") from None


def _single_value(text: str, yes_is_true: bool) -> Any:
    """What a number or a word stands for. Anything else stays as it is."""
    if _matches(_NUMBER, text):
        if _matches(r"[+-]?[\d_]+", text):
            return int(text)
        number = float(text)
        whole = "." not in text and number.is_integer() and abs(number) < 2**53  # Such as 1e3.
        return int(number) if whole else number
    if _matches(rf"{_NUMBER}\s*(/|\*\*?|\^)\s*{_NUMBER}", text):
        raise UsageError(f"{text!r} is arithmetic, which is not evaluated. {_AS_TEXT}")
    if text.lower() in _WORDS_FOR_FLAGS and not yes_is_true:
        raise UsageError(f"{text!r} is ambiguous. For a flag, write true or false. {_AS_TEXT}")
    return (_WORDS | _WORDS_FOR_FLAGS).get(text.lower(), text)


def _value(node: Any, source: str, yes_is_true: bool) -> Any:
    def inner(part: Any) -> Any:
        return _value(part, source, yes_is_true)

    match node:
        case ast.Constant(str(text)):
            return text
        case ast.List(items):
            return list(map(inner, items))
        case ast.Tuple(items):
            return tuple(map(inner, items))
        case ast.Dict(keys, values):
            return dict(zip(map(inner, keys), map(inner, values), strict=True))
        case ast.Call(ast.Name("dict"), [], keywords):
            return {keyword.arg: inner(keyword.value) for keyword in keywords}
        case ast.Constant() | ast.Name() | ast.Attribute() | ast.UnaryOp() | ast.BinOp():
            return _single_value(str(ast.get_source_segment(source, node)), yes_is_true)
    raise ValueError


def parse_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """``name`` or ``name(1, key=value)``, as the name, the arguments and the keywords."""
    name = re.findall(r"^(?:.*?\.py:)?[^(]*", text)[0]  # A path can hold brackets too.
    source = "call" + (text.removeprefix(name) or "()").replace("\\", "\\\\")
    with contextlib.suppress(SyntaxError, ValueError, TypeError):
        match ast.parse(source, mode="eval").body:
            case ast.Call(ast.Name(), arguments, keywords):
                named = {str(one.arg): _value(one.value, source, True) for one in keywords}
                return name.strip(), [_value(one, source, True) for one in arguments], named
    raise UsageError(f"cannot read {text!r}: it should have the form Name(1, key=value)")


def parse_settings(assignments: Iterable[str], yes_is_true: bool = False) -> dict[str, Any]:
    """``key=value`` into a dict, where ``outer.inner=value`` nests. The last value given wins."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        path = key.strip().replace("-", "_").split(".")
        if not (equals and all(part.isidentifier() for part in path)):
            raise UsageError(f"{assignment!r} should have the form key=value")
        value = parse_value(text, yes_is_true)
        for part in reversed(path):
            value = {part: value}
        settings = merged(settings, value)
    return settings


def merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}
