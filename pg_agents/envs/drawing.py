"""Pictures of the toy environments."""

from typing import Any

import numpy as np

from pg_agents.envs import bandit, corridor, two_action
from pg_agents.envs.tabular import LEFT, NO_MOVE, RIGHT, TabularEnv
from pg_agents.extras import require

pygame = require("pygame", "viz")

Point = tuple[float, float]
WIDTH = 608  # Video encoders like multiples of 16.
INK, FAINT, PAPER = "#22272e", "#7d8590", "#ffffff"
FLOOR, PRIZE, ODD = "#e9edf2", "#cdeccf", "#ffe3bf"
AGENT, TRAIL, SURPRISE, TARGET = "#1f6feb", "#b6d0f8", "#d9480f", "#2b8a3e"
DIRECTIONS = {LEFT: "left", RIGHT: "right"}


class Sketch:
    def __init__(self, height: int) -> None:
        pygame.font.init()  # Every time: closing one of Gymnasium's envs shuts it down.
        self.surface = pygame.Surface((WIDTH, height))
        self.surface.fill(PAPER)
        self.fonts = {size: pygame.font.Font(None, size) for size in (21, 28)}

    def text(self, words: str, centre: Point, colour: str = FAINT, size: int = 21) -> None:
        image = self.fonts[size].render(words, True, colour)
        self.surface.blit(image, image.get_rect(center=centre))

    def heading(self, words: str) -> None:
        self.text(words, (WIDTH / 2, 28), INK, 28)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        circle = getattr(pygame.draw, "aacircle", pygame.draw.circle)  # Only pygame-ce smooths.
        circle(self.surface, colour, centre, radius)

    def line(self, start: Point, end: Point, colour: str, width: int = 1) -> None:
        pygame.draw.line(self.surface, colour, start, end, width)

    def arrow(self, start: float, end: float, y: float, colour: str) -> None:
        neck = end - np.sign(end - start) * 12
        self.line((start, y), (neck, y), colour, 3)
        pygame.draw.polygon(self.surface, colour, [(end, y), (neck, y - 7), (neck, y + 7)])

    def pixels(self) -> np.ndarray:
        return np.ascontiguousarray(pygame.surfarray.array3d(self.surface).swapaxes(0, 1))


def _draw_row(
    env: TabularEnv, cells: list[tuple[str, str]], first: int, place: int, surprise: str, rule: str
) -> np.ndarray:
    """A row of cells with the agent, the move that it chose, and what came of it.

    Args:
        cells: The colour and the label of each.
        first: Which of them is state 0.
        place: Which of them the agent is in.
        surprise: What to say when the agent moved against its choice.
    """
    sketch, rules = Sketch(256), env.dynamics
    size, y = min(104, (WIDTH - 32) // len(cells)), 140
    centres = (WIDTH / 2 + size * (np.arange(len(cells)) - (len(cells) - 1) / 2)).tolist()
    for x, (colour, label) in zip(centres, cells, strict=True):
        box = pygame.Rect(x - size / 2 + 3, y - 38, size - 6, 76)
        pygame.draw.rect(sketch.surface, colour, box, border_radius=10)
        sketch.text(label, (x, y + 54), INK)
    if rules.previous == NO_MOVE:
        sketch.heading("start")
    else:
        before, action = first + rules.previous, int(rules.action[0])
        chosen, moved = (1 if action == RIGHT else -1), place - before
        note = "" if moved == chosen else f", {surprise if moved else 'hit the wall'}"
        sketch.heading(f"chose {DIRECTIONS[action]}{note}:  reward {rules.reward:+.1f}")
        x = centres[before]
        sketch.disc((x, y), 20, TRAIL)
        sketch.arrow(x, x + chosen * size * 0.7, y - 58, SURPRISE if note else AGENT)
    sketch.disc((centres[place], y), 20, AGENT)
    sketch.text(rule, (WIDTH / 2, 234))
    return sketch.pixels()


def draw_two_action(env: TabularEnv) -> np.ndarray:
    left, right = ((PRIZE, f"exit {two_action.PRIZES[side]:+.1f}") for side in (LEFT, RIGHT))
    cells = [left, *((FLOOR, f"x = {x:g}") for x in two_action.POSITIONS), right]
    exit_taken = 0 if env.s == 0 else len(cells) - 1
    place = exit_taken if env.dynamics.terminated else 1 + env.s
    rule = f"Each step costs {two_action.STEP_COST}, and {two_action.SLIP:.0%} go the wrong way."
    return _draw_row(env, cells, 1, place, "slipped", rule)


def draw_corridor(env: corridor.ShortCorridorEnv) -> np.ndarray:
    cells = [(FLOOR, "start"), (ODD, "swapped"), (FLOOR, ""), (PRIZE, "goal")]
    sight = "sees which cell it is in" if env.observe_cell else "cannot tell the cells apart"
    return _draw_row(
        env, cells, 0, env.s, "went the other way", f"Each step costs 1. The agent {sight}."
    )


def draw_bandit(env: bandit.ContinuousBanditEnv) -> np.ndarray:
    """The mean reward of each action, with the latest pulls on it."""
    sketch, rules, bound = Sketch(352), env.dynamics, bandit.BOUND
    context = rules.state[0]
    best = env.target + context
    worst = -((bound + abs(env.target) + env.contextual) ** 2)  # The same in every context.
    left, right, top, bottom = 72, WIDTH - 32, 84, 296

    def point(action: float, reward: float) -> Any:
        x = np.interp(action, (-bound, bound), (left, right))
        return x, min(max(top + (bottom - top) * reward / worst, top - 24), bottom)

    sketch.line((left, bottom), (right, bottom), FAINT)
    sketch.line((left, top), (left, bottom), FAINT)
    for action in range(-int(bound), int(bound) + 1):
        sketch.text(str(action), (point(action, 0)[0], bottom + 14))
    for reward in 0, worst / 2, worst:
        sketch.text(f"{reward:.3g}", (left - 30, point(0, reward)[1]))
    sketch.text("action", ((left + right) / 2, bottom + 38))
    sketch.text("reward", (left - 30, top - 22))
    curve = [point(a, -((a - best) ** 2)) for a in np.linspace(-bound, bound, 100)]
    pygame.draw.aalines(sketch.surface, INK, False, curve)
    if abs(best) <= bound:
        x = point(best, 0)[0]
        sketch.line((x, top), (x, bottom), TARGET)
        sketch.text(f"best {best:.2f}", (x, top - 22), TARGET)
    for offset, reward in env.pulls:  # Shifted to the present context.
        sketch.disc(point(offset + context, reward), 4, TRAIL)
    seen = f"x = {context:+.2f}, " if env.contextual else ""
    if rules.terminated:
        sketch.disc(point(rules.action[0], rules.reward), 8, AGENT)
        sketch.heading(f"{seen}chose {rules.action[0]:.2f}:  reward {rules.reward:+.2f}")
    else:
        sketch.heading(f"{seen}choose an action")
    return sketch.pixels()
