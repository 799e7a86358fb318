"""Logging where SB3 is not in use."""

from typing import Any

from pg_agents.interop.sb3 import sb3_in_use, sb3_logger


class PlainLogger:
    """The `record` and `dump` of SB3's logger, printing to standard output."""

    def __init__(self, verbose: int) -> None:
        self.verbose = verbose
        self.name_to_value: dict[str, Any] = {}

    def record(self, key: str, value: Any, exclude: Any = None) -> None:
        self.name_to_value[key] = value

    def dump(self, step: int = 0) -> None:
        if self.verbose and self.name_to_value:
            width = max(map(len, self.name_to_value))
            for key, value in sorted(self.name_to_value.items()):
                print(f"{key:<{width}}  {f'{value:.4g}' if isinstance(value, float) else value}")
            print(flush=True)
        self.name_to_value.clear()


def make_logger(
    verbose: int, tensorboard_log: str | None = None, name: str = "", new_run: bool = True
) -> Any:
    if tensorboard_log is not None or sb3_in_use():
        return sb3_logger(verbose, tensorboard_log, name, new_run)
    return PlainLogger(verbose)
