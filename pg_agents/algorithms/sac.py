"""Soft actor-critic: Haarnoja et al. (2018), and Christodoulou (2019) for discrete actions."""

import math
from typing import Any, Self, cast

from pg_agents.algorithms.all_actions import ValuesActions
from pg_agents.algorithms.rollout import as_in_sb3
from pg_agents.algorithms.sac_config import LIKE_SB3, SACConfig
from pg_agents.algorithms.soft_values import Sampled, Summed, Temperature
from pg_agents.config.keywords import keywords_of
from pg_agents.config.policy import policy_kwargs
from pg_agents.jit.lanes import lanes
from pg_agents.jit.struct import in_python
from pg_agents.loop.actor import Actor
from pg_agents.loop.history import Counts
from pg_agents.model.model import Model
from pg_agents.nn.network import Network
from pg_agents.storage import replay_file
from pg_agents.storage.file import File
from pg_agents.training.off_policy import OffPolicy

CLONES_TEMPERATURE = 0.01  # A new agent's is so high that it would undo what was imitated.


class SACUpdate(OffPolicy):
    """For each batch from the buffer, with V(s) = E[min q(s, a) - T ln pi(a | s)]::

    y = r + gamma V'(s')                  (V' uses the target critics)
    w += alpha_w (y - q(s, a)) grad q(s, a)   (other discrete actions take some of that error)
    w' += tau (w - w')
    theta += alpha grad V(s)
    ln T += alpha (target entropy - entropy)
    """

    target: Network
    soft: Any
    temperature: Temperature
    learns_temperature: bool
    ent_coef: float
    tau: float
    target_update_interval: int
    critic_loss: float
    actor_loss: float

    def __init__(self, model: Model, actor: Actor, counts: Counts) -> None:
        super().__init__(model, actor, counts)
        self.target = model.optimisers["critic_target"].network
        self.temperature = cast(Temperature, model.parts["temperature"])
        self.soft = (Sampled if model.actions.reals else Summed)(model)

    def configure(self, config: SACConfig) -> None:
        super().configure(config)
        self.tau, self.target_update_interval = config.tau, config.target_update_interval
        self.learns_temperature = isinstance(config.ent_coef, str)
        self.ent_coef = 0.0 if isinstance(config.ent_coef, str) else config.ent_coef
        self.temperature.follow(config.ent_coef)
        self.soft.aim_at(config.target_entropy)

    def allocate(self, rows: int) -> None:
        super().allocate(rows)
        self.soft.allocate(rows)

    def take_demonstrations(self, episodes: Any) -> None:
        super().take_demonstrations(episodes)
        self.temperature.log = min(self.temperature.log, math.log(CLONES_TEMPERATURE))

    def learn_from_batch(self, step: int) -> None:
        self.soft.temperature = self._temperature()
        self._value_next_states()
        self._fit_critics()
        if step % self.target_update_interval == 0:
            self._move_targets()
        self._improve_policy()
        if self.learns_temperature:
            self.temperature.step(self.alpha, self.soft.mean(self.soft.shortfalls))

    def _temperature(self) -> float:
        """One that was given is in the env's units, so scaling changes nothing about it."""
        given = self.ent_coef / self.reward_scaler.unit()
        return math.exp(self.temperature.log) if self.learns_temperature else given

    def _value_next_states(self) -> None:
        rows, chunk = self.rows, self.critic.chunk
        self.soft.begin(self.actor.random, self.context.remaining)
        for first in range(0, len(rows), chunk):
            self.soft.forward(self.target, self.next_batch, rows[first : first + chunk])

    def _fit_critics(self) -> None:
        soft, critic, rows, share = self.soft, self.critic, self.rows, 1.0 / len(self.rows)
        for t in range(len(rows)):
            self.columns[t] = soft.show(self.batch, t, self.replay.actions, self.drawn[t])
        self.critic_loss = 0.0
        for t in range(len(rows)):
            y = (
                self.returns[t]
                + soft.temperature * self.surprises[t]
                + self.discounts[t] * soft.values[t]
            )
            row = critic.forward_row(self.batch, rows, t)
            for column in range(self.columns[t], soft.copies * soft.width, soft.width):
                error = y - critic.outputs[row, column]
                soft.take_error(critic, row, column, share * error)
                self.critic_loss += 0.5 * share * error * error
            self.w.backward_row(rows, t)
        self.w.step(self.alpha_w, 1.0)

    def _improve_policy(self) -> None:
        soft, rows, chunk = self.soft, self.rows, self.critic.chunk
        pull = self.replay.imitation**5.0 / len(rows)  # It must let go slowly at the end.
        soft.begin(self.actor.random, self.context.remaining)
        for first in range(0, len(rows), chunk):
            soft.forward(self.critic, self.batch, rows[first : first + chunk])
            soft.backward(self.critic, rows[first : first + chunk], 1.0 / len(rows))
            for t in range(first, min(first + chunk, len(rows)) if pull else 0):
                self.policy.select(t - first)
                soft.imitate(t, self.replay.actions, self.drawn[t], pull)
            self.theta.backward()
        self.theta.step(self.alpha, 1.0)
        self.actor_loss = -soft.mean(soft.values)

    def _move_targets(self) -> None:
        weights, targets = lanes(self.critic.weights), lanes(self.target.weights)
        for i in range(len(targets)):
            targets[i] += self.tau * (weights[i] - targets[i])
        self.target.version[0] += 1
        if self.has_modes:
            self.copy_buffers()

    @in_python
    def copy_buffers(self) -> None:
        for layer, twin in zip(self.critic.layers, self.target.layers, strict=True):
            arrays = layer.buffers().items()
            twin.take_buffers(
                {twin.name + key.removeprefix(layer.name): one for key, one in arrays}
            )

    def statistics(self) -> dict[str, float]:
        report = {"actor_loss": self.actor_loss, "critic_loss": self.critic_loss}
        report["ent_coef"] = self._temperature() * self.reward_scaler.unit()
        return super().statistics() | report


