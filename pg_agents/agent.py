"""What every agent can do: learn, log and save."""

import math
import numbers
import warnings
from collections import deque
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

from pg_agents import checks, saving
from pg_agents.algorithms.configurable import Configurable
from pg_agents.algorithms.connected import Connected
from pg_agents.algorithms.modelled import NoEnvironment
from pg_agents.checkpoint import file as checkpoint
from pg_agents.checkpoint import parameters
from pg_agents.interop.callbacks import Callbacks
from pg_agents.interop.logger import make_logger
from pg_agents.interop.reports import Reporter
from pg_agents.rollout.own_loop import OwnLoop
from pg_agents.rollout.run import Run
from pg_agents.rollout.sources import Source

DEFAULT_STEPS = 100_000


class _Request(NamedTuple):
    """The arguments of `learn`, in order."""

    env: Any = None
    total_timesteps: Any = None
    callback: Any = None
    log_interval: Any = "default"
    tb_log_name: str | None = None
    reset_num_timesteps: bool = True
    progress_bar: bool = False
    total_episodes: Any = None


_count = checks.optional(checks.whole(0))
_REQUEST_CHECKS = {
    "total_timesteps": _count,
    "total_episodes": _count,
    "log_interval": checks.optional(checks.whole(1)),
    "reset_num_timesteps": checks.flag,
    "progress_bar": checks.flag,
}


