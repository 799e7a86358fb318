"""Images into a GIF or an MP4, one at a time: memory does not grow with the length."""

import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pg_agents.extras import require

Image, GifImagePlugin = require("PIL.Image", "viz"), require("PIL.GifImagePlugin", "viz")

SHORTEST_DELAY = 2  # Hundredths of a second. Browsers stretch anything shorter to a tenth.


def write_gif(path: Path, images: Iterator[Any], fps: float) -> None:
    """Pillow's own writer holds every frame until the end, so only its pieces are used here."""
    with path.open("wb") as file:
        previous = None
        for image, delay in _timed(images, fps):
            pixels = np.asarray(image.convert("RGBX")).view(np.uint32)[..., 0]
            if previous is None:
                file.writelines(
                    GifImagePlugin.getheader(Image.new("P", image.size), info={"loop": 0})[0]
                )
            changed = np.ones(pixels.shape, np.bool_) if previous is None else pixels != previous
            patch, corner, clear = _patch(pixels, changed)
            pieces = GifImagePlugin.getdata(
                patch,
                corner,
                duration=10 * delay,
                disposal=1,  # Draw over the frame before.
                include_color_table=True,
                **({} if previous is None else {"transparency": clear}),
            )
            file.writelines(pieces)
            pieces.clear()  # Pillow keeps this list in a cycle that is seldom collected.
            previous = pixels
        file.write(b";")


def _timed(images: Iterator[Any], fps: float) -> Iterator[tuple[Any, int]]:
    """Delays in whole hundredths that add up to the true time. Too brief a frame is left out."""
    shown = 0
    for count, (image, following) in enumerate(
        itertools.pairwise(itertools.chain(images, [None])), 1
    ):
        delay = round(100 * count / fps) - shown
        if delay >= SHORTEST_DELAY or following is None:
            shown += delay
            yield image, max(delay, SHORTEST_DELAY)


def _patch(pixels: np.ndarray, changed: np.ndarray) -> tuple[Any, tuple[int, int], int]:
    """The changed pixels with a palette of their own, their corner, and the index of the rest."""
    changed[0, 0] |= not changed.any()  # A frame cannot be empty.
    rows, columns = np.flatnonzero(changed.any(axis=1)), np.flatnonzero(changed.any(axis=0))
    area = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    colours = pixels[changed].view(np.uint8).reshape(1, -1, 4)[..., :3]
    reduced = Image.fromarray(colours).quantize(255)
    clear = reduced.getextrema()[1] + 1
    indices = np.full(changed[area].shape, clear, np.uint8)
    indices[changed[area]] = np.asarray(reduced)[0]
    patch = Image.fromarray(indices)
    patch.putpalette([*reduced.getpalette()[: 3 * clear], 0, 0, 0])
    return patch, (int(columns[0]), int(rows[0])), clear


def write_mp4(path: Path, images: Iterator[Any], fps: float) -> None:
    """H.264 as every player takes it. imageio's writer would not report a failure of ffmpeg."""
    first = next(images)
    command = [
        require("imageio_ffmpeg", "viz").get_ffmpeg_exe(),
        *("-y", "-v", "error", "-f", "rawvideo", "-pix_fmt", "rgb24"),
        *("-s", "{}x{}".format(*first.size), "-r", str(fps), "-i", "-"),
        *("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p"),
        *("-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-f", "mp4", f"file:{path}"),
    ]
    with tempfile.TemporaryFile() as log:
        with (
            contextlib.suppress(BrokenPipeError),  # The log says why.
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as ffmpeg,
        ):
            assert ffmpeg.stdin is not None
            for image in itertools.chain([first], images):
                ffmpeg.stdin.write(image.tobytes())
        if ffmpeg.wait():
            log.seek(0)
            raise OSError(f"ffmpeg failed: {log.read(500).decode(errors='replace')}")
