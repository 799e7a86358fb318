"""The checkpoint file: a zip of ``agent.json`` and ``.npy`` arrays. Nothing in it is code."""

import io
import json
import math
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from gymnasium import spaces

FORMAT_VERSION = 1
MAX_ARRAY_BYTES = 8 * 2**30
MAX_JSON_BYTES = 16 * 2**20
HEADER = "agent.json"

File = str | os.PathLike[str] | IO[bytes]
Arrays = dict[str, dict[str, np.ndarray]]


class CheckpointError(ValueError):
    """A file cannot be loaded as an agent. The message names the file and the cause."""


def checkpoint_path(path: str | os.PathLike[str]) -> Path:
    """Where `save` writes: as in SB3, ``.zip`` is added only to a name without a suffix."""
    path = Path(path).expanduser()
    return path if path.suffix else path.with_suffix(".zip")


def write(file: File, header: dict[str, Any], arrays: Arrays) -> None:
    """A path holds either its old contents or the whole new checkpoint, whatever happens."""
    if sum(array.nbytes for group in arrays.values() for array in group.values()) > MAX_ARRAY_BYTES:
        raise ValueError(
            f"the agent's arrays pass the checkpoint limit of {MAX_ARRAY_BYTES >> 30} GiB"
        )
    if not isinstance(file, str | os.PathLike):
        _write_zip(file, header, arrays)
        return
    path = checkpoint_path(file).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        with partial.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, partial)
            _write_zip(stream, header, arrays)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_zip(stream: IO[bytes], header: dict[str, Any], arrays: Arrays) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        document = {"format": "pg_agents", "format_version": FORMAT_VERSION, **header}
        archive.writestr(HEADER, json.dumps(document, indent=1, allow_nan=False))
        for group, members in arrays.items():
            for name, array in members.items():
                with archive.open(f"{group}/{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def locate(file: File) -> Path | IO[bytes]:
    """The path itself or else, as in SB3, the path with ``.zip`` added."""
    if not isinstance(file, str | os.PathLike):
        return file
    path = Path(file).expanduser()
    for candidate in path, Path(f"{path}.zip"):
        if candidate.is_file():
            return candidate
    raise FileNotFoundError(
        f"there is no checkpoint at {path}" + ("" if path.suffix == ".zip" else f" or {path}.zip")
    )


def read(file: Path | IO[bytes]) -> tuple[dict[str, Any], Arrays]:
    """Sizes are checked before anything is unpacked or allocated."""
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise ValueError("it is not a zip file, or it has been cut short") from None
    with archive:
        if HEADER not in archive.namelist():
            if "_stable_baselines3_version" in archive.namelist():
                raise ValueError("it is an SB3 model. Load it with SB3, then use set_parameters")
            raise ValueError(f"it has no {HEADER}, so it is not a pg_agents checkpoint")
        if archive.getinfo(HEADER).file_size > MAX_JSON_BYTES:
            raise ValueError(f"its {HEADER} is past the limit of {MAX_JSON_BYTES >> 20} MiB")
        if (
            sum(member.file_size for member in archive.infolist())
            > MAX_ARRAY_BYTES + MAX_JSON_BYTES
        ):
            raise ValueError(f"it unpacks to more than the limit of {MAX_ARRAY_BYTES >> 30} GiB")
        header = json.loads(archive.read(HEADER))
        if not isinstance(header, dict) or header.get("format") != "pg_agents":
            raise ValueError("it is not a pg_agents checkpoint")
        if header["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {header['format_version']}, and this release reads version "
                f"{FORMAT_VERSION}. Upgrade pg_agents to open a newer format"
            )
        arrays: Arrays = {}
        for name in archive.namelist():
            if name.endswith(".npy"):
                group, _, key = name.removesuffix(".npy").partition("/")
                arrays.setdefault(group, {})[key] = _read_array(name, archive.read(name))
        return header, arrays


def _read_array(name: str, data: bytes) -> np.ndarray:
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {dtype} values, which are not plain numbers")
    if math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError(f"{name} claims the shape {shape}, which is not the size of its data")
    return np.load(io.BytesIO(data), allow_pickle=False)


def describe_space(space: Any, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """A space as JSON. Its arrays are added to `arrays`, and stand in the JSON by name."""

    def stored(array: np.ndarray) -> str:
        arrays[name := str(len(arrays))] = array
        return name

    if isinstance(space, spaces.Dict):
        parts = [[key, describe_space(part, arrays)] for key, part in space.spaces.items()]
        return {"type": "Dict", "parts": parts}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [describe_space(part, arrays) for part in space.spaces]}
    if isinstance(space, spaces.Box):
        return {"type": "Box", "low": stored(space.low), "high": stored(space.high)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": stored(space.nvec), "start": stored(space.start)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    return {
        "type": "Discrete",
        "n": int(space.n),
        "start": int(space.start),
        "dtype": str(space.dtype),
    }


def rebuild_space(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> spaces.Space:
    match description:
        case {"type": "Dict", "parts": parts}:
            keys = (tuple(key) if isinstance(key, list) else key for key, _ in parts)
            return spaces.Dict(
                [
                    (key, rebuild_space(part, arrays))
                    for key, (_, part) in zip(keys, parts, strict=True)
                ]
            )
        case {"type": "Tuple", "parts": parts}:
            return spaces.Tuple(rebuild_space(part, arrays) for part in parts)
        case {"type": "Box", "low": low, "high": high}:
            return spaces.Box(arrays[low], arrays[high], dtype=arrays[low].dtype.type)
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(arrays[nvec], arrays[nvec].dtype.type, start=arrays[start])
        case {"type": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"type": "Discrete", "n": n, "start": start, "dtype": dtype}:
            return spaces.Discrete(n, start=start, dtype=dtype)
    raise ValueError(f"it describes an unknown space, {description!r:.100}")
