"""The Python side of one unbroken stretch of experience, from a reset of the envs onwards."""

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pg_agents.errors import LARGEST_INPUT, BadObservation, BadReward, DivergenceError
from pg_agents.jit.struct import compiled
from pg_agents.rollout.actor import DESCRIBE, EXPLORE
from pg_agents.rollout.algorithm import Algorithm
from pg_agents.rollout.history import History
from pg_agents.rollout.learner import Learner
from pg_agents.rollout.model import Model

KERNEL_ERRORS = (BadObservation, BadReward, DivergenceError)


class Stream:
    """Calls the learner's kernels, compiling each when it is first needed."""

    def __init__(self, model: Model, algorithm: Algorithm, history: History) -> None:
        self.model, self.algorithm, self._history = model, algorithm, history
        self.learner, self.exchange = Learner(algorithm), algorithm.exchange
        self.learner.episodes = len(history)
        self.n_envs = len(algorithm.rewards)
        model.policy.restart(self.n_envs)
        for network in model.networks.values():
            network.forget_gradient()  # An interrupted update leaves part of one behind.

    @functools.cached_property
    def act(self) -> Callable[[], None]:
        return functools.partial(self._act, self.n_envs, EXPLORE)

    @functools.cached_property
    def _act(self) -> Callable[[int, int], None]:
        return compiled(self.algorithm.actor.act, int, int)

    @functools.cached_property
    def observe(self) -> Callable[[], int]:
        return compiled(self.learner.observe)

    @functools.cached_property
    def update(self) -> Callable[[bool], None]:
        return self.explained(compiled(self.learner.update, bool, long=True))

    @property
    def history(self) -> History:
        if self.learner.logged:
            logged, self.learner.logged = self.learner.logged, 0
            self._history.extend(self.learner.log[:logged])
        return self._history

    def clear_counts(self) -> None:
        self._history = History()
        self.learner.steps = self.learner.episodes = self.learner.logged = 0

    def set_budget(self, total_steps: float = math.inf, total_episodes: float = math.inf) -> None:
        self.learner.total_steps, self.learner.total_episodes = total_steps, total_episodes
        self.algorithm.progress = self.learner.progress() if self.has_budget() else 0.0

    def has_budget(self) -> bool:
        learner = self.learner
        return learner.steps < learner.total_steps and learner.episodes < learner.total_episodes

    def make_room(self) -> None:
        _ = self.history
        if self.algorithm.needs_room():
            self.algorithm.make_room()

    def check_policy(self) -> None:
        """Try the weights once, so that a last step that broke them does not go unnoticed."""
        if self.model.actions.sizes is None:
            self.explained(self._act)(self.n_envs, DESCRIBE)

    def explained(self, kernel: Callable[..., Any]) -> Callable[..., Any]:
        """`kernel`, with its errors explained.

        Catch them around nothing wider: an env or a callback may use an agent of its own.
        """

        def call(*arguments: Any) -> Any:
            try:
                return kernel(*arguments)
            except KERNEL_ERRORS as error:
                self.explain(error)

        return call

    def explain(self, error: Exception) -> NoReturn:
        """Raise a kernel's error again with the step and the value, and undo a divergence."""
        step = self.learner.steps
        if isinstance(error, DivergenceError):
            networks = self.model.networks
            whose = "".join(f"the {role}'s " for role in networks if networks[role].diverged)
            for network in networks.values():
                network.undo_step()
            raise DivergenceError(
                f"training diverged at step {step}: {whose}{error}. The agent keeps its last good "
                "weights. Try a smaller learning rate"
            ) from None
        name, env, value = self._find_bad_input(error)
        where = f" from env {env}" if self.n_envs > 1 else ""
        step += 1 + int(self.exchange.live[:env].sum())
        raise type(error)(
            f"the {name}{where} at step {step} {describe_refusal(error, value)}. "
            "Nothing was learnt from it"
        ) from None

    def _find_bad_input(self, error: Exception) -> tuple[str, int, np.ndarray]:
        exchange = self.exchange
        if isinstance(error, BadReward):
            env = int(np.argmin(np.abs(exchange.rewards) <= LARGEST_INPUT))
            return "reward", env, exchange.rewards[env]
        for rows in exchange.obs, exchange.next_obs:  # The second is empty before the first step.
            for env in range(self.n_envs):
                try:
                    self.model.scaler.check(rows, env)
                except BadObservation as found:
                    if found.args == error.args:
                        return "observation", env, rows[env]
        raise AssertionError("a kernel refused input that is good")


def describe_refusal(error: Exception, values: np.ndarray) -> str:
    """Why a kernel refused some numbers, and what they were."""
    too_large = np.isfinite(values).all() and np.abs(values).max() > LARGEST_INPUT
    cause = f"is too large (the limit is {LARGEST_INPUT:.2g})" if too_large else error
    return f"{cause}: {np.array2string(np.asarray(values), threshold=20)}"
