"""Registers the environments. Their modules load when one is made."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym

if TYPE_CHECKING:
    from pg_agents.envs.functions.env import FunctionEnv as FunctionEnv

_TOYS = {
    "TwoAction-v0": ("two_action:TwoActionEnv", 100),
    "ShortCorridor-v0": ("corridor:ShortCorridorEnv", 1000),
    "ContinuousBandit-v0": ("bandit:ContinuousBanditEnv", None),
}
_CLASSIC_CONTROL = {
    "CartPole-v1": "cartpole:CartPoleEnv",
    "Acrobot-v1": "acrobot:AcrobotEnv",
    "Pendulum-v1": "pendulum:PendulumEnv",
    "MountainCar-v0": "mountain_car:MountainCarEnv",
    "MountainCarContinuous-v0": "mountain_car:MountainCarContinuousEnv",
}

for _name, (_entry, _limit) in _TOYS.items():
    gym.register(f"pg_agents/{_name}", f"{__name__}.{_entry}", max_episode_steps=_limit)
for _name, _entry in _CLASSIC_CONTROL.items():
    gym.register(
        f"pg_agents/{_name}",
        f"{__name__}.{_entry}",
        reward_threshold=gym.spec(_name).reward_threshold,
        max_episode_steps=gym.spec(_name).max_episode_steps,
    )


def __getattr__(name: str) -> Any:
    if name != "FunctionEnv":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pg_agents.envs.functions.env import FunctionEnv  # Late, because it imports Numba.

    return FunctionEnv


def __dir__() -> list[str]:
    return sorted({*globals(), "FunctionEnv"})
