"""What `benchmarks.score` runs: each trial trains an agent and gives one figure."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import pg_agents as pg
from benchmarks import changed_envs as envs
from benchmarks.changed_envs import CARTPOLE
from examples.catch import Catch
from examples.memory import Cue
from examples.tic_tac_toe import TicTacToe

Env = str | Callable[[], Any]
CAR, PENDULUM = "pg_agents/MountainCarContinuous-v0", "pg_agents/Pendulum-v1"
MILLION = 1_000_000
EVALUATION_SEED = 9000


def in_one_call(agent: Any, steps: int) -> None:
    agent.learn(steps)


def in_twelve_calls(agent: Any, steps: int) -> None:
    for _ in range(12):
        agent.learn(steps // 12, reset_num_timesteps=False)


def in_own_loop(agent: Any, steps: int) -> None:
    env = gym.make(CARTPOLE)
    obs, _ = env.reset(seed=agent.seed)
    for _ in range(steps):
        obs, reward, terminated, truncated, _ = env.step(agent.act(obs))
        agent.observe(reward, obs, terminated, truncated)
        if terminated or truncated:
            obs, _ = env.reset()


def then_reversed_and_smaller(agent: Any, steps: int) -> None:
    agent.learn(steps // 10).learn(envs.signs(), steps - steps // 10)


def make(env: Env) -> Any:
    return gym.make(env) if isinstance(env, str) else env()


@dataclass(frozen=True)
class Trial:
    """`random` is about what random actions get, and `floor` is what the defaults should reach."""

    name: str
    env: Env
    steps: int
    random: float
    floor: float
    _: KW_ONLY
    agent: str = "PPO"
    keywords: dict[str, Any] = field(default_factory=dict)
    test_env: Env | None = None
    train: Callable[[Any, int], None] = in_one_call
    episodes: int = 20
    cut: int | None = None
    deterministic: bool = False

    def result(self, agent: Any) -> float:
        env = make(self.test_env or self.env)
        how: dict[str, Any] = {"max_episode_steps": self.cut, "deterministic": self.deterministic}
        return pg.evaluate(agent, env, self.episodes, seed=EVALUATION_SEED, **how).mean

    def run(self, seed: int, agent_name: str | None, settings: dict[str, Any]) -> float:
        kind = getattr(pg, agent_name or self.agent)
        agent = kind(env=make(self.env), seed=seed, **self.keywords | settings)
        self.train(agent, self.steps)
        return self.result(agent)

    def score(self, result: float) -> float:
        """0 for random actions, and 1 for the floor or better."""
        return float(np.clip((result - self.random) / (self.floor - self.random), 0, 1))


class Keeping(Trial):
    def result(self, agent: Any) -> float:
        """The mean training return of the run's last tenth, less that of its best."""
        tenth = (agent.history.timesteps - 1) * 10 // self.steps
        means = [agent.history.returns[tenth == k].mean() for k in range(10)]
        return means[-1] - max(means)


class Winning(Trial):
    def result(self, agent: Any) -> float:
        """The share of games won."""
        games = pg.evaluate(agent, make(self.env), self.episodes, seed=EVALUATION_SEED)
        return float(np.mean(games.returns > 0))


SMALL = [
    Trial("CartPole", CARTPOLE, 30_000, 22, 475),
    Trial("Pendulum", PENDULUM, 30_000, -1200, -185, episodes=100),
    Trial("Acrobot", "pg_agents/Acrobot-v1", 100_000, -500, -85, episodes=100),
    Trial("MountainCar", "pg_agents/MountainCar-v0", 300_000, -200, -112, episodes=100),
    Trial("MountainCarContinuous", CAR, 100_000, -33, 90),
    Trial("LunarLander", "LunarLander-v3", 300_000, -180, 242, episodes=50),
    Trial("Taxi", "Taxi-v4", 500_000, -770, 7, episodes=200),
    Trial("FrozenLake8x8", "FrozenLake8x8-v1", 300_000, 0, 0.8, episodes=300),
    Trial("CliffWalking", "CliffWalking-v1", 100_000, -2000, -15, cut=200),
]
LARGE = [
    Trial("BipedalWalker", "BipedalWalker-v3", MILLION, -100, 280, episodes=10),
    Trial("HalfCheetah", "HalfCheetah-v5", MILLION, -280, 6000, episodes=10),
    Trial("Hopper", "Hopper-v5", MILLION, 15, 2900, episodes=10),
    Trial("Walker2d", "Walker2d-v5", MILLION, 0, 3700, episodes=10),
    Trial("Ant", "Ant-v5", MILLION, -60, 3200, episodes=10),
    Trial("Swimmer", "Swimmer-v5", MILLION, 0, 280, episodes=10),
]


