"""Adapters for models whose bare `predict` does not act as they did in training."""

import inspect
from typing import Any

import numpy as np

from pg_agents.sources.masks import mask_method


def player_for(agent: Any, env: Any) -> Any:
    """What to evaluate on `env` in place of `agent`. Usually that is `agent` itself."""
    if getattr(agent, "use_sde", False) and hasattr(agent, "policy_class"):
        return _FreshNoise(agent)
    try:
        keywords = set(inspect.signature(agent.predict).parameters)
    except ValueError:  # A function written in C need not have a signature.
        return agent
    if "action_masks" in keywords and (masks := mask_method(env)):
        return _Masked(agent, masks, keywords)
    return agent


class _Masked:
    """Gives `predict` the env's `action_masks()`, as sb3-contrib's MaskablePPO expects."""

    def __init__(self, model: Any, masks: Any, keywords: set[str]) -> None:
        self.model, self.masks, self.keywords = model, masks, keywords

    def predict(
        self, obs: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        masks = np.array(self.masks())
        options = {"state": state, "episode_start": episode_start, "deterministic": deterministic}
        taken = {name: value for name, value in options.items() if name in self.keywords}
        return self.model.predict(obs, action_masks=masks, **taken)


class _FreshNoise:
    """Redraws an SB3 model's gSDE noise as in training. Its `predict` keeps one draw for ever."""

    def __init__(self, model: Any) -> None:
        self.model, self.calls = model, 0
        rollout = model.train_freq.frequency if hasattr(model, "train_freq") else model.n_steps
        self.every = model.sde_sample_freq if model.sde_sample_freq > 0 else rollout

    def predict(
        self, obs: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        if self.calls % self.every == 0:
            self.model.policy.reset_noise(self.model.n_envs)
        self.calls += 1
        return self.model.predict(obs, state, episode_start, deterministic)
