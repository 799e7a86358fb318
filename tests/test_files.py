import os
import subprocess
import sys
import time

import pytest

from pg_agents.files import ABANDONED_AFTER_SECONDS, check_writable, replacing

WRITER = """
import pathlib, sys
from pg_agents.files import replacing

with replacing(pathlib.Path(sys.argv[1])) as partial:
    partial.write_text("theirs")
    print(partial.name, flush=True)
    input()
"""


def write(path):
    with replacing(path) as partial:
        partial.write_text("new")


@pytest.mark.parametrize("attempt", [write, check_writable])
@pytest.mark.parametrize("name", ["best", "link"])
def test_a_read_only_file_is_not_replaced(tmp_path, attempt, name):
    (path := tmp_path / "best").write_text("old")
    path.chmod(0o444)
    (tmp_path / "link").symlink_to(path)
    with pytest.raises(PermissionError, match="best: it is read-only"):
        attempt(tmp_path / name)
    assert path.read_text() == "old" and sorted(os.listdir(tmp_path)) == ["best", "link"]


def test_a_killed_writers_file_is_removed_and_a_live_ones_is_not(tmp_path):
    def start(name):
        command = [sys.executable, "-c", WRITER, tmp_path / name]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with start("live") as live, start("killed") as killed:
        in_use, left = (tmp_path / one.stdout.readline().strip() for one in (live, killed))
        os.utime(in_use, (0, 0))  # However long it has been stopped.
        killed.kill()
        killed.wait()
        assert left.exists()
        write(tmp_path / "ours")
        assert in_use.exists() and not left.exists()
        live.communicate("\n")
    assert sorted(os.listdir(tmp_path)) == ["live", "ours"]


@pytest.mark.parametrize("writer", ["", "00000000-999999999-"], ids=["0.1.0", "another machine"])
def test_an_unknown_writers_file_is_removed_only_when_old(tmp_path, writer):
    recent, old = (tmp_path / f".{writer}{digit * 12}.partial" for digit in "ab")
    unrelated, long_ago = tmp_path / ".download.partial", time.time() - 2 * ABANDONED_AFTER_SECONDS
    for path in recent, old, unrelated:
        path.touch()
    for path in old, unrelated:
        os.utime(path, (long_ago, long_ago))
    write(tmp_path / "ours")
    assert set(tmp_path.iterdir()) == {recent, unrelated, tmp_path / "ours"}
