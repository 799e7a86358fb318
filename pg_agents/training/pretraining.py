"""Behavioural cloning: fitting an agent to demonstrations, so that it learns on from there."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import EPISODE_END, STEP
from pg_agents.errors import Diverged
from pg_agents.jit.struct import Struct, compiled
from pg_agents.loop.actor import EXPLORE, PREPARE
from pg_agents.nn.step_rules import Adam
from pg_agents.training.demonstrations import Demonstration, read
from pg_agents.training.experience import Experience
from pg_agents.training.off_policy import OffPolicy
from pg_agents.training.stream import Stream

RATE, BATCH, LAMBDA = 3e-3, 128, 0.95
RUN = 32  # An LSTM's rows stay together in runs of this length.
ROUND = 16_384  # Rows between looks at the held-out ones.
MOST_ROWS, PATIENCE = 400_000, 5  # Fitting ends after so many rows, or rounds without a gain.
LEAST_SPREAD, FLOOR = 0.2, 0.1  # What is left of the first deviation, and of an even chance.
AGE, SETTLED = 100_000, 8  # A clone counts as this old, plus so many times `settling_steps`.


class Fit(Struct):
    """Fits one network to `steps`, in which a row with the discount 0 is a last observation.

    Attributes:
        outputs: The critic's, which is fitted to the returns. At 0, the policy's ln pi is ascended.
        below: With `above`, either side of each real action, so that a deviation remains.
        memory: Where a recurrent network leaves its state for the next row.
    """

    steps: Experience
    scaler: Any
    policy: Any
    optimiser: Any
    outputs: int
    below: np.ndarray
    above: np.ndarray
    memory: np.ndarray

    def __init__(self, model: Any, steps: Experience, name: str) -> None:
        self.policy, others = model.new_networks(private=True)
        self.steps, self.scaler, self.config = steps, model.reward_scaler, model.config
        self.outputs, n = model.declared.get(name, 0), steps.closed[0]
        self.memory = steps.features.columns().get("memory", np.zeros((0, 0)))
        most = np.exp(model.options["log_std_init"])
        spread = steps.actions[steps.discounts > 0].std(axis=0).clip(LEAST_SPREAD * most, most)
        spread[model.actions.reals :] = 0.0
        self.below, self.above = self.policy.either_side(steps.actions[:n], spread)
        # The agent's own averages are for another objective.
        optimiser = copy.copy(model.optimisers[name])
        optimiser.network, optimiser.rule = others.get(name, self.policy.network), Adam(1e-8)
        optimiser.rule.allocate(len(optimiser.previous), optimiser.previous.dtype)
        optimiser.free_rate_factor, self.optimiser = 1.0, optimiser

    def sweep(self, rate: float, gamma: float, lambda_: float) -> float:
        """Returns the objective's sum over ``steps.rows``. At a rate of 0 it only measures."""
        steps, network, total = self.steps, self.optimiser.network, 0.0
        steps.compute_returns(gamma, lambda_, self.scaler)
        for first in range(0, len(steps.rows), BATCH):
            batch = steps.rows[first : first + BATCH]
            for i in range(len(batch)):
                t, row = batch[i], network.forward_row(steps.features, batch, i)
                if self.outputs:
                    total += self._add_value_term(t, row)
                if steps.discounts[t]:
                    total += 0.0 if self.outputs else self._add_policy_term(t, row)
                    network.keep_memory(row, self.memory, t + 1)
                self.optimiser.backward_row(batch, i)
            self.optimiser.step(rate, (rate > 0.0) / BATCH)
        return total

    def _add_policy_term(self, t: int, row: int) -> float:
        policy = self.policy
        policy.select(row)
        policy.add_score(self.below, t, 1.0)
        policy.add_score(self.above, t, 1.0)
        policy.raise_to(FLOOR, 1.0)
        return policy.log_prob(self.below, t) + policy.log_prob(self.above, t)

    def _add_value_term(self, t: int, row: int) -> float:
        steps, critic, weight = self.steps, self.optimiser.network, self.steps.discounts[t]
        taken = int(steps.actions[t, 0]) if self.outputs > 1 else 0
        for k in range(self.outputs):  # An untaken action's q leans towards the return too.
            share = weight if k == taken else 0.05 * weight / self.outputs
            critic.d_outputs[row, k] = share * (steps.returns[t] - critic.outputs[row, k])
        steps.values[t] = critic.outputs[row, taken]
        return -weight * (steps.returns[t] - steps.values[t]) ** 2.0

    def run(self, gamma: float, rng: np.random.Generator) -> None:
        """Go on until a held-out tenth stops gaining, and then take all rows as the rate falls."""
        rows, run = np.arange(len(self.below)), RUN if self.memory.size else 1
        size = max(len(rows), min(8 * len(rows) + 1024, ROUND))
        rate, scores = RATE * (10 if self.config.linear else 1), list[float]()

        def sweep(chosen: np.ndarray, count: int, rate: float) -> float:
            keys = rng.random(len(rows) // run + 2)[(chosen + rng.integers(run)) // run]
            self.steps.rows = np.resize(chosen[np.argsort(keys, kind="stable")], count)
            self.steps.tails[:-1] = self.steps.values[1:]
            return compiled(self.sweep, long=True)(rate, gamma, LAMBDA if scores else 1.0)

        held = rng.permutation(len(rows) // run + 1)[rows // run] % 10 == 9
        for done in range(max(MOST_ROWS // size, 8)):
            sweep(rows[~held], size, rate)
            scores.append(sweep(rows[held], held.sum(), 0.0))
            if done - np.argmax(scores) >= PATIENCE:
                break
        for share in np.geomspace(0.5, 0.002, done // 2 + 3):
            sweep(rows, size, rate * share)


def pretrain(trainer: Any, episodes: Any) -> None:
    model, config, rng = trainer.model, trainer.in_force, trainer.random["weights"].generator
    if trainer.thread is not None:
        raise RuntimeError("pretrain was called during learn")
    # An empty list is refused as an episode that has no rows.
    given = [read(trainer, index, one) for index, one in enumerate([*episodes] or [episodes])]
    stream, is_paid = trainer.restart(1), all(one.rewards is not None for one in given)
    try:
        steps = _as_steps(stream, given, is_paid)
        Fit(model, steps, "policy").run(config.gamma, rng)
        if isinstance(stream.algorithm, OffPolicy):
            stream.algorithm.take_demonstrations(given if is_paid else [])
        elif is_paid and model.has_critic:
            Fit(model, steps, "critic").run(config.gamma, rng)
    except Diverged as fault:
        raise stream.explain(fault) from None
    # A new agent's large steps, wide exploring and quickly moving units would undo a clone.
    model.scaler.count, age = max(model.scaler.count, AGE), AGE + SETTLED * config.settling_steps
    trainer.counts.earlier_steps += max(age - trainer.counts.age(), 0)


def _as_steps(stream: Stream, given: list[Demonstration], is_paid: bool) -> Experience:
    """Fit the scalers as training would, and then store every row as they scale it."""
    algorithm, latest = stream.algorithm, stream.algorithm.latest
    steps, lasts = Experience(latest), np.cumsum([len(one.actions) + 1 for one in given]) - 1
    steps.reserve(count := lasts[-1] + 1)
    acted = np.delete(np.arange(count), lasts)
    steps.actions[acted], steps.discounts[acted] = np.concatenate([one.actions for one in given]), 1
    steps.rewards[acted] = np.concatenate([one.rewards for one in given]) if is_paid else 0.0
    steps.ends[[lasts - 1, lasts]], steps.closed[0] = True, count
    steps.finals[lasts - 1] = [one.terminated or not algorithm.bootstraps for one in given]

    def each_row(purpose: int) -> Iterator[int]:
        act = compiled(stream.actor.act)
        for t, row in enumerate(row for one in given for row in one.observations()):
            stream.buffer.obs[0] = row
            act(1, purpose)
            yield t

    stream.model.reward_scaler.hooks *= is_paid
    call_mechanisms = compiled(algorithm.mechanisms.call)
    for t in each_row(EXPLORE):
        latest.rewards[0], algorithm.context.final[0] = steps.rewards[t], steps.finals[t]
        call_mechanisms(STEP if steps.discounts[t] else EPISODE_END, 0)
    columns, features = steps.features.columns(), latest.features.columns()
    for t in each_row(PREPARE):
        for name, column in columns.items():
            column[t] = steps.discounts[t - 1] if name == "follows" else features[name][0]
    return steps
