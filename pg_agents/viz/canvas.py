"""Text and small charts, drawn with Pillow, which needs no screen and outlives pygame.quit."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pg_agents.extras import require

Image, ImageDraw, ImageFont = (
    require(f"PIL.{name}", "viz") for name in ("Image", "ImageDraw", "ImageFont")
)

PAGE, CARD, TRACK = "#e9edf3", "#ffffff", "#eef1f6"
INK, MUTED = "#1c2433", "#667085"
SMOOTHING = 2  # Charts are drawn this many times too large, then shrunk.


class Hue(NamedTuple):
    strong: str
    pale: str


BLUE, ORANGE = Hue("#2f6fed", "#c5d7fb"), Hue("#e8710a", "#fde6cf")
GREEN, PURPLE = Hue("#12925f", "#d3f0e3"), Hue("#7a4fd6", "#e6dcfa")


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    @property
    def middle(self) -> int:
        return (self.top + self.bottom) // 2

    def inset(self, left: int = 0, top: int = 0, right: int = 0, bottom: int = 0) -> "Box":
        return Box(self.left + left, self.top + top, self.right - right, self.bottom - bottom)

    def rows(self, count: int, gap: int, tallest: int = 1000) -> list["Box"]:
        """Equal rows, centred if they leave room."""
        pitch = min((self.size[1] + gap) // count, tallest + gap)
        first = self.top + (self.size[1] + gap - pitch * count) // 2
        tops = range(first, first + pitch * count, pitch)
        return [Box(self.left, top, self.right, top + pitch - gap) for top in tops]


def short(number: float) -> str:
    """A number in about three digits."""
    return f"{number:,.0f}" if 100 <= abs(number) < 1e6 else f"{number + 0.0:.3g}"


def round_limits(low: float, high: float) -> tuple[float, float]:
    """Round numbers around a range, so that an axis seldom moves."""
    step = 10 ** math.floor(math.log10(max(high - low, abs(high) / 50, 1e-2)))
    low, high = math.floor(low / step) * step, math.ceil(high / step) * step
    return low, max(high, low + step)


_font = functools.cache(ImageFont.load_default)


@functools.lru_cache(512)
def _lettering(words: str, size: int, anchor: str) -> tuple[Any, int, int]:
    left, top, right, bottom = _font(size).getbbox(words, anchor=anchor)
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), words, 255, _font(size), anchor)
    return mask, left, top


class Chart:
    """Draws in the units of the data."""

    def __init__(self, box: Box, xs: tuple[float, float], ys: tuple[float, float]) -> None:
        self.image = Image.new("RGB", tuple(SMOOTHING * side for side in box.size), CARD)
        self.pen, self.xs, self.ys = ImageDraw.Draw(self.image), xs, ys

    def _points(self, x: Any, y: Any) -> list[float]:
        width, height = self.image.size
        across = np.interp(x, self.xs, (0, width - 1))
        down = np.interp(y, self.ys, (height - SMOOTHING, SMOOTHING))
        return np.column_stack([across, down]).ravel().tolist()

    def line(self, x: Any, y: Any, colour: str, width: int = 2) -> None:
        self.pen.line(self._points(x, y), colour, SMOOTHING * width)

    def area(self, x: Any, y: Any, colour: str) -> None:
        self.pen.polygon(self._points([x[0], *x, x[-1]], [0.0, *y, 0.0]), colour)

    def dots(self, x: Any, y: Any, colour: str, radius: int) -> None:
        for centre in np.reshape(self._points(x, y), (-1, 2)).tolist():
            self.pen.circle(centre, SMOOTHING * radius, colour)


class Canvas:
    def __init__(self, size: tuple[int, int]) -> None:
        self.image = Image.new("RGB", size, PAGE)
        self.pen = ImageDraw.Draw(self.image)

    def text(
        self, x: int, y: int, words: str, size: int = 13, colour: str = MUTED, align: str = "l"
    ) -> None:
        """`y` is the middle of the line, and `align` is "l", "m" or "r"."""
        mask, left, top = _lettering(words, size, align + "m")
        self.image.paste(colour, (x + left, y + top), mask)

    def block(self, box: Box, colour: str, radius: int = 0) -> None:
        if min(box.size) > 0:
            self.pen.rounded_rectangle(box.inset(right=1, bottom=1), radius, colour)

    def card(self, box: Box, title: str, figure: str = "", colour: str = INK) -> Box:
        """A white card with a heading. Returns the room that is left in it."""
        self.block(box, CARD, 6)
        self.text(box.left + 12, box.top + 18, title, 14)
        self.text(box.right - 12, box.top + 18, figure, 19 if colour != INK else 14, colour, "r")
        return box.inset(12, 36, 12, 10)

    def vertical_axis(self, box: Box, y: np.ndarray) -> tuple[Box, tuple[float, float]]:
        """Label the limits of `y`. Returns the room that is left, and the limits."""
        low, high = round_limits(y.min(), y.max())
        self.text(box.left + 34, box.top + 3, short(high), 11, align="r")
        self.text(box.left + 34, box.bottom - 4, short(low), 11, align="r")
        return box.inset(left=40), (low, high)

    @contextlib.contextmanager
    def chart(self, box: Box, xs: tuple[float, float], ys: tuple[float, float]) -> Iterator[Chart]:
        yield (chart := Chart(box, xs, ys))
        self.image.paste(chart.image.reduce(SMOOTHING), box[:2])

    def picture(self, box: Box, pixels: np.ndarray) -> None:
        """As large as fits, in the middle. A tiny picture keeps its square pixels."""
        image = Image.fromarray(pixels)
        scale = min(room / side for room, side in zip(box.size, image.size, strict=True))
        width, height = (max(1, round(scale * side)) for side in image.size)
        method = Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.HAMMING
        corner = box.left + (box.size[0] - width) // 2, box.top + (box.size[1] - height) // 2
        self.image.paste(image.resize((width, height), method), corner)
