"""A replay buffer's file, which is laid out like a checkpoint."""

from typing import Any

from pg_agents.errors import CheckpointError
from pg_agents.storage import file as checkpoint
from pg_agents.storage.spaces import space_as_json


def _spaces(model: Any) -> list[str]:
    return [space_as_json(one.space) for one in (model.observations, model.actions)]


def write(path: checkpoint.File, model: Any) -> None:
    checkpoint.write(
        path, {"replay_spaces": _spaces(model)}, {"replay": model.parts["replay"].arrays()}
    )


def read(path: checkpoint.File, model: Any) -> None:
    with checkpoint.opened(path) as file:
        try:
            header, arrays = checkpoint.read(file)
            if "replay" not in arrays:
                raise ValueError("it holds an agent, which `load` opens")
            if header["replay_spaces"] != _spaces(model):
                raise ValueError(f"it is for other spaces: {header['replay_spaces']!s:.400}")
            model.parts["replay"].restore(arrays["replay"], model.policy)
        except Exception as error:  # zipfile, zlib and NumPy each report damage in several ways.
            name = getattr(file, "name", "the file")
            raise CheckpointError(f"cannot load the replay buffer {name}: {error}") from error
