"""Reading an env's table, once it is sure that the table tells the whole truth."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.spaces import Discrete

from pg_agents.envs.tabular import TabularEnv
from pg_agents.sources.masks import mask_method
from pg_agents.sources.wrapping import Role, is_vec_env, layers, role_of, single_envs

TRIAL_STEPS = 2_000
_STEP_BY_THEIR_TABLE = (TabularEnv, FrozenLakeEnv, CliffWalkingEnv, TaxiEnv)
# A time limit is the caller's `horizon` instead.
_ONLOOKERS = Role.CHECKS, Role.LIMITS_TIME, Role.REPORTS_EPISODES, Role.WATCHES


def read_mdp(env: Any, masked: bool = False) -> TabularEnv:
    """A private, compiled env with the table of `env`, which is left as it is.

    Args:
        masked: Read each state's action mask too.
    """
    env = gym.make(env) if isinstance(env, str) else env
    core = _unwrap(env)
    name, space = type(core).__name__, core.observation_space
    ours = isinstance(core, TabularEnv)
    numbered = [core.action_space] if ours else [core.action_space, space]
    if not (
        hasattr(core, "P")
        and hasattr(core, "initial_state_distrib")
        and all(isinstance(one, Discrete) and one.start == 0 for one in numbered)
    ):
        raise ValueError(
            f"{name} is not a finite MDP with a known table. It needs Discrete observations and "
            "actions that start at 0, and the attributes P and initial_state_distrib, as "
            "FrozenLake has"
        )
    known = next((kind for kind in _STEP_BY_THEIR_TABLE if isinstance(core, kind)), None)
    if known and (method := _overridden(core, known)):
        raise ValueError(f"{name} overrides {method}, so its table P may no longer describe it")
    fickle = known is TaxiEnv and getattr(core, "fickle_passenger", False)
    if fickle and getattr(core, "fickle_probability", 1) > 0:  # An older Taxi lacks these.
        raise ValueError("Taxi's table P leaves out the fickle_passenger: make the env without one")

    observations = core.dynamics.observations if ours else np.arange(space.n)[:, None]
    table = _rows(core.P, len(observations), core.action_space.n)
    mdp = TabularEnv(table, core.initial_state_distrib, observations, space)
    if masked:
        mdp.dynamics.masks = tabulate_masks(env, core, len(table))
        mdp.dynamics.mask = mdp.dynamics.masks[0].copy()
    if not known and _overridden(core, gym.Env):
        _try_out(copy.deepcopy(core), mdp)
    return mdp


def tabulate_masks(env: Any, core: Any, n_states: int) -> np.ndarray:
    twin = copy.deepcopy(single_envs(env)[0])
    method, twin_core = mask_method(twin), twin.unwrapped
    if method:
        twin.reset(seed=0)
    if not (hasattr(twin_core, "s") if method else hasattr(core, "action_mask")):
        raise ValueError(
            f"the masks of {type(core).__name__} cannot be tabulated. It needs action_mask(state), "
            "as Taxi has, or action_masks() and a state `s` that can be assigned"
        )
    rows = np.zeros((n_states, core.action_space.n), np.uint8)
    for state, row in enumerate(rows):
        twin_core.s = state  # type: ignore[attr-defined]
        row[:] = np.ravel(method() if method else core.action_mask(state)) != 0
    rows[~rows.any(axis=1)] = 1  # As after an episode's end.
    return rows


def _unwrap(env: Any) -> Any:
    if is_vec_env(env) and len(vars(env).get("envs", ())) == 1:  # As `agent.get_env` gives.
        env = env.envs[0]
    if not isinstance(env, gym.Env):
        raise TypeError(
            f"env should be an id or a single gymnasium.Env, not {env!r:.200}. "
            "For a vector env, pass its id or one of its envs"
        )
    env = layers(env)[0]
    while isinstance(env, gym.Wrapper):
        kind = next(k for k in type(env).__mro__ if k is gym.Wrapper or role_of(k) in _ONLOOKERS)
        if _overridden(env, kind):
            raise ValueError(
                f"the wrapper {type(env).__name__} may change the task, and the env's table P "
                "would not show it. For the task without wrappers, pass env.unwrapped"
            )
        env = env.env
    return env


def _overridden(env: Any, kind: type) -> str | None:
    """Which of `step` and `reset`, if either, is not that of the class `kind`."""
    for name in "step", "reset":
        if getattr(getattr(env, name), "__func__", None) is not getattr(kind, name):
            return name
    return None


def _rows(table: Any, n_states: int, n_actions: int) -> list[list[list[Any]]]:
    def outcomes(s: int, a: int) -> list[Any]:
        try:
            listed = list(table[s][a])
            if set(map(len, listed)) == {4}:
                return listed
        except (LookupError, TypeError):
            pass
        raise ValueError(f"P[{s}][{a}] should list (probability, next state, reward, terminated)")

    return [[outcomes(s, a) for a in range(n_actions)] for s in range(n_states)]


def _try_out(env: gym.Env, mdp: TabularEnv) -> None:
    """Walk at random through an env of unknown make, and refuse it if it leaves its table."""
    table, name, state = mdp.P, type(env).__name__, None
    actions = np.random.default_rng(0).integers(mdp.dynamics.n_actions, size=TRIAL_STEPS)
    for step, action in enumerate(actions.tolist()):
        if state is None:
            state = int(env.reset(seed=step)[0])
            if state not in table or mdp.initial_state_distrib[state] == 0:
                raise ValueError(f"{name} started in {state}, against its initial_state_distrib")
        next_state, reward, terminated, truncated, _ = env.step(action)
        if not any(
            outcome.probability > 0
            and (outcome.next_state, outcome.terminated) == (next_state, terminated)
            and abs(outcome.reward - float(reward)) <= 1e-6 * abs(outcome.reward)
            for outcome in table[state][action]
        ):
            raise ValueError(
                f"{name} does not follow its table: P[{state}][{action}] lacks the step to "
                f"{next_state} with reward {reward} and terminated={terminated}"
            )
        state = None if terminated or truncated else int(next_state)
