"""Images into a GIF or an MP4, through ffmpeg: memory does not grow with the length."""

import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pg_agents.extras import require

FASTEST_GIF = 50  # Frames a second. Browsers stretch any briefer frame to a tenth of a second.
# Counting only the pixels that change is quick, but counts a colour only when it disappears. Two
# plain frames at the end make the last frame's colours disappear.
_PALETTE = "tpad=stop=1:color=black,tpad=stop=1:color=white,palettegen=stats_mode=diff"


def write_gif(path: Path, images: Iterator[Any], fps: float) -> None:
    """The palette depends on every frame, so the frames first go to a quick, lossless film."""
    if fps > FASTEST_GIF:
        images, fps = _thinned(images, FASTEST_GIF / fps), FASTEST_GIF
    with tempfile.TemporaryDirectory() as folder:
        film, palette = f"file:{folder}/film.nut", f"file:{folder}/palette.png"
        lossless = "-c:v", "flashsv", "-g", "1000000", film
        _encode(images, fps, *lossless, "-vf", _PALETTE, "-update", "1", palette)
        _ffmpeg(
            *("-i", film, "-i", palette, "-lavfi", "paletteuse=dither=none:diff_mode=rectangle"),
            *("-final_delay", str(min(round(100 / fps), 65_535)), "-f", "gif", f"file:{path}"),
        )


def _thinned(images: Iterator[Any], share: float) -> Iterator[Any]:
    """That share of the images, evenly spaced, and always the last."""
    marked = itertools.pairwise(itertools.chain(images, [None]))
    for count, (image, following) in enumerate(marked):
        if following is None or int((count + 1) * share) > int(count * share):
            yield image


def write_mp4(path: Path, images: Iterator[Any], fps: float) -> None:
    """H.264 as every player takes it."""
    even_sides = "-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"
    codec = "-pix_fmt", "yuv420p", "-c:v", "libx264", "-preset", "veryfast", "-crf", "20"
    _encode(images, fps, *even_sides, *codec, "-f", "mp4", f"file:{path}")


def _encode(images: Iterator[Any], fps: float, *outputs: str) -> None:
    first = next(images)
    _ffmpeg(
        *("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{}x{}".format(*first.size)),
        *("-r", str(fps), "-i", "-", *outputs),
        frames=(image.tobytes() for image in itertools.chain([first], images)),
    )


def _ffmpeg(*arguments: str, frames: Iterable[bytes] = ()) -> None:
    """Run ffmpeg, and raise if it fails, which imageio's writer does not."""
    command = [require("imageio_ffmpeg", "viz").get_ffmpeg_exe(), "-y", "-v", "error", *arguments]
    with tempfile.TemporaryFile() as log:
        with (
            contextlib.suppress(BrokenPipeError),  # The log says why.
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as ffmpeg,
        ):
            assert ffmpeg.stdin is not None
            ffmpeg.stdin.writelines(frames)
        if ffmpeg.wait():
            log.seek(0)
            raise OSError(f"ffmpeg failed: {log.read(500).decode(errors='replace')}")
