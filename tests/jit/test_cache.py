"""The disk cache never gives wrong code, and never stops a run."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from miniature import Miniature, result_of

from pg_agents.jit import cache, machine, originals
from pg_agents.nn import products

pytestmark = pytest.mark.slow

ANSWER = "print(compiled(Toy().answer)())"
EDIT = """
import pathlib
path = pathlib.Path("pg_agents/toy.py")
path.write_text(path.read_text().replace("ANSWER = 42", "ANSWER = 43"))
"""


@pytest.fixture
def miniature(tmp_path):
    return Miniature(tmp_path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """This process's cache is an empty folder, and what a test does to it is forgotten."""
    monkeypatch.setattr(cache, "_folders", lambda: [tmp_path])
    monkeypatch.setattr(cache, "_changed", False)
    return tmp_path


def test_processes_fill_a_cache_at_once_and_a_later_one_compiles_nothing(miniature):
    code = """
read = compiled(Toy().read)
try:
    read(99)
except LookupError as error:
    print(read(3), error)
"""
    outputs = [out for out, _ in map(result_of, [miniature.start(code) for _ in range(2)])]
    assert outputs == ["3.0 not that one"] * 2
    assert miniature.run(code) == ("3.0 not that one", False)
    assert len(miniature.entries()) == 2


def test_an_edit_after_import_neither_reads_nor_spoils_the_cache(miniature):
    assert miniature.run(EDIT + ANSWER) == ("42", True)
    assert not miniature.entries()
    assert miniature.run(ANSWER) == ("43", True)
    (first,) = miniature.entries()
    # The same again, when there is an entry for the source as it was, and the module loads late.
    late = "import pg_agents.jit.struct\n" + EDIT.replace("43", "44").replace("42", "43")
    assert miniature.run(ANSWER, before=late) == ("44", True)
    assert miniature.run(ANSWER) == ("44", True)
    assert len(miniature.entries()) == 1 and not first.exists()


def test_neither_a_users_subclass_nor_a_patched_constant_is_stored(miniature):
    code = """
class Mine(Toy):
    def answer(self):
        return 7
print(compiled(Mine().answer)())
import pg_agents.toy
pg_agents.toy.ANSWER = 8
"""
    assert miniature.run(code + ANSWER) == ("7\n8", True)
    assert not miniature.entries()


def test_a_patched_kernel_or_a_changed_setting_turns_the_cache_off_for_good(folder, monkeypatch):
    for change in (
        lambda patch: patch.setattr(products, "_tiles", products._rows),
        lambda patch: patch.setenv("NUMBA_OPT", "1"),
        lambda patch: patch.setattr(originals, "_files", {"in/an/archive.py"}),
    ):
        monkeypatch.setattr(cache, "_changed", False)
        assert cache.usable()
        with monkeypatch.context() as patch:
            change(patch)
            assert not cache.usable()
        assert not cache.usable()


def test_a_generic_processor_has_its_own_width_and_entries(miniature):
    groups = "print(compiled(Toy().groups)())"
    wide = "+avx512f" in machine.get_host_cpu_features().split(",")
    assert miniature.run(groups) == ("1" if wide else "2", True)
    assert miniature.run(groups, NUMBA_CPU_NAME="generic") == ("2", True)
    # A node with another processor shares the generic entry.
    other_node = """
import llvmlite.binding, numba.core.codegen
llvmlite.binding.get_host_cpu_name = lambda: "other"
numba.core.codegen.get_host_cpu_features = lambda: "-avx512f" if %s else "+avx512f"
"""
    assert miniature.run(groups, other_node % wide, NUMBA_CPU_NAME="generic") == ("2", False)


@pytest.mark.parametrize(
    "name",
    [
        "pg_agents.jit.machine.CPU_FEATURES",
        "pg_agents.jit.machine.CPU_NAME",
        "pg_agents.jit.machine.TRIPLE",
        "numba.__version__",
        "llvmlite.__version__",
        "numpy.__version__",
        "sys.version",
    ],
)
def test_an_entry_is_named_for(name, monkeypatch):
    usual = cache.entry_name("code")
    monkeypatch.setattr(name, "another")
    assert usual != cache.entry_name("code") is not None


def test_a_damaged_entry_is_compiled_again_and_repaired(miniature):
    miniature.run(ANSWER)
    (entry,) = miniature.entries()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:100] + bytes(len(whole) - 100))
    assert miniature.run(ANSWER) == ("42", True)
    assert entry.read_bytes()[100:].strip(b"\0")


def test_no_damage_goes_unnoticed(folder):
    cache.write("a.kernel", b"machine code")
    whole = (folder / "a.kernel").read_bytes()
    assert cache.read("a.kernel") == b"machine code"
    (folder / "b.kernel").write_bytes(whole)
    assert cache.read("b.kernel") is None
    for i in range(len(whole)):
        for damaged in whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]:
            (folder / "a.kernel").write_bytes(damaged)
            assert cache.read("a.kernel") is None


def test_a_full_disk_leaves_nothing_behind(miniature):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert miniature.run(ANSWER, before=full) == ("42", True)
    assert miniature.cache.exists() and not miniature.entries()


def test_a_folder_that_cannot_be_made_gives_way_to_the_next(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setattr(cache, "_folders", lambda: [folder / "file" / "kernels"])
    cache.write("a.kernel", b"code")
    assert cache.read("a.kernel") is None
    monkeypatch.setattr(cache, "_folders", lambda: [folder / "file" / "kernels", folder / "home"])
    cache.write("a.kernel", b"code")
    assert cache.read("a.kernel") == b"code"


def test_a_reader_never_meets_half_an_entry(folder):
    codes = [bytes([n]) * 200_000 for n in range(4)]

    def write_and_read(code):
        return {cache.write("a.kernel", code) or cache.read("a.kernel") for _ in range(20)}

    with ThreadPoolExecutor(4) as pool:
        found = set().union(*pool.map(write_and_read, codes))
    # Windows refuses to open a file while it is being replaced, which only costs a compile.
    assert found & set(codes) and found <= {*codes, *[None] * (os.name == "nt")}
    assert [path.name for path in folder.iterdir()] == ["a.kernel"]


def test_entries_go_once_they_have_long_been_unused(folder):
    cache.write("used.kernel", b"code")
    for name in "unused.kernel", "killed.kernel.1234", "notes.txt":
        (folder / name).touch()
    for path in folder.iterdir():
        os.utime(path, (long_ago := time.time() - cache.UNUSED_SECONDS - 60, long_ago))
    (folder / "recent.kernel").touch()
    cache.read("used.kernel")
    cache._remove_old_entries.cache_clear()  # As in the next process.
    cache.write("new.kernel", b"code")
    left = {path.stem for path in folder.iterdir()}
    assert left == {"new", "notes", "recent", "used"}
