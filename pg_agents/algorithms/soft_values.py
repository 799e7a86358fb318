"""V(s), the mean over the policy's actions of min q(s, a) - T ln pi(a | s), and its gradient."""

import math
from typing import Any

import numpy as np

from pg_agents.distributions.softmax import Softmax
from pg_agents.distributions.squashed import Clamped
from pg_agents.jit.lanes import spread, total
from pg_agents.jit.part import Part
from pg_agents.jit.random import Random
from pg_agents.jit.struct import Struct
from pg_agents.nn.features import Features
from pg_agents.nn.gradient import Gradient
from pg_agents.nn.inputs import Gather
from pg_agents.nn.joining import Fork
from pg_agents.nn.network import Network
from pg_agents.nn.step_rules import Adam

# The automatic target falls over a call of `learn`, so that it leaves the best policy alone.
REAL_ENTROPY = -1.0, -3.0  # First and last, for each real value.
DISCRETE_ENTROPY = 0.3, 0.03  # As shares of the most that the allowed actions can have.


class Temperature(Part):
    """T, in the critic's units. Adam moves its logarithm."""

    SAVED = "log", "adam", "mean", "mean_square"
    NOT_NEGATIVE = ("mean_square",)

    log: float
    adam: Adam

    def __init__(self, setting: float | str) -> None:
        self.adam, self.setting = Adam(1e-8), None
        self.follow(setting)
        self.adam.allocate(8, np.float64)  # It works on whole groups.
        self.mean, self.mean_square = self.adam.mean, self.adam.mean_square

    def follow(self, setting: Any) -> None:
        """Start again whenever `ent_coef` has become such as "auto_0.1"."""
        if setting != self.setting:
            self.setting, self.log = setting, math.log(float(str(setting).partition("_")[2] or 1))

    def step(self, rate: float, gradient: float) -> None:
        rate, epsilon = self.adam.begin(rate)
        self.log += (
            rate * total(self.adam.direction(0, spread(self.adam.mean, gradient), epsilon)) / 8
        )


class SoftValues(Struct):
    """`forward` fills the arrays for some rows. `backward` then adds to the policy's `d_outputs`.

    Attributes:
        copies: How many critics there are. Each has `width` outputs.
        is_share: `target_entropy` is a share of the most that there can be.
        shortfalls: How far each row's entropy is below the target.
        noise: For real actions: standard normal numbers, a row for each of `values`.
    """

    copies: int
    width: int
    temperature: float
    target_entropy: float
    first_entropy: float
    last_entropy: float
    is_share: bool
    values: np.ndarray
    shortfalls: np.ndarray
    noise: np.ndarray
    actions: np.ndarray

    def __init__(self, model: Any) -> None:
        self.policy, self.reals = model.policy, model.actions.reals
        self.copies, self.width = model.options["n_critics"], model.critic_outputs
        self.allocate(0)

    def allocate(self, rows: int) -> None:
        self.values, self.shortfalls = np.zeros((2, rows))
        self.noise, self.actions = np.zeros((2, rows, self.reals))

    def aim_at(self, target: Any) -> None:
        """A number, "fading", or SB3's "auto", which for real actions stays at the first value."""
        first, last = np.multiply(REAL_ENTROPY, self.reals) if self.reals else DISCRETE_ENTROPY
        ends = {"fading": (first, last), "auto": (first, first)}.get(target, (target, target))
        self.first_entropy, self.last_entropy = ends
        self.is_share = isinstance(target, str)

    def begin(self, random: Random, remaining: float) -> None:
        """Before each pass over a batch. `remaining` is the share of the run that is left."""
        self.target_entropy = self.last_entropy + remaining * (
            self.first_entropy - self.last_entropy
        )
        for t in range(len(self.noise)):
            for k in range(self.noise.shape[1]):
                self.noise[t, k] = random.normal()

    def mean(self, values: np.ndarray) -> float:
        result = 0.0
        for t in range(len(values)):
            result += values[t]
        return result / len(values)

    def lowest(self, q: np.ndarray, row: int, action: int) -> int:
        """The column of the critic that thinks least of this action."""
        column = action
        for other in range(action, self.copies * self.width, self.width):
            column = other if q[row, other] < q[row, column] else column
        return column

    def take_error(self, critic: Network, row: int, column: int, error: float) -> None:
        """An error is mostly in the state's value, so the other actions' q take some of it too."""
        first, some = column - column % self.width, 2.0 / self.width if self.width > 4 else 0.5
        for other in range(first, first + self.width):
            critic.d_outputs[row, other] = error if other == column else some * error

    def show(self, features: Features, t: int, actions: np.ndarray, row: int) -> int:
        """Put an action before the critics, and give the first of their outputs that are its q."""
        for k in range(self.actions.shape[1]):
            features.dense[t, features.width + k] = actions[row, k]
        return 0 if self.actions.shape[1] > 0 else int(actions[row, 0])


