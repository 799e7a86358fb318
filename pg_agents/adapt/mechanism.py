"""A mechanism fits an agent to its task while it learns. Algorithms call it through four hooks."""

from typing import Any

import numpy as np

from pg_agents.distributions.policy import Policy
from pg_agents.jit.part import Part
from pg_agents.jit.struct import Struct, virtual
from pg_agents.spaces.steps import Steps

HOOKS = "on_step", "on_episode_end", "before_update", "on_gradient"
STEP, EPISODE_END, UPDATE, GRADIENT = (1 << bit for bit in range(len(HOOKS)))


class Context(Struct):
    """What mechanisms may read and change.

    Attributes:
        latest: Each env's latest step. The algorithm learns from what mechanisms leave there.
        final: For each env, whether the return stops with that step.
        age: All the steps that the agent has ever taken.
        budget: The steps of this call of `learn`. It is infinite where there is no such limit.
        remaining: The share of that call that is left. It is 1 where there is no budget at all.
        rate_factor: Multiplies the critic's learning rate, if that was given as a number.
            `policy_rate_factor` does the same for the policy's.
    """

    policy: Policy
    latest: Steps
    final: np.ndarray
    gamma: float
    age: int
    budget: float
    remaining: float
    rate_factor: float
    policy_rate_factor: float

    def __init__(self, policy: Policy, latest: Steps) -> None:
        self.policy, self.latest = policy, latest
        self.final = np.zeros(len(latest.rewards), np.bool_)
        self.budget = np.inf
        self.remaining = self.rate_factor = self.policy_rate_factor = 1.0


class Mechanism(Part):
    """A subclass overrides the hooks that it needs, which are kernels, and lists what is `SAVED`.

    Attributes:
        strength: The value of its keyword. At 0, no hook is called.
        hooks: A bit for each hook that is to be called.
    """

    context: Context
    strength: float
    hooks: int

    def __init__(self, model: Any) -> None:
        """`model` has its spaces, its scalers and its networks."""

    def start(self, context: Context) -> None:
        """Called in Python, before the envs are reset."""
        self.context = context

    def configure(self, config: Any) -> None:
        """Called in Python after `start`, and whenever a setting has changed. `strength` is set."""

    @virtual
    def on_step(self, env: int) -> None:
        """The env has taken a step, which the algorithm has not seen yet."""

    @virtual
    def on_episode_end(self, env: int) -> None:
        pass

    @virtual
    def before_update(self) -> None:
        pass

    @virtual
    def on_gradient(self, size: float) -> None:
        """Add to the gradient of the policy's selected row, in proportion to `size`.

        That is the size of the row's advantage, so no weight depends on the rewards' units.
        """


class Mechanisms(Struct):
    """Calls each hook of those that are on."""

    members: tuple[Mechanism, ...]
    hooks: int

    def __init__(self, members: tuple[Mechanism, ...], context: Context) -> None:
        for member in members:
            member.start(context)
        self.members = members

    def configure(self, config: Any) -> None:
        hooks = 0
        for member in self.members:
            if keyword := config.mechanisms().get(type(member)):
                member.strength = getattr(config, keyword)
            member.configure(config)
            own = (getattr(type(member), name) is not getattr(Mechanism, name) for name in HOOKS)
            member.hooks = sum(has << bit for bit, has in enumerate(own)) if member.strength else 0
            hooks |= member.hooks
        self.hooks = hooks

    def call(self, hook: int, env: int) -> None:
        for i in range(len(self.members) if self.hooks & hook else 0):
            if self.members[i].hooks & hook & STEP:
                self.members[i].on_step(env)
            elif self.members[i].hooks & hook & EPISODE_END:
                self.members[i].on_episode_end(env)
            elif self.members[i].hooks & hook:
                self.members[i].before_update()

    def on_gradient(self, size: float) -> None:
        for i in range(len(self.members) if self.hooks & GRADIENT else 0):
            if self.members[i].hooks & GRADIENT:
                self.members[i].on_gradient(size)
