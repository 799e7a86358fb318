"""Between an env's rewards and a critic's outputs: value = offset + unit * output."""

import math
from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import Context, Mechanism
from pg_agents.jit.part import Part

FEWEST_STEPS = 2048  # The statistics never cover fewer,
FEWEST_STEPS_PER_ENV = 64  # since envs that start together see only one part of an episode.
SHARE_OF_LIFE = 1 / 3


class ReturnMoments(Part):
    """Sums over steps, from which the typical value and the deviation about it follow.

    A step's leak is the share of the future that it loses: 1 - gamma, or 1 at an episode's end. A
    critic that says c in every state has the TD error r - c leak, whose mean is 0 at
    c = sum(r) / sum(leak). The deviation is that of the errors' discounted sum, R - c L, where R
    and L are the discounted sums of the episode's rewards and leaks so far.

    Attributes:
        rr: With `rl` and `ll`, the weighted sums of R R, R L and L L.
    """

    SAVED = "count", "rewards", "leaks", "rr", "rl", "ll"
    NOT_NEGATIVE = "count", "leaks", "rr", "ll"

    count: int
    rewards: float
    leaks: float
    rr: float
    rl: float
    ll: float

    def add(self, reward: float, leak: float, r: float, ell: float, weight: float) -> None:
        self.count += 1
        self.rewards += reward
        self.leaks += leak
        self.rr += weight * r * r
        self.rl += weight * r * ell
        self.ll += weight * ell * ell

    def centre(self) -> float:
        return self.rewards / self.leaks if self.leaks > 0.0 else 0.0

    def variance(self) -> float:
        """0 if it is lost in rounding, as when every reward has been the same."""
        c = self.centre()
        squares = self.rr - 2.0 * c * self.rl + c * c * self.ll
        return squares / self.count if squares > 1e-13 * self.rr else 0.0

    def assume(self, count: int, centre: float, variance: float) -> None:
        """Be the sums of `count` steps with a leak of 1, and with this centre and variance."""
        self.count, self.leaks, self.ll = count, count, count
        self.rewards = self.rl = count * centre
        self.rr = count * (variance + centre * centre)

    def replace_by(self, other: "ReturnMoments") -> None:
        self.count, self.rewards, self.leaks = other.count, other.rewards, other.leaks
        self.rr, self.rl, self.ll = other.rr, other.rl, other.ll

    def clear(self) -> None:
        self.count = self.rewards = self.leaks = self.rr = self.rl = self.ll = 0


class RewardScaler(Mechanism):
    """Finds the offset and the unit, from the last third or so of the agent's life.

    So a penalty that has long been avoided no longer dwarfs the rewards that remain, while the
    longer an agent learns, the rarer the events that it allows for. No reward is clipped.

    Attributes:
        enabled: The statistics follow the rewards.
        centres: Find an offset. Without a critic it would be a baseline, which was not asked for.
        kept: The statistics in use. `recent` is their latest part, which will replace them.
        limit: 0, except in an agent that took over from a `VecNormalize` and keeps to its rule:
            the unit is sqrt(variance of all discounted sums + `epsilon`), and rewards are cut to
            this many units.
        discounted_sums: Of the rewards of each env's episode; likewise `discounted_leaks`.
        spans: The same sum of 1, with gamma squared.
    """

    SAVED = "enabled", "kept", "recent", "limit", "epsilon"
    IN_EPISODE = "discounted_sums", "discounted_leaks", "spans"
    NOT_NEGATIVE = "limit", "epsilon"

    enabled: bool
    centres: bool
    kept: ReturnMoments
    recent: ReturnMoments
    limit: float
    epsilon: float
    discounted_sums: np.ndarray
    discounted_leaks: np.ndarray
    spans: np.ndarray

    def __init__(self, centres: bool) -> None:
        self.centres, self.kept, self.recent = centres, ReturnMoments(), ReturnMoments()

    def start(self, context: Context) -> None:
        super().start(context)
        self.discounted_sums, self.discounted_leaks, self.spans = np.zeros((3, len(context.final)))

    def configure(self, config: Any) -> None:
        self.strength = config.normalize or self.enabled

    def on_step(self, env: int) -> None:
        rewards, gamma, final = (
            self.context.latest.rewards,
            self.context.gamma,
            self.context.final[env],
        )
        self.discounted_sums[env] = r = gamma * self.discounted_sums[env] + rewards[env]
        if self.enabled and self.limit > 0.0:
            self.kept.add(r, 1.0, r, 1.0, 1.0)
        elif self.enabled:
            leak = (1.0 if final else 1.0 - gamma) * self.centres
            self.discounted_leaks[env] = ell = gamma * self.discounted_leaks[env] + leak
            self.spans[env] = gamma * gamma * self.spans[env] + 1.0
            # A last reward is in only one of these sums, but in the return of every step before.
            weight = self.spans[env] if final else 1.0
            self.kept.add(rewards[env], leak, r, ell, weight)
            self.recent.add(rewards[env], leak, r, ell, weight)
        if self.limit > 0.0 and abs(rewards[env]) > self.limit * self.unit():
            rewards[env] = math.copysign(self.limit * self.unit(), rewards[env])

    def on_episode_end(self, env: int) -> None:
        self.discounted_sums[env] = self.discounted_leaks[env] = self.spans[env] = 0.0

    def before_update(self) -> None:
        count = self.recent.count
        enough = count >= FEWEST_STEPS and count >= FEWEST_STEPS_PER_ENV * len(self.spans)
        if enough and count >= SHARE_OF_LIFE * self.context.age:
            if self.recent.variance() > 0.0:
                self.kept.replace_by(self.recent)
            self.recent.clear()

    def offset(self) -> float:
        """The value that the critic sees as 0."""
        return 0.0 if self.limit > 0.0 else self.kept.centre()

    def unit(self) -> float:
        """The reward that the networks see as 1."""
        variance = self.kept.variance() + self.epsilon
        variance = variance if variance > 0.0 else self.offset() * self.offset()
        return math.sqrt(variance) if variance > 0.0 else 1.0

    def reward_offset(self, gamma: float) -> float:
        """The part of each reward that the offset stands for. Without both, no TD error changes."""
        return (1.0 - gamma) * self.offset()

    def end_value(self) -> float:
        """The value 0, which follows a final step, as the critic would give it."""
        return -self.offset() / self.unit()
