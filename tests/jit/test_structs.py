"""Fields and methods of structs. `test_kernel_modes` also runs these as plain Python."""

import copy
import gc
import os
import pickle
import signal
import threading
import weakref

import numpy as np
import pytest
from numba import TypingError

from pg_agents.jit.boundary import answer_signals
from pg_agents.jit.compiler import JIT_DISABLED, kernel
from pg_agents.jit.struct import Struct, compile_parts, compiled, in_python, virtual

compiled_only = pytest.mark.skipif(JIT_DISABLED, reason="nothing is compiled")


class Cell(Struct):
    value: float

    def __init__(self, value=0.0):
        self.value = value

    def plus(self, amount, times=2.0):
        return self.value + times * amount


class Record(Struct):
    count: int
    flag: bool
    table: np.ndarray
    cell: Cell
    cells: tuple[Cell, ...]

    def __init__(self):
        self.table, self.cell, self.cells = np.zeros((2, 3)), Cell(), (Cell(1), Cell(2))

    def advance(self, by: int, share: float, flip: bool) -> float:
        self.count += by
        self.flag ^= flip
        self.cell.value += share
        self.table[1, 2] = self.table.shape[1] + self.table[0, 0]
        return self.cells[0].value + self.cells[len(self.cells) - 1].value


def test_both_sides_see_every_field():
    record = Record()
    assert (record.count, record.flag) == (0, False)
    record.count, record.table[0, 0] = -(2**40), 0.5
    assert compiled(record.advance)(np.int64(3), 0.25, True) == 3.0
    assert (record.count, record.cell.value, record.table[1, 2]) == (3 - 2**40, 0.25, 3.5)
    assert record.flag is True and type(record.count) is int


def test_compiled_code_follows_what_python_replaces():
    record = Record()
    advance = compiled(record.advance)
    record.table, record.cell = np.ones((4, 5)), Cell(7)
    record.cells = Cell(10), Cell(0), Cell(20)
    assert advance(0, 1.0, False) == 30.0
    assert (record.table[1, 2], record.cell.value) == (6.0, 8.0)


@compiled_only
@pytest.mark.parametrize(
    "name, value",
    [
        ("table", np.zeros((2, 3), np.float32)),
        ("table", np.zeros(6)),
        ("table", np.zeros((3, 2)).T),
        ("table", [1.0]),
        ("cell", Record()),
        ("cells", (Cell(), Record())),
        ("cells", ()),
    ],
)
def test_a_field_keeps_the_type_that_was_compiled(name, value):
    record = Record()
    advance = compiled(record.advance)
    with pytest.raises(TypeError, match=name):
        setattr(record, name, value)
    assert advance(0, 0.0, False) == 3.0


@compiled_only
@pytest.mark.parametrize("arguments", [(1, 0.5), (1, 0.5, True, 4), (0.5, 0.5, True), (1, "", 1)])
def test_a_call_with_wrong_arguments_runs_nothing(arguments):
    record = Record()
    with pytest.raises(TypeError):
        compiled(record.advance)(*arguments)
    assert record.count == 0 and not record.table.any()


@compiled_only
def test_an_unassigned_field_is_named():
    with pytest.raises(TypeError, match=r"Record\.table has not been assigned"):
        compiled(Record.__new__(Record).advance)


def test_classes_whose_fields_the_two_sides_would_see_differently_are_refused():
    with pytest.raises(TypeError, match="assign it in __init__"):
        type("Default", (Struct,), {"__annotations__": {"gravity": float}, "gravity": 9.8})
    with pytest.raises(TypeError, match="assign it in __init__"):
        type("Shadow", (Cell,), {"value": 1.0})
    with pytest.raises(TypeError, match="only one struct"):
        type("Both", (Cell, Record), {})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_has_all_the_state_and_shares_none(clone):
    record = Record()
    record.count, record.note = 5, "not a field"
    compiled(record.advance)(1, 1.0, False)
    twin = clone(record)
    compiled(twin.advance)(1, 1.0, True)
    assert (twin.count, twin.cell.value, twin.note) == (7, 2.0, "not a field")
    assert (record.count, record.cell.value, record.flag) == (6, 1.0, False)


def test_a_compiled_method_keeps_its_struct_alive_and_no_longer():
    advance, alive = compiled((record := Record()).advance), weakref.ref(record)
    del record
    gc.collect()
    assert alive() and advance(0, 0.0, False) == 3.0
    del advance
    gc.collect()
    assert alive() is None


@kernel
def power(base, exponent=2.0):
    return base**exponent


def test_keywords_and_defaults_mean_what_they_do_in_python():
    class Caller(Cell):
        def run(self) -> float:
            of_methods = self.plus(1.0) + self.plus(10.0, times=3.0)
            return of_methods + power(10.0) + power(exponent=3.0, base=10.0)

    assert compiled(Caller().run)() == 1132.0


