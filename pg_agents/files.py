"""Writing a file without ever leaving half of one."""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path


def _start_beside(path: Path) -> Path:
    """A new, empty, hidden file in the folder of `path`. Errors name `path`."""
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        if path.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if path.exists() and not path.is_file():  # Such as a device, which must not be replaced.
            raise OSError(errno.EINVAL, "it is not a regular file")
        path.parent.mkdir(parents=True, exist_ok=True)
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
