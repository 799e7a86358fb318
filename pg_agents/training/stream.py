"""One unbroken stretch of training, from a reset of the envs onwards."""

from pg_agents.errors import Diverged, DivergenceError, Fault
from pg_agents.jit.struct import compiled
from pg_agents.loop import faults
from pg_agents.loop.actor import DESCRIBE, EXPLORE
from pg_agents.loop.loop import Loop
from pg_agents.model.model import Model
from pg_agents.training.algorithm import Algorithm


class Stream:
    """An algorithm and the loop that feeds it. A new stream starts with no stored steps."""

    def __init__(self, model: Model, algorithm: Algorithm) -> None:
        self.model, self.algorithm, self.counts = model, algorithm, algorithm.counts
        self.actor, self.buffer = algorithm.actor, algorithm.buffer
        self.loop = Loop(self.buffer, model.observations.checker, self.counts, algorithm)
        self.loop.purpose, self.n_envs = EXPLORE, len(self.buffer.live)
        for optimiser in model.optimisers.values():
            optimiser.forget_gradient()  # An interrupted update leaves part of one behind.
        algorithm.make_room()

    def check_policy(self) -> None:
        """Run the policy once, so that a last update that diverged raises now."""
        if self.model.actions.reals:
            compiled(self.actor.act)(self.n_envs, DESCRIBE)

    def explain(self, fault: Fault) -> ValueError:
        """The error to raise for a kernel's fault. A divergence is undone."""
        if not isinstance(fault, Diverged):
            return faults.explain(fault, self.loop, ". Nothing was learnt from it")
        optimisers = self.model.optimisers
        whose = "".join(f"the {role}'s " for role, one in optimisers.items() if one.diverged)
        for optimiser in optimisers.values():
            optimiser.undo_step()
        return DivergenceError(
            f"training diverged at step {self.counts.steps}: {whose}{fault}. The agent keeps its "
            "last good weights. Try a smaller learning rate"
        )
