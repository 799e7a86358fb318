"""An agent's model, with the generators, the counts and the stream that train it."""

import functools
import threading
import weakref
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from pg_agents.config.base import Config, Sizes
from pg_agents.errors import Fault, NoEnvironment
from pg_agents.inference.derivatives import Derivatives
from pg_agents.inference.predictor import Predictor
from pg_agents.jit.random import Random
from pg_agents.jit.struct import compile_parts, compiled
from pg_agents.jit.thread_count import ThreadChooser
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.model.parameters import freeze
from pg_agents.sources.compiled_envs import compiled_stepper
from pg_agents.sources.source import Source
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Observations
from pg_agents.training.algorithm import Algorithm
from pg_agents.training.own_loop import OwnLoop
from pg_agents.training.stream import Stream

GENERATORS = ("weights", "training", "env_seeds", "predict")


class Trainer:
    """The model waits for the first env, which gives it its spaces.

    Attributes:
        config: The settings as they were given; `in_force` has the automatic ones filled in.
        driver: The source or own loop whose episodes are under way. None if the next start afresh.
        thread: The one that is inside `learn`, if any is.
        spare_actors: The last evaluation's, by its number of envs. Making one takes milliseconds.
        missing_class: The user's class that a loaded agent would need in order to learn.
    """

    def __init__(self, config: Config, algorithm: type[Algorithm]) -> None:
        self.algorithm, self.counts = algorithm, Counts()
        self.random = {name: Random(np.random.default_rng(0)) for name in GENERATORS}
        self.built: Model | None = None
        self.stream: Stream | None = None
        self.driver: Source | OwnLoop | None = None
        self.thread: int | None = None
        self.turn = threading.RLock()  # Held by whoever is training, or is copying the whole state.
        self.updates, self.sizes = 0, Sizes()
        self.config: Config = config
        self.missing_class: str | None = None
        self.owner: Any = None
        self.thread_chooser = ThreadChooser()
        self.spare_actors: dict[int, Actor] = {}
        self.configure(config)
        self.seed(config.seed)

    @property
    def model(self) -> Model:
        if self.built is None:
            raise NoEnvironment(
                "the agent has no env yet: pass one to the constructor, to learn or to set_env"
            )
        return self.built

    @functools.cached_property
    def predictor(self) -> Predictor:
        trainer = weakref.proxy(self)  # A cycle would keep the buffers until the collector runs.
        return Predictor(self.model, self.random["predict"], lambda: trainer.config.n_threads)

    @functools.cached_property
    def derivatives(self) -> Derivatives:
        return Derivatives(self.predictor)

    def seed(self, seed: int | None) -> None:
        """In place, since a kernel in another thread may be drawing."""
        sequences = np.random.SeedSequence(seed).spawn(len(GENERATORS))
        for random, sequence in zip(self.random.values(), sequences, strict=True):
            random.generator.bit_generator.state = np.random.PCG64(sequence).state

    def configure(self, config: Config, sizes: Sizes | None = None) -> None:
        if self.built is not None and config.frozen != self.config.frozen:
            freeze(self.built, config.frozen)
        self.config, self.sizes = config, sizes or self.sizes
        self.in_force = config.in_force(self.sizes)
        if (stream := self.stream) is not None:
            stream.algorithm.configure(self._settings_for(stream.n_envs))

    def _settings_for(self, n_envs: int) -> Config:
        return self.config.in_force(self.sizes._replace(n_envs=n_envs))

    def turn_for(self, call: str) -> AbstractContextManager[Any]:
        """The lock for a `call` during which no other thread may train the agent."""
        if self.thread not in (None, threading.get_ident()):
            raise RuntimeError(
                f"{call} was called while another thread is in learn. Call it from a callback"
            )
        return self.turn

    def build(self, observations: Observations, actions: Actions, initialise: bool) -> None:
        model = Model(observations, actions, self.in_force)
        if initialise:
            model.initialise(self.random["weights"].generator)
        if self.config.frozen:
            freeze(model, self.config.frozen)
        self.built = model
        self.configure(self.config, Sizes(self.sizes.n_envs, actions.reals))

    def count_updates(self) -> int:
        return self.updates if self.stream is None else self.stream.algorithm.updates

    def restart(self, n_envs: int) -> Stream:
        if self.missing_class:
            raise TypeError(
                f"this agent learns by the update of {self.missing_class}, which is not in the "
                f"checkpoint. Load it with {self.missing_class.rpartition('.')[2]}.load"
            )
        self.updates, self.stream, self.driver = self.count_updates(), None, None
        actor = Actor(self.model, self.random["training"], n_envs)
        algorithm = self.algorithm(self.model, actor, self.counts)
        algorithm.configure(self._settings_for(n_envs))
        algorithm.updates, algorithm.owner = self.updates, self.owner
        self.stream = Stream(self.model, algorithm)
        return self.stream

    def stream_from(self, source: Source, afresh: bool) -> Stream:
        """The stream of this source's steps, which goes on with its episodes if it can."""
        driver, stream, self.driver = self.driver, self.stream, None
        if stream is not None and driver is source and not afresh and source.undisturbed():
            return stream
        if isinstance(driver, OwnLoop) and not driver.broken:
            try:
                compiled(driver.stream.algorithm.learn, long=True)(True)
            except Fault as fault:
                raise driver.stream.explain(fault) from None
        del stream, driver  # Their buffers can go before the new ones are made.
        stream = self.restart(source.n_envs)
        seed = int(self.random["env_seeds"].generator.integers(2**30))
        source.start(stream.buffer, seed, insist=self.config.seed is not None)
        return stream

    def start_own_loop(self) -> OwnLoop:
        if self.thread is not None:
            raise RuntimeError("act was called during learn: use predict there")
        with self.turn:  # A loop looks broken while another thread is amid its update.
            if not isinstance(self.driver, OwnLoop) or self.driver.broken:
                self.driver = OwnLoop(self.restart(1))
            return self.driver

    def compile(self, source: Any) -> None:
        """Build or load the code that training on `source` will need, and change nothing."""
        model = Model(self.model.observations, self.model.actions, self.in_force)
        actor = Actor(model, Random(np.random.default_rng()), 1)
        algorithm = self.algorithm(model, actor, Counts())
        algorithm.configure(self.in_force)
        loop = Stream(model, algorithm).loop
        loop.use(actor, compiled_stepper(source, actor.buffer))
        compiled(loop.run)
        compile_parts(loop, model.theta.gradient)
        for method in algorithm.called_from_python():
            compiled(method)
