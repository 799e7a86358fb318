"""The env that the viewer plays on: one that renders to arrays, and that training is not using."""

import contextlib
import copy
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.envs.toy_text import BlackjackEnv
from gymnasium.utils import EzPickle
from gymnasium.vector import VectorEnv

from pg_agents.agent import Agent, check_env, model_of, status_of
from pg_agents.extras import require
from pg_agents.sources import wrapping
from pg_agents.sources.recipe import recipe_of
from pg_agents.sources.single import open_source
from pg_agents.sources.wrapping import ROLES, Role, is_single_env, is_vec_env, layers
from pg_agents.training.env_slot import check_spaces

MAKE_IT_YOURSELF = 'Pass a single env of its own, made with render_mode="rgb_array"'

# A copy leaves these out: they write files, open windows or hide the true reward, and none of
# them changes what the agent sees or does.
_LEFT_OUT = Role.REPORTS_EPISODES, Role.WATCHES, Role.SCALES_REWARDS
_NOT_COPIED = {name for name, role in ROLES.items() if role in _LEFT_OUT}


@contextlib.contextmanager
def staged(agent: Any, env: Any = None) -> Iterator[gym.Env]:
    """`env` itself if it renders to arrays and is not in use; otherwise a stand-in that does.

    None means the agent's own env. Only a stand-in is closed afterwards.
    """
    require("pygame", "viz")  # Before the env imports it, with a greeting and its own advice.
    # Or SDL turns SIGTERM into a closed window, and `kill` no longer ends the program.
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
    if not hasattr(agent, "predict"):
        raise TypeError(f"the first argument should be an agent, not {agent!r:.100}")
    with contextlib.ExitStack() as stack:
        if not _is_usable(agent, env):
            env = _stand_in(agent, env)
            stack.callback(_close, env)
        if isinstance(agent, Agent):
            check_spaces(env.observation_space, env.action_space, model_of(agent), exactly=False)
            if not recipe_of(env).wrappers:  # Or one of them may stand in for a VecNormalize.
                check_env(agent, open_source(env))
        stack.enter_context(wrapping.frozen_statistics(env))
        yield env


def _is_usable(agent: Any, env: Any) -> bool:
    if not (is_single_env(env) and env.render_mode == "rgb_array"):
        return False
    learning = isinstance(agent, Agent) and status_of(agent).is_learning
    return not (learning and wrapping.overlap(env, status_of(agent).env))


def _stand_in(agent: Any, env: Any) -> gym.Env:
    if env is None and hasattr(agent, "get_env"):
        env = status_of(agent).env if isinstance(agent, Agent) else agent.get_env()
    if env is None and isinstance(agent, Agent):
        return make_drawable(agent.make_env)
    if isinstance(env, str):
        return make_drawable(functools.partial(gym.make, env))
    if is_single_env(env):
        return _copy(env)
    if isinstance(env, VectorEnv) or is_vec_env(env):
        return _one_of_many(env)
    raise TypeError(f"env should be an id or an env, not {env!r:.100}")


def make_drawable(make: Callable[..., gym.Env]) -> gym.Env:
    try:
        return make(render_mode="rgb_array")
    except TypeError as error:
        make().close()  # If this fails too, the fault is in something else.
        raise ValueError(f"the env cannot be drawn: it takes no render_mode ({error})") from error


def _copy(env: gym.Env) -> gym.Env:
    """The env with its wrappers and settings, but with no window yet and rendering to arrays."""
    memo: dict[int, Any] = {}  # What deepcopy puts in place of an object.
    for layer in reversed(layers(env)):
        if isinstance(layer, gym.Wrapper) and type(layer).__name__ in _NOT_COPIED:
            memo[id(layer)] = memo[id(layer.env)]
            continue
        drawing = (one for one in vars(layer).values() if type(one).__module__.startswith("pygame"))
        memo |= {id(one): _pygame_twin(one) for one in drawing}
        if isinstance(layer, wrappers.NormalizeObservation):
            memo[id(layer.obs_rms)] = layer.obs_rms  # Shared, to follow training.
        try:
            copy.deepcopy(layer, memo)
        except Exception as error:  # Files, sockets and locks each fail in their own way.
            raise ValueError(f"{env} cannot be copied ({error}). {MAKE_IT_YOURSELF}") from error
    twin = memo[id(layers(env)[0])]
    if isinstance(env.unwrapped, EzPickle):  # It is copied from its constructor's arguments alone.
        settings = vars(env.unwrapped).items()
        vars(twin.unwrapped).update(item for item in settings if isinstance(item[1], int | float))
        twin.unwrapped.spec = env.unwrapped.spec
    twin.unwrapped.render_mode = "rgb_array"
    return twin


def _pygame_twin(value: Any) -> Any:
    """Clocks and fonts cannot be copied, but can be shared. A window must be neither."""
    if type(value).__name__ in ("Clock", "Font"):
        return value
    return None if type(value).__name__ == "Window" else copy.copy(value)


def _one_of_many(env: Any) -> gym.Env:
    normalizer, (*outer, core) = wrapping.find_vec_normalize(env), layers(env)
    for layer in outer:
        if layer is not normalizer and type(layer).__name__ not in _NOT_COPIED:
            raise ValueError(
                f"one env cannot be taken out of a {type(layer).__name__}. {MAKE_IT_YOURSELF}"
            )
    if hasattr(core, "envs"):
        one = _copy(core.envs[0])
    else:  # Its envs are out of reach, so another is made in the same way.
        recipe: Any = recipe_of(core)
        if recipe.kwargs is None or set(recipe.wrappers) - _NOT_COPIED:
            raise ValueError(
                f"the envs in a {type(core).__name__} cannot be copied. {MAKE_IT_YOURSELF}"
            )
        one = make_drawable(functools.partial(gym.make, recipe.id, **recipe.kwargs))
    if normalizer is None:
        return one
    return wrappers.TransformObservation(one, normalizer.normalize_obs, env.observation_space)


def _close(env: gym.Env) -> None:
    """Close `env` but leave pygame running, which a Gymnasium env with surfaces would shut down."""
    surface, core = require("pygame", "viz").Surface, env.unwrapped
    for name, value in list(vars(core).items()):
        if isinstance(value, surface) and isinstance(core, BlackjackEnv):
            delattr(core, name)  # It asks whether it has one, where the others ask if it is None.
        elif isinstance(value, surface):
            setattr(core, name, None)
    env.close()
