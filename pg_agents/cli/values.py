"""Numbers and settings, as people type them. Nothing typed is ever run as code."""

import ast
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import click

_WORDS = {
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    **dict.fromkeys(["none", "null"]),
    "inf": math.inf,
}


class Count(click.ParamType):
    """A positive whole number: 100000, 100_000, 100,000, 1e5, 100k or 0.1M."""

    name = "count"

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        first, *thousands = str(value).lower().replace("k", "e3").replace("m", "e6").split(",")
        try:
            number = Decimal(first + "".join(thousands))
            if (
                all(len(group) == 3 for group in thousands)
                and 1 <= number < 2**53
                and not number % 1
            ):
                return int(number)
        except ArithmeticError:
            pass
        self.fail(
            f"{value!r} is not a positive whole number, such as 500, 1e5 or 100k.", param, ctx
        )


def parse_value(text: str) -> Any:
    """A Python or JSON value, in which quotes are optional. Anything else is text."""
    text = text.strip()
    try:
        value = text if "#" in text else _value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError):
        if text.startswith(("[", "{", "(", "dict(")):
            raise click.UsageError(
                f"cannot read {text!r}. Check its brackets, and quote it if it has spaces"
            ) from None
        return text
    whole = isinstance(value, float) and value.is_integer() and "." not in text  # Such as 1e3.
    return int(value) if whole else value


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(word):
            return _WORDS.get(word.lower(), word)
        case ast.Attribute(owner, name) if ast.unparse(owner) in ("nn", "th.nn", "torch.nn"):
            return name  # An activation_fn, as SB3's users write it.
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, ast.Pow(), right):
            return math.pow(_value(left), _value(right))
        case ast.BinOp(left, ast.Div(), right):
            return _value(left) / _value(right)
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.Call(ast.Name("dict"), [], keywords):
            return {keyword.arg: _value(keyword.value) for keyword in keywords}
    raise ValueError


def parse_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """``name`` or ``name(1, key=value)``, as the name, the arguments and the keywords."""
    name, bracket, rest = text.partition("(")
    try:
        match ast.parse(f"call({rest if bracket else ')'}", mode="eval").body:
            case ast.Call(ast.Name(), arguments, keywords):
                named = {str(one.arg): _argument(one.value) for one in keywords}
                return name.strip(), [_argument(one) for one in arguments], named
    except (SyntaxError, ValueError, TypeError, ArithmeticError):
        pass
    raise click.UsageError(f"cannot read {text!r}: it should have the form Name(1, key=value)")


def _argument(node: ast.expr) -> Any:
    """Wrappers insist that a shape is a tuple."""
    return tuple(_value(node)) if isinstance(node, ast.Tuple) else _value(node)


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """``key=value`` into a dict, where ``outer.inner=value`` nests. The last value given wins."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        path = key.strip().replace("-", "_").split(".")
        if not (equals and all(part.isidentifier() for part in path)):
            raise click.UsageError(f"{assignment!r} should have the form key=value")
        value = parse_value(text)
        for part in reversed(path):
            value = {part: value}
        settings = merged(settings, value)
    return settings


def merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}
