"""Keeping an update's weights and images on a GPU, so that only outputs and derivatives cross."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from pg_agents.errors import Diverged
from pg_agents.jit.lanes import padded
from pg_agents.nn.inputs import Pixels
from pg_agents.nn.optimiser import LARGEST_SQUARED_NORM, Optimiser
from pg_agents.nn.torch_layer import TorchLayer


@contextlib.contextmanager
def on_device(optimiser: Optimiser, features: Any) -> Iterator[None]:
    """In this block Adam steps a network's first module where it is, and it reads only `features`.

    The network's own copy of those weights is brought up to date at the end, if they are good.
    """
    network: Any = optimiser.network
    gradient, rule = optimiser.gradient, optimiser.rule
    layer = next((one for one in network.layers if one.stored_shapes), None)
    if not isinstance(layer, TorchLayer) or len(optimiser.frozen) or len(gradient.marked):
        yield
        return
    module, dtype = layer.load(False), network.weights.dtype
    own = [array[layer.span] for array in (network.weights, rule.mean, rule.mean_square)]  # type: ignore[attr-defined]
    mean, mean_square = (layer.on_device(array, torch.float32) for array in own[1:])

    def step(rate: float, scale: float, epsilon: float) -> None:
        slope = module.flat_gradient.mul_(scale)
        mean.lerp_(slope, 0.1)
        mean_square.mul_(0.999).addcmul_(slope, slope, value=0.001)
        module.flat.addcdiv_(mean, mean_square.sqrt().add_(epsilon), value=rate)

    readers = [one for one in network.layers if isinstance(one, TorchLayer | Pixels)]
    if len(readers) == 1 and layer.scales:
        layer.stored_pixels, network.input.leaves_pixels = layer.on_device(features.pixels), True
    gradient.spans[0, 0] = padded(len(module.flat), dtype) // padded(1, dtype)
    optimiser.step_on_device, optimiser.has_device, layer.keeps = step, True, gradient
    module.flat_gradient.zero_()
    module.is_lent = True
    try:
        yield
    finally:
        layer.stored_pixels = layer.keeps = module.loaded = None
        module.is_lent = optimiser.has_device = network.input.leaves_pixels = False
        gradient.spans[0, 0] = gradient.elsewhere = network.rows = 0
        if not module.flat.square().sum() < LARGEST_SQUARED_NORM:
            raise Diverged("weights passed 1e15")
        for array, tensor in zip(own, (module.flat, mean, mean_square), strict=True):
            torch.from_numpy(array).copy_(tensor)
        optimiser.previous[layer.span] = own[0]
