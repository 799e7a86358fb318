"""An agent whose update is the user's own, in plain Python."""

import contextlib
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pg_agents import checks
from pg_agents.agent import Agent
from pg_agents.algorithms.episodic import Episodic, PlainConfig
from pg_agents.algorithms.textbook import TEXTBOOK, as_in_the_book
from pg_agents.config.keywords import keywords_of
from pg_agents.config.kinds import Count, Flag, Limit
from pg_agents.errors import Diverged, DivergenceError
from pg_agents.inference.derivatives import Sweeps
from pg_agents.inference.predictor import RawRows
from pg_agents.jit.struct import compiled, in_python
from pg_agents.jit.threads import ThreadPool
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.nn.features import FeatureLayout, Image
from pg_agents.spaces.steps import Steps
from pg_agents.training.demonstrations import Episode, episode_of
from pg_agents.training.experience import Experience


@dataclass(kw_only=True)
class CustomConfig(PlainConfig):
    SETTLING_STEPS: ClassVar[int] = 0

    n_steps: Count = 1
    max_grad_norm: Limit = 0.5
    bootstrap: Flag = False

    def check_together(self) -> None:
        super().check_together()
        if self.bootstrap:
            raise ValueError("a CustomAgent gets whole episodes: bootstrap in its update")


class Collector(Episodic):
    """Stores raw steps, and hands whole episodes to its agent.

    An episode's last row is no step. It has the last observation, and the two flags as its
    reward and its discount.
    """

    raw: Steps
    episodes: int

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        layout, size = _unscaled(model.observations.layout), model.policy.action_size
        self.raw = Steps(layout, size, np.dtype(np.float64), len(actor.envs))
        self.experience, self.model = Experience(self.raw), model
        actor.raw = np.zeros_like(self.buffer.obs)

    def observe(self, env: int) -> None:
        for k in range(self.raw.actions.shape[1]):
            self.raw.actions[env, k] = self.latest.actions[env, k]
        self.raw.rewards[env] = self.latest.rewards[env]
        self._append(self.actor.raw, env)

    def end_episode(self, env: int) -> None:
        if self.experience.open_length(env) > 0:
            buffer, raw = self.buffer, self.raw
            raw.rewards[env], raw.discounts[env] = buffer.terminated[env], buffer.truncated[env]
            self._append(buffer.next_obs, env)
            self.experience.close(env, True, 0.0)
            self.episodes += 1

    def _append(self, observations: np.ndarray, env: int) -> None:
        features = self.raw.features
        for k in range(features.width):
            features.dense[env, k] = observations[env, k]
        features.take_rest(observations, env)
        self.experience.append(env, self.raw)
        self.cramped |= self.experience.filled[env] + 2 > self.experience.capacity

    def due(self) -> bool:
        return self.experience.n_closed - self.episodes >= self.n_steps

    def steps_to_reserve(self) -> int:
        return super().steps_to_reserve() + 2

    def learn_from(self, rows: np.ndarray) -> None:
        self.hand_over(len(rows))
        self.updates, self.episodes = self.updates + 1, 0

    @in_python
    def hand_over(self, n_rows: int) -> None:
        agent, steps, model = self.owner(), self.experience, self.model
        rows, episodes, first = steps.rows[:n_rows], [], 0
        stored = steps.features.columns()
        columns = [stored[name] for name in ("dense", "pixels", "masks") if name in stored]
        drawn = model.action_scaler.to_env(steps.actions[rows])
        for last in np.flatnonzero(steps.ends[rows]).tolist():
            actions = model.actions.read(drawn[first:last], as_drawn=True)
            raw = np.concatenate([part[rows[first : last + 1]] for part in columns], axis=1)
            logs = agent.log_prob(RawRows(raw[:-1]), actions)
            end = steps.rewards[rows[last]], steps.discounts[rows[last]]
            rewards = steps.rewards[rows[first:last]]
            episodes.append(episode_of(model.observations, raw, actions, logs, rewards, *end))
            first = last + 1
        with _undone_on_error(model), agent.at_rates(self.alpha, self.alpha_w):
            agent.update(episodes)

    def thread_pools(self, n_threads: int) -> dict[ThreadPool, int]:
        return {}

    def called_from_python(self) -> list[Any]:
        sweeps = Sweeps(self.actor)
        parts: list[Any] = [sweeps.measure, sweeps.add_scores, sweeps.add_value_gradients]
        return [*parts, sweeps.add_fisher_products, self.actor.act, self.theta.clipped_step]

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        super().restore_in_flight(arrays)
        self.episodes = int(arrays["ends"].sum())
        self.actor.raw[:] = self.buffer.obs


