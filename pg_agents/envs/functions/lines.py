"""Finding the line of a user's function that an error should point at."""

import contextlib
import linecache
import sys
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np


def quote(filename: str, line: int) -> str:
    """As a traceback shows it, so that editors make a link of it."""
    text = linecache.getline(filename, line).strip()
    return f'\n  File "{filename}", line {line}' + (f"\n    {text}" if text else "")


def first_line(function: Any) -> str:
    code = getattr(function, "__code__", None)
    return quote(code.co_filename, code.co_firstlineno) if code else ""


def return_line(function: Any, call: Callable[[], Any]) -> str:
    """The line from which `function` returns during `call`."""
    code: Any = getattr(function, "__code__", None)
    found = [first_line(function)]

    def note(frame: Any, event: str, result: Any) -> None:
        if event == "return" and frame.f_code is code:
            found.append(quote(frame.f_code.co_filename, frame.f_lineno))

    if sys.getprofile() is None:  # A profiler's hook could not be put back.
        with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
            stack.callback(sys.setprofile, None)
            sys.setprofile(note)
            call()
    return found[-1]


def arithmetic_line(call: Callable[[], Any]) -> str:
    """The line at which NumPy first makes a NaN or an infinity during `call`, if it does."""
    try:
        with np.errstate(all="raise", under="ignore"):
            call()
    except FloatingPointError as error:
        for frame, line in reversed([*traceback.walk_tb(error.__traceback__)]):
            if not frame.f_globals.get("__name__", "").startswith("numpy"):
                return quote(frame.f_code.co_filename, line)
    return ""
