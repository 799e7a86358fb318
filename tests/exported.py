"""Running an exported file, and an env of any spaces to make agents for."""

import functools
import operator

import cv2
import gymnasium as gym
import numpy as np
import onnx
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


def answers(agent, obs, masks=None, state=None):
    """What the file should give, apart from the value and the state."""
    space = agent.action_space
    action, _ = agent.predict(obs, state, deterministic=True, action_masks=masks)
    expected = by_name("action", space, action)
    for suffix, part in by_name("", space, agent.distribution(obs, masks, state)).items():
        expected |= {name + suffix: array for name, array in vars(part).items()}
    return expected


def check(agent, path, obs, masks=None, raw=None, runner=run, wide=False, opencv=True):
    agent.export(path)
    onnx.checker.check_model(path, full_check=True)
    inputs = by_name("obs", agent.observation_space, obs if raw is None else raw)
    inputs |= {} if masks is None else {"action_masks": masks}
    found = runner(path, inputs)
    expected = answers(agent, obs, masks)
    if getattr(agent, "baseline", True):
        expected["value"] = agent.value(obs, masks)
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert_close(found[name], array, name)
        assert found[name].dtype == array.dtype or not name.startswith("action")
    assert has_float64(path) == wide
    if opencv and not wide:
        for name, array in run_in_opencv(path, inputs, found).items():
            assert_close(array, expected[name], f"{name} in OpenCV")


def has_float64(path):
    """Anywhere but in an input, whose type is the observation space's."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {one.type.tensor_type.elem_type for one in (*graph.value_info, *graph.output)}
    return onnx.TensorProto.DOUBLE in types | {one.data_type for one in graph.initializer}
