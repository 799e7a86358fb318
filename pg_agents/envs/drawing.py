"""What the toy environments draw their pictures with."""

import numpy as np

from pg_agents.envs.tabular import LEFT, NO_MOVE, RIGHT, TabularEnv
from pg_agents.extras import require

Point = tuple[float, float]
WIDTH = 608  # Video encoders like multiples of 16.
INK, FAINT, PAPER = "#22272e", "#7d8590", "#ffffff"
FLOOR, PRIZE, ODD = "#e9edf2", "#cdeccf", "#ffe3bf"
AGENT, TRAIL, SURPRISE, TARGET = "#1f6feb", "#b6d0f8", "#d9480f", "#2b8a3e"
DIRECTIONS = {LEFT: "left", RIGHT: "right"}


class Sketch:
    def __init__(self, height: int) -> None:
        self.pygame = pygame = require("pygame", "viz")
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
        draw = self.pygame.draw
        circle = getattr(draw, "aacircle", draw.circle)  # Only pygame-ce smooths.
        circle(self.surface, colour, centre, radius)

    def line(self, start: Point, end: Point, colour: str, width: int = 1) -> None:
        self.pygame.draw.line(self.surface, colour, start, end, width)

    def arrow(self, start: float, end: float, y: float, colour: str) -> None:
        neck = end - np.sign(end - start) * 12
        self.line((start, y), (neck, y), colour, 3)
        self.pygame.draw.polygon(self.surface, colour, [(end, y), (neck, y - 7), (neck, y + 7)])

    def pixels(self) -> np.ndarray:
        return np.ascontiguousarray(self.pygame.surfarray.array3d(self.surface).swapaxes(0, 1))


def draw_row(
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
        box = x - size / 2 + 3, y - 38, size - 6, 76
        sketch.pygame.draw.rect(sketch.surface, colour, box, border_radius=10)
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
