"""What an algorithm needs to learn from a replay buffer: when to update, and batches of steps."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.jit.struct import compiled, in_python
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.nn.features import Features
from pg_agents.training.algorithm import Algorithm
from pg_agents.training.clock import Clock
from pg_agents.training.demonstrations import Demonstration
from pg_agents.training.replay import NONE, ReplayBuffer

IMITATION_UPDATES = 15_000


class OffPolicy(Algorithm):
    """A subclass gives `learn_from_batch`. A batch is scaled by the statistics as they now stand.

    Attributes:
        waiting: The steps, and then the episodes, since the last update.
        drawn: The buffer's row for each of the batch's `rows`. `columns` is room for more numbers.
        returns: The discounted rewards of up to `n_steps` steps, in the critic's units.
        surprises: The same sum of -ln pi, for the actions after the first.
        discounts: The weight of the value of `next_batch`, which is 0 after a termination.
    """

    replay: ReplayBuffer
    clock: Clock
    waiting: np.ndarray
    batch: Features
    next_batch: Features
    raw: np.ndarray
    rows: np.ndarray
    drawn: np.ndarray
    columns: np.ndarray
    returns: np.ndarray
    surprises: np.ndarray
    discounts: np.ndarray

    learning_starts: int
    batch_size: int
    train_freq: int
    by_episode: bool
    gradient_steps: int
    n_steps: int
    recent_share: float
    counts_entropy: bool
    ends_by_clock: bool

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        self.replay, self.waiting = model.parts["replay"], np.zeros(2, np.int64)  # type: ignore[assignment]
        self.clock = model.parts["clock"]  # type: ignore[assignment]
        self.replay.serve(len(actor.envs))
        actor.raw, self.rows = np.zeros_like(self.buffer.obs), actor.envs[:0]

    def configure(self, config: Any) -> None:
        super().configure(config)
        self.learning_starts, self.batch_size = config.learning_starts, config.batch_size
        count, unit = (
            (config.train_freq, "step") if isinstance(config.train_freq, int) else config.train_freq
        )
        self.by_episode = unit == "episode"
        self.train_freq = count if self.by_episode else count * len(self.actor.envs)
        self.gradient_steps, self.n_steps = config.gradient_steps, config.n_steps
        self.counts_entropy = config.recent_share is not None
        self.recent_share = config.recent_share if self.counts_entropy else 1.0
        self.cramped, self.ends_by_clock = True, config.ends_by_clock
        self._choose_randomly()

    def begin_call(self) -> None:
        super().begin_call()
        if self.context.budget < math.inf:
            self.replay.check_room(self.context.budget)

    @in_python
    def make_room(self) -> None:
        self.replay.reserve(2 * len(self.actor.envs))
        if len(self.rows) != self.batch_size:
            self.allocate(self.batch_size)
        self.cramped = False

    def allocate(self, rows: int) -> None:
        width, steps = self.buffer.obs.shape[1], self.latest
        checks.memory(16 * rows * width, f"a batch of {rows:,} steps", "Use a smaller batch_size")
        self.batch, self.next_batch = (steps.layout.features(rows, steps.dtype) for _ in range(2))
        self.rows, self.drawn, self.columns = np.tile(np.arange(rows), (3, 1))
        self.returns, self.surprises, self.discounts = np.zeros((3, rows))
        self.raw = np.zeros((rows, width))

    def _choose_randomly(self) -> None:
        known = self.counts.age() if self.counts.age() > self.replay.steps else self.replay.steps
        self.policy.warming_up = known < self.learning_starts and not self.actor.scaler.held

    def observe(self, env: int) -> None:
        replay, latest, buffer = self.replay, self.latest, self.buffer
        self.clock.note(self.actor.raw, env)
        is_cut = self.ends_by_clock and buffer.truncated[env] and not buffer.terminated[env]
        ends = self.clock.has_run_out(buffer.next_obs, env) if is_cut else buffer.terminated[env]
        row = replay.add(env, self.actor.raw, buffer.next_obs, ends)
        for k in range(replay.actions.shape[1]):
            replay.actions[row, k] = latest.actions[env, k]
        replay.rewards[row], replay.log_probs[row] = latest.rewards[env], latest.log_probs[env]
        self.waiting[0] += 1
        self.cramped |= replay.is_cramped(2 * len(buffer.live))
        self._choose_randomly()

    def end_episode(self, env: int) -> None:
        self.replay.open_rows[env] = NONE
        self.waiting[1] += 1

    def due(self) -> bool:
        return self.waiting[int(self.by_episode)] >= self.train_freq

    def update(self) -> None:
        count = self.gradient_steps if self.gradient_steps >= 0 else self.waiting[0]
        self.waiting[0] = self.waiting[1] = 0
        replay = self.replay
        if replay.steps > self.learning_starts or replay.used == replay.limit:
            self.begin_update()
            self.set_training(True)
            for step in range(count):
                self.draw_batch()
                self.learn_from_batch(step)
                self.updates += 1
                replay.imitation = max(replay.imitation - 1.0 / IMITATION_UPDATES, 0.0)
            self.set_training(False)

    def learn_from_batch(self, step: int) -> None:
        raise NotImplementedError

    def take_demonstrations(self, episodes: Iterable[Demonstration]) -> None:
        """Store them, and start the time of `imitation`."""
        observe, latest, buffer = compiled(self.observe), self.latest, self.buffer
        for episode in episodes:
            self.replay.reserve(len(episode.actions) + 3)
            known = range(len(episode.actions) - (not episode.is_whole))
            for t, (obs, next_obs) in zip(
                known, itertools.pairwise(episode.observations()), strict=False
            ):
                self.actor.raw[0], buffer.next_obs[0] = obs, next_obs
                latest.actions[0], latest.rewards[0] = episode.actions[t], episode.rewards[t]
                buffer.truncated[0] = is_last = t == len(episode.rewards) - 1
                buffer.terminated[0] = episode.terminated and is_last
                latest.log_probs[0] = 0.0  # The teacher's is not known.
                observe(0)
            self.end_episode(0)
        self.replay.imitation = 1.0

    def draw_batch(self) -> None:
        for t in range(len(self.rows)):
            self.drawn[t] = self.replay.draw(self.actor.random)
        self.load_batch()

    def load_batch(self) -> None:
        for t in range(len(self.rows)):
            self._load(self.drawn[t], self.batch, t)
            self._load(self._sum_rewards(t), self.next_batch, t)

    def _load(self, row: int, features: Features, t: int) -> None:
        self.replay.read(row, self.raw, t)
        self.actor.scaler.transform(self.raw, t, features)

    def _sum_rewards(self, t: int) -> int:
        """Follow an episode for up to `n_steps`, and give the row that is reached."""
        replay, scaler, row = self.replay, self.reward_scaler, self.drawn[t]
        rewards, surprises, discount = 0.0, 0.0, 1.0
        for step in range(self.n_steps if replay.age(row) <= self.recent_share else 1):
            if replay.following[row] == NONE:
                break
            rewards += discount * replay.rewards[row]
            surprises -= discount * replay.log_probs[row] * (self.counts_entropy and step > 0)
            ends, row = replay.following[row] == row, replay.following[row]
            discount = 0.0 if ends else discount * self.context.gamma
            if ends:
                break
        self.returns[t] = (rewards - (1.0 - discount) * scaler.offset()) / scaler.unit()
        self.surprises[t], self.discounts[t] = surprises, discount
        return row

    def in_flight(self) -> dict[str, np.ndarray]:
        return {"waiting": self.waiting}

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        self.waiting[:] = checks.array_like("waiting", arrays["waiting"], self.waiting)
        self.actor.raw[:] = self.buffer.obs
