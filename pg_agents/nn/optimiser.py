"""Steps of a network's weights along a gradient."""

import math
from typing import Any

import numpy as np

from pg_agents.errors import Diverged
from pg_agents.jit.compiler import kernel
from pg_agents.jit.lanes import flush_tiny, lanes, spread, total, where_less, zeros
from pg_agents.jit.struct import Struct, in_python
from pg_agents.jit.views import same_place
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.network import Network
from pg_agents.nn.step_rules import PlainAscent

LARGEST_SQUARED_NORM = 1e30


class Optimiser(Struct):
    """Call `backward` after each of the network's passes, and then `step`.

    Attributes:
        free_rate_factor: How many times further a step moves a free parameter than a weight.
        frozen: 1 for each weight that steps leave alone. It is empty if there is none.
        has_device: Some of the weights are on a GPU for now, where `step_on_device` moves them.
        previous: Each weight as it was before its last step, for when training diverges.
    """

    network: Network
    gradient: Gradient
    rule: PlainAscent
    free_rate_factor: float
    previous: np.ndarray
    frozen: np.ndarray
    diverged: bool
    has_device: bool

    def __init__(self, network: Network, rule: PlainAscent) -> None:
        self.network, self.gradient, self.rule = network, network.new_gradient(), rule
        self.previous = zeros(len(network.weights), network.weights.dtype)
        self.free_rate_factor, self.frozen = 1.0, self.previous[:0]
        self.step_on_device: Any = None
        rule.allocate(len(network.weights), network.weights.dtype)

    def backward(self) -> None:
        self.network.backward(self.gradient)
        self.mask_gradient()

    def mask_gradient(self) -> None:
        values, frozen = lanes(self.gradient.values), lanes(self.frozen)
        for i in range(len(frozen)):
            values[i] = where_less(0.0, frozen[i], 0.0, values[i])

    def backward_row(self, rows: np.ndarray, i: int) -> None:
        """Follows the network's `forward_row`, once that row's `d_outputs` are filled."""
        if ((i + 1) & (self.network.chunk - 1) == 0) | (i + 1 == len(rows)):
            self.backward()

    def step(self, rate: float, scale: float) -> None:
        """Ascend `scale` times the gradient, which is then cleared."""
        self.ascend(self.gradient, rate, scale, 0.0)

    def clipped_step(self, rate: float, scale: float, max_norm: float) -> None:
        """`step`, with the scaled gradient cut to a length of `max_norm`."""
        if max_norm < math.inf:
            scale *= clip_factor(scale * scale * self.gradient.squared_norm(), max_norm)
        self.step(rate, scale)

    def ascend(self, direction: Gradient, rate: float, scale: float, decay: float) -> None:
        """Step with ``scale * direction`` as the gradient, then multiply `direction` by `decay`."""
        network = self.network
        weights, previous = lanes(network.weights), lanes(self.previous)
        values, squares = lanes(direction.values), spread(self.previous, 0.0)
        rate, epsilon = self.rule.begin(rate)
        for span in range(direction.n_spans):
            for i in range(direction.spans[span, 0], direction.spans[span, 1]):
                gradient = scale * values[i]
                values[i] = flush_tiny(decay * values[i])
                previous[i] = weight = weights[i]
                weights[i] = weight = weight + rate * self.rule.direction(i, gradient, epsilon)
                squares += weight * weight + gradient * gradient
        if self.has_device:
            self._step_elsewhere(rate, scale, epsilon)
        if len(network.free) > 0 and self.free_rate_factor != 1.0:
            self._extend_free_step()
        for i in range(len(lanes(self.frozen))):
            weights[i] = where_less(0.0, lanes(self.frozen)[i], previous[i], weights[i])
        if direction.n_spans > 1:
            direction.release_zero_rows()
        network.version[0] += 1
        if not total(squares) < LARGEST_SQUARED_NORM:
            self.diverged = True
            raise Diverged("weights or their gradient passed 1e15")

    @in_python
    def _step_elsewhere(self, rate: float, scale: float, epsilon: float) -> None:
        self.step_on_device(rate, scale, epsilon)
        self.gradient.elsewhere = 0.0

    def _extend_free_step(self) -> None:
        free = lanes(self.network.free)
        before = lanes(same_place(self.network.free, self.network.weights, self.previous))
        for k in range(len(free)):
            for j in range(free.shape[1]):
                free[k, j] = before[k, j] + self.free_rate_factor * (free[k, j] - before[k, j])

    def write(self, values: np.ndarray) -> None:
        """Replace the weights, given in public order."""
        self.network.write(values)
        self.previous[:] = self.network.weights

    def freeze(self, flags: np.ndarray) -> None:
        """`flags`, in public order, say which weights are to stay as they are from now on."""
        self.previous[:] = self.network.weights
        self.network.write(flags, frozen := np.zeros_like(self.previous))
        self.frozen = frozen if frozen.any() else frozen[:0]

    def move_to(self, stored: np.ndarray) -> None:
        """Replace the weights, given as they are stored."""
        self.previous[:] = self.network.weights[:] = stored
        self.network.version[0] += 1

    def take_gradient(self, values: np.ndarray) -> None:
        """Replace the gradient, given in public order."""
        self.forget_gradient()
        self.network.write(values, self.gradient.values)
        self.gradient.mark_nonzero_rows()

    def forget_gradient(self) -> None:
        self.gradient.reset()
        self.network.d_free[:] = 0

    def undo_step(self) -> None:
        """Go back one step, and forget the step rule's averages, which that step spoilt."""
        self.network.weights[:] = self.previous
        self.network.version[0] += 1
        for name in self.rule.moments:
            getattr(self.rule, name)[:] = 0
        self.rule.steps, self.diverged = 0, False


@kernel
def clip_factor(squared_norm: float, max_norm: float) -> float:
    """What cuts a gradient to `max_norm`, as torch's ``clip_grad_norm_`` computes it."""
    factor = max_norm / (math.sqrt(squared_norm) + 1e-6)
    return factor if factor < 1.0 else 1.0
