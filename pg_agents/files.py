"""Writing a file without ever leaving half of one, or losing a whole one."""

import contextlib
import errno
import itertools
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

ABANDONED_AFTER_SECONDS = 86_400
_PARTIAL = ".pg_agents-{}.partial"


def unused_name(path: Path) -> Path:
    """`path`, or if that exists the first free one of ``name-2.zip``, ``name-3.zip`` and so on."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(one for one in itertools.chain([path], numbered) if not one.exists())


def check_writable(path: Path) -> None:
    """Raise now what `replacing` would raise after the work is done."""
    _start_beside(path.resolve()).unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary file to write, which replaces `path` if the block ends without an error.

    If `path` cannot be replaced, as on Windows while it is open elsewhere, the new file is kept
    under another name, which the error gives.
    """
    path = path.resolve()
    partial = _start_beside(path)
    try:
        yield partial
        with partial.open("rb+") as stream:
            os.fsync(stream.fileno())
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    with contextlib.suppress(OSError):  # There is no old file, or the disk has no permissions.
        shutil.copymode(path, partial)
    try:
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial = Path(shutil.move(partial, unused_name(path)))
        raise type(error)(
            f"cannot replace {path}, which may be open in another program ({error.strerror}). "
            f"The new file is kept as {partial}"
        ) from error


def _start_beside(path: Path) -> Path:
    """Create an empty, hidden file in the folder of `path`. Errors name `path`."""
    partial = path.with_name(_PARTIAL.format(uuid.uuid4().hex[:12]))
    try:
        _check_replaceable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(path.parent)
        partial.touch(exist_ok=False)
    except FileExistsError as error:
        raise NotADirectoryError(f"cannot write {path}: {error.filename} is a file") from error
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}") from error
    return partial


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


def _remove_abandoned(folder: Path) -> None:
    """Remove the temporary files that killed processes left behind."""
    for partial in folder.glob(_PARTIAL.format("*")):
        with contextlib.suppress(OSError):  # It is another user's, or has just gone.
            if time.time() - partial.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                partial.unlink()
