"""Between an env's rewards and a critic's outputs: value = offset + unit * output."""

import math

import numpy as np

from pg_agents.jit.struct import Struct

RECENT_STEPS = 1024  # The fewest from which a change of scale is believed,
RECENT_STEPS_PER_ENV = 64  # since envs that start together see only one part of an episode.
CHANGE = 10.0  # How many times smaller the recent deviation must be.


class ReturnMoments(Struct):
    """Sums over steps, from which the typical value and the deviation about it follow.

    A step's leak is the share of the future that it loses: 1 - gamma, or 1 at an episode's end. A
    critic that says c in every state has the TD error r - c leak, whose mean is 0 at
    c = sum(r) / sum(leak). The deviation is that of the errors' discounted sum, R - c L, where R
    and L are the discounted sums of the episode's rewards and leaks so far.

    Attributes:
        rr: With `rl` and `ll`, the weighted sums of R R, R L and L L.
    """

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

    def replace_by(self, other: "ReturnMoments") -> None:
        self.count, self.rewards, self.leaks = other.count, other.rewards, other.leaks
        self.rr, self.rl, self.ll = other.rr, other.rl, other.ll

    def clear(self) -> None:
        self.count = self.rewards = self.leaks = self.rr = self.rl = self.ll = 0


class RewardScaler(Struct):
    """Finds the offset and the unit.

    Attributes:
        adaptive: Use `kept`, which centres and can forget. Otherwise the offset is 0, and the unit
            is the deviation of all discounted sums so far, from `count`, `mean` and `squares`.
        centres: Find an offset. Without a critic it would be a baseline, which was not asked for.
        limit: 0, except in an agent that took over from a `VecNormalize` and keeps to its rule:
            the unit is sqrt(variance + `epsilon`), and rewards are cut to this many units.
        recent: The steps since the last `review`.
        discounted_sums: Of the rewards of each env's episode; likewise `discounted_leaks`.
        spans: The same sum of 1, with gamma squared.
    """

    enabled: bool
    adaptive: bool
    centres: bool
    kept: ReturnMoments
    recent: ReturnMoments
    count: int
    mean: float
    squares: float
    limit: float
    epsilon: float
    discounted_sums: np.ndarray
    discounted_leaks: np.ndarray
    spans: np.ndarray

    def __init__(self, adaptive: bool, centres: bool) -> None:
        self.adaptive, self.centres = adaptive, centres
        self.kept, self.recent = ReturnMoments(), ReturnMoments()
        self.restart(1)

    def restart(self, n_envs: int) -> None:
        self.discounted_sums, self.discounted_leaks, self.spans = np.zeros((3, n_envs))

    def add(self, env: int, reward: float, gamma: float, final: bool) -> None:
        """Count an env's step. Nothing follows a `final` one."""
        self.discounted_sums[env] = r = gamma * self.discounted_sums[env] + reward
        if self.enabled and self.adaptive:
            leak = (1.0 if final else 1.0 - gamma) * self.centres
            self.discounted_leaks[env] = ell = gamma * self.discounted_leaks[env] + leak
            self.spans[env] = gamma * gamma * self.spans[env] + 1.0
            # A last reward is in only one of these sums, but in the return of every step before.
            weight = self.spans[env] if final else 1.0
            self.kept.add(reward, leak, r, ell, weight)
            self.recent.add(reward, leak, r, ell, weight)
        elif self.enabled:
            self.count += 1
            deviation = r - self.mean
            self.mean += deviation / self.count
            self.squares += deviation * (r - self.mean)

    def episode_ended(self, env: int) -> None:
        self.discounted_sums[env] = self.discounted_leaks[env] = self.spans[env] = 0.0

    def review(self) -> None:
        """After an update, forget a past that dwarfs the present: it would stop all learning."""
        recent = self.recent
        if recent.count >= RECENT_STEPS and recent.count >= RECENT_STEPS_PER_ENV * len(self.spans):
            if 0.0 < CHANGE * CHANGE * recent.variance() < self.kept.variance():
                self.kept.replace_by(recent)
            recent.clear()

    def clipped(self, reward: float) -> float:
        if self.limit > 0.0 and abs(reward) > self.limit * self.unit():
            return math.copysign(self.limit * self.unit(), reward)
        return reward

    def offset(self) -> float:
        """The value that the critic sees as 0."""
        return self.kept.centre()

    def unit(self) -> float:
        """The reward that the networks see as 1."""
        if self.limit > 0.0:
            return math.sqrt(self.squares / self.count + self.epsilon)
        # In each form, the mean keeps the unit sensible when every sum so far has been the same.
        if self.adaptive or self.count == 0:
            variance = self.kept.variance()
            variance = variance if variance > 0.0 else self.offset() * self.offset()
        else:
            variance = (self.squares + self.mean * self.mean) / self.count
            variance += 0.01 * self.mean * self.mean
        return math.sqrt(variance) if variance > 0.0 else 1.0

    def upkeep(self, gamma: float) -> float:
        """The part of each reward that the offset stands for. Without both, no TD error changes."""
        return (1.0 - gamma) * self.offset()

    def end_value(self) -> float:
        """The value 0, which follows a final step, as the critic would give it."""
        return -self.offset() / self.unit()
