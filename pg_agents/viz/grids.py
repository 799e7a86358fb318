"""The policy on a grid world, as arrows over the critic's values."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

GridWorld = FrozenLakeEnv | CliffWalkingEnv

LONGEST_ARROW = 0.46  # In cells, for an action that is certain.
_LEFT, _DOWN, _RIGHT, _UP = (-1, 0), (0, 1), (1, 0), (0, -1)  # The first row is at the top.
_NEVER_ACTS = {"H": "hole", "C": "cliff", "G": "goal"}


def _map_and_moves(env: Any) -> tuple[np.ndarray, np.ndarray]:
    """A letter for each cell, as FrozenLake has them, and the direction of each action."""
    if isinstance(env, FrozenLakeEnv):
        return np.asarray(env.desc).astype(str), np.array([_LEFT, _DOWN, _RIGHT, _UP])
    letters = np.where(env._cliff, "C", "F")
    letters.flat[env.start_state_index], letters[-1, -1] = "S", "G"
    return letters, np.array([_UP, _RIGHT, _DOWN, _LEFT])


def plot_grid(
    ax: Any, env: Any, policy: Callable[[int], Any], value: Callable[[int], Any] | None
) -> None:
    """`policy` and `value` take the number of a cell. An arrow's length is its action's chance."""
    letters, moves = _map_and_moves(env)
    cells = np.flatnonzero(~np.isin(letters, list(_NEVER_ACTS))).tolist()
    values = np.full(letters.shape, np.nan)
    if value:
        values.flat[cells] = [float(value(cell)) for cell in cells]
    image = ax.imshow(values, cmap="summer")
    if value:
        ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="critic's value")

    rows, columns = np.divmod(np.repeat(cells, len(moves)), letters.shape[1])
    chances = np.array([policy(cell).probs for cell in cells])
    arrows = (LONGEST_ARROW * chances[..., None] * moves).reshape(-1, 2)
    in_cells = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "xy", "width": 0.035}
    ax.quiver(columns, rows, *arrows.T, **in_cells, headwidth=4, minlength=0)

    for (row, column), letter in np.ndenumerate(letters):
        if letter in _NEVER_ACTS:
            ax.text(column, row, _NEVER_ACTS[letter], ha="center", va="center", size="small")
        elif letter == "S":
            ax.text(column - 0.45, row - 0.45, "S", ha="left", va="top", size="small")
    ax.set(xticks=np.arange(letters.shape[1] + 1) - 0.5, yticks=np.arange(len(letters) + 1) - 0.5)
    ax.tick_params(length=0, labelbottom=False, labelleft=False)
    ax.grid(True, color="grey", alpha=1)
    ax.set_axisbelow(False)
