"""One call of `learn`: the loop, with the callbacks, the logs and the progress bar around it."""

import contextlib
import math
import threading
import time
from collections import deque
from typing import Any

import numpy as np

from pg_agents.errors import Fault
from pg_agents.interop import sb3
from pg_agents.interop.bar import ProgressBar
from pg_agents.interop.callbacks import Callbacks
from pg_agents.interop.logs import Logs
from pg_agents.interop.step_locals import StepLocals
from pg_agents.jit.struct import compiled
from pg_agents.loop.history import History
from pg_agents.sources.compiled_envs import compiled_stepper
from pg_agents.training.env_slot import EnvSlot
from pg_agents.training.trainer import Trainer

SECONDS_PER_STRETCH = 0.02  # How long the loop runs between looks at the progress bar.
AUTO_LOG_STEPS = 2048
QUICK_UPDATES = 50  # After so many in a row, the rest of the call is left to one thread.
FEWEST_STEPS, FEWEST_EPISODES = 2000, 20  # A shorter run is too short to judge.
# An attribute of the agent until `learn` returns, so that a checkpoint from the middle holds it:
# the counts of steps and episodes at which the run began, and at which it is to end.
UNFINISHED = "_unfinished_run"


class Run:
    """Trains on the env in `slot`.

    Args:
        agent: What callbacks get as their model.
        log_interval: Rollouts between logs; "auto" for every `AUTO_LOG_STEPS` steps or so.

    Attributes:
        watched: A callback or the logger needs to know when a rollout ends.
    """

    def __init__(
        self,
        agent: Any,
        trainer: Trainer,
        slot: EnvSlot,
        logs: Logs,
        callbacks: Callbacks,
        log_interval: Any,
        afresh: bool,
        bar: bool,
    ) -> None:
        assert slot.source is not None
        self.agent, self.trainer, self.slot, self.logs = agent, trainer, slot, logs
        self.source, self.counts, self.callbacks = slot.source, trainer.counts, callbacks
        self.log_interval, self.afresh, self.shows_bar = log_interval, afresh, bar
        self._replays = "replay" in trainer.model.parts
        logged = log_interval is not None and self.logs.writes_anywhere()
        self.watched, self.iteration = callbacks.sees_rollouts or logged, 0

    def execute(self, steps: float, episodes: float | None, arguments: dict[str, Any]) -> None:
        trainer, source, counts = self.trainer, self.source, self.counts
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(setattr, trainer, "thread", None)
            trainer.thread = threading.get_ident()
            self.stream = trainer.stream_from(source, self.afresh)
            if self.afresh:
                counts.restart(History(), 0)
            cleanup.callback(self._leave)
            self._enter(steps, episodes)
            self._first = counts.steps, counts.episodes, trainer.count_updates()
            cleanup.enter_context(source.stepping())
            cleanup.enter_context(sb3.following(self.slot, self.stream))
            bar = cleanup.enter_context(ProgressBar(counts)) if self.shows_bar else None
            arguments |= self._first_locals(episodes) if self.callbacks else {}
            self.callbacks.start(self.agent, arguments)
            if not counts.spent():
                self.callbacks.call("on_rollout_start")
                try:
                    self._collect_and_learn(bar)
                except Fault as fault:
                    raise self.stream.explain(fault) from None
                self.logs.record_update()
            source.leave()
            trainer.driver = source  # Only now, so that the envs start afresh after an error.
            vars(self.agent).pop(UNFINISHED, None)
        self.callbacks.call("on_training_end")

    def waste(self) -> str | None:
        """Why the run was plainly wasted, if it was."""
        counts, n_envs, (step, episode, update) = self.counts, self.source.n_envs, self._first
        steps, advice = counts.steps - step, "pg.diagnose(env, agent) may find the cause"
        if steps > 0 and self.trainer.count_updates() == update:
            if self._replays:
                return f"nothing was learnt: {steps:,} steps are too few for learning_starts"
            return (
                f"nothing was learnt: no episode ended in {steps:,} steps, and this agent learns "
                "only from whole episodes. Give it more steps, or the env a time limit"
            )
        if steps < FEWEST_STEPS:
            return None
        # Each env's first episodes to end are its short ones, so many envs need more of them.
        ended, few = counts.episodes - episode, max(FEWEST_EPISODES, 3 * n_envs)
        enough = ended >= few or steps >= 5 * FEWEST_STEPS * n_envs
        if enough and counts.repeats == counts.age() - 1:
            return (
                f"every reward was the same ({counts.last_reward:g}) in {steps:,} steps, and no "
                f"episode did better than another, so there was nothing to learn from. {advice}"
            )
        if ended >= 2 * few:
            early, late = counts.history.since(episode, few)[:, 0], counts.history.table(few)[:, 0]
            fell = early.mean() - late.mean() > 0.2 * abs(early.mean())
            if fell and np.quantile(late, 0.9) < np.quantile(early, 0.25):
                return (
                    f"the returns ended below where they began: their mean fell from "
                    f"{early.mean():.4g} to {late.mean():.4g}. Try a lower learning_rate. {advice}"
                )
        return None

    def _enter(self, steps: float, episodes: float | None) -> None:
        counts, logs = self.counts, self.logs
        counts.total_steps = total = counts.steps + steps
        counts.total_episodes = math.inf if episodes is None else counts.episodes + episodes
        now, stopped = np.array([counts.steps, counts.episodes]), vars(self.agent).get(UNFINISHED)
        first = now if stopped is None else np.minimum(now, stopped[0])
        counts.first_step, counts.first_episode = map(int, first)
        vars(self.agent)[UNFINISHED] = np.array([first, (total, counts.total_episodes)])
        self.stream.algorithm.begin_call()
        context = self.stream.algorithm.context  # A stopped run's rates go on from where they were.
        context.remaining, context.budget = counts.call_progress(), total - counts.first_step
        logs.begin(total)
        earlier = () if self.afresh else logs.successes
        logs.successes = deque(earlier, self.trainer.config.stats_window_size)
        self.source.successes = logs.successes
        self.source.in_use = True
        self._logged_at = self._rollout_began = counts.steps
        self._logged_episodes = counts.episodes

    def _leave(self) -> None:
        counts, self.source.in_use = self.counts, False
        self.logs.last_progress = counts.progress()
        counts.total_steps = counts.total_episodes = math.inf
        self.stream.algorithm.begin_call()
        self.stream.loop.use()

    def _first_locals(self, episodes: float | None) -> dict[str, Any]:
        return {
            "self": self.agent,
            "env": self.agent.get_env(),
            "total_timesteps": self.logs.total_steps,
            "total_episodes": episodes,
            "log_interval": self.log_interval,
            "reset_num_timesteps": self.afresh,
            "progress_bar": self.shows_bar,
            "n_rollout_steps": getattr(self.trainer.in_force, "n_steps", 1),
            "iteration": 0,
        }

    def _collect_and_learn(self, bar: ProgressBar | None) -> None:
        stream, loop, callbacks = self.stream, self.stream.loop, self.callbacks
        stepper = None if callbacks.reads_locals else compiled_stepper(self.source, stream.buffer)
        on_step = callbacks.on_step if callbacks else None
        if callbacks.reads_locals:
            on_step, self._locals = self._show_step, StepLocals(self.source, stream)
        # A loop that calls Python at every step keeps the interpreter's lock, apart from updates.
        alone = stepper is not None and on_step is None
        self._needs_hook, self._quick_updates = self.watched or not alone, 0
        loop.use(stream.actor, stepper or self.source, on_step, self._end_rollout)
        run, self._update = compiled(loop.run, alone), compiled(stream.algorithm.learn, long=True)
        stretch, stopped, counts = 1, False, self.counts
        try:
            while not stopped:
                for one in callbacks.periodic:
                    one.on_step()
                    stretch = min(stretch, 1 + (one.next_step - counts.steps - 1) // stream.n_envs)
                began = time.perf_counter()
                stopped = run(stretch)
                slow = time.perf_counter() - began > SECONDS_PER_STRETCH
                stretch = max(1, stretch // 2) if slow else 2 * stretch
                if bar:
                    bar.refresh()
        finally:
            if stepper:
                stepper.update_wrappers(self.source.env)
        if loop.due:
            self._learn(True)  # The other envs' unfinished episodes, if there are any.
        else:
            self._end_rollout(leftovers=True)
        stream.check_policy()

    def _learn(self, leftovers: bool) -> None:
        if self._quick_updates > QUICK_UPDATES:  # Too short to be worth timing for threads.
            self.stream.loop.calls_each_rollout = self._needs_hook
            return self._update(leftovers)
        chooser, pools = self.trainer.thread_chooser, self.stream.algorithm.thread_pools
        n_threads = self.trainer.config.n_threads
        chooser.run(lambda: self._update(leftovers), n_threads, pools, leftovers)
        self._quick_updates = 0 if chooser.is_long else self._quick_updates + 1

    def _show_step(self) -> bool:
        taken = (self.counts.steps - self._rollout_began) // self.stream.n_envs
        self.callbacks.share(self._locals.read() | {"n_steps": taken - 1})
        go_on = self.callbacks.on_step()
        self._locals.write_back()
        return go_on

    def _end_rollout(self, leftovers: bool = False) -> None:
        """In SB3's order, so a log shows the update before the rollout that it reports."""
        if not self.watched:
            return self._learn(leftovers)
        self.iteration += 1
        self.callbacks.share({"iteration": self.iteration})
        self.callbacks.call("on_rollout_end")
        self._rollout_began = steps = self.counts.steps
        last = self.stream.loop.stopped
        if self.log_interval == "auto":
            due = steps - self._logged_at >= AUTO_LOG_STEPS
        elif self._replays:  # As in SB3, it counts episodes, since each step is a rollout.
            due = self.counts.episodes - self._logged_episodes >= (self.log_interval or math.inf)
        else:
            due = self.log_interval is not None and self.iteration % self.log_interval == 0
        if due or (last and self.log_interval is not None):
            self._logged_at, self._logged_episodes = steps, self.counts.episodes
            self.agent.dump_logs(self.iteration)
        self._learn(leftovers)
        if self.callbacks.reads_locals:  # Such a callback may read the logger at any time.
            self.logs.record_update()
        if not last:
            self.callbacks.call("on_rollout_start")
