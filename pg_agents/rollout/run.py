"""One call of `learn`: act, step, observe and update until the budget is spent."""

import time
from collections.abc import Callable
from typing import Any

from pg_agents.interop.callbacks import Callbacks, step_locals
from pg_agents.interop.reports import ProgressBar, Reporter
from pg_agents.jit.struct import compiled
from pg_agents.rollout.compiled_loop import CompiledLoop, compiled_envs
from pg_agents.rollout.learner import BUDGET_SPENT, NEEDS_ROOM, UPDATE_DUE
from pg_agents.rollout.sources import Source
from pg_agents.rollout.stream import KERNEL_ERRORS, Stream

SECONDS_PER_STRETCH = 0.02  # How long the loop runs between looks at the progress bar.
AUTO_LOG_STEPS = 2048

Advance = Callable[[int], int]  # Takes up to so many steps, and returns the learner's flags.


class Run:
    """The one loop, whose steps are taken in Python or in compiled code.

    Args:
        log_interval: Rollouts between logs; "auto" for every `AUTO_LOG_STEPS` steps or so.
        logged: Whether the logger writes anywhere.
    """

    def __init__(
        self,
        agent: Any,
        stream: Stream,
        source: Source,
        callbacks: Callbacks,
        log_interval: Any,
        logged: bool,
    ) -> None:
        self.agent, self.stream, self.source, self.callbacks = agent, stream, source, callbacks
        self.log_interval, self.iteration = log_interval, 0
        self.watched = callbacks.sees_rollouts or (logged and log_interval is not None)
        self._logged_at = self._rollout_began = stream.learner.steps
        envs = None if callbacks.reads_locals else compiled_envs(source.env)
        self.loop = CompiledLoop(stream.learner, envs, self.watched) if envs else None
        if self.loop:
            self._advance = stream.explained(compiled(self.loop.run, int, long=not callbacks))
        else:
            self._advance = self._python_steps()
        self.reporter = Reporter(stream, source)

    def execute(self, start_locals: dict[str, Any], progress_bar: bool) -> None:
        bar = ProgressBar(self.stream) if progress_bar else None
        try:
            self.callbacks.start(self.agent, start_locals | {"iteration": 0})
            if self.stream.has_budget():
                self.callbacks.call("on_rollout_start")
                self._collect_and_learn(bar)
                self.stream.check_policy()
                self.reporter.record_update(self.agent.logger)
        finally:
            if self.loop:
                self.loop.update_wrappers(self.source.env)
            if bar:
                bar.close()
        self.callbacks.call("on_training_end")

    def _python_steps(self) -> Advance:
        act, observe, explain = self.stream.act, self.stream.observe, self.stream.explain
        step, chosen_actions = self.source.step, self.source.chosen_actions

        def advance(steps: int) -> int:
            for _ in range(steps):
                try:  # `Stream.explained`, written out to save two calls a step.
                    act()
                except KERNEL_ERRORS as error:
                    explain(error)
                step(chosen_actions())
                try:
                    if flags := observe():
                        return flags
                except KERNEL_ERRORS as error:
                    explain(error)
            return 0

        return advance

    def _with_callbacks(self, advance: Advance) -> Advance:
        callbacks, on_step = self.callbacks, self.callbacks.on_step

        def advance_and_call(steps: int) -> int:
            for _ in range(steps):
                flags = advance(1)
                if callbacks.reads_locals:
                    taken = (self.stream.learner.steps - self._rollout_began) // self.stream.n_envs
                    callbacks.share(step_locals(self.source, self.stream) | {"n_steps": taken - 1})
                if not on_step():
                    flags |= BUDGET_SPENT
                if flags:
                    return flags
            return 0

        return advance_and_call

    def _collect_and_learn(self, bar: ProgressBar | None) -> None:
        advance = self._with_callbacks(self._advance) if self.callbacks else self._advance
        stream, stretch, flags = self.stream, 1, 0
        while not flags & BUDGET_SPENT:
            began = time.perf_counter()
            flags = advance(stretch)
            if time.perf_counter() - began > SECONDS_PER_STRETCH:
                stretch = max(1, stretch // 2)
            elif not flags:
                stretch *= 2
            if flags & UPDATE_DUE:
                self._end_rollout(leftovers=False, last=bool(flags & BUDGET_SPENT))
            if flags & NEEDS_ROOM:
                stream.make_room()
            if bar:
                bar.refresh()
        if flags & UPDATE_DUE:
            stream.update(True)  # The other envs' unfinished episodes, if there are any.
        else:
            self._end_rollout(leftovers=True, last=True)

    def _end_rollout(self, leftovers: bool, last: bool) -> None:
        """In SB3's order, so a log shows the update before the rollout that it reports."""
        if not self.watched:
            self.stream.update(leftovers)
            return
        self.iteration += 1
        self.callbacks.share({"iteration": self.iteration})
        self.callbacks.call("on_rollout_end")
        self._rollout_began = steps = self.stream.learner.steps
        if self.log_interval == "auto":
            due = steps - self._logged_at >= AUTO_LOG_STEPS
        else:
            due = self.log_interval is not None and self.iteration % self.log_interval == 0
        if due or (last and self.log_interval is not None):
            self._logged_at = steps
            self.agent.dump_logs(self.iteration)
        self.stream.update(leftovers)
        if self.callbacks.reads_locals:  # Such a callback may read the logger at any time.
            self.reporter.record_update(self.agent.logger)
        if not last:
            self.callbacks.call("on_rollout_start")
