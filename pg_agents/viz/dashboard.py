"""One frame: the env's picture, and beside it the policy, the critic and the return."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pg_agents.analysis.plots import trailing_mean
from pg_agents.loop.history import History
from pg_agents.viz.canvas import CARD, GREEN, INK, ORANGE, PURPLE, TRACK, Box, Canvas, Hue, short
from pg_agents.viz.playback import Scene, env_name
from pg_agents.viz.policy_card import draw_policy

WIDTH, GAP = 924, 10
PICTURE = Box(GAP, 42, GAP + 600, 442)
SIDE = Box(PICTURE.right + GAP, PICTURE.top, WIDTH - GAP, PICTURE.bottom)
POLICY_HEIGHT, CURVE_HEIGHT, FOOTER_HEIGHT = 164, 150, 22
KEYS = "Space: pause      Right: step      Up, Down: speed      Q: close"


def draw_frame(agent: Any, scene: Scene, status: str | None = None, curve: bool = False) -> Any:
    """A Pillow image. A window's `status` adds a footer, and `curve` the learning curve."""
    bottom = PICTURE.bottom + GAP + curve * (CURVE_HEIGHT + GAP)
    canvas = Canvas((WIDTH, bottom + (status is not None) * FOOTER_HEIGHT))
    canvas.text(GAP + 2, 22, f"{type(agent).__name__} on {env_name(scene.env)}"[:64], 17, INK)
    place = f"episode {scene.episode:,}, step {scene.step:,}"
    canvas.text(SIDE.right - 2, 22, f"{place}: {scene.ending}".rstrip(": "), 14, align="r")
    canvas.block(PICTURE, CARD)
    canvas.picture(PICTURE, scene.picture())

    rest = SIDE
    if scene.distribution is not None:
        draw_policy(canvas, SIDE._replace(bottom=SIDE.top + POLICY_HEIGHT), scene)
        rest = SIDE.inset(top=POLICY_HEIGHT + GAP)
    traces = [("critic's value", scene.values, ORANGE)] if scene.values else []
    traces.append(("return so far", scene.returns, GREEN))
    for box, trace in zip(rest.rows(len(traces), GAP), traces, strict=True):
        _draw_trace(canvas, box, len(scene.returns), *trace)

    if curve:
        box = Box(GAP, PICTURE.bottom + GAP, SIDE.right, bottom - GAP)
        _draw_learning_curve(canvas, box, agent.history, agent.num_timesteps)
    if status is not None:
        canvas.text(GAP + 2, bottom + 6, KEYS)
        canvas.text(SIDE.right - 2, bottom + 6, status, colour=INK, align="r")
    return canvas.image


def _draw_trace(
    canvas: Canvas, box: Box, steps: int, title: str, values: Sequence[float], hue: Hue
) -> None:
    y = np.nan_to_num(np.array(values), posinf=0, neginf=0)
    x, span = np.arange(len(y)), 25
    while span < steps - 1:  # Doubling, so that the line stands still most of the time.
        span *= 2
    box, limits = canvas.vertical_axis(canvas.card(box, title, short(values[-1]), hue.strong), y)
    with canvas.chart(box, (-0.02 * span, 1.02 * span), limits) as chart:
        for level in limits:
            chart.line(chart.xs, [level, level], TRACK, 1)
        chart.area(x, y, hue.pale)
        chart.line(x, y, hue.strong)
        chart.dots(x[-1:], y[-1:], hue.strong, 3)


def _draw_learning_curve(canvas: Canvas, box: Box, history: History, steps: int) -> None:
    title = f"training return over {steps:,} steps, {len(history):,} episodes"
    if not len(history):
        canvas.card(box, title)
        return
    x, y = history.timesteps, history.returns
    mean = trailing_mean(y, max(10, len(y) // 50))
    some = np.linspace(0, len(y) - 1, min(len(y), 400)).astype(int)
    room = canvas.card(box, title, short(mean[-1]), PURPLE.strong)
    box, limits = canvas.vertical_axis(room, y[some])
    with canvas.chart(box, (0, max(steps, x[-1])), limits) as chart:
        chart.dots(x[some], y[some], PURPLE.pale, 2)
        chart.line(x[some], mean[some], PURPLE.strong)
