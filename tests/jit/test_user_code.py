"""A struct that is made after its code was edited runs the edited code."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numba
import numpy as np
import pytest
from toys import finish, start_python

from pg_agents.jit import entry
from pg_agents.jit.random import Random
from pg_agents.jit.struct import Struct, compiled

SCRIPT = """
import numba
import numpy as np
from pg_agents.jit.compiler import kernel
from pg_agents.jit.struct import Struct

NUMBER, TABLE, PAIR, DEEP = 1.0, np.zeros(2), (0.0, 0.0), 0.0

def helper(extra=0.0):
    return DEEP + extra

@numba.njit
def jitted():
    return DEEP

@kernel
def marked():
    return DEEP

class Mixin:
    def mixed_in(self):
        return DEEP

class Mine(Struct, Mixin):
    def value(self) -> float:
        calls = helper() + jitted() + marked() + self.mixed_in()
        return NUMBER + TABLE[1] + PAIR[1] + settings.OFFSET + calls
"""


@pytest.fixture
def script():
    """The globals of a script or a notebook."""
    settings = ModuleType("settings")
    settings.OFFSET = 0.0
    exec(SCRIPT, namespace := {"__name__": "__main__", "settings": settings})
    return namespace


@pytest.fixture
def builds(monkeypatch):
    build, calls = entry._build, []
    monkeypatch.setattr(entry, "_build", lambda *given: calls.append(given) or build(*given))
    return calls


def test_each_kind_of_edit_takes_effect(script):
    assert compiled(script["Mine"]().value)() == 1.0
    for edit, value in [
        ("NUMBER = 2.0", 2.0),
        ("TABLE[1] = 1.0", 3.0),
        ("PAIR = 0.0, 1.0", 4.0),
        ("settings.OFFSET = 1.0", 5.0),
        ("DEEP = 1.0", 9.0),
        ("helper.__defaults__ = (1.0,)", 10.0),
        ("def helper(): return 3.0", 11.0),
        ("Mine.value = lambda self: NUMBER; Mine.value.__annotations__['return'] = float", 2.0),
        ("class Mine(Struct):\n def value(self) -> float: return -1.0", -1.0),
    ]:
        exec(edit, script)
        assert compiled(script["Mine"]().value)() == value, edit


def test_unchanged_code_is_compiled_once_however_many_threads_ask(script, builds):
    barrier = threading.Barrier(4)

    def value(_):
        barrier.wait()
        return compiled(script["Mine"]().value)()

    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(value, range(4))] == [1.0] * 4
    assert len(builds) == 1


def test_an_edit_reaches_a_struct_that_holds_the_edited_one():
    class Part(Struct):
        def value(self):
            return level

    class Whole(Struct):
        part: Part

        def value(self) -> float:
            return self.part.value()

    for level in 1.0, 2.0:
        whole = Whole()
        whole.part = Part()
        assert compiled(whole.value)() == level


PATCHED = """
import functools, numpy as np
from pg_agents.jit.random import Random
from pg_agents.jit.struct import compiled

original = Random.uniform
for Random.uniform in original, functools.wraps(original)(lambda self: 0.0), original:
    print(compiled(Random(np.random.default_rng(0)).normal)())
"""


def test_a_method_patched_into_one_of_our_classes(tmp_path):
    """In a process of its own, since a patch turns the disk cache off for good."""
    usual, patched, restored = map(float, finish(start_python(PATCHED, tmp_path))[0].split())
    assert patched == 0.0 and restored == usual != 0.0


def test_methods_that_only_python_calls_may_use_anything():
    from sys import float_info

    class Chatty(Random):
        def report(self):
            return float_info.max, pytest.approx(later), sys.modules, super().uniform()

    uniform = compiled(Chatty(np.random.default_rng(0)).uniform)
    later = np.random.default_rng(0).random()
    assert uniform() == later


def test_two_methods_with_one_name_stay_apart():
    def giving(number):
        def méthode(self) -> int:
            return number

        return méthode

    class Pair(Struct):
        first, second = giving(1), giving(2)

    assert [compiled(Pair().first)(), compiled(Pair().second)()] == [1, 2]


def test_a_programs_own_use_of_numba_is_undisturbed():
    compiled(type("Mine", (Random,), {})(np.random.default_rng()).uniform)
    assert numba.njit(lambda n: np.empty(len(range(n))))(3).shape == (3,)
