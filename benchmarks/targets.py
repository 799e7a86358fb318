"""The targets for speed, start-up and memory, on one core, with both sides in the same run."""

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
from benchmarks.peers import FASTEST_XLA_FLAGS, ROLLOUT
from benchmarks.processes import Skipped, peer, run_fresh, run_python
from benchmarks.timing import Sample, Timer, Work, calling, training
from benchmarks.workloads import idle_eval_callback, sb3_model
from pg_agents.analysis.comparison import figure, markdown_table

CARTPOLE, COMPILED_CARTPOLE = "CartPole-v1", "pg_agents/CartPole-v1"
STEPS = 8 * ROLLOUT
_BOUNDS = {"at least": operator.ge, "at most": operator.le}


@dataclass(frozen=True)
class Target:
    """`measure` gives our figure, and then the other side's if there is one.

    Attributes:
        judge: Turns those into the result that is held against `limit`.
    """

    work: str
    unit: str
    other: str
    measure: Callable[[Options], list[float]]
    bound: str
    limit: float
    judge: Callable[..., float] = operator.truediv
    result_unit: str = "times"

    def row(self, options: Options) -> list[str]:
        goal = f"{self.bound} {self.limit:g}"
        try:
            ours, *other = self.measure(options)
        except Skipped as reason:
            return [self.work, "-", f"{self.other}: {reason}", "-", goal, "skipped"]
        result = self.judge(ours, *other)
        met = math.isfinite(result) and _BOUNDS[self.bound](result, self.limit)
        return [
            self.work,
            f"{figure(ours)} {self.unit}",
            f"{self.other}: {figure(other[0])}" if other else "-",
            f"{result:.3g} {self.result_unit}",
            goal,
            "yes" if met else "NO",
        ]


def faster(work: str, other: str, measure: Callable, times: float, unit: str = "steps/s") -> Target:
    return Target(work, unit, other, measure, "at least", times)


def under(work: str, measure: Callable, limit: float, unit: str = "s") -> Target:
    return Target(work, unit, "", measure, "at most", limit, float, unit)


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


def beside_peer(name: str, xla_flags: str, env_id: str, options: Options) -> list[float]:
    with peer(options, name, xla_flags) as theirs:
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


TARGETS = [
    *(
        faster(f"{name}.like_sb3, {env_id}", "SB3", partial(beside_sb3, name, env_id), times)
        for name, env_id, times in (
            ("PPO", CARTPOLE, 30),
            ("A2C", CARTPOLE, 30),
            ("PPO", "LunarLander-v3", 12),
            ("PPO", "HalfCheetah-v5", 12),
        )
    ),
    *(
        faster(f"PPO.like_sb3, {env_id}", label, partial(beside_peer, name, flags, env_id), times)
        for label, name, flags, env_id, times in (
            ("SBX", "sbx", FASTEST_XLA_FLAGS, CARTPOLE, 20),
            ("rejax", "rejax", "", COMPILED_CARTPOLE, 2),
            ("rejax, XLA tuned", "rejax", FASTEST_XLA_FLAGS, COMPILED_CARTPOLE, 2),
        )
    ),
    faster("predict, one observation", "SB3", predict, 30, "calls/s"),
    faster("REINFORCE.textbook, corridor", "FrozenLake-v1 alone", textbook_corridor, 50),
    *(
        faster(f"{name}, {CARTPOLE}", "the env alone", partial(beside_bare_env, name), share)
        for name, share in (("REINFORCE", 0.5), ("ActorCritic", 0.4))
    ),
    faster("REINFORCE, 64 native CartPoles", "one env", native_vector, 5),
    Target(
        "REINFORCE, an EvalCallback that is not due",
        "µs/step",
        "no callback",
        idle_callback,
        "at most",
        3,
        operator.sub,
        "µs more",
    ),
    Target("PPO, launch to a solved CartPole", "s", "Zoo PPO", solved_cartpole, "at most", 0.25),
    *(
        target
        for name in ("REINFORCE", "PPO")
        for target in (
            under(f"{name}, first update, warm cache", partial(warm_start, name, "seconds"), 1.5),
            under(f"{name}, first update, cold cache", partial(cold_start, name), 10),
            under(f"{name}, memory, warm cache", partial(warm_start, name, "megabytes"), 300, "MB"),
        )
    ),
    under("Exact gradient, Taxi, default MLP", exact_gradient, 0.1),
    under("pg-agents --help", command_help, 0.5),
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
    targets = {f"{one.work} {one.other}": partial(one.row, options) for one in TARGETS}
    scales = {name: partial(scale_row, name, options) for name in SCALES}
    for header, makers in (
        (["Work", "Ours", "Beside", "Result", "Target", "Met"], targets),
        (["REINFORCE at scale", "Steps/s", "Episodes", "Peak MB"], scales),
    ):
        rows = []
        for name in filter(options.wants, makers):
            rows.append(makers[name]())
            progress(" | ".join(rows[-1]))
        if rows:
            yield markdown_table(header, rows)
