"""Episodes as a stream of scenes: what there is to see at each step."""

import itertools
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents import checks
from pg_agents.agent import Agent, model_of
from pg_agents.analysis.evaluate import policy_of
from pg_agents.inference.player import Player
from pg_agents.inference.predictor import RawRows
from pg_agents.sources.single import open_source
from pg_agents.sources.wrapping import time_limits

STEPS_WITHOUT_A_LIMIT = 1000
DEFAULT_FPS = 30
TRACE_STEPS = 1600  # How far back the charts of an episode reach.


@dataclass
class Scene:
    """The env as it stands, and the choice made there. After the last step, the last choice.

    Attributes:
        returns: The return so far, at each of the latest steps.
        values: The critic's estimate at each of them. Empty without a critic.
        ending: "terminated", "truncated" or "cut" once the episode is over.
    """

    env: gym.Env
    episode: int
    step: int = 0
    action: Any = None
    distribution: Any = None
    returns: deque[float] = field(default_factory=lambda: deque([0.0], TRACE_STEPS))
    values: deque[float] = field(default_factory=lambda: deque(maxlen=TRACE_STEPS))
    ending: str = ""

    def picture(self) -> np.ndarray:
        try:
            picture: Any = self.env.render()
        except NotImplementedError:
            picture = None
        except Exception as error:
            if not hasattr(self.env.unwrapped, "mujoco_renderer"):
                raise
            raise RuntimeError(
                f"{env_name(self.env)} draws with OpenGL, which failed ({error}). With no screen, "
                "set MUJOCO_GL=egl or MUJOCO_GL=osmesa, or use xvfb-run"
            ) from error
        if np.ndim(picture) != 3 or np.shape(picture)[2] not in (3, 4):
            raise ValueError(
                f'{env_name(self.env)} cannot be drawn: with render_mode="rgb_array", render() '
                f"should return an array of shape (height, width, 3), not {picture!r:.60}"
            )
        return np.ascontiguousarray(np.asarray(picture)[..., :3], np.uint8)


def env_name(env: gym.Env) -> str:
    core = env.unwrapped
    return core.spec.id if core.spec else type(core).__name__


def frame_rate(env: gym.Env, fps: float | None) -> float:
    """Steps per second on the screen: the env's own rate, unless `fps` is given."""
    chosen = (env.metadata.get("render_fps") or DEFAULT_FPS) if fps is None else fps
    return checks.number(0.01, 1e6)("fps", chosen)


def play(
    agent: Any,
    env: gym.Env,
    n_episodes: int | None,
    deterministic: bool,
    seed: int | None,
    max_episode_steps: int | None,
) -> Iterator[Scene]:
    """An episode of n steps gives n + 1 scenes. A scene is overwritten by the next."""
    source = open_source(env)
    limit = max_episode_steps or (None if time_limits(env) else STEPS_WITHOUT_A_LIMIT)
    with policy_of(agent, source, deterministic, seed) as policy:
        player = Player(policy, source, None, deterministic, limit, stepwise=True)
        player.start(seed)
        for episode in itertools.islice(itertools.count(1), n_episodes):
            yield from _until_it_ends(agent, player, scene := Scene(env, episode))
            if scene.ending == "cut" and max_episode_steps is None:
                warnings.warn(
                    f"an episode had not ended after {limit:,} steps and was cut there. "
                    "max_episode_steps sets that limit",
                    stacklevel=2,
                )
            yield scene


def _until_it_ends(agent: Any, player: Player, scene: Scene) -> Iterator[Scene]:
    step = player.buffer
    while not scene.ending:
        scene.action = player.choose()
        if isinstance(agent, Agent):
            seen = RawRows(step.obs[0])  # With its mask and its memory.
            scene.distribution = agent.distribution(seen)
            if model_of(agent).has_critic:
                scene.values.append(float(agent.value(seen)))
        yield scene
        player.step()
        scene.step += 1
        scene.returns.append(scene.returns[-1] + float(step.rewards[0]))
        if step.ended(0):
            scene.ending = "terminated" if step.terminated[0] else "truncated"
        elif player.loop.overdue[0]:
            scene.ending = "cut"
