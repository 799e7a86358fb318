"""The objects that SB3's tools expect of a model. SB3 loads torch, so it is imported late."""

import contextlib
import sys
from typing import Any, Self

import gymnasium as gym

from pg_agents.sources.single import SingleSource
from pg_agents.training.env_slot import EnvSlot
from pg_agents.training.stream import Stream
from pg_agents.training.trainer import Trainer

SB3_ADAM_EPS = 1e-5
NATURE_CNN = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]


def sb3_in_use() -> bool:
    return sys.modules.get("stable_baselines3") is not None


def facade_of(slot: EnvSlot, seed: int | None = None) -> Any:
    """A vector env around a plain one, once SB3 is imported. Otherwise None."""
    source = slot.source
    if slot.facade is None and isinstance(source, SingleSource) and sb3_in_use():
        from pg_agents.interop.facade import Facade

        try:
            slot.facade = Facade(source, seed)
        except NotImplementedError:  # SB3 takes no nested spaces, but callbacks want `num_envs`.
            slot.facade = gym.vector.SyncVectorEnv([lambda: source.env])
    return slot.facade


def swapped_env(slot: EnvSlot) -> gym.Env | None:
    """The env that the user has assigned to ``agent.get_env().envs[0]``, or None."""
    first = getattr(slot.facade, "first_env", None)
    return None if first is None or slot.facade.envs[0] is first else slot.facade.envs[0]


def following(slot: EnvSlot, stream: Stream) -> contextlib.AbstractContextManager[Any]:
    """Within this block, the facade and its monitor report the steps that `stream` takes."""
    facade = facade_of(slot)
    return facade.following(stream) if hasattr(facade, "following") else contextlib.nullcontext()


class PolicyHandle(str):
    """``model.policy``: the policy's name, with the `predict` of SB3's torch module."""

    _trainer: Trainer

    def __new__(cls, policy: Any, trainer: Trainer) -> Self:
        self = super().__new__(cls, getattr(policy, "__name__", policy))
        self._trainer = trainer
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        predictor = self._trainer.predictor
        return predictor.predict(observation, state, episode_start, deterministic, action_masks)

    def set_training_mode(self, mode: bool) -> None:
        """The agent switches a torch module's mode itself."""
