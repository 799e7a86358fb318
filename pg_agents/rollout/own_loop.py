"""`act` and `observe`, for users who step the env themselves."""

from typing import Any

import numpy as np

from pg_agents.checkpoint.parameters import checked
from pg_agents.errors import BadObservation, BadReward
from pg_agents.jit.struct import compiled
from pg_agents.rollout.learner import NEEDS_ROOM, UPDATE_DUE
from pg_agents.rollout.sources import StepWriter
from pg_agents.rollout.stream import KERNEL_ERRORS, Stream


class OwnLoop:
    """Feeds a single env's steps to a stream, and keeps the calls in order.

    Input that is refused leaves no trace, so the user can put it right, go on, or save.

    Attributes:
        broken: An update was cut short, so the stream must be replaced.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream, self.exchange = stream, stream.exchange
        self._writer = StepWriter(stream.exchange, stream.model.observations)
        self._read_action = stream.model.actions.reader(stream.exchange.env_actions)
        self.awaits_outcome = self.mid_episode = self.broken = self._outcome_refused = False

    def act(self, observation: Any) -> Any:
        if self.awaits_outcome:
            if not self._outcome_refused:
                raise RuntimeError(
                    "act was called twice in a row: call observe(reward, next_obs, terminated, "
                    "truncated) after each act, or forget_action() if there was no outcome. "
                    "predict acts without learning"
                )
            self.forget_action()
        exchange = self.exchange
        try:
            self._writer.write_obs(observation)
            if self.mid_episode and exchange.obs.tobytes() != exchange.next_obs.tobytes():
                self.stream.explained(self.stream.model.scaler.check)(exchange.obs, 0)
                self._truncate()
            try:
                self.stream.act()
            except KERNEL_ERRORS as error:
                self.stream.explain(error)
        except ValueError:
            exchange.obs[:] = exchange.next_obs
            raise
        self.awaits_outcome = True
        return self._read_action()

    def forget_action(self) -> None:
        self.awaits_outcome = self._outcome_refused = False

    def observe(self, reward: Any, observation: Any, terminated: Any, truncated: Any) -> None:
        if not self.awaits_outcome:
            raise RuntimeError("observe was called out of order: each one must follow an act")
        try:
            if terminated not in (False, True) or truncated not in (False, True):
                raise ValueError(
                    "terminated and truncated should each be True or False, "
                    f"not {terminated!r:.100} and {truncated!r:.100}"
                )
            self._writer.write_step(observation, reward, terminated, truncated)
        except ValueError:
            self._refuse_outcome()
            raise
        self.broken = True
        try:
            flags = self.stream.observe()
        except KERNEL_ERRORS as error:
            try:
                self.stream.explain(error)
            finally:
                if isinstance(error, BadObservation | BadReward):
                    self._refuse_outcome()
        if flags:
            self._attend_to(flags)
        self.awaits_outcome = self.broken = self._outcome_refused = False
        self.mid_episode = not (terminated or truncated)

    def _refuse_outcome(self) -> None:
        exchange = self.exchange
        exchange.next_obs[:] = exchange.obs
        exchange.rewards[:] = exchange.terminated[:] = exchange.truncated[:] = False
        self.broken, self._outcome_refused = False, True

    def _attend_to(self, flags: int) -> None:
        if flags & UPDATE_DUE:
            self.stream.update(False)
            self.stream.check_policy()
        if flags & NEEDS_ROOM:
            self.stream.make_room()

    def _truncate(self) -> None:
        """The user has left an episode unfinished and started another."""
        self.broken = True
        self.stream.explained(compiled(self.stream.learner.end_episode, int))(0)
        self._attend_to(NEEDS_ROOM | UPDATE_DUE * self.stream.algorithm.due())
        self.mid_episode = self.broken = False

    def _step_arrays(self) -> dict[str, np.ndarray]:
        learner, algorithm = self.stream.learner, self.stream.algorithm
        owners = {
            self.exchange: ("obs", "next_obs", "terminated", "live"),
            learner: ("returns", "lengths", "discounted_sums"),
            algorithm: ("actions", "log_probs", "discounts"),
            algorithm.policy: ("noise", "noise_age"),
        }
        return {name: getattr(owner, name) for owner, names in owners.items() for name in names}

    def in_flight(self) -> dict[str, dict[str, np.ndarray]]:
        """What a checkpoint needs for the loop to go on exactly where it was."""
        calls = np.array([self.awaits_outcome, self.mid_episode, self._outcome_refused])
        step = self._step_arrays() | {"calls": calls}
        return {"step": step, "batch": self.stream.algorithm.in_flight()}

    def restore_in_flight(self, step: dict[str, np.ndarray], batch: dict[str, np.ndarray]) -> None:
        for name, array in self._step_arrays().items():
            array[...] = checked(name, step[name], array)
        self.awaits_outcome, self.mid_episode, self._outcome_refused = map(bool, step["calls"])
        model, algorithm = self.stream.model, self.stream.algorithm
        model.policy.check_actions(algorithm.actions)
        if self.mid_episode or len(batch.get("rewards", ())):
            model.scaler.check(self.exchange.next_obs, 0)
        if self.awaits_outcome:
            model.scaler.check(self.exchange.obs, 0)
            model.scaler.transform(self.exchange.obs, 0, algorithm.features)
        algorithm.restore_in_flight(batch)
