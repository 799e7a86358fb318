"""Writing a file without ever leaving half of one."""

import contextlib
import errno
import functools
import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

ABANDONED_AFTER_SECONDS = 7 * 86_400
# The name says who is writing, except where 0.1.0 made it.
_PARTIAL = re.compile(r"\.(?:(?P<machine>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{12}\.partial")


@functools.cache
def _machine() -> str:
    """The same wherever a process id means the same: one boot of one host, in one container."""
    marks = platform.node()
    with contextlib.suppress(OSError):
        marks += Path("/proc/sys/kernel/random/boot_id").read_text()
        marks += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(marks.encode()):08x}"


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # Only asks.
    except ProcessLookupError:
        return True
    return False


def _remove_abandoned(folder: Path) -> None:
    """Remove what killed writers left. A writer that cannot be asked after is given a week."""
    for match in filter(None, map(_PARTIAL.fullmatch, os.listdir(folder))):
        partial = folder / match[0]
        with contextlib.suppress(OSError):  # It is another user's, or has just gone.
            if os.name == "posix" and match["machine"] == _machine():
                abandoned = _has_ended(int(match["pid"]))
            else:
                abandoned = time.time() - partial.stat().st_mtime > ABANDONED_AFTER_SECONDS
            if abandoned:
                partial.unlink()


def _check_replaceable(path: Path) -> None:
    if path.is_dir():
        raise OSError(errno.EISDIR, "it is a folder")
    if not path.exists():
        return
    if not path.is_file():  # Such as a device.
        raise OSError(errno.EINVAL, "it is not a regular file")
    # A rename ignores the file's permissions, and `access` lets root write anything.
    if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise OSError(errno.EACCES, "it is read-only")


def _start_beside(path: Path) -> Path:
    """A new, empty, hidden file in the folder of `path`. Errors name `path`."""
    partial = path.with_name(f".{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:12]}.partial")
    try:
        _check_replaceable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(PermissionError):  # A folder can be writable but not listable.
            _remove_abandoned(path.parent)
        partial.touch(exist_ok=False)
    except FileExistsError as error:
        raise NotADirectoryError(f"cannot write {path}: {error.filename} is a file") from error
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}") from error
    return partial


def check_writable(path: Path) -> None:
    """Raise now what `replacing` would raise after the work is done."""
    _start_beside(path.resolve()).unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` only if nothing goes wrong."""
    path = path.resolve()
    partial = _start_beside(path)
    try:
        yield partial
        with partial.open("rb+") as stream:
            os.fsync(stream.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
