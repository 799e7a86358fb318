"""Episodes as users see them, and reading and checking those that they give back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter, length_hint
from typing import Any, NamedTuple

import numpy as np

from pg_agents.checks import array_like
from pg_agents.loop.actor import PREPARE
from pg_agents.sources.masks import KEY, mask_in


@dataclass(frozen=True, eq=False)
class Episode:
    """A whole episode in the env's units, with a row for each step. The arrays are yours to keep.

    Attributes:
        actions: In `update`, as drawn, before any clipping. From `collect`, as the env got them.
        log_probs: Of those actions, under the policy as it now is. NaN if that is not ours.
        action_masks: None for an agent that uses none.
    """

    observations: Any
    actions: Any
    rewards: np.ndarray
    next_observations: Any
    log_probs: np.ndarray
    action_masks: np.ndarray | None
    terminated: bool
    truncated: bool

    def __len__(self) -> int:
        return len(self.rewards)


def episode_of(
    layout: Any, raw: Any, actions: Any, logs: Any, rewards: Any, ended: Any, cut: Any
) -> Episode:
    """`raw` has the last observation too."""
    masks = raw[:-1, layout.mask_columns] != 0
    rest = logs, masks if masks.size else None, bool(ended), bool(cut or not ended)
    return Episode(layout.read(raw[:-1]), actions, rewards, layout.read(raw[1:]), *rest)


class Demonstration(NamedTuple):
    """A checked episode, with its actions in the policy's units.

    Attributes:
        loaders: Each gives some of the raw observations, so that images stay bytes until then.
        is_whole: What followed the last step is known. Otherwise the row before stands in for it.
    """

    loaders: tuple[Callable[[], np.ndarray], ...]
    actions: np.ndarray
    rewards: Any
    terminated: bool
    is_whole: bool

    def observations(self) -> Iterator[np.ndarray]:
        """A row for each action, and then the last."""
        return (row for load in self.loaders for row in load())


def read(trainer: Any, i: int, episode: Any) -> Demonstration:
    given, sizes = getattr(episode, "__dict__", episode), list[int]()
    if not (isinstance(given, dict) and given.keys() >= {"observations", "actions"}):
        raise ValueError(f"episode {i} should have observations and actions, not {episode!r:.200}")
    steps = {key: given.get(key) for key in ("observations", "actions", "rewards")}
    steps["masks"] = mask_in(given.get("infos"), {KEY: given.get("action_masks")})
    _each(steps, lambda column: sizes.append(length_hint(column)))
    n, extra = min(sizes, default=0), "terminations" in given  # Minari has the last state too.
    if not 0 < n >= max(sizes) - extra:
        raise ValueError(f"episode {i} needs rows, as many in each array, but they have {sizes}")

    def checked(values: Any, rows: Any, count: int | None = None) -> tuple[Any, ...]:
        try:
            return _checked(trainer.predictor, _each(values, itemgetter(rows)), count)
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"row {rows} of episode {i}: {error}") from None

    try:
        pieces = [checked(steps, slice(t, min(t + 64, n)), min(64, n - t)) for t in range(0, n, 64)]
    except ValueError:  # Row by row, which finds the one to blame, and reads lists of dicts.
        pieces = [checked(steps, row) for row in range(n)]
    loaders, actions, rewards = zip(*pieces, strict=True)
    endings: Any = given.get("terminated", given.get("terminations", False))
    *earlier, terminated = np.ravel(endings).astype(bool)
    if any(earlier):
        raise ValueError(
            f"row {earlier.index(True)} of episode {i} ends it: split the steps into episodes"
        )
    after = {"observations": given.get("next_observations", steps["observations"])}
    # What follows a termination may be anything, so the step before stands in for it.
    last = checked(steps, n - 1) if terminated else checked(after, n - 1 + extra)
    is_whole = bool(terminated or extra or "next_observations" in given)
    paid = None if steps["rewards"] is None else np.concatenate(rewards)
    return Demonstration(
        (*loaders, last[0]), np.concatenate(actions), paid, bool(terminated), is_whole
    )


def _checked(predictor: Any, step: dict[str, Any], count: int | None) -> tuple[Any, ...]:
    """A loader of the observations and, if `step` has them, the actions and the rewards."""
    space, layout = predictor.model.actions, predictor.model.observations
    layout.arrays(seen := step["observations"], count)
    batch = predictor.batch(seen, step.get("masks") if layout.options else None, needs_masks=False)
    load = partial(predictor.answer, batch, lambda on, _, n: on.actor.buffer.obs[:n].copy())
    predictor.answer(batch, lambda on, _, n: on.act(n, PREPARE) or [])
    if "actions" not in step:
        return (load,)
    actions = space.rows(step["actions"], count)
    if not np.allclose(actions, actions.clip(space.low, space.high), 1e-6, 0):  # Allow rounding.
        raise ValueError(f"the action {actions[0]} is outside the action space {space.space}")
    predictor.model.policy.check_actions(predictor.model.action_scaler.from_env(actions))
    firsts = layout.mask_columns.start + np.cumsum([0, *layout.options[:-1]])
    taken = (actions - space.low)[:, space.reals :] + firsts
    if layout.options and not np.take_along_axis(load(), taken.astype(int), 1).all():
        raise ValueError(f"the action {actions[0]} is one that its mask forbids")
    rewards = np.zeros(batch.size) if step["rewards"] is None else np.ravel(step["rewards"])
    array_like("the reward", rewards, np.zeros(batch.size, np.float32))
    return load, predictor.model.action_scaler.from_env(actions), rewards.astype(float)


def _each(values: Any, function: Any) -> Any:
    """Apply it to each array within dicts and tuples."""
    if isinstance(values, dict):
        return {key: _each(part, function) for key, part in values.items()}
    if isinstance(values, tuple):
        return tuple(_each(part, function) for part in values)
    return None if values is None else function(values)
