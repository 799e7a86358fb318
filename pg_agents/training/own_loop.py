"""`act` and `observe`, for users who step the env themselves."""

from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.errors import BadMask, BadObservation, BadReward, Fault
from pg_agents.jit.part import State
from pg_agents.jit.struct import compiled
from pg_agents.loop.actor import DESCRIBE, EXPLORE
from pg_agents.sources.masks import flags, mask_in
from pg_agents.sources.single import StepWriter
from pg_agents.training.stream import Stream


class OwnLoop:
    """Feeds a single env's steps to a stream, and keeps the calls in order.

    Input that is refused leaves no trace, so the user can put it right, go on, or save.

    Attributes:
        broken: An update was cut short, so the stream must be replaced.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream, self.buffer = stream, stream.buffer
        self._writer = StepWriter(stream.buffer, stream.model.observations)
        self._read_action = stream.model.actions.reader(stream.buffer.env_actions)
        self._run: Any = None
        self._mask_columns = columns = stream.model.observations.mask_columns
        self._masked = columns.stop > columns.start
        self._seen = stream.buffer.obs[0, : columns.start]
        self._expected = stream.buffer.next_obs[0, : columns.start]
        self.awaits_outcome = self.mid_episode = self.broken = self._outcome_refused = False

    def _compile(self) -> None:
        """Left until the first step, so that loading an agent that was saved here is quick."""
        stream = self.stream
        learn, act = compiled(stream.algorithm.learn, long=True), compiled(stream.actor.act)
        continuous = stream.model.actions.reals > 0

        def learn_and_check() -> None:
            learn(False)
            if continuous:  # As `Stream.check_policy`, which would tie the loop into a cycle.
                act(1, DESCRIBE)

        stream.loop.use(on_rollout=learn_and_check)
        self._act, self._learn, self._run = act, learn_and_check, compiled(stream.loop.run)

    def act(self, observation: Any, mask: Any) -> Any:
        if self.awaits_outcome:
            if not self._outcome_refused:
                raise RuntimeError(
                    "act was called twice in a row: call observe(reward, next_obs, terminated, "
                    "truncated) after each act, or forget_action() if there was no outcome. "
                    "predict acts without learning"
                )
            self.forget_action()
        if self._run is None:
            self._compile()
        buffer = self.buffer
        try:
            try:
                self._writer.write_obs(observation)
                if self._masked or mask is not None:
                    self._write_mask(buffer.obs, mask, observation, needed=True)
                if self.mid_episode and self._seen.tobytes() != self._expected.tobytes():
                    self.stream.loop.checker.check(buffer.obs, 0)
                    self._truncate()
                self._act(1, EXPLORE)
            except Fault as fault:
                raise self.stream.explain(fault) from None
        except ValueError:  # The refused observation must not stay in the buffer.
            buffer.obs[:] = buffer.next_obs if self.mid_episode else 0
            raise
        self.awaits_outcome = True
        return self._read_action()

    def _write_mask(self, rows: np.ndarray, mask: Any, observation: Any, needed: bool) -> None:
        if not self._masked:
            raise ValueError("action_masks needs an agent that was made with use_masks=True")
        mask, row = mask_in(observation) if mask is None else mask, rows[0, self._mask_columns]
        if mask is None and needed:
            raise ValueError("this agent uses masks, and needs one here: pass action_masks=")
        try:
            row[:] = 1.0 if mask is None else flags(mask, self.stream.model.observations.options)
        except BadMask as fault:
            raise ValueError(f"the action mask {fault}") from None

    def forget_action(self) -> None:
        self.awaits_outcome = self._outcome_refused = False

    def observe(
        self, reward: Any, observation: Any, terminated: Any, truncated: Any, mask: Any
    ) -> None:
        if not self.awaits_outcome:
            raise RuntimeError("observe was called out of order: each one must follow an act")
        try:
            if terminated not in (False, True) or truncated not in (False, True):
                raise ValueError(
                    "terminated and truncated should each be True or False, "
                    f"not {terminated!r:.100} and {truncated!r:.100}"
                )
            self._writer.write_step(observation, reward, terminated, truncated)
            if (self._masked or mask is not None) and not terminated:
                of_actions = self.stream.model.critic_outputs > 1  # Only q looks at the next mask.
                self._write_mask(self.buffer.next_obs, mask, observation, needed=of_actions)
        except ValueError:
            self._refuse_outcome()
            raise
        if self._run is None:
            self._compile()
        self.broken, self.awaits_outcome = True, False
        try:
            self._run(1)
        except Fault as fault:
            error = self.stream.explain(fault)
            if isinstance(fault, BadObservation | BadReward):
                self._refuse_outcome()
            raise error from None
        self.broken = self._outcome_refused = False
        self.mid_episode = not (terminated or truncated)

    def _refuse_outcome(self) -> None:
        buffer = self.buffer
        buffer.next_obs[:] = buffer.obs
        buffer.rewards[:] = buffer.terminated[:] = buffer.truncated[:] = False
        self.broken, self.awaits_outcome, self._outcome_refused = False, True, True

    def _truncate(self) -> None:
        """End the present episode as truncated, since the user has started another."""
        algorithm, self.broken = self.stream.algorithm, True
        compiled(self.stream.loop.close_episode)(0, True)
        compiled(algorithm.leave_episode)(0)
        if compiled(algorithm.due)():
            self._learn()
        self.buffer.obs[:, self.buffer.first_memory :] = 0.0
        self.mid_episode = self.broken = False

    def _step_arrays(self) -> dict[str, np.ndarray]:
        algorithm = self.stream.algorithm
        owners = {
            self.buffer: ("obs", "next_obs", "terminated", "live"),
            self.stream.loop: ("returns", "lengths"),
        }
        arrays = {name: getattr(owner, name) for owner, names in owners.items() for name in names}
        return arrays | algorithm.latest.columns()

    def _episode_state(self) -> State:
        return State(self.stream.model.parts | {"policy": self.stream.model.policy}, "IN_EPISODE")

    def in_flight(self) -> dict[str, dict[str, np.ndarray]]:
        """What a checkpoint needs for the loop to go on exactly where it was."""
        step = self._step_arrays() | self._episode_state().read()
        if self.buffer.terminated[0]:  # Then it was never checked.
            step["next_obs"] = np.nan_to_num(step["next_obs"])
        calls = np.array([self.awaits_outcome, self.mid_episode, self._outcome_refused])
        return {"step": step | {"calls": calls}, "batch": self.stream.algorithm.in_flight()}

    def restore_in_flight(self, step: dict[str, np.ndarray], batch: dict[str, np.ndarray]) -> None:
        model, algorithm, buffer = self.stream.model, self.stream.algorithm, self.buffer
        for name, array in self._step_arrays().items():
            if name != "rewards" and name not in algorithm.latest.features.columns():  # See below.
                array[...] = checks.array_like(name, step[name], array)
        state = self._episode_state()
        state.write(state.checked(step, "the stored"))
        self.awaits_outcome, self.mid_episode, self._outcome_refused = map(bool, step["calls"])
        buffer.live[:] = True
        model.policy.check_actions(algorithm.latest.actions)
        algorithm.restore_in_flight(batch)
        algorithm.make_room()
        try:
            if self.mid_episode or (len(batch.get("ends", ())) and not batch["ends"][-1]):
                model.observations.checker.check(buffer.next_obs, 0)
            if self.awaits_outcome:
                model.observations.checker.check(buffer.obs, 0)
                model.scaler.transform(buffer.obs, 0, algorithm.latest.features)
        except BadObservation as fault:
            raise ValueError(f"a stored observation {fault}") from None
