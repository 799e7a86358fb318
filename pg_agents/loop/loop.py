"""The one loop: act, step, count, learn. It serves `learn`, `observe` and `evaluate`."""

from collections.abc import Callable

import numpy as np

from pg_agents.errors import LARGEST_INPUT, BadReward
from pg_agents.jit.struct import Struct, in_python, virtual
from pg_agents.loop.history import Counts
from pg_agents.nn.rows import copy_row
from pg_agents.sources.step_buffer import NO_LIMIT, StepBuffer, Stepper
from pg_agents.spaces.checking import ObservationCheck


class Chooser(Struct):
    """Turns the step buffer's observations into its actions."""

    @virtual
    def act(self, rows: int, purpose: int) -> None:
        raise NotImplementedError


class Learner(Struct):
    """Learns from the step buffer's steps.

    Attributes:
        cramped: `make_room` must be called before the next step.
    """

    cramped: bool

    @virtual
    def take_steps(self) -> bool:
        """Take in the latest step of every env, and say whether a rollout is complete."""
        raise NotImplementedError

    @virtual
    def learn(self, leftovers: bool) -> None:
        """Learn from a complete rollout, or from the `leftovers` when training stops."""
        raise NotImplementedError

    @in_python
    def make_room(self) -> None:
        pass


class Loop(Struct):
    """Its three parts are called through their addresses, so it is compiled once for them all.

    The caller does the work of any part that is left out, as a user's own loop steps its env.

    Attributes:
        purpose: What `chooser` acts for.
        returns: Of each env's episode so far; likewise `lengths`.
        owed: How many more of each env's episodes are to be counted.
        limit: The length at which an episode is counted as `cut`, and its env becomes `overdue`.
        due: The latest step completed a rollout.
        stopped: The budget is spent, or a callback has said so.
    """

    buffer: StepBuffer
    checker: ObservationCheck
    counts: Counts
    chooser: Chooser
    stepper: Stepper
    learner: Learner
    purpose: int
    acts: bool
    steps_envs: bool
    learns: bool
    calls_each_step: bool
    calls_each_rollout: bool
    returns: np.ndarray
    lengths: np.ndarray
    owed: np.ndarray
    limit: int
    cut: int
    overdue: np.ndarray
    due: bool
    stopped: bool

    def __init__(
        self,
        buffer: StepBuffer,
        checker: ObservationCheck,
        counts: Counts,
        learner: Learner | None = None,
    ) -> None:
        self.buffer, self.checker, self.counts, n = buffer, checker, counts, len(buffer.live)
        self.learner, self.learns = learner or Learner(), learner is not None
        self.returns, self.lengths = np.zeros((2, n))
        self.owed, self.limit, self.overdue = np.full(n, NO_LIMIT), NO_LIMIT, np.zeros(n, np.bool_)
        self.use()

    def use(
        self,
        chooser: Chooser | None = None,
        stepper: Stepper | None = None,
        on_step: Callable[[], bool] | None = None,
        on_rollout: Callable[[], None] | None = None,
    ) -> None:
        """Choose the parts of the next calls of `run`.

        Args:
            on_step: Called before each step is learnt from. False stops the loop.
            on_rollout: Called in place of the learner's `learn`, which it must call itself.
        """
        self.chooser, self.acts = chooser or Chooser(), chooser is not None
        self.stepper, self.steps_envs = stepper or Stepper(), stepper is not None
        self.on_step, self.calls_each_step = on_step, on_step is not None
        self.on_rollout, self.calls_each_rollout = on_rollout, on_rollout is not None

    def run(self, steps: int) -> bool:
        """Step every env `steps` times, unless the loop is stopped first. Returns `stopped`."""
        buffer = self.buffer
        for _ in range(steps):
            if self.learner.cramped:
                self.learner.make_room()
            if self.acts:
                self.chooser.act(len(buffer.live), self.purpose)
            if self.steps_envs:
                self.stepper.step()
            self._check()
            self.stopped = False
            for env in range(len(buffer.live)):
                self._count(env)
            if self.calls_each_step:
                self.stopped |= not self._call_on_step()
                self._check()  # It may have changed the step.
            self.due = self.learns and self.learner.take_steps()
            self.stopped |= self.counts.spent()
            if buffer.resets_next_step:
                for env in range(len(buffer.live)):
                    buffer.live[env] = not buffer.ended(env)
            if self.due and self.calls_each_rollout:
                self._call_on_rollout()
            elif self.due:
                self.learner.learn(False)
            if self.stopped:
                return True
        return False

    def _check(self) -> None:
        """Nothing reads the observation after a termination, so it may be anything."""
        buffer = self.buffer
        for env in range(len(buffer.live)):
            if not abs(buffer.rewards[env]) <= LARGEST_INPUT:
                raise BadReward("is not finite")
            if not buffer.terminated[env]:
                self.checker.check(buffer.next_obs, env)

    def _count(self, env: int) -> None:
        buffer = self.buffer
        if not buffer.ended(env):
            copy_row(buffer.obs, buffer.next_obs, env)
        if buffer.ended(env) | (not buffer.live[env]):
            for k in range(buffer.first_memory, buffer.obs.shape[1]):
                buffer.obs[env, k] = 0.0
        if buffer.live[env]:
            self.counts.count_step(buffer.rewards[env])
            self.returns[env] += buffer.rewards[env]
            self.lengths[env] += 1.0
            ended = buffer.ended(env) & (not buffer.game_goes_on[env])
            if ended | (self.lengths[env] == self.limit):
                self.close_episode(env, ended)
        elif (self.lengths[env] > 0) & (not buffer.game_goes_on[env]):
            self.close_episode(env, True)  # The reset has shown that a lost life ended the game.

    def close_episode(self, env: int, ended: bool) -> None:
        buffer, total, length = self.buffer, self.returns[env], self.lengths[env]
        # A report that covers fewer steps than we saw comes from a counter that was cleared.
        if buffer.reported_lengths[env] >= length:
            total = buffer.reported_returns[env]
        if (self.owed[env] > 0) & (not self.overdue[env]):
            self.counts.log(total, length)
            self.owed[env] -= 1
            self.cut += not ended
        self.returns[env] = self.lengths[env] = buffer.reported_lengths[env] = 0
        self.overdue[env] = not ended
        self.stopped |= not ended

    @in_python
    def _call_on_step(self) -> bool:
        return self.on_step()  # type: ignore[misc]

    @in_python
    def _call_on_rollout(self) -> None:
        self.on_rollout()  # type: ignore[misc]
