"""Running an exported file, and an env of any spaces to make agents for."""

import functools
import operator

import cv2
import gymnasium as gym
import numpy as np
import onnxruntime
from gymnasium.vector.utils import batch_space

from pg_agents.spaces.trees import leaves_of, nest


class Noise(gym.Env):
    """Random observations and rewards, in episodes of five steps. Only with `mask` has it one."""

    def __init__(self, observation_space, action_space, mask=None):
        self.observation_space, self.action_space = observation_space, action_space
        if mask is not None:
            self.action_masks = lambda: np.array(mask, bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        reward = self.np_random.normal(3, 20)
        return self.observation_space.sample(), reward, self.steps == 5, False, {}


def by_name(stem, space, batch):
    """The arrays of a nested batch, under the names that a file gives them."""
    return {
        ".".join(map(str, (stem, *path))): functools.reduce(operator.getitem, path, batch)
        for path, _ in leaves_of(space, "observation")
    }


def observations(space, n, extremes=()):
    """A batch, in which the reals of the last rows are multiplied by each of `extremes`."""
    arrays = []
    for seed, (_, part) in enumerate(leaves_of(space, "observation")):
        (many := batch_space(part, n)).seed(seed)
        arrays.append(array := many.sample().astype(part.dtype))
        for row, factor in enumerate(extremes if part.dtype.kind == "f" else (), start=1):
            array[-row] *= factor
    return nest(space, iter(arrays))


def run(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [one.name for one in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def run_in_opencv(path, inputs, names):
    net = cv2.dnn.readNetFromONNX(str(path))
    for name, array in inputs.items():
        net.setInput(array, name)
    return dict(zip(names, net.forward(list(names)), strict=True))


def assert_close(found, expected, name=""):
    """To 1e-5 of the values' scale."""
    assert np.shape(found) == np.shape(expected), name
    np.testing.assert_allclose(found, expected, 0, 1e-5 * np.abs(expected).max(), err_msg=name)