class Summed(SoftValues):
    """For discrete actions the mean is exact, as in the all-actions method."""

    policy: Softmax
    q: np.ndarray

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.q = np.zeros((model.policy.network.chunk, self.width))

    def forward(self, critic: Network, features: Features, rows: np.ndarray) -> None:
        policy = self.policy
        policy.network.forward(features, rows)
        critic.forward(features, rows)
        for i in range(len(rows)):
            policy.select(i)
            allowed, entropy = 0, policy.entropy()
            for a in range(self.width):
                self.q[i, a] = critic.outputs[i, self.lowest(critic.outputs, i, a)]
                allowed += features.allows(rows[i], a)
            self.values[rows[i]] = policy.expectation(self.q, i) + self.temperature * entropy
            target = self.target_entropy * (math.log(allowed) if self.is_share else 1.0)
            self.shortfalls[rows[i]] = target - entropy

    def backward(self, critic: Network, rows: np.ndarray, weight: float) -> None:
        for i in range(len(rows)):
            self.policy.select(i)
            self.policy.add_expectation_gradient(self.q, i, weight)
            self.policy.add_entropy_gradient(weight * self.temperature)

    def imitate(self, t: int, actions: np.ndarray, row: int, weight: float) -> None:
        self.policy.add_score(actions, row, weight)


class Sampled(SoftValues):
    """For real actions it is one sample, whose gradient flows through q.

    Attributes:
        d_actions: The critic's derivative by its first layer's outputs. The action is in `cells`.
        first: The lowest of the critic's layers that it has to pass through.
    """

    policy: Clamped
    unwanted: Gradient
    d_actions: np.ndarray
    cells: np.ndarray
    first: int

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        critic, layers = model.critic, model.critic.learning
        entry = next(one for one in layers if isinstance(one, Gather) and one.reads_action)
        self.d_actions = entry.d_outputs[: critic.chunk * entry.positions].reshape(critic.chunk, -1)
        self.cells = entry.numbers[entry.numbers[:, 0] >= critic.input.width, 1]
        last = max(index for index, one in enumerate(layers) if one.d_outputs is entry.d_outputs)
        forks_below = any(isinstance(one, Fork) for one in layers[: layers.index(entry)])
        self.first, self.unwanted = 0 if forks_below else last + 1, critic.new_gradient()
        self.unwanted.unwanted = True

    def forward(self, critic: Network, features: Features, rows: np.ndarray) -> None:
        policy = self.policy
        policy.network.forward(features, rows)
        for i in range(len(rows)):
            policy.select(i)
            t = rows[i]
            log_prob = policy.draw(self.noise, self.actions, t)
            self.show(features, t, self.actions, t)
            self.values[t] = -self.temperature * log_prob
            self.shortfalls[t] = self.target_entropy + log_prob
        critic.forward(features, rows)
        for i in range(len(rows)):
            self.values[rows[i]] += critic.outputs[i, self.lowest(critic.outputs, i, 0)]

    def backward(self, critic: Network, rows: np.ndarray, weight: float) -> None:
        for i in range(len(rows)):
            critic.d_outputs[i, self.lowest(critic.outputs, i, 0)] = weight
        critic.backward_from(self.first, self.unwanted)
        for i in range(len(rows)):
            self.policy.select(i)
            for k in range(len(self.cells)):
                noise, action = self.noise[rows[i], k], self.actions[rows[i], k]
                d_action, d_log_prob = self.d_actions[i, self.cells[k]], -weight * self.temperature
                self.policy.add_path_gradient(k, noise, action, d_action, d_log_prob)

    def imitate(self, t: int, actions: np.ndarray, row: int, weight: float) -> None:
        """Pull the action that was drawn for row `t` towards this one."""
        for k in range(len(self.cells)):
            pull = weight * (actions[row, k] - self.actions[t, k])
            self.policy.add_path_gradient(k, self.noise[t, k], self.actions[t, k], pull, 0.0)
