"""The base class of sources, which step every kind of env in one way."""

import contextlib
import copy
import functools
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents.errors import BadMask
from pg_agents.sources import wrapping
from pg_agents.sources.endings import KeepsEndings, without_keeper
from pg_agents.sources.masks import MaskWriter, mask_in, mask_method
from pg_agents.sources.recipe import EnvRecipe, recipe_of
from pg_agents.sources.step_buffer import StepBuffer, Stepper
from pg_agents.sources.wrapping import Role, is_vec_env, layers, role_of, single_envs
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Observations

MAX_ENVS = 65_536
TASK_EPISODE = "task_episode"  # Like "episode" in an info, but no monitor overwrites it.


class Source(Stepper):
    """Steps an env and writes what happened into a step buffer. Finished episodes restart.

    Attributes:
        observation: What to act on next, as the env gave it.
        chosen_actions: Gives the next actions, in the form that the env takes.
        successes: The ``is_success`` of the latest episodes, where the env reports it.
        in_use: An agent is learning on the env.
    """

    def __init__(self, env: Any, n_envs: int, observation_space: Any, action_space: Any) -> None:
        if n_envs > MAX_ENVS:
            raise ValueError(f"{n_envs:,} envs are too many; the limit is {MAX_ENVS:,}")
        self.env, self.n_envs = env, n_envs
        self.observations, self.actions = Observations(observation_space), Actions(action_space)
        self.recipe: EnvRecipe = recipe_of(env)
        self.observation: Any = None
        self.successes: deque[bool] = deque(maxlen=100)
        self.in_use = False
        self._last_masks: dict[int, Any] = {}
        self._left_at: list[int] | None = None

    def adopt(self, observations: Observations, actions: Actions) -> None:
        """Use an agent's layouts. Equal Dict spaces can differ in the order of their keys."""
        self.observations, self.actions = observations, actions

    def start(self, buffer: StepBuffer, seed: int | None, insist: bool = True) -> None:
        """Reset the env, and write to `buffer` from now on.

        Args:
            insist: Use `seed` even if the env was given with a seed set for its next reset.
        """
        self.buffer, buffer.live[:], self._insist = buffer, True, insist
        self.chosen_actions: Any = functools.partial(self.actions.read, buffer.env_actions)
        buffer.obs[:, buffer.first_memory :] = 0.0
        options, columns = self.observations.options, self.observations.mask_columns
        self.masks = MaskWriter(self.env, columns, options) if options else None
        try:
            self._reset(seed)
        except BadMask as fault:
            cause, env = fault.args
            raise ValueError(f"the action mask from env {env} at step 1 {cause}") from None

    def _reset(self, seed: int | None) -> None:
        raise NotImplementedError

    def infos(self) -> list[dict[str, Any]]:
        """Each env's info from the latest step."""
        raise NotImplementedError

    def _elapsed_steps(self) -> list[int]:
        """How far each time limit has run. A change shows that someone has used the env."""
        return [timer._elapsed_steps for timer in wrapping.time_limits(self.env)]

    def leave(self) -> None:
        """Note where the episodes stand, so that a later `learn` can go on with them."""
        self._left_at = self._elapsed_steps()

    def disturb(self) -> None:
        """Note that other code has used the env, so its episodes cannot be continued."""
        self._left_at = None
        if self.in_use:
            warnings.warn(
                "the training env was reset during learn, which spoils the episode under way. "
                "Evaluate on an env of its own",
                stacklevel=3,
            )

    def undisturbed(self) -> bool:
        return self._left_at == self._elapsed_steps()

    def _write_batch(self, rewards: Any, terminated: Any, truncated: Any) -> None:
        buffer, rewards = self.buffer, np.asarray(rewards)
        if rewards.shape != (self.n_envs,) or rewards.dtype.kind not in "biuf":
            raise ValueError(f"the rewards should be {self.n_envs} numbers, not {rewards!r:.200}")
        self.observations.write(self.observation, buffer.next_obs, self.n_envs)
        buffer.rewards[:] = rewards
        buffer.terminated[:], buffer.truncated[:] = terminated, truncated

    def _note_ending(self, env: int, info: Mapping[str, Any]) -> None:
        buffer, report = self.buffer, info.get(TASK_EPISODE, info.get("episode"))
        if reported := isinstance(report, Mapping) and "r" in report and "l" in report:
            buffer.reported_returns[env] = np.asarray(report["r"]).item()
            buffer.reported_lengths[env] = np.asarray(report["l"]).item()
        if self.recipe.monitored:
            buffer.game_goes_on[env] = not reported and self._monitor_counts_on(env, info)
        if info.get("is_success") is not None:
            self.successes.append(bool(info["is_success"]))

    def _monitor_counts_on(self, env: int, info: Mapping[str, Any]) -> bool:
        """Whether an ending that the monitor did not see was a lost life, not a true reset."""
        envs = single_envs(self.env)
        if envs and not self.buffer.resets_next_step:
            for layer in layers(envs[env]):
                if role_of(type(layer)) is Role.REPORTS_EPISODES:
                    return bool(vars(layer).get("rewards") or vars(layer).get("episode_lengths"))
        elif is_vec_env(self.env) and wrapping.envs_have(self.env, "get_episode_rewards"):
            return bool(self.env.get_attr("rewards", [env])[0])
        # The monitor cannot be asked, so only an env that says so has lives, as Atari games do.
        return bool(self.buffer.terminated[env] and info.get("lives"))

    def _restart_row(self, env: int, last_observation: Any, last_info: Any) -> None:
        """Move a new episode's first observation to `obs`, and put the last one in `next_obs`."""
        buffer = self.buffer
        first = buffer.next_obs[env].copy()
        write_last(self.observations, last_observation, buffer, env)
        buffer.obs[env] = first
        if self.masks:
            mask = self._last_masks.pop(env, mask_in(last_info, last_observation))
            self.masks.write(mask, buffer.next_obs, env, ended=True)

    @contextlib.contextmanager
    def stepping(self, owed: np.ndarray | None = None) -> Iterator[None]:
        """Step within this, so that a reset within the step cannot overwrite an episode's end.

        Args:
            owed: How many more episodes each env must play. One that owes none may stand still.
        """
        *wrappers, core = layers(self.env)
        envs = core.envs if _resets_its_envs_within_the_step(core) else []
        may_idle = owed is not None and not (wrappers or self.observations.options)

        def keeper(index: int, env: gym.Env) -> KeepsEndings:
            def keep_mask() -> None:
                if self.masks and self.masks.method and (method := mask_method(env)):
                    self._last_masks[index] = copy.deepcopy(method())

            return KeepsEndings(env, keep_mask, (lambda: not owed[index]) if may_idle else None)  # type: ignore[index]

        envs[:] = [keeper(*pair) for pair in enumerate(envs)]
        try:
            yield
        finally:
            envs[:] = map(without_keeper, envs)


def _resets_its_envs_within_the_step(core: Any) -> bool:
    """True only for Gymnasium's and SB3's own step methods, not for a subclass's."""
    method = getattr(core, "step_wait" if is_vec_env(core) else "step", None)
    name = getattr(method, "__qualname__", None)
    if name == "SyncVectorEnv.step":
        return core.autoreset_mode == gym.vector.AutoresetMode.SAME_STEP
    return name == "DummyVecEnv.step_wait"


def write_last(observations: Observations, last: Any, buffer: StepBuffer, env: int) -> None:
    """Write an episode's last observation to `next_obs`. For None, repeat the one before."""
    if last is None:
        buffer.next_obs[env] = buffer.obs[env]
    else:
        observations.write(last, buffer.next_obs[env:], None)
