"""The policy at one observation, for each kind of action space. The chosen action stands out."""

from functools import reduce
from operator import getitem
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from pg_agents.spaces.actions import UNBOUNDED
from pg_agents.spaces.trees import leaves_of
from pg_agents.viz.canvas import BLUE, INK, TRACK, Box, Canvas, round_limits, short
from pg_agents.viz.playback import Scene, env_name

MAX_ROWS = 8
MAX_PARTS = 2

_ACTION_NAMES = {
    "Acrobot": "back idle forward",
    "Blackjack": "stick hit",
    "CartPole": "left right",
    "CliffWalking": "up right down left",
    "FrozenLake": "left down right up",
    "FrozenLake8x8": "left down right up",
    "LunarLander": "idle left main right",
    "MountainCar": "left coast right",
    "ShortCorridor": "left right",
    "Taxi": "south north east west pickup dropoff",
    "TwoAction": "left right",
}


def action_names(env: gym.Env, space: Any) -> list[str]:
    """For a Discrete space: the env's own names, those of a well-known env, or the numbers."""
    core = env.unwrapped
    if hasattr(core, "get_action_meanings"):
        names = [str(name) for name in core.get_action_meanings()]
    else:
        names = _ACTION_NAMES.get(env_name(env).rpartition("/")[2].partition("-v")[0], "").split()
    if len(names) == space.n and space == core.action_space:
        return names
    return [str(space.start + index) for index in range(space.n)]


def draw_policy(canvas: Canvas, box: Box, scene: Scene) -> None:
    """The first few parts of a Dict or Tuple action get a card each."""
    parts = list(leaves_of(scene.env.action_space, "action"))[:MAX_PARTS]
    for row, (path, space) in zip(box.rows(len(parts), 6), parts, strict=True):
        policy, action = (reduce(getitem, path, one) for one in (scene.distribution, scene.action))
        title = " ".join(["policy", *map(str, path)])
        _draw_part(canvas, row, title, scene.env, space, policy, np.ravel(action))


def _draw_part(
    canvas: Canvas, box: Box, title: str, env: gym.Env, space: Any, policy: Any, action: np.ndarray
) -> None:
    shown = f"first {MAX_ROWS} of {len(action):,}" if len(action) > MAX_ROWS else ""
    if isinstance(space, spaces.Box):
        mean, std = np.ravel(policy.mean), np.ravel(policy.std)
        note = f"mean {short(mean[0])}, std {short(std[0])}" if len(action) == 1 else shown
        _densities(canvas, canvas.card(box, title, note), space, mean, std, action[:MAX_ROWS])
        return
    probs = np.ravel(policy.probs)
    if isinstance(space, spaces.MultiBinary):
        names = [f"bit {index}" for index in range(MAX_ROWS)]
        room = canvas.card(box, f"{title}: chance of 1", shown)
        _bars(canvas, room, names, probs[:MAX_ROWS], action)
    elif isinstance(space, spaces.MultiDiscrete):
        rows = canvas.card(box, title, shown).rows(min(len(action), MAX_ROWS), 4)
        groups = np.split(probs, np.cumsum(space.nvec.ravel())[:-1])
        for row, group, chosen in zip(rows, groups, action - space.start.ravel(), strict=False):
            _columns(canvas, row, group, chosen, top=1.0 if len(group) <= MAX_ROWS else group.max())
    elif isinstance(space, spaces.Discrete):
        chosen = action[0] - space.start
        if space.n <= MAX_ROWS:
            picked = np.arange(space.n) == chosen
            _bars(canvas, canvas.card(box, title), action_names(env, space), probs, picked)
        else:
            note = f"action {action[0]}: {probs[chosen]:.1%}"
            _columns(canvas, canvas.card(box, title, note), probs, chosen, probs.max())


def _bars(canvas: Canvas, box: Box, names: list[str], probs: np.ndarray, picked: Any) -> None:
    rows = box.rows(len(probs), 8 if len(probs) <= 4 else 4, tallest=30)
    for row, name, share, strong in zip(rows, names, probs, picked, strict=False):
        track = row.inset(left=56, right=40)
        filled = track._replace(right=track.left + round(share * track.size[0]))
        canvas.text(row.left, row.middle, name[:7], colour=INK)
        canvas.block(track, TRACK)
        canvas.block(filled, BLUE.strong if strong else BLUE.pale)
        canvas.text(row.right, row.middle, f"{share:.0%}", colour=INK, align="r")


def _columns(canvas: Canvas, box: Box, probs: np.ndarray, chosen: int, top: float) -> None:
    """Where there are more options than pixels, a column shows the likeliest of its options."""
    width, height = box.size
    count = min(len(probs), width // 2)
    firsts = np.arange(count) * len(probs) // count
    edges = (box.left + np.arange(count + 1) * width // count).tolist()
    picked = np.searchsorted(firsts, chosen, "right") - 1
    for index, share in enumerate(np.maximum.reduceat(probs, firsts) / top):
        track = Box(edges[index], box.top, edges[index + 1] - (2 if count < 50 else 0), box.bottom)
        canvas.block(track, TRACK)
        filled = track._replace(top=box.bottom - max(1, round(share * height)))
        canvas.block(filled, BLUE.strong if index == picked else BLUE.pale)


def _densities(canvas: Canvas, box: Box, space: Any, mean: Any, std: Any, action: Any) -> None:
    """A bell of each mean and deviation, at full height. Grey lies outside the Box."""
    roomy = len(action) <= 2  # Then there is space for ticks.
    rows = box.inset(bottom=14 if roomy else 0).rows(len(action), 16 if roomy else 3)
    z = np.linspace(-4, 4, 65)
    for index, row in enumerate(rows):
        low, high = float(space.low.flat[index]), float(space.high.flat[index])
        x = mean[index] + std[index] * z
        reach = max(map(abs, round_limits(x[0], x[-1])))
        first = low if low > -UNBOUNDED else min(-reach, high - 1)
        last = high if high < UNBOUNDED else max(reach, low + 1)
        left, right = min(first, mean[index]), max(last, mean[index])  # It may be outside the Box.
        margin = (right - left) / 5 or 1.0
        xs = left - margin, right + margin
        with canvas.chart(row, xs, (0, 1)) as chart:
            chart.area([xs[0], low], [1, 1], TRACK)
            chart.area([high, xs[1]], [1, 1], TRACK)
            chart.line(xs, [0, 0], BLUE.pale, 1)
            inside = np.clip(x, *xs)
            bell = np.exp(-0.5 * ((inside - mean[index]) / max(std[index], 1e-30)) ** 2)
            chart.area(inside, bell, BLUE.pale)
            chart.line(inside, bell, BLUE.strong, 2 if roomy else 1)
            chart.line([action[index]] * 2, [0, 1], INK)
        if roomy:
            for tick in left, (left + right) / 2, right:
                across = round(np.interp(tick, xs, (row.left, row.right)))
                canvas.text(across, row.bottom + 8, short(tick), 11, align="m")
