"""Products with a policy's Fisher matrix, which need no second derivatives."""

import numpy as np

from pg_agents.distributions.policy import Policy
from pg_agents.jit.compiler import kernel
from pg_agents.jit.views import same_place
from pg_agents.nn.features import Features
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.optimiser import Optimiser


@kernel
def add_fisher_product(
    policy: Policy, theta: Optimiser, features: Features, rows: np.ndarray, vector: Gradient
) -> None:
    """Add to the gradient of `theta` the sum over `rows` of E[psi psi^T] times `vector`.

    The vector goes forward to the outputs, through the distribution's own small Fisher matrix, and
    then backward as any gradient does.
    """
    network = policy.network
    for i in range(len(rows)):
        row = network.forward_row(features, rows, i)
        if row == 0:
            network.jvp(vector)
        policy.select(row)
        policy.multiply_by_fisher(same_place(network.free, network.weights, vector.values), 1.0)
        theta.backward_row(rows, i)
