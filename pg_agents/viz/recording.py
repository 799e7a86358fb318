"""Recording an agent to a file, with no screen."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pg_agents import checks
from pg_agents.analysis.evaluate import check_options
from pg_agents.files import replacing
from pg_agents.viz.canvas import Image
from pg_agents.viz.dashboard import draw_frame
from pg_agents.viz.encoders import write_gif, write_mp4
from pg_agents.viz.playback import Scene, frame_rate, play
from pg_agents.viz.stage import staged

WRITERS = {".gif": write_gif, ".mp4": write_mp4}


def record(
    agent: Any,
    env: Any = None,
    path: str | os.PathLike[str] = "run.gif",
    n_episodes: int = 1,
    *,
    deterministic: bool = False,
    seed: int | None = None,
    fps: float | None = None,
    max_episode_steps: int | None = None,
    panel: bool = True,
    every: int = 1,
) -> Path:
    """Write what `watch` would show to a GIF or an MP4, and return its path.

    A file already at `path` is replaced only once the new one is whole.

    Args:
        path: It ends in ``.gif`` or ``.mp4``. Missing folders are made.
        panel: False records the env's picture alone, at its own size.
        every: Keep one step in so many, and each episode's last: a smaller file, at the same speed.

    The other arguments are those of `watch`.
    """
    if isinstance(env, str | os.PathLike) and Path(env).suffix.lower() in WRITERS:
        raise ValueError(f"the second argument is the env. Write path={os.fspath(env)!r}")
    path = Path(path).expanduser()
    if path.suffix.lower() not in WRITERS:
        raise ValueError(f"the path should end in {' or '.join(WRITERS)}, not {str(path)!r}")
    n_episodes, deterministic, seed, limit = check_options(
        checks.whole(1)("n_episodes", n_episodes), deterministic, seed, max_episode_steps
    )
    panel, every = checks.flag("panel", panel), checks.whole(1)("every", every)
    with staged(agent, env) as env:
        fps = frame_rate(env, fps) / every
        played = play(agent, env, n_episodes, deterministic, seed, limit)
        scenes = (scene for scene in played if scene.step % every == 0 or scene.ending)
        images = (draw_frame(agent, scene) for scene in scenes) if panel else _pictures(scenes)
        with replacing(path) as partial:
            WRITERS[path.suffix.lower()](partial, images, fps)
    return path


def _pictures(scenes: Iterator[Scene]) -> Iterator[Any]:
    """All at the size of the first, since a film has only one size."""
    size = None
    for scene in scenes:
        image = Image.fromarray(scene.picture())
        size = size or image.size
        yield image.resize(size)