def _unscaled(layout: FeatureLayout) -> FeatureLayout:
    """Holds a raw row as it is, but with bytes for the images that fit in them."""
    width, pixels = layout.dense + len(layout.sizes), np.arange(layout.pixels)
    images = (Image((), pixels, 1.0, width),) if layout.images else ()
    return replace(layout, dense=width, sizes=np.zeros(0, np.int64), images=images)


@contextlib.contextmanager
def _undone_on_error(model: Model) -> Iterator[None]:
    before = [(one, one.network.weights.copy()) for one in model.optimisers.values()]
    scaling = model.scaler.held, model.reward_scaler.enabled
    try:
        yield
    except BaseException:
        for optimiser, weights in before:
            optimiser.move_to(weights)
        raise
    finally:  # An update's steps are learning, so the scaling goes on adapting.
        model.scaler.held, model.reward_scaler.enabled = scaling


class CustomAgent(Agent):
    """Subclass it and write `update`. Collection, callbacks, logs and saving are as for any agent.

    Args:
        n_steps: Whole episodes are collected until they hold this many steps.
        baseline: Have a critic, for `value` and `value_gradient`.
        optimizer: The rule that `ascend` uses, after cutting a gradient to `max_grad_norm`.

    Attributes:
        state: Arrays and plain values of your own, which are saved with the agent.
    """

    Config, algorithm = CustomConfig, Collector

    @keywords_of(CustomConfig)
    def __init__(self, **keywords: Any) -> None:
        self.state: dict[str, Any] = {}
        self._rates: dict[str, float] = {}
        super().__init__(**keywords)
        self._trainer.owner = weakref.ref(self)

    @classmethod
    @keywords_of(CustomConfig, **TEXTBOOK, baseline=False, max_grad_norm=None)
    def textbook(cls, **keywords: Any) -> Self:
        """The book's linear policy, from zero weights. `baseline=True` adds a critic."""
        keywords["baseline"] |= "critic_learning_rate" in keywords
        return as_in_the_book(cls, keywords)

    def update(self, episodes: list[Episode]) -> None:
        """Learn from whole episodes: assign `theta` and `w`, or call `ascend`."""
        raise NotImplementedError(f"{type(self).__name__} needs an update(self, episodes) method")

    @contextlib.contextmanager
    def at_rates(self, alpha: float, alpha_w: float) -> Iterator[None]:
        """Within `update`, the two rates are plain numbers: their present values."""
        config = self._trainer.config
        self._rates = {"learning_rate": alpha, "critic_learning_rate": alpha_w}
        shown = {name: vars(self)[name] for name in self._rates}
        vars(self).update(self._rates)
        try:
            yield
        finally:
            self._rates = {}
            vars(self).update(shown)
            if self._trainer.config is not config:
                self._show_settings()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in self.Config.settings():  # Which has shown every setting anew.
            self._rates.pop(name, None)
            vars(self).update(self._rates)

    def ascend(self, policy_gradient: Any, value_gradient: Any = None) -> None:
        """Take one step of the agent's optimiser up these gradients, at its present rates."""
        steps = [
            ("policy_gradient", policy_gradient, self._trainer.model.theta, self.learning_rate)
        ]
        if value_gradient is not None:
            rate = (
                self.learning_rate
                if self.critic_learning_rate is None
                else self.critic_learning_rate
            )
            steps.append(("value_gradient", value_gradient, self._critic(), rate))
        with self._trainer.turn_for("ascend"):
            for name, gradient, optimiser, _ in steps:
                optimiser.take_gradient(checks.array_like(name, gradient, optimiser.network.read()))
            for _, _, optimiser, rate in steps:
                self._trainer.model.hold_scaling(optimiser)
                rate = rate(1.0) if callable(rate) else rate
                try:
                    compiled(optimiser.clipped_step)(rate, 1.0, self.max_grad_norm or np.inf)
                except Diverged as fault:
                    optimiser.undo_step()
                    raise DivergenceError(f"the step was undone, because {fault}") from None
