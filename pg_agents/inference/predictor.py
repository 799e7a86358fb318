"""`predict`, `distribution` and `value`, none of which disturbs training."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pg_agents import checks
from pg_agents.errors import BadMask, Fault
from pg_agents.inference.workspaces import Answer, Batch, Workspace, Workspaces
from pg_agents.jit.random import Random
from pg_agents.loop.actor import MODE, SAMPLE, VALUE
from pg_agents.model.model import Model
from pg_agents.sources.action_batches import for_any_vector_env
from pg_agents.sources.masks import flags, mask_in


class RawRows(NamedTuple):
    """In place of observations: rows as a step buffer has them, with their masks and memory."""

    rows: np.ndarray


class RecurrentState(tuple[np.ndarray, np.ndarray]):
    """The policy's (h, c), as in sb3-contrib. `of_critic` has the rows that `value` needs too."""

    of_critic: np.ndarray


class Predictor:
    """Has its own buffers and generator, and shares the model's weights. Threads take turns."""

    def __init__(self, model: Model, random: Random, n_threads: Callable[[], Any]) -> None:
        self.model, observations = model, model.observations
        self.workspaces = Workspaces(model, random, n_threads)
        self.actor, self.act = self.workspaces.main.actor, self.workspaces.main.act
        self._write_one = observations.writer(self.actor.buffer.obs)
        self._read_one = model.actions.reader(self.actor.buffer.env_actions)
        self._needs_more = bool(observations.layout.masks or observations.layout.memory)
        self.lock = threading.RLock()

    @contextlib.contextmanager
    def drawing_from(self, random: Random) -> Iterator[None]:
        """Let this thread's `predict` use another generator. Other threads wait meanwhile."""
        with self.lock:
            own, self.actor.random = self.actor.random, random
            try:
                yield
            finally:
                self.actor.random = own

    def predict(
        self, observation: Any, state: Any, starts: Any, deterministic: bool, masks: Any
    ) -> tuple[Any, Any]:
        purpose = MODE if deterministic else SAMPLE
        if masks is None and not self._needs_more:
            with self.lock:
                try:
                    if self._write_one(observation):
                        self.act(1, purpose)
                        return self._read_one(), None
                except Fault:
                    pass  # The batch below meets it again, and names the cause.
        batch = self.batch(observation, masks, state, starts)
        actions, memory = self.model.actions, self.model.observations.memory_columns

        def answer(workspace: Workspace, first: int, n: int) -> np.ndarray:
            workspace.act(n, purpose)
            buffer = workspace.actor.buffer
            return np.concatenate([buffer.env_actions[:n], buffer.next_obs[:n, memory]], axis=1)

        rows = self.answer(batch, answer, draws=not deterministic)
        chosen, state = rows[:, : actions.width], self._state(rows[:, actions.width :])
        if batch.length is None:
            return actions.read_one(chosen[0]), state
        return for_any_vector_env(actions.read(chosen)), state

    def distribution(self, batch: Batch) -> Any:
        rows = batch.shaped(self.answer(batch, Workspace.describe))
        return self.actor.policy.summarise(rows, self.model.action_scaler)

    def value(self, observation: Any, masks: Any, state: Any, starts: Any) -> Any:
        def values(workspace: Workspace, first: int, n: int) -> np.ndarray:
            if self.model.observations.layout.actions:
                workspace.act(n, MODE)
            q = self._estimates(workspace, n)
            return q[:, 0] if q.shape[1] == 1 else (q * workspace.describe(first, n)).sum(axis=1)

        if self.actor.critic.memory and not isinstance(state, RecurrentState | None):
            raise ValueError(
                "value needs the very state that predict gave: (h, c) is only the policy's"
            )
        batch = self.batch_for_critic(observation, masks, state, starts)
        return batch.shaped(self.answer(batch, values))

    def action_values(self, observation: Any, actions: Any) -> Any:
        model, batch = self.model, self.batch(observation, needs_masks=False)
        if actions is None and model.actions.reals:
            raise ValueError("for real actions, action_values needs them: (obs, actions)")
        if actions is not None:
            actions = model.action_scaler.from_env(model.actions.rows(actions, batch.length))

        def values(workspace: Workspace, first: int, n: int) -> np.ndarray:
            if actions is None:
                return self._estimates(workspace, n)
            workspace.actor.latest.actions[:n] = chosen = actions[first : first + n]
            columns = 0 if model.actions.reals else chosen[:, 0].astype(int)
            return self._estimates(workspace, n)[np.arange(n), columns]

        return batch.shaped(self.answer(batch, values))

    def _estimates(self, workspace: Workspace, n: int) -> np.ndarray:
        """The critic's outputs in the env's units; of several critics, the lowest."""
        actor, scaler, steps = workspace.actor, self.model.reward_scaler, workspace.actor.latest
        features = steps.features
        features.dense[:n, features.width : features.used] = steps.actions[
            :n, : steps.layout.actions
        ]
        workspace.act(n, VALUE)
        outputs = self.model.critic_outputs
        lowest = (
            actor.estimates[:n].reshape(n, actor.estimates.shape[1] // outputs, outputs).min(axis=1)
        )
        return scaler.offset() + lowest * scaler.unit()

    def batch_for_critic(
        self, observation: Any, masks: Any, state: Any = None, starts: Any = None
    ) -> Batch:
        return self.batch(observation, masks, state, starts, self.model.critic_outputs > 1)

    def batch(
        self,
        observation: Any,
        masks: Any = None,
        state: Any = None,
        starts: Any = None,
        needs_masks: bool = True,
    ) -> Batch:
        if isinstance(observation, RawRows):
            rows = observation.rows
            return Batch(len(rows) if rows.ndim > 1 else None, [(slice(None), np.atleast_2d(rows))])
        observations = self.model.observations
        count = observations.count(observation)
        batch = Batch(count, observations.arrays(observation, count))
        if observations.layout.masks:
            masks = mask_in(observation) if masks is None else masks
            batch.parts.append((observations.mask_columns, self._masks(masks, batch, needs_masks)))
        elif masks is not None:
            raise ValueError("action_masks needs an agent that was made with use_masks=True")
        if observations.layout.memory:
            memory = self._memory(state, starts, batch.size)
            batch.parts.append((observations.memory_columns, memory))
        return batch

    def _masks(self, masks: Any, batch: Batch, needed: bool) -> np.ndarray:
        size = self.model.observations.layout.masks
        if masks is None and needed:
            raise ValueError(
                "this agent uses masks: pass action_masks=. SB3's EvalCallback and evaluate_policy "
                "pass none, so use MaskableEvalCallback or evaluate_policy from sb3-contrib"
            )
        if isinstance(masks, np.ndarray) and masks.shape == (batch.size, size):
            return masks
        try:
            row = np.ones(size) if masks is None else flags(masks, self.model.observations.options)
        except BadMask as fault:
            if batch.length is None or np.isscalar(masks) or len(masks) != batch.length:
                raise ValueError(f"the action mask {fault}") from None
            return np.concatenate([self._masks(one, Batch(None, []), True) for one in masks])
        return np.broadcast_to(row, (batch.size, size))

    def _policys_state(self, memory: np.ndarray) -> np.ndarray:
        """A view of rows of memory, by h or c, layer, row and unit."""
        network = self.actor.policy.network
        lstm, own = network.lstm_widths, memory[:, : network.memory]
        by_layer = own.reshape(len(memory), len(lstm), 2, network.memory // len(lstm) // 2)
        return by_layer.transpose(2, 1, 0, 3)[..., : lstm[0]]

    def _state(self, memory: np.ndarray) -> Any:
        if not memory.shape[1]:
            return None
        network = self.actor.policy.network
        state = RecurrentState(self._policys_state(memory).astype(network.weights.dtype))
        state.of_critic = memory[:, network.memory :]
        return state

    def _memory(self, state: Any, starts: Any, n: int) -> np.ndarray:
        memory = np.zeros((n, self.model.observations.layout.memory))
        if state is not None:
            view = self._policys_state(memory)
            view[...] = checks.array_like("state, the pair (h, c),", state, view)
            rest = memory[:, self.actor.policy.network.memory :]
            if isinstance(state, RecurrentState) and state.of_critic.shape == rest.shape:
                rest[...] = state.of_critic
        if starts is not None:
            if np.size(starts) not in (1, n):
                raise ValueError(f"episode_start should have {n} flags, not {np.size(starts)}")
            memory[np.broadcast_to(np.ravel(starts).astype(bool), n)] = 0.0
        return memory

    def answer(self, batch: Batch, answer: Answer, draws: bool = False) -> np.ndarray:
        """The answers for all the pieces of a batch, joined."""
        with self.lock:
            blocks = self.workspaces.share(
                batch.size, lambda workspace, rows: workspace.walk(batch, rows, answer), draws
            )
        pieces = [piece for block in blocks for piece in block]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
