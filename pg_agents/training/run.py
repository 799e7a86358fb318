"""One call of `learn`: act, step, observe and update until the budget is spent."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any

from pg_agents.core.struct import compiled
from pg_agents.training.callbacks import Callbacks, step_locals
from pg_agents.training.compiled_loop import CompiledLoop, compiled_envs
from pg_agents.training.learner import BUDGET_SPENT, NEEDS_ROOM, UPDATE_DUE
from pg_agents.training.sources import Source
from pg_agents.training.stream import KERNEL_ERRORS, Stream

SECONDS_PER_STRETCH = 0.02  # How long the loop runs between looks at the progress bar.
AUTO_LOG_STEPS = 2048


class Run:
    """The one loop. `advance(n)` takes up to n steps, in Python or in compiled code.

    Args:
        log_interval: Rollouts between logs; "auto" for every `AUTO_LOG_STEPS` steps or so.
        logged: Whether anything reads the logger during the run.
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
        self.log_interval, self.watched = log_interval, logged or bool(callbacks)
        self.iteration = 0
        self.first_step = self._logged_at = self._rollout_began = stream.learner.steps
        self.first_episode = stream.learner.episodes
        self.start_time = time.perf_counter()
        envs = None if callbacks.reads_locals else compiled_envs(source.env)
        self.loop = CompiledLoop(stream.learner, envs, self.watched) if envs else None

    def execute(self, start_locals: dict[str, Any], progress_bar: bool) -> None:
        stream, learner = self.stream, self.stream.learner
        advance = (
            compiled(self.loop.run, int, long=not self.callbacks)
            if self.loop
            else self._python_steps()
        )
        self.start_time = time.perf_counter()
        steps_before = stream.model.policy.network.rule.steps
        bar = _ProgressBar(self) if progress_bar else None
        try:
            self.callbacks.start(self.agent, start_locals | {"iteration": 0})
            if learner.steps < learner.total_steps and learner.episodes < learner.total_episodes:
                self.callbacks.call("on_rollout_start")
                self._collect_and_learn(
                    self._with_callbacks(advance) if self.callbacks else advance, bar
                )
                stream.check_policy()
                self._record_statistics()
            self.callbacks.call("on_training_end")
        except KERNEL_ERRORS as error:
            if error.args[0].startswith(("the observation", "training")):
                raise  # From a callback's own use of an agent, and explained already.
            stream.explain(error)
        finally:
            if self.loop:
                self.loop.update_wrappers(self.source.env)
            if bar:
                bar.close()
        if (
            learner.steps > self.first_step
            and stream.model.policy.network.rule.steps == steps_before
        ):
            warnings.warn(
                f"nothing was learnt: no episode ended in {learner.steps - self.first_step:,} steps, "
                "and this agent learns only from whole episodes. Give it more steps, or the env a time limit",
                stacklevel=3,
            )

    def _python_steps(self) -> Callable[[int], int]:
        act, observe = self.stream.act, self.stream.observe
        step, chosen_actions = self.source.step, self.source.chosen_actions

        def advance(steps: int) -> int:
            for _ in range(steps):
                act()
                step(chosen_actions())
                if flags := observe():
                    return flags
            return 0

        return advance

    def _with_callbacks(self, advance: Callable[[int], int]) -> Callable[[int], int]:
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

    def _collect_and_learn(self, advance: Callable[[int], int], bar: "_ProgressBar | None") -> None:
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
        self._record_statistics()
        if not last:
            self.callbacks.call("on_rollout_start")

    def _record_statistics(self) -> None:
        for key, value in self.stream.algorithm.statistics().items():
            self.agent.logger.record(
                f"train/{key}", value, exclude="tensorboard" if key == "n_updates" else None
            )

    def record_progress(self, logger: Any, iteration: int, window: int) -> None:
        """Record SB3's ``rollout/`` and ``time/`` keys."""
        steps, seconds = self.stream.learner.steps, time.perf_counter() - self.start_time
        recent, successes = self.stream.history.table(last=window), self.source.successes
        if len(recent):
            logger.record("rollout/ep_rew_mean", float(recent[:, 0].mean()))
            logger.record("rollout/ep_len_mean", float(recent[:, 1].mean()))
        if successes:
            logger.record("rollout/success_rate", sum(successes) / len(successes))
        if iteration > 0:
            logger.record("time/iterations", iteration, exclude="tensorboard")
        logger.record("time/fps", int((steps - self.first_step) / seconds))
        logger.record("time/time_elapsed", int(seconds), exclude="tensorboard")
        logger.record("time/total_timesteps", steps, exclude="tensorboard")


class _ProgressBar:
    """Counts steps, or episodes where they are the only budget."""

    def __init__(self, run: Run) -> None:
        from tqdm.auto import tqdm

        self.stream, learner = run.stream, run.stream.learner
        self.unit = "steps" if learner.total_steps < math.inf else "episodes"
        self.first = getattr(learner, self.unit)
        total = int(getattr(learner, f"total_{self.unit}")) - self.first
        self.bar = tqdm(total=total, unit=f" {self.unit}", unit_scale=total >= 10_000)
        self.shown_at = 0.0

    def refresh(self) -> None:
        if time.perf_counter() - self.shown_at > 0.1:
            self.shown_at = time.perf_counter()
            recent = self.stream.history.table(last=20)[:, 0]
            if len(recent):
                self.bar.set_postfix_str(f"return={recent.mean():.4g}", refresh=False)
            done = getattr(self.stream.learner, self.unit) - self.first
            self.bar.update(min(done, self.bar.total) - self.bar.n)

    def close(self) -> None:
        self.shown_at = 0.0
        self.refresh()
        self.bar.close()
