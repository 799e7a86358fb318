"""Speed, start-up and memory, on one core, with both sides in the same run."""

import math
import operator
import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np

import pg_agents as pg
from benchmarks.options import Options, progress
from benchmarks.peers import ROLLOUT
from benchmarks.processes import Skipped, peer, run_fresh, run_python
from benchmarks.timing import Sample, Timer, Work, calling, training
from benchmarks.workloads import idle_eval_callback, sb3_model
from pg_agents.analysis.comparison import figure, markdown_table

CARTPOLE, COMPILED_CARTPOLE = "CartPole-v1", "pg_agents/CartPole-v1"
STEPS = 8 * ROLLOUT


@dataclass(frozen=True)
class Row:
    """`measure` gives our figure, and then that of the `other` side if there is one.

    Attributes:
        relate: Turns the two figures into the result.
    """

    work: str
    measure: Callable[[Options], list[float]]
    unit: str = "steps/s"
    other: str = ""
    relate: Callable[[float, float], float] = operator.truediv
    result_unit: str = "times"

    def cells(self, options: Options) -> list[str]:
        try:
            ours, *theirs = self.measure(options)
        except Skipped as reason:
            return [self.work, "-", f"{self.other}: {reason}", "skipped"]
        if not theirs:
            return [self.work, f"{figure(ours)} {self.unit}", "-", "-"]
        return [
            self.work,
            f"{figure(ours)} {self.unit}",
            f"{self.other}: {figure(theirs[0])}",
            f"{self.relate(ours, theirs[0]):.3g} {self.result_unit}",
        ]


def stepping(env_id: str) -> Work:
    """The env alone, with its actions drawn beforehand."""
    env = gym.make(env_id)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=STEPS).tolist()

    def work() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return work


def textbook_corridor(options: Options) -> list[float]:
    agent = pg.REINFORCE.textbook(env="pg_agents/ShortCorridor-v0", learning_rate=2**-13, seed=0)
    return options.timer.rates(training(agent, 10**6), stepping("FrozenLake-v1"))


def default_run(algorithm: str, env: Callable[[], object] = lambda: gym.make(CARTPOLE)) -> Work:
    """A whole run from new weights, so that short and long episodes count as they do in use."""
    return lambda: getattr(pg, algorithm)(env=env(), seed=0).learn(100_000).num_timesteps


def beside_bare_env(algorithm: str, options: Options) -> list[float]:
    return options.timer.rates(default_run(algorithm), stepping(CARTPOLE))


def native_vector(options: Options) -> list[float]:
    many = default_run("REINFORCE", lambda: gym.make_vec(CARTPOLE, 64))
    return options.timer.rates(many, default_run("REINFORCE"))


def like_sb3(algorithm: str, env: gym.Env) -> pg.Agent:
    return getattr(pg, algorithm).like_sb3(env=env, seed=0)


def beside_sb3(algorithm: str, env_id: str, options: Options) -> list[float]:
    """Both take the same steps from new weights, since an env's cost can depend on the policy."""
    once = Timer(options.timer.clock, seconds=0)

    def sampler(make: Callable[[str, gym.Env], object]) -> Sample:
        make(algorithm, gym.make(env_id)).learn(1)
        return lambda: once.rate(training(make(algorithm, gym.make(env_id)), 2 * ROLLOUT))

    return options.timer.medians(sampler(like_sb3), sampler(sb3_model))


def beside_peer(name: str, env_id: str, options: Options) -> list[float]:
    with peer(options, name) as theirs:
        ours = training(like_sb3("PPO", gym.make(env_id)), STEPS)
        return options.timer.medians(options.timer.sampler(ours), theirs)


def predict(options: Options) -> list[float]:
    env = gym.make(CARTPOLE)
    agents = pg.PPO(env=CARTPOLE, seed=0), sb3_model("PPO", env)
    observations = [env.reset()[0] for _ in range(500)]
    return options.timer.rates(*(calling(one.predict, *observations) for one in agents))


def idle_callback(options: Options) -> list[float]:
    works = (
        training(pg.REINFORCE(env=CARTPOLE, seed=0), STEPS, callback=callback)
        for callback in (idle_eval_callback(), None)
    )
    return [1e6 / rate for rate in options.timer.rates(*works)]


def exact_gradient(options: Options) -> list[float]:
    env = gym.make("Taxi-v4")
    gradient = partial(pg.exact.gradient, pg.REINFORCE(env=env, seed=0), gamma=0.99)
    return [1 / options.timer.rates(calling(gradient, env))[0]]


def command_help(options: Options) -> list[float]:
    arguments = "-c", "from pg_agents.cli import main; main()", "--help"  # As `pg-agents` does.
    return options.timer.medians(lambda: run_python(options.timer.clock, *arguments)[0])


