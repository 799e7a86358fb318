"""The checkpoint file: a zip of ``agent.json`` and ``.npy`` arrays. Nothing in it is code."""

import contextlib
import io
import json
import math
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from pg_agents.files import replacing
from pg_agents.storage.migrations import FORMAT_VERSION, Arrays, migrate

MAX_ARRAY_BYTES = 8 * 2**30
MAX_JSON_BYTES = 16 * 2**20
HEADER = "agent.json"
_BOUNDED_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}  # The others unpack without a limit.

File = str | os.PathLike[str] | IO[bytes]


def _is_path(file: Any) -> bool:
    path = isinstance(file, str | os.PathLike)
    if not path and (isinstance(file, io.TextIOBase) or not hasattr(file, "write")):
        raise TypeError(f"expected a path, or a file opened in binary mode, not {file!r:.200}")
    return path


def checkpoint_path(path: str | os.PathLike[str]) -> Path:
    """Where `save` writes: as in SB3, ``.zip`` is added only to a name without a suffix."""
    given, path = os.fspath(path), Path(path).expanduser()
    if not path.name:
        raise ValueError(f"a checkpoint's path needs a file name, and {given!r} has none")
    return path if path.suffix else path.with_suffix(".zip")


def write(file: Any, header: dict[str, Any], arrays: Arrays) -> None:
    """A path holds either its old contents or the whole new checkpoint, whatever happens."""
    if sum(array.nbytes for group in arrays.values() for array in group.values()) > MAX_ARRAY_BYTES:
        raise ValueError(f"the agent passes the checkpoint limit of {MAX_ARRAY_BYTES >> 30} GiB")
    document = {"format": "pg_agents", "format_version": FORMAT_VERSION, **header}
    document["arrays"] = _names(arrays)
    text = json.dumps(document, indent=1, allow_nan=False, default=np.generic.item)
    if len(text) > MAX_JSON_BYTES:
        raise ValueError(f"the agent's {HEADER} passes the limit of {MAX_JSON_BYTES >> 20} MiB")
    if not _is_path(file):
        return _write_zip(file, text, arrays)
    with replacing(checkpoint_path(file)) as partial, partial.open("wb") as stream:
        _write_zip(stream, text, arrays)


def _write_zip(stream: IO[bytes], header: str, arrays: Arrays) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(HEADER, header)
        for group, members in arrays.items():
            for name, array in members.items():
                with archive.open(f"{group}/{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


@contextlib.contextmanager
def opened(file: Any) -> Iterator[IO[bytes]]:
    """An open file as it is; or the path, with or without ``.zip``, whichever is newer."""
    if not _is_path(file):
        yield file
        return
    path = Path(file).expanduser()
    files = [one for one in (path, Path(f"{path}.zip")) if one.is_file()]
    files = files[:1] if path.suffix else files[::-1]  # Only then does `save` add the suffix.
    found = max(files, key=lambda one: one.stat().st_mtime_ns, default=None)
    if found is None:
        other = "" if path.suffix == ".zip" else f" or {path}.zip"
        raise FileNotFoundError(f"there is no checkpoint at {path}{other}")
    with found.open("rb") as stream:
        yield stream


def read(stream: IO[bytes]) -> tuple[dict[str, Any], Arrays]:
    """In today's format. Sizes are checked before anything is unpacked or allocated."""
    try:
        archive = zipfile.ZipFile(stream)
    except zipfile.BadZipFile:
        raise ValueError("it is not a zip file, or it has been cut short") from None
    with archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_ARRAY_BYTES + MAX_JSON_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
        if {member.compress_type for member in members} - _BOUNDED_METHODS:
            raise ValueError("it is compressed by a method other than deflate")
        named = _without_top_folder(members)
        header, arrays = _read_header(archive, named), Arrays()
        for name, member in named.items():
            if name.endswith(".npy"):
                group, _, key = name.removesuffix(".npy").partition("/")
                arrays.setdefault(group, {})[key] = _read_array(archive, member)
    if odd := set(header["arrays"]) ^ set(_names(arrays)):
        raise ValueError(f"its arrays are not those that it lists: see {min(odd):.100}")
    migrate(header, arrays)
    return header, arrays


def _names(arrays: Arrays) -> list[str]:
    return sorted(f"{group}/{name}" for group, members in arrays.items() for name in members)


def _without_top_folder(members: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    """Zipping an unzipped checkpoint can add a top folder and, on macOS, hidden files."""
    paths = {PurePosixPath(member.filename.replace("\\", "/")): member for member in members}
    tops = [path.parent for path in paths if path.name == HEADER]
    if len(tops) > 1:
        raise ValueError(f"it holds {len(tops)} checkpoints")
    top = tops[0] if tops else PurePosixPath()
    return {
        str(path.relative_to(top)): member
        for path, member in paths.items()
        if path.is_relative_to(top) and not path.name.startswith("._")
    }


def _read_header(archive: zipfile.ZipFile, named: dict[str, zipfile.ZipInfo]) -> dict[str, Any]:
    if "_stable_baselines3_version" in named:
        raise ValueError("it is an SB3 model. Load it with SB3, then use pg.from_sb3")
    if HEADER not in named:
        raise ValueError(f"it has no {HEADER}, so it is not a pg_agents checkpoint")
    if named[HEADER].file_size > MAX_JSON_BYTES:
        raise ValueError(f"its {HEADER} is past the limit of {MAX_JSON_BYTES >> 20} MiB")
    with archive.open(named[HEADER]) as member:
        try:
            header = json.loads(member.read(MAX_JSON_BYTES))
        except ValueError as error:
            raise ValueError(f"its {HEADER} is not JSON: {error}") from None
    if not isinstance(header, dict) or header.get("format") != "pg_agents":
        raise ValueError("it is not a pg_agents checkpoint")
    if header["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"it has format version {header['format_version']!r:.20}, and this release reads "
            f"versions 1 to {FORMAT_VERSION}. Upgrade pg_agents to open a newer format"
        )
    return header


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise ValueError(f"{member.filename} is not in version 1.0 of NumPy's format")
        shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
        if dtype.kind not in "biuf":
            raise ValueError(f"{member.filename} holds {dtype} values, which are not plain numbers")
        size = math.prod(shape) * dtype.itemsize
        if size != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} claims the shape {shape}, which is not its size")
        values = np.frombuffer(stream.read(size), dtype)
        return values.reshape(shape, order="F" if by_columns else "C")
