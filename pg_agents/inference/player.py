"""Playing episodes without learning, for `evaluate` and for the viewer."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pg_agents.errors import Fault
from pg_agents.jit.struct import compiled
from pg_agents.loop import faults
from pg_agents.loop.actor import MODE, SAMPLE, Actor
from pg_agents.loop.history import Counts
from pg_agents.loop.loop import Loop
from pg_agents.sources.compiled_envs import compiled_stepper
from pg_agents.sources.source import Source
from pg_agents.sources.step_buffer import StepBuffer

Choose = Callable[[Any, np.ndarray], Any]  # From observations, and whether each starts an episode.

_STEPS_PER_CALL = 20_000  # Between these, Python can answer Ctrl-C.


class Player:
    """Plays through the loop that training uses. `counts.history` has the episodes.

    Each env plays a fixed share of them, since the first to end would be the short ones.

    Args:
        policy: An actor, or a function that chooses the actions in Python.
        n_episodes: None for no end.
        limit: The length at which an episode is cut, or None.
        stepwise: Play one env by `choose` and `step`. It is reset only by the next `choose`.
        info_keys: `info_sums` gets a row of each episode's sums of these.
    """

    def __init__(
        self,
        policy: Actor | Choose,
        source: Source,
        n_episodes: int | None,
        deterministic: bool,
        limit: int | None,
        stepwise: bool = False,
        info_keys: Sequence[str] = (),
    ) -> None:
        self.policy, self.source, self.counts, n = policy, source, Counts(), source.n_envs
        self.actor = policy if isinstance(policy, Actor) else None
        widths = source.observations.width, source.actions.width
        self.buffer = self.actor.buffer if self.actor else StepBuffer(n, *widths)
        if self.actor:  # Whoever watches step by step may ask for values.
            self.actor.steps_critic = stepwise and self.actor.critic.memory > 0
        self.buffer.resets_next_step = self.stepwise = stepwise
        self.buffer.game_goes_on[:] = self.buffer.reported_lengths[:] = 0  # Of another env.
        self.loop = loop = Loop(self.buffer, source.observations.checker, self.counts)
        loop.purpose, loop.limit = MODE if deterministic else SAMPLE, limit or loop.limit
        if n_episodes is not None:
            self.counts.total_episodes = n_episodes
            loop.owed[:] = (n_episodes + np.arange(n)) // n
        self.info_keys, self.info_sums, self.keys_seen = info_keys, list[Any](), set[str]()

    def start(self, seed: int | None) -> None:
        source, loop = self.source, self.loop
        source.start(self.buffer, seed)
        loop.returns[:] = loop.lengths[:] = loop.overdue[:] = 0
        self._sums, self._owed = np.zeros((source.n_envs, len(self.info_keys))), loop.owed.copy()
        whole = self.actor and not (self.stepwise or self.info_keys)
        self._compiled = compiled_stepper(source, self.buffer) if whole else None
        on_step = self._add_infos if self.info_keys else None
        loop.use(None if self.stepwise else self.actor, self._compiled or source, on_step)
        self._run = compiled(loop.run, long=self._compiled is not None)
        self._read_action = source.chosen_actions
        if not self.actor:
            source.chosen_actions = functools.partial(_ask, self.policy, source, loop.lengths)

    def play(self, seed: int | None) -> None:
        """All the episodes."""
        self.start(seed)
        loop, steps = self.loop, 1 + _STEPS_PER_CALL // self.source.n_envs
        with self.source.stepping(loop.owed):
            while not self.counts.spent():
                stopped = self._explained(self._run, steps)
                if self._compiled:
                    self._compiled.update_wrappers(self.source.env)
                if stopped and not self.counts.spent() and loop.overdue[loop.owed > 0].all():
                    self.start(None)  # A vector env can only be reset as a whole.

    def choose(self) -> Any:
        """The action that `step` will take. After an ending, it first starts the next episode."""
        source, loop = self.source, self.loop
        if loop.overdue[0]:
            self.start(None)
        elif not self.buffer.live[0]:
            self.step()
        if self.actor:
            self._explained(compiled(self.actor.act), 1, loop.purpose)
        action = self._read_action() if self.actor else _ask(self.policy, source, loop.lengths)
        source.chosen_actions = lambda: action
        return action

    def step(self) -> None:
        self._explained(self._run, 1)

    def _add_infos(self) -> bool:
        for env, info in enumerate(self.source.infos()):
            self.keys_seen.update(info)
            for k, key in enumerate(self.info_keys if self.buffer.live[env] else ()):
                value = np.asarray(info.get(key, 0))
                if value.size != 1 or value.dtype.kind not in "biuf":
                    raise ValueError(f"info[{key!r}] should be one number, not {info[key]!r:.100}")
                self._sums[env, k] += value.item()
        self.info_sums.extend(self._sums[self.loop.owed < self._owed])
        self._sums[self.loop.lengths == 0], self._owed[:] = 0, self.loop.owed
        return True

    def _explained(self, kernel: Callable[..., Any], *arguments: int) -> Any:
        try:
            return kernel(*arguments)
        except Fault as fault:
            raise faults.explain(fault, self.loop) from None


def _ask(choose: Any, source: Source, lengths: np.ndarray) -> Any:
    return choose(source.observation, lengths == 0)