class SAC(ValuesActions):
    """Soft actor-critic, with SB3's keywords. It learns from far fewer steps than PPO.

    Args:
        gradient_steps: After every `train_freq` steps of each env. By default, one for each env.
        growing_horizon: The age by which the discount has risen from 0.98 to `gamma`. 0 is off.
        n_steps: How many rewards a target has before it relies on the critics.
        recent_share: Only this newest share of the buffer gets more than one, since older steps
            show what an older policy did next. None is SB3's rule: all do, without their entropy.
        ends_by_clock: Count a time limit as a true end, if the observation shows it coming.
        ent_coef: The temperature, in the env's units, or "auto" to steer it by `target_entropy`.
    """

    Config, algorithm = SACConfig, SACUpdate

    @keywords_of(SACConfig)
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)

    @classmethod
    @keywords_of(SACConfig, **LIKE_SB3)
    def like_sb3(cls, **keywords: Any) -> Self:
        """Exactly SB3's algorithm and defaults. Any keyword overrides them."""
        sizes = policy_kwargs("policy_kwargs", {"net_arch": [256, 256]})
        keywords["policy_kwargs"] = sizes | keywords["policy_kwargs"]
        return as_in_sb3(cls, keywords, shares=False)

    @property
    def replay_buffer(self) -> Any:
        """``size()`` says how many steps it holds."""
        return self._trainer.model.parts["replay"]

    def save_replay_buffer(self, path: File) -> None:
        """`save` leaves the buffer out, since it can be large. The file holds no pickle."""
        with self._trainer.turn_for("save_replay_buffer"):
            replay_file.write(path, self._trainer.model)

    def load_replay_buffer(self, path: File, truncate_last_traj: bool = True) -> None:
        """Replace the buffer. `truncate_last_traj` is accepted for SB3's sake."""
        with self._trainer.turn_for("load_replay_buffer"):
            replay_file.read(path, self._trainer.model)
            if self._trainer.stream is not None:
                self._trainer.stream.algorithm.make_room()
