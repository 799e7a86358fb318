"""Reading the statistics of SB3's `VecNormalize`."""

from typing import Any

from pg_agents.sources.wrapping import find_vec_normalize, layers, role_of
from pg_agents.spaces.trees import Path

_SCALING_METHODS = "normalize_obs", "_normalize_obs", "normalize_reward", "step_wait", "reset"


def is_transposer(wrapper: Any) -> bool:
    """Whether it is the wrapper that SB3 adds to put an image's channels first."""
    return type(wrapper).__name__ == "VecTransposeImage"


def obstacle_to_taking(normalizer: Any, env: Any) -> str | None:
    """What keeps an agent or an export from doing the work of `env`'s `normalizer`, or None."""
    stock = next(one for one in type(normalizer).__mro__[::-1] if hasattr(one, "normalize_obs"))
    for name in _SCALING_METHODS:
        if getattr(type(normalizer), name, None) is not getattr(stock, name, None):
            return f"a {type(normalizer).__name__}, which has its own {name}"
    wrappers = layers(env)
    for wrapper in wrappers[: wrappers.index(normalizer)]:
        if role_of(type(wrapper)) is None and not is_transposer(wrapper):
            return f"a {type(wrapper).__name__} outside the VecNormalize"
    return "a VecNormalize around another" if find_vec_normalize(normalizer.venv) else None


def moments_of(normalizer: Any, path: Path) -> Any:
    """The running `mean`, `var` and `count` of a part of the observation, if that is scaled."""
    if normalizer is None or not normalizer.norm_obs:
        return None
    return normalizer.obs_rms.get(path[0]) if path else normalizer.obs_rms
