"""What the tests of the viewer, the recordings and the command line share."""

import gymnasium as gym
import numpy as np
from PIL import Image, ImageSequence


class Counter(gym.Env):
    """Pays 1 a step. Its picture is a grey that tells the step, and it logs what it is asked."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012
    observation_space = gym.spaces.Box(-1, 1, (4,))

    def __init__(self, length=5, actions=None, render_mode="rgb_array", on_step=None):
        self.length, self.render_mode, self.on_step = length, render_mode, on_step
        self.action_space = actions or gym.spaces.Discrete(2)
        self.actions, self.pictures, self.closed = [], 0, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(4, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        self.actions.append(action)
        if self.on_step:
            self.on_step(self.steps)
        return np.zeros(4, np.float32), 1.0, self.steps == self.length, False, {}

    def render(self):
        self.pictures += 1
        return np.full((21, 31, 3), self.steps * 7 % 256, np.uint8)

    def close(self):
        self.closed = True


def read_gif(path):
    """The frames as arrays, and the milliseconds of each."""
    with Image.open(path) as gif:
        frames = [
            (np.asarray(frame.convert("RGB")), frame.info["duration"])
            for frame in ImageSequence.Iterator(gif)
        ]
    return [frame for frame, _ in frames], [duration for _, duration in frames]