def _cartpole(name: str, env: Env, steps: int, **options: Any) -> Trial:
    return Trial(name, env, steps, 22, 450, **{"test_env": CARTPOLE} | options)


def _signs(name: str, env: Env, steps: int, **options: Any) -> Trial:
    return Trial(name, env, steps, 10, 17, **{"test_env": envs.signs} | options)


def _tracking(name: str, *box_and_best: float) -> Trial:
    return Trial(name, partial(envs.tracking, *box_and_best), 100_000, -40, -6)


def _tiny_signs() -> gym.Env:
    return envs.seen_as(envs.signs(), lambda obs: obs * np.float32(1e-10))


CHANGED = [
    _cartpole("twelve calls", CARTPOLE, 12 * 2048, train=in_twelve_calls),
    _cartpole("own loop", CARTPOLE, 30_000, train=in_own_loop),
    _cartpole("1,000 envs", partial(gym.make_vec, "CartPole-v1", 1000), MILLION, agent="A2C"),
    Keeping("long run", CAR, 2 * MILLION, -190, -10, agent="REINFORCE"),
    Trial("short run", envs.aiming, 15_000, 9, 16),
    _cartpole(
        "drifting constants",
        partial(envs.with_constants, 0),
        40_000,
        test_env=partial(envs.with_constants, 0.001),
    ),
    _signs("tiny features", _tiny_signs, 30_000, test_env=_tiny_signs),
    _cartpole("marker at step 1", partial(envs.with_a_marker, 1), 80_000, agent="REINFORCE"),
    _cartpole("marker at step 50", partial(envs.with_a_marker, 50), 80_000, agent="REINFORCE"),
    _cartpole("enormous reward", envs.with_an_enormous_reward, 80_000),
    _signs(
        "huge penalty",
        partial(envs.signs_with_a_trap, 1e4),
        100_000,
        test_env=partial(envs.signs_with_a_trap, 0),
    ),
    _signs("reward offset", partial(envs.signs, 1000), 50_000, agent="A2C"),
    _signs(
        "reward scale changes",
        partial(envs.signs, 0, -1e6),
        50_000,
        train=then_reversed_and_smaller,
    ),
    _tracking("no limit", -1e6, 1e6, 0, 1),
    _tracking("small useful range", 0, 1e4, 2, 1),
    _tracking("wide useful range", 0, 1e4, 7000, 2000),
    Trial("spare action", partial(envs.with_actions, CAR, spare=1), 100_000, -33, 85, episodes=5),
    Trial("action units", partial(envs.with_actions, PENDULUM, unit=1e-3), 100_000, -1200, -200),
    Trial(
        "corridor",
        "pg_agents/ShortCorridor-v0",
        100_000,
        -1000,
        -12.5,
        agent="AllActionsActorCritic",
        episodes=2000,
    ),
]


def _minatar(game: str) -> gym.Env:
    from minatar.gym import BaseEnv

    return BaseEnv(game, use_minimal_action_set=True)


def _blind_cartpole() -> gym.Env:
    return envs.seen_as(gym.make(CARTPOLE), lambda obs: obs[::2])


