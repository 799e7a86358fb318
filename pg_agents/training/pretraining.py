"""Behavioural cloning: fitting an agent to demonstrations, so that it learns on from there."""

import copy
from typing import Any

import numpy as np

from pg_agents.adapt.mechanism import EPISODE_END, STEP
from pg_agents.errors import Diverged
from pg_agents.jit.struct import Struct, compiled
from pg_agents.loop.actor import EXPLORE, PREPARE
from pg_agents.nn.step_rules import Adam
from pg_agents.training import demonstrations, experience

RATE, BATCH, LAMBDA, RUN = 3e-3, 128, 0.95, 32  # An LSTM's rows stay together in runs.
ROUND, ENOUGH_ROWS, PATIENCE = 16_384, 400_000, 5  # The held-out rows are tried after each round.
LEAST, EDGE, FLOOR = 0.2, 0.98, 0.1  # Of the first deviation, a Box's radius and an even chance.
AGE, SETTLED = 100_000, 8  # A clone counts as this old, plus so many times `settling_steps`.


class Fit(Struct):
    """Ascends ln pi(a | s) or -(G - v(s))^2. A row with the `discount` 0 is a last observation."""

    steps: experience.Experience
    scaler: Any
    policy: Any
    optimiser: Any
    outputs: int  # The critic's, or 0 to fit the policy.
    memory: np.ndarray
    below: np.ndarray  # With `above`, either side of each real action, so that a deviation remains.
    above: np.ndarray

    def sweep(self, rate: float, gamma: float, lambda_: float) -> float:
        """Returns the objective's sum over ``steps.rows``. At a rate of 0 it only measures."""
        steps, policy, network, total = self.steps, self.policy, self.optimiser.network, 0.0
        steps.compute_returns(gamma, lambda_, self.scaler)
        for first in range(0, len(steps.rows), BATCH):
            batch = steps.rows[first : min(first + BATCH, len(steps.rows))]
            for i in range(len(batch)):
                t, row = batch[i], network.forward_row(steps.features, batch, i)
                weight, taken = steps.discounts[t], int(steps.actions[t, 0]) * (self.outputs > 1)
                for k in range(self.outputs):  # An untaken action's q leans towards G too.
                    share = weight if k == taken else 0.05 * weight / self.outputs
                    network.d_outputs[row, k] = share * (steps.returns[t] - network.outputs[row, k])
                if self.outputs:
                    steps.values[t] = network.outputs[row, taken]
                    total -= weight * (steps.returns[t] - steps.values[t]) ** 2.0
                elif weight:
                    policy.select(row)
                    total += policy.log_prob(self.below, t) + policy.log_prob(self.above, t)
                    policy.add_score(self.below, t, weight)
                    policy.add_score(self.above, t, weight)
                    policy.raise_to(FLOOR, weight)
                if weight:
                    network.keep_memory(row, self.memory, t + 1)
                self.optimiser.backward_row(batch, i)
            self.optimiser.step(rate, (rate > 0.0) / BATCH)
        return total

    def run(self, own: Any, network: Any, config: Any, rng: np.random.Generator) -> None:
        """Go on until a held-out tenth stops gaining, and then take all rows as the rate falls."""
        optimiser, rule, scores = copy.copy(own), Adam(1e-8), list[float]()
        rule.allocate(len(network.weights), network.weights.dtype)
        optimiser.network, optimiser.rule, optimiser.free_rate_factor = network, rule, 1.0
        self.optimiser, n, run = optimiser, len(self.below), RUN if self.memory.size else 1
        size, rate = max(n, min(8 * n + 1024, ROUND)), RATE * (10 if config.linear else 1)

        def sweep(rows: np.ndarray, size: int, rate: float) -> float:
            keys = rng.random(n // run + 2)[(rows + rng.integers(run)) // run]
            self.steps.rows = np.resize(rows[np.argsort(keys, kind="stable")], size)
            self.steps.tails[:-1] = self.steps.values[1:]
            return compiled(self.sweep, True)(rate, config.gamma, LAMBDA if scores else 1.0)

        held = rng.permutation(n // run + 1)[(rows := np.arange(n)) // run] % 10 == 9
        for done in range(max(ENOUGH_ROWS // size, 8)):
            sweep(rows[~held], size, rate)
            scores.append(sweep(rows[held], held.sum(), 0.0))
            if done - np.argmax(scores) >= PATIENCE:
                break
        for share in np.geomspace(0.5, 0.002, done // 2 + 3):
            sweep(rows, size, rate * share)


def pretrain(trainer: Any, episodes: Any) -> None:
    model, config, fit = trainer.model, trainer.in_force, Fit()
    if trainer.thread is not None:
        raise RuntimeError("pretrain was called during learn")
    given = [demonstrations.read(trainer, *one) for one in enumerate([*episodes] or [episodes])]
    loaders, actions, rewards, terminated = zip(*given, strict=True)
    stream, paid = trainer._restart(1), all(one is not None for one in rewards)
    algorithm, lasts = stream.algorithm, np.cumsum([len(one) + 1 for one in actions]) - 1
    fit.steps = steps = experience.Experience(latest := algorithm.latest)
    steps.reserve(n := lasts[-1] + 1)
    acted, fit.scaler = np.delete(np.arange(n), lasts), model.reward_scaler
    steps.actions[acted], steps.discounts[acted] = np.concatenate(actions), 1.0
    steps.rewards[acted] = np.concatenate(rewards) if paid else 0.0
    steps.ends[[lasts - 1, lasts]], steps.closed[0] = True, n
    steps.finals[lasts - 1] = np.array(terminated) | (not algorithm.bootstraps)

    most, bounded = np.exp(model.options["log_std_init"]), model.kind.BOUNDED
    spread = steps.actions[acted].std(0).clip(LEAST * most, most)  # As wide as the teacher's range.
    spread[model.actions.reals :] = 0.0
    middle = np.arctanh(steps.actions[:n].clip(-EDGE, EDGE)) if bounded else steps.actions[:n]
    fit.below, fit.above = (np.tanh if bounded else np.array)([middle - spread, middle + spread])
    fit.scaler.hooks *= paid  # Without rewards, only the other scalers are fitted.
    act, call = compiled(stream.actor.act), compiled(algorithm.mechanisms.call)
    columns, features, obs = steps.features.columns(), latest.features.columns(), stream.buffer.obs
    (fit.policy, others), fit.memory = model.new_networks(True), columns.get("memory", np.eye(0))
    try:
        for t, obs[0] in enumerate(row for one in loaders for load in one for row in load()):
            act(1, EXPLORE)  # The scalers see each step as they do in training.
            latest.rewards[0], algorithm.context.final[0] = steps.rewards[t], steps.finals[t]
            call(STEP if steps.discounts[t] else EPISODE_END, 0)
        for t, obs[0] in enumerate(row for one in loaders for load in one for row in load()):
            act(1, PREPARE)
            for name, column in columns.items():
                column[t] = steps.discounts[t - 1] if name == "follows" else features[name][0]
        fit.run(model.theta, fit.policy.network, config, rng := trainer.random["weights"].generator)
        if paid and (take := getattr(algorithm, "take_demonstrations", None)):
            raw = (np.concatenate([load() for load in one]) for one in loaders)
            take(zip(raw, actions, rewards, terminated, strict=True))
        elif paid and model.has_critic:
            fit, fit.outputs = copy.copy(fit), model.critic_outputs
            fit.run(model.w, others["critic"], config, rng)
    except Diverged as fault:
        raise stream.explain(fault) from None
    # A new agent's large steps, wide exploring and quickly moving units would undo a clone.
    model.scaler.count, age = max(model.scaler.count, AGE), AGE + SETTLED * config.settling_steps
    trainer.counts.earlier_steps += max(age - trainer.counts.age(), 0)