class Shape(Struct):
    size: float

    @virtual
    def area(self, scale: float, log: Cell) -> float:
        raise NotImplementedError


class Square(Shape):
    def area(self, scale, log):
        log.value += 1.0
        if scale < 0.0:
            raise ArithmeticError("a negative scale")
        return scale * self.size * self.size


class Strip(Shape):
    width: float

    def area(self, scale, log):
        return scale * self.size * self.width


class Asking(Shape):
    @in_python
    def area(self, scale, log):
        return self.ask(scale, log)


class Sheet(Struct):
    shapes: tuple[Shape, ...]
    log: Cell
    done: int

    def __init__(self, *shapes):
        self.shapes, self.log = shapes, Cell()

    def total(self, scale: float) -> float:
        result, self.done = 0.0, 0
        for i in range(len(self.shapes)):
            result += self.shapes[i].area(scale, self.log)
            self.done += 1
        return result


def make(cls, **fields):
    struct = cls()
    for name, value in fields.items():
        setattr(struct, name, value)
    return struct


@pytest.mark.parametrize("long", [False, True])
def test_an_interface_holds_any_subclass(long):
    seen = []
    asking = make(Asking, ask=lambda *arguments: seen.append(arguments) or 100)
    sheet = Sheet(make(Square, size=3), make(Strip, size=2, width=5), asking)
    total = compiled(sheet.total, long)
    assert [total(1.0), total(2.0)] == [119.0, 138.0]  # The first call links, the second is direct.
    assert seen == [(1.0, sheet.log), (2.0, sheet.log)] and sheet.log.value == 2
    sheet.shapes = (make(Strip, size=1, width=4),)
    assert total(1.0) == 4.0


@compiled_only
def test_compiling_the_parts_leaves_nothing_for_the_first_call(monkeypatch):
    sheet = Sheet(make(Square, size=3))
    total = compiled(sheet.total)
    compile_parts(sheet, sheet.log)
    monkeypatch.setattr("pg_agents.jit.struct.entry_point", None)
    assert total(1.0) == 9.0


@pytest.mark.parametrize("long", [False, True])
def test_a_kernels_exception_passes_through_python_and_kernels(long):
    inner = compiled(Sheet(make(Square, size=1)).total, long)
    sheet = Sheet(Strip(), make(Asking, ask=lambda scale, log: inner(scale)), Strip())
    total = compiled(sheet.total, long)
    for _ in range(2):
        with pytest.raises(ArithmeticError, match="a negative scale"):
            total(-1.0)
        assert sheet.done == 1
    assert total(2.0) == 2.0


def test_pythons_exception_arrives_as_it_was_raised():
    error = KeyError("mine")

    def fail(scale, log):
        raise error

    with pytest.raises(KeyError) as caught:
        compiled(Sheet(make(Asking, ask=fail)).total, long=True)(1.0)
    assert caught.value is error and caught.traceback[-1].name == "fail"


def test_a_method_that_gives_no_number_stops_its_caller():
    class Forgetful(Shape):
        def area(self, scale, log):
            self.size = scale

    for shape in make(Asking, ask=lambda scale, log: None), Forgetful():
        sheet = Sheet(shape, Square())
        with pytest.raises(TypeError):
            compiled(sheet.total)(1.0)
        assert sheet.log.value == 0
    with pytest.raises(NotImplementedError):
        compiled(Sheet(Shape()).total)(1.0)


@compiled_only
def test_what_cannot_be_compiled_says_why():
    class Wrong(Record):
        def recurse(self, n: int) -> int:
            return self.recurse(n - 1) if n else 0

        def replace(self) -> None:
            self.cell = self.cells[0]

        def pair(self) -> tuple[int, int]:
            return 1, 2

        def bare(self, n) -> None:
            pass

    with pytest.raises(TypingError, match="calls itself"):
        compiled(Wrong().recurse)
    with pytest.raises(TypingError, match="cannot replace cell"):
        compiled(Wrong().replace)
    with pytest.raises(TypeError, match="should return None, an int"):
        compiled(Wrong().pair)
    with pytest.raises(TypeError, match="annotate each argument"):
        compiled(Wrong().bare)


class Waiter(Struct):
    started: bool
    released: bool
    gave_up: bool

    def wait(self) -> bool:
        self.started = True
        for _ in range(10**8):
            answer_signals()
            if self.released:
                return True
        self.gave_up = True
        return False


def once_started(waiter, action):
    def watch():
        while not waiter.started:
            pass
        action()

    threading.Thread(target=watch, daemon=True).start()


def test_other_threads_run_during_a_long_call():
    wait = compiled((waiter := Waiter()).wait, long=True)
    once_started(waiter, lambda: setattr(waiter, "released", True))
    assert wait()


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")
def test_a_signal_can_stop_a_long_call():
    wait = compiled((waiter := Waiter()).wait, long=True)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            once_started(waiter, lambda: os.kill(os.getpid(), signal.SIGUSR1))
            wait()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert not waiter.gave_up