def warm_start(algorithm: str, key: str, options: Options) -> list[float]:
    start = partial(run_fresh, options.timer.clock, "first_update", algorithm)
    start()
    return options.timer.medians(lambda: start()[key])


def cold_start(algorithm: str, options: Options) -> list[float]:
    def seconds() -> float:
        with tempfile.TemporaryDirectory() as empty:
            job = "first_update", algorithm
            return run_fresh(options.timer.clock, *job, NUMBA_CACHE_DIR=empty)["seconds"]

    return [statistics.median(seconds() for _ in range(min(options.timer.repeats, 3)))]


def solved_cartpole(options: Options) -> list[float]:
    """The median over seeds. A run that does not solve the task takes for ever."""

    def seconds(algorithm: str, seed: int) -> float:
        result = run_fresh(options.timer.clock, "solve_cartpole", algorithm, seed)
        return result["seconds"] if result["solved"] else math.inf

    run_fresh(options.timer.clock, "first_update", "PPO")
    seeds = range(options.timer.repeats)
    return list(np.median([(seconds("PPO", s), seconds("Zoo PPO", s)) for s in seeds], axis=0))


ROWS = [
    *(
        Row(f"{name}.like_sb3, {env_id}", partial(beside_sb3, name, env_id), other="SB3")
        for name, env_id in (
            ("PPO", CARTPOLE),
            ("A2C", CARTPOLE),
            ("PPO", "LunarLander-v3"),
            ("PPO", "HalfCheetah-v5"),
        )
    ),
    *(
        Row(f"PPO.like_sb3, {env_id}", partial(beside_peer, name, env_id), other=label)
        for label, name, env_id in (("SBX", "sbx", CARTPOLE), ("rejax", "rejax", COMPILED_CARTPOLE))
    ),
    Row("predict, one observation", predict, "calls/s", "SB3"),
    Row("REINFORCE.textbook, corridor", textbook_corridor, other="FrozenLake-v1 alone"),
    *(
        Row(f"{name}, {CARTPOLE}", partial(beside_bare_env, name), other="the env alone")
        for name in ("REINFORCE", "ActorCritic")
    ),
    Row("REINFORCE, 64 native CartPoles", native_vector, other="one env"),
    Row(
        "REINFORCE, an EvalCallback that is not due",
        idle_callback,
        "µs/step",
        "no callback",
        operator.sub,
        "µs more",
    ),
    Row("PPO, launch to a solved CartPole", solved_cartpole, "s", "Zoo PPO"),
    *(
        row
        for name in ("REINFORCE", "PPO")
        for row in (
            Row(f"{name}, first update, warm cache", partial(warm_start, name, "seconds"), "s"),
            Row(f"{name}, first update, cold cache", partial(cold_start, name), "s"),
            Row(f"{name}, memory, warm cache", partial(warm_start, name, "megabytes"), "MB"),
        )
    ),
    Row("Exact gradient, Taxi, default MLP", exact_gradient, "s"),
    Row("pg-agents --help", command_help, "s"),
]

# The job of `benchmarks.fresh`, and then its steps, envs, observation size and episode length.
SCALES = {
    "Usual: 100,000 steps, 8 envs, 30 values": ("at_scale", 100_000, 8, 30, 200),
    "Ten times the steps": ("at_scale", 1_000_000, 8, 30, 200),
    "Ten times the envs": ("at_scale", 100_000, 80, 30, 200),
    "Ten times the observation size": ("at_scale", 100_000, 8, 300, 200),
    "Endless episodes": ("at_scale", 100_000, 8, 30, None),
    "Endless episodes, ten times the steps": ("at_scale", 1_000_000, 8, 30, None),
    "Textbook corridor, 1M steps": ("corridor", 10**6),
    "Textbook corridor, 100M steps": ("corridor", 10**8),
}


def scale_row(name: str, options: Options) -> list[str]:
    (job, steps, *sizes), clock = SCALES[name], options.timer.clock
    run_fresh(clock, job, clock, 1, *sizes)  # The compiler's memory is no part of the run's.
    result = run_fresh(clock, job, clock, steps, *sizes)
    return [name, figure(result["rate"]), f"{result['episodes']:,}", f"{result['megabytes']:.0f}"]


def measure(options: Options) -> Iterator[str]:
    works = {f"{one.work} {one.other}": partial(one.cells, options) for one in ROWS}
    scales = {name: partial(scale_row, name, options) for name in SCALES}
    for header, makers in (
        (["Work", "Ours", "Beside", "Result"], works),
        (["REINFORCE at scale", "Steps/s", "Episodes", "Peak MB"], scales),
    ):
        rows = []
        for name in filter(options.wants, makers):
            rows.append(makers[name]())
            progress(" | ".join(rows[-1]))
        if rows:
            yield markdown_table(header, rows)
