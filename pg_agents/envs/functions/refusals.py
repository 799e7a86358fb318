"""Numba's pages of text about code that it refuses, cut down to the cause and the user's line.

Its errors have no fields for these: their `loc` is the outermost call, or lies inside Numba.
"""

import dis
import os
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any

from pg_agents.envs.functions import lines

_NOISE = r"\x1b\[[\d;]*m|Failed in \w+ mode pipeline.*|- Resolution failure for .*"
_AFTER_CAUSE = r'File "|During: |There are \d+ candidate|Raised from|Return of: '
_PLACE = r'(?:File "|During: .* at |Raised from )(.+?)(?:", line | \()(\d+)'


def shorten(error: Exception, name: str, function: Any, codes: list[CodeType]) -> TypeError:
    """`codes` are those of all the user's functions that `function` may call."""
    text = re.sub(_NOISE, "", str(error))
    cause = re.split(_AFTER_CAUSE, text)[0]
    cause = re.sub(r"function Function\(.*\) found for signature:\s*>>>", "", cause)
    where = next(_places(text, codes), lines.first_line(function))
    return TypeError(
        f"Numba cannot compile {name}: {' '.join(cause.split()):.300}{where}\n"
        "Rewrite it in the Python that Numba supports, or pass compile=False"
    )


def _places(text: str, codes: list[CodeType]) -> Iterator[str]:
    """The user's lines that the text is about, innermost first."""
    for missing in re.findall(r"name '(\w+)' is not defined", text):  # It comes with no line.
        for code in codes:
            for one in dis.get_instructions(code):
                if one.opname == "LOAD_GLOBAL" and one.argval == missing and one.positions:
                    yield lines.quote(code.co_filename, one.positions.lineno or 0)
    files = {os.path.basename(code.co_filename): code.co_filename for code in codes}
    for path, line in re.findall(_PLACE, text):
        if os.path.basename(path) in files:
            yield lines.quote(files[os.path.basename(path)], int(line))
