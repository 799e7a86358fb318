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
def test_a_read_only_file_is_not_replaced(tmp_path, attempt):
    (path := tmp_path / "best").write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="best: it is read-only"):
        attempt(path)
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["best"]


def test_what_a_killed_writer_left_is_removed_once_it_is_old(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "theirs"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as writer:
        left = tmp_path / writer.stdout.readline().strip()
        writer.kill()
    write(tmp_path / "ours")
    assert left.exists()
    (unrelated := tmp_path / ".download.partial").touch()
    for path in left, unrelated:
        os.utime(path, (time.time() - 2 * ABANDONED_AFTER_SECONDS,) * 2)
    write(tmp_path / "ours")
    assert set(tmp_path.iterdir()) == {unrelated, tmp_path / "ours"}


def test_a_finished_file_is_kept_if_it_cannot_take_its_place(tmp_path):
    with (
        pytest.raises(OSError, match=r"kept as .*best-2\.zip"),
        replacing(tmp_path / "best.zip") as partial,
    ):
        partial.write_text("new")
        (tmp_path / "best.zip").mkdir()
    assert sorted(os.listdir(tmp_path)) == ["best-2.zip", "best.zip"]
    assert (tmp_path / "best-2.zip").read_text() == "new"


@pytest.mark.skipif(os.name != "nt", reason="only Windows refuses to replace an open file")
def test_a_file_that_is_open_elsewhere_costs_neither_version(tmp_path):
    (path := tmp_path / "best.zip").write_text("old")
    with path.open(), pytest.raises(PermissionError, match="open in another program"):
        write(path)
    assert (path.read_text(), (tmp_path / "best-2.zip").read_text()) == ("old", "new")