_MASKS: dict[str, Any] = {"agent": "MaskablePPO", "episodes": 500}
_IMAGES: dict[str, Any] = {"keywords": {"policy": "CnnPolicy"}, "episodes": 200}
FEATURES = [
    Trial("Taxi with masks", "Taxi-v4", 200_000, -190, 7, **_MASKS),
    Winning("tic-tac-toe", TicTacToe, 100_000, 0.58, 0.9, **_MASKS),
    Trial("CartPole without velocities", _blind_cartpole, 200_000, 22, 450, agent="RecurrentPPO"),
    Trial("cue", Cue, 200_000, 0.5, 0.95, agent="RecurrentPPO", episodes=500),
    Trial("catch", Catch, 200_000, 0.25, 0.95, **_IMAGES),
    Trial("MinAtar Breakout", partial(_minatar, "breakout"), MILLION, 0.5, 12, **_IMAGES),
    Trial("TRPO on CartPole", CARTPOLE, 100_000, 22, 475, agent="TRPO"),
    Trial("TRPO on Pendulum", PENDULUM, 100_000, -1200, -200, agent="TRPO", episodes=100),
]

# Each floor is Gymnasium's threshold or above. Blackjack has none: its best play loses about 0.045.
HELD_OUT = [
    Trial("FrozenLake", "FrozenLake-v1", 100_000, 0, 0.7, episodes=500),
    Trial("Blackjack", "Blackjack-v1", 200_000, -0.39, -0.06, episodes=50_000),
    Trial("LunarLanderContinuous", "LunarLanderContinuous-v3", 300_000, -200, 250),
    Trial("InvertedDoublePendulum", "InvertedDoublePendulum-v5", 150_000, 50, 9100, episodes=10),
    Trial("Reacher", "Reacher-v5", 200_000, -43, -3.75, episodes=50),
]


def _for_agents(name: str, steps: int, *floors: float) -> list[Trial]:
    """A trial for each of the first few of these agents."""
    agents = "ActorCritic", "A2C", "REINFORCE", "AllActionsActorCritic"
    task = next(one for one in (*SMALL, *LARGE, _INVERTED_PENDULUM) if one.name == name)
    return [
        replace(task, name=f"{agent} on {name}", agent=agent, steps=steps, floor=floor)
        for agent, floor in zip(agents, floors, strict=False)
    ]


_INVERTED_PENDULUM = Trial("InvertedPendulum", "InvertedPendulum-v5", 100_000, 6, 980, episodes=10)
TEXTBOOK = [
    *_for_agents("Pendulum", 100_000, -180, -180, -200),
    *_for_agents("InvertedPendulum", 100_000, 980, 980, 950),
    *_for_agents("Acrobot", 100_000, -90, -90, -95, -90),
    *_for_agents("LunarLander", 300_000, 200, 200, 170, 170),
]
TEXTBOOK_LARGE = [*_for_agents("HalfCheetah", MILLION, 3000), *_for_agents("Hopper", MILLION, 2000)]


def _for_sac(name: str, steps: int, floor: float) -> Trial:
    task = next(one for one in (*SMALL, *LARGE, *HELD_OUT) if one.name == name)
    name = f"SAC on {name} for {steps // 1000}k"
    return replace(task, name=name, agent="SAC", steps=steps, floor=floor, deterministic=True)


SAC = [
    _for_sac("Pendulum", 8000, -180),
    _for_sac("LunarLanderContinuous", 60_000, 240),
    _for_sac("LunarLander", 60_000, 200),
    _for_sac("HalfCheetah", 100_000, 5500),
    _for_sac("Hopper", 100_000, 2800),
    _for_sac("Walker2d", 100_000, 3500),
    _for_sac("BipedalWalker", 150_000, 280),
]
SAC_LARGE = [_for_sac("HalfCheetah", 500_000, 9000), _for_sac("Ant", 500_000, 3500)]

GROUPS = {
    "small": SMALL,
    "changed": CHANGED,
    "large": LARGE,
    "features": FEATURES,
    "held_out": HELD_OUT,
    "textbook": TEXTBOOK,
    "textbook_large": TEXTBOOK_LARGE,
    "sac": SAC,
    "sac_large": SAC_LARGE,
}
