"""Results as a notebook shows them."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape


def html_table(rows: Sequence[Mapping[str, str]], notes: Iterable[str] = ()) -> str:
    """The keys are the header. Every cell and note stays text, whatever it holds."""
    header = _each("th", rows[0])
    body = "".join(f"<tr>{_each('td', row.values())}</tr>" for row in rows)
    table = f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    below = f"<ul>{listed}</ul>" if (listed := _each("li", notes)) else ""
    # The classes keep a name between dollar signs from being set as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{below}</div>'


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