def _read_request(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> _Request:
    checks.refuse_unknown(keywords, _Request._fields, "learn")
    steps_first = bool(arguments) and isinstance(arguments[0], numbers.Number)
    names = _Request._fields[steps_first:-1]
    if len(arguments) > len(names):
        raise TypeError(f"learn takes at most {len(names)} positional arguments here")
    given = dict(zip(names, arguments, strict=False))
    if twice := given.keys() & keywords.keys():
        raise TypeError(f"learn got {min(twice)} twice: by position and by keyword")
    given |= keywords
    for name in given.keys() & _REQUEST_CHECKS.keys():
        given[name] = _REQUEST_CHECKS[name](name, given[name])
    return _Request(**given)


class Agent(Connected):
    """A policy-gradient agent. Its settings are attributes, and assigning one takes effect.

    Args:
        policy: "MlpPolicy" (or "MultiInputPolicy"), "LinearPolicy" or "LogisticPolicy".
        env: An id, a `gym.Env`, a Gymnasium `VectorEnv` or an SB3 `VecEnv`. `learn` takes one too.
    """

    LOG_INTERVAL: ClassVar[int | str] = "auto"

    def __init__(self, policy: str = "MlpPolicy", env: Any = None, **settings: Any) -> None:
        if not hasattr(self, "algorithm"):
            raise TypeError(
                f"{type(self).__name__} is only a base class: use an algorithm, such as pg.PPO"
            )
        super().__init__({"policy": policy, **settings})
        self._clocks: list[int] = []  # The env's, when `learn` left it.
        self._reporter: Reporter | None = None
        self._logger: Any = None
        self._own_logger = False
        if env is not None:
            self.set_env(env)

    def learn(self, *arguments: Any, **keywords: Any) -> Self:
        """Train, and return the agent.

        ``learn(env)``, ``learn(env, 50_000)``, ``learn(50_000)``, ``learn(total_episodes=100)``.
        After the optional env, positional arguments follow the order below, which is SB3's.

        Args:
            env: Replaces the agent's env, and is reset with a seed from the agent's generator.
            total_timesteps: Exactly this many steps; 100,000 if there is no budget at all.
            callback: An SB3 callback, a function of (locals, globals), or a list of them.
            log_interval: Rollouts between logs. None turns logging off.
            tb_log_name: The name of the run within `tensorboard_log`.
            reset_num_timesteps: False goes on counting and, without `env`, with the episode.
            progress_bar: Show one.
            total_episodes: Stop after this many episodes, if that comes first. By keyword only.
        """
        request = _read_request(arguments, keywords)
        if self._learning:
            raise RuntimeError("learn was called while the agent is learning already")
        if request.log_interval == "default":
            request = request._replace(log_interval=self.LOG_INTERVAL)
        callbacks, name = Callbacks(request.callback), request.tb_log_name or type(self).__name__
        if request.env is not None:
            self.set_env(request.env)
        source, fresh = self._source, request.reset_num_timesteps
        if source is None:
            raise NoEnvironment("the agent has no env: pass one to learn, or call set_env")
        if not self._own_logger:
            self._logger = make_logger(self.verbose, self.tensorboard_log, name, fresh)
        if fresh or self._driver is not source or source.clocks() != self._clocks:
            self._start_episodes(source)
        if fresh:
            self._stream.clear_counts()
        source.successes = deque(() if fresh else source.successes, self.stats_window_size)
        rule, first_step = self._model.policy.network.rule, self.num_timesteps
        rule_steps = rule.steps
        self._run(source, request._replace(tb_log_name=name), callbacks)
        if self.num_timesteps > first_step and rule.steps == rule_steps:
            warnings.warn(
                f"nothing was learnt: no episode ended in {self.num_timesteps - first_step:,} "
                "steps, and this agent learns only from whole episodes. Give it more steps, or "
                "the env a time limit",
                stacklevel=2,
            )
        return self

    def _start_episodes(self, source: Source) -> None:
        driver, self._driver = self._driver, None
        if isinstance(driver, OwnLoop) and not driver.broken:
            self._stream.update(True)
        self._restart(source.n_envs)
        seed = int(self._random["env_seeds"].generator.integers(2**30))
        source.start(self._stream.exchange, seed)

    def _run(self, source: Source, request: _Request, callbacks: Callbacks) -> None:
        stream, steps, episodes = self._stream, request.total_timesteps, request.total_episodes
        if steps is None:
            steps = DEFAULT_STEPS if episodes is None else math.inf
        steps += stream.learner.steps
        episodes = math.inf if episodes is None else stream.learner.episodes + episodes
        start_locals = request._asdict() | {
            "self": self,
            "env": self.get_env() if callbacks else None,
            "total_timesteps": steps,
            "n_rollout_steps": getattr(stream.algorithm, "n_steps", 1),
        }
        logged = bool(self.verbose or self.tensorboard_log or self._own_logger)
        try:
            self._learning, self._driver = True, None  # If this fails, the envs must start afresh.
            stream.set_budget(steps, episodes)
            run = Run(self, stream, source, callbacks, request.log_interval, logged)
            self._reporter = run.reporter
            run.execute(start_locals, request.progress_bar)
            self._driver, self._clocks = source, source.clocks()
        finally:
            self._learning = False
            stream.set_budget()

    def act(self, obs: Any) -> Any:
        """Choose an action to learn from. Follow it with `observe`."""
        loop = self._driver
        if type(loop) is not OwnLoop or loop.broken:
            loop = self._start_own_loop()
        return loop.act(obs)

    def observe(self, reward: float, next_obs: Any, terminated: bool, truncated: bool) -> None:
        """Learn from what followed the last `act`."""
        loop = self._driver
        if type(loop) is not OwnLoop or loop.broken:
            raise RuntimeError("observe was called out of order: each one must follow an act")
        loop.observe(reward, next_obs, terminated, truncated)

    def forget_action(self) -> None:
        """Give up on the last `act`, if its outcome never came: after an interruption, say."""
        if isinstance(self._driver, OwnLoop):
            self._driver.forget_action()

    def _start_own_loop(self) -> OwnLoop:
        if self._learning:
            raise RuntimeError("act was called during learn: use predict there")
        self._driver = self._reporter = None
        self._restart(1)
        self._driver = loop = OwnLoop(self._stream)
        return loop

    @property
    def logger(self) -> Any:
        if self._logger is None:
            self._logger = make_logger(self.verbose)
        return self._logger

    def set_logger(self, logger: Any) -> None:
        """Use an SB3 logger in place of the one that `verbose` and `tensorboard_log` give."""
        self._logger, self._own_logger = logger, True

    def dump_logs(self, iteration: int = 0) -> None:
        if self._reporter is not None:
            self._reporter.record_update(self.logger)
            self._reporter.record_progress(self.logger, iteration, self.stats_window_size)
        self.logger.dump(step=self.num_timesteps)

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The latest episodes, as SB3 lists them."""
        episodes = self.history.table(last=self.stats_window_size).tolist()
        return [{"r": total, "l": int(length)} for total, length, _ in episodes]

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto"
    ) -> None:
        """Take the parameters of a checkpoint, of another agent or of an SB3 model."""
        Configurable.device.check("device", device)
        if isinstance(load_path_or_dict, Mapping):
            parameters.set_parameters(self._model, load_path_or_dict, exact_match)
        else:
            saving.load_parameters(self, load_path_or_dict, exact_match)

    def save(self, path: checkpoint.File, exclude: Any = None, include: Any = None) -> None:
        """Write the whole agent, apart from its env, to one zip file."""
        if exclude or include:
            raise ValueError("exclude and include are not supported: a checkpoint is always whole")
        saving.save(self, path)

    load = saving.ClassOnlyLoad()

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.reduce(self)

    def __repr__(self) -> str:
        name, env = type(self).__name__, f" on {self.env_id}" if self.env_id else ""
        return f"<{name} {self.policy}{env}, {self.num_timesteps:,} steps>"
