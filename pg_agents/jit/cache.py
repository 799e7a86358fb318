"""Machine code on disk. Whatever goes wrong here, the caller just compiles."""

import contextlib
import functools
import hashlib
import os
import sys
import time
from pathlib import Path

import llvmlite
import numba
import numpy as np

from pg_agents import source_files
from pg_agents.files import replacing
from pg_agents.jit import machine, originals
from pg_agents.jit.hooks import AppDirs, config

UNUSED_SECONDS = 30 * 24 * 3600  # An entry that has not been loaded for this long is removed.
_CHECKSUM_BYTES = 32
_SETTINGS = (
    *("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "DEBUG_JIT", "EXTEND_VARIABLE_LIFETIMES"),
    *("FULL_TRACEBACKS", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE", "USING_SVML"),
)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


_INSTALL = _digest(source_files.FOLDER)[:8]


def _folders() -> list[Path]:
    """In order of preference."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "pg_agents")]
    beside = Path(source_files.FOLDER, "__pycache__", "kernels")
    return [beside, Path(AppDirs("pg_agents", False).user_cache_dir)]


@functools.cache
def _edition() -> str:
    """A hash of the install's folder and of its source, with which each entry's name starts."""
    source = hashlib.sha256()
    for path in sorted(source_files.AT_IMPORT):
        source.update(path.encode(errors="replace") + Path(path).read_bytes())
    return f"{_INSTALL}-{source.hexdigest()[:16]}"


def _settings() -> str:
    """Numba reads these again from the environment whenever it compiles."""
    config.reload_config()
    return repr([getattr(config, name, None) for name in _SETTINGS])


_SETTINGS_AT_IMPORT = _settings()
_changed = False


def usable() -> bool:
    """Whether the package's source, its constants and Numba's settings are as they were at import.

    Once false it stays false, since code that was compiled meanwhile is reused in later entries.
    """
    global _changed
    _changed = _changed or _settings() != _SETTINGS_AT_IMPORT or not originals.intact()
    return not _changed


def entry_name(description: str) -> str | None:
    """The name of the file for the code that `description` asks for, if the source can be read."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    processor = machine.TRIPLE, machine.CPU_NAME, machine.CPU_FEATURES
    shape = description, versions, processor, _SETTINGS_AT_IMPORT, sys.flags.optimize
    try:
        return f"{_edition()}-{_digest(shape)}.kernel"
    except OSError:
        return None


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            data = (folder / name).read_bytes()
            if data[:_CHECKSUM_BYTES] == _checksum(name, code := data[_CHECKSUM_BYTES:]):
                with contextlib.suppress(OSError):
                    os.utime(folder / name)
                return code
    return None


def write(name: str, code: bytes) -> None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            with replacing(folder / name) as partial:
                _remove_old_entries(folder)
                partial.write_bytes(_checksum(name, code) + code)
            return


@functools.cache
def _remove_old_entries(folder: Path) -> None:
    for path in folder.glob("*.kernel*"):
        outdated = path.name.startswith(_INSTALL) and not path.name.startswith(_edition())
        with contextlib.suppress(OSError):
            if outdated or time.time() - path.stat().st_mtime > UNUSED_SECONDS:
                path.unlink()
