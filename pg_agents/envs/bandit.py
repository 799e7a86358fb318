"""The smallest task for a Gaussian policy."""

import functools
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from pg_agents import checks
from pg_agents.envs.drawing import AGENT, FAINT, INK, TARGET, TRAIL, WIDTH, Sketch
from pg_agents.envs.dynamics import CompiledEnv, Dynamics, parameter
from pg_agents.jit.numbers import clip

BOUND = 5.0
PULLS_DRAWN = 30


class Bandit(Dynamics):
    """The state is the context x, which is 0 unless the bandit is `contextual`."""

    target: float
    noise: float
    contextual: bool

    def reset(self) -> None:
        self.terminated = False
        self.observation[len(self.observation) - 1] = 1.0
        if self.contextual:
            self.observation[0] = self.uniform(-1.0, 1.0)
            self.state[0] = self.observation[0]

    def step(self) -> None:
        miss = clip(self.action[0], -BOUND, BOUND) - (self.target + self.state[0])
        self.reward, self.terminated = self.noise * self.random.normal() - miss * miss, True


class ContinuousBanditEnv(CompiledEnv):
    """One step: name a number, and lose the square of its distance from a hidden target.

    Args:
        target: The best action. Actions are clipped to [-5, 5].
        noise: The standard deviation of the normal noise in the reward.
        contextual: Observe ``[x, 1]``, with x uniform in [-1, 1]. The best action is then
            ``target + x``.
    """

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    target = parameter("target", functools.partial(checks.number(), "target"))
    noise = parameter("noise", functools.partial(checks.number(0), "noise"))

    def __init__(
        self,
        target: float = 2.0,
        noise: float = 0.1,
        contextual: bool = False,
        render_mode: str | None = None,
    ) -> None:
        size = 2 if checks.flag("contextual", contextual) else 1
        super().__init__(Bandit(1, size), render_mode)
        self.target, self.noise, self.dynamics.contextual = target, noise, contextual
        self.action_space = gym.spaces.Box(-BOUND, BOUND, (1,), np.float32)
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (size,), np.float32)
        self.pulls: deque[tuple[float, float]] = deque(maxlen=PULLS_DRAWN)  # (a - x, reward)

    @property
    def contextual(self) -> bool:
        return self.dynamics.contextual

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = super().step(action)
        if self.render_mode is not None:
            pulled = clip(self.dynamics.action[0], -BOUND, BOUND)
            self.pulls.append((pulled - self.dynamics.state[0], self.dynamics.reward))
        return result

    def draw(self) -> np.ndarray:
        """The mean reward of each action, with the latest pulls on it."""
        sketch, rules = Sketch(352), self.dynamics
        context = rules.state[0]
        best = self.target + context
        worst = -((BOUND + abs(self.target) + self.contextual) ** 2)  # The same in every context.
        left, right, top, bottom = 72, WIDTH - 32, 84, 296

        def point(action: float, reward: float) -> Any:
            x = np.interp(action, (-BOUND, BOUND), (left, right))
            return x, min(max(top + (bottom - top) * reward / worst, top - 24), bottom)

        sketch.line((left, bottom), (right, bottom), FAINT)
        sketch.line((left, top), (left, bottom), FAINT)
        for action in range(-int(BOUND), int(BOUND) + 1):
            sketch.text(str(action), (point(action, 0)[0], bottom + 14))
        for reward in 0, worst / 2, worst:
            sketch.text(f"{reward:.3g}", (left - 30, point(0, reward)[1]))
        sketch.text("action", ((left + right) / 2, bottom + 38))
        sketch.text("reward", (left - 30, top - 22))
        curve = [point(a, -((a - best) ** 2)) for a in np.linspace(-BOUND, BOUND, 100)]
        sketch.pygame.draw.aalines(sketch.surface, INK, False, curve)
        if abs(best) <= BOUND:
            x = point(best, 0)[0]
            sketch.line((x, top), (x, bottom), TARGET)
            sketch.text(f"best {best:.2f}", (x, top - 22), TARGET)
        for offset, reward in self.pulls:  # Shifted to the present context.
            sketch.disc(point(offset + context, reward), 4, TRAIL)
        seen = f"x = {context:+.2f}, " if self.contextual else ""
        if rules.terminated:
            sketch.disc(point(rules.action[0], rules.reward), 8, AGENT)
            sketch.heading(f"{seen}chose {rules.action[0]:.2f}:  reward {rules.reward:+.2f}")
        else:
            sketch.heading(f"{seen}choose an action")
        return sketch.pixels()
