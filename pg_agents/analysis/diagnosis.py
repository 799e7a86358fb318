"""Why an agent does not learn, found by trial steps on its env."""

import contextlib
import itertools
import textwrap
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pg_agents import checks
from pg_agents.agent import Agent
from pg_agents.analysis.comparison import html_table
from pg_agents.analysis.evaluate import policy_of, source_for
from pg_agents.analysis.probe import MOST_FEATURES, Probe, Steps, joined, telling_past
from pg_agents.errors import Fault
from pg_agents.inference.snapshot import Snapshot
from pg_agents.jit.struct import compiled
from pg_agents.loop.actor import SAMPLE, Actor
from pg_agents.sources.masks import KEY
from pg_agents.sources.wrapping import single_envs
from pg_agents.spaces.actions import Actions
from pg_agents.spaces.observations import Observations

FIRST_STEPS, REPLAY_STEPS, POLICY_STEPS, LONGEST_EPISODE = 4000, 500, 5000, 2000
MOST_SECONDS = 20  # For the search, on a slow env.
HUGE = 1e5
FEW_FEATURES = 8  # Among more, as in a robot's or an image's, some are always constant.

ADVICE = {
    "constant-observation": "Build the observation from the present state, in step as in reset. "
    "This can be intended, as in a bandit, the short corridor or a fixed goal.",
    "constant-reward": "Check that step returns the reward that it works out. This can be "
    "intended, if the goal is hard to find by chance: then reward progress, or start nearer to it.",
    "action-has-no-effect": "Check that step uses the action, and that no cast, rounding or "
    "comparison loses it. This can be intended, if it matters only in rare states.",
    "same-start": "Draw the start from self.np_random, and seed that only with reset's own seed. "
    "This can be intended, as in a bandit, a maze or a board game.",
    "never-ends": "Return terminated=True when the task is over, or add a TimeLimit wrapper. This "
    "can be intended, in a continuing task.",
    "outside-space": "Make the observation and observation_space agree.",
    "huge-value": "Look for a division by almost 0, a state that blows up, or a number that stands "
    "for 'missing'. This can be intended, if the units are large: then scale them.",
    "ignores-seed": "Call super().reset(seed=seed), draw only from self.np_random, and reset all "
    "the state. Until then, the effect of actions cannot be checked.",
    "no-better-than-chance": "Mend any finding about the env, and then train for longer.",
    "stuck-at-bounds": "Lower learning_rate, or widen the action space. This can be intended, if "
    "the best action is at the bound.",
    "stopped-exploring": "Train afresh with a lower learning_rate, or a higher ent_coef or "
    "log_std_init. This can be intended, if the policy is as good as it can be.",
    "needs-memory": "Add what is missing to the observation, or use FrameStackObservation or "
    "MlpLstmPolicy. This can be intended, if what is hidden does not bear on the best action.",
}
Messages = dict[str, str]  # By code.


@dataclass(frozen=True)
class Finding:
    """What was seen, and what to try."""

    code: str
    message: str
    advice: str


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The `findings` from so many `steps`. `notes` says what was tried."""

    findings: list[Finding]
    steps: int
    notes: list[str]

    def __repr__(self) -> str:
        texts = [f"{one.code}: {one.message} {one.advice}" for one in self.findings]
        lines = [*(texts or ["Nothing was found."]), *self.notes]
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="    ") for line in lines)

    def _repr_html_(self) -> str:
        rows = [vars(one) for one in self.findings]
        return html_table(rows or [{"findings": "Nothing was found."}], self.notes)


def diagnose(env: Any, agent: Any = None, n_steps: int = 50_000) -> Diagnosis:
    """Look for the usual reasons why an agent does not learn. The env is reset and seeded.

    Args:
        env: An id, or an env of any kind that `learn` takes.
        agent: One of ours, or its snapshot, to be checked too. It is left as it is.
        n_steps: The budget of the search for a reward, an ending or a change in the observation.
    """
    n_steps, notes = checks.whole(1)("n_steps", n_steps), list[str]()
    if not isinstance(agent, Agent | Snapshot | None):
        raise TypeError(f"agent should be one of ours (see from_sb3), not {agent!r:.100}")
    with source_for(agent, env) as source:
        probe, plain, found = Probe(source), source.observations, Messages()
        try:
            source.adopt(Observations(plain.space, {}, source.actions.sizes or ()), source.actions)
            probe.start(0)
        except ValueError:  # It has no masks. Any other fault comes up again.
            source.adopt(plain, source.actions)
        try:
            found |= _search(probe, n_steps)
            found |= _replay(probe)
            found |= _check_agent(probe, agent, notes) if agent is not None else {}
        except Fault as fault:
            notes.append(f"The trial was cut short by a value that no agent can take: {fault}.")
        except ValueError as error:
            if not str(error).startswith("the observation"):
                raise
            found["outside-space"] = f"At step {probe.steps:,}, {error}."
    notes.append(f"It took {probe.steps:,} trial steps. The search's budget was {n_steps:,}.")
    findings = [Finding(code, found[code], ADVICE[code]) for code in ADVICE if code in found]
    return Diagnosis(findings, probe.steps, notes)


def _name(kind: str, leaves: Any, column: int | np.integer) -> str:
    """A column as the user would index it. The one after the observation's is the reward's."""
    for path, space, columns in leaves:
        if columns.start <= column < columns.stop:
            index = [int(one) for one in np.unravel_index(column - columns.start, space.shape)]
            return kind + "".join(f"[{key!r}]" for key in path) + (str(index) if index else "")
    return "the reward"


def _search(probe: Probe, budget: int) -> Messages:
    """Play at random, for as long as something that should happen has not."""
    source, found = probe.source, Messages()
    leaves, width = source.observations.leaves, source.observations.mask_columns.start
    lowest, highest = np.full((2, width + 1), [[-np.inf], [np.inf]])
    for _, space, columns in leaves:
        lowest[columns], highest[columns] = (bounds := Actions(space)).low, bounds.high
    varied, moved, lengths, first = lowest == highest, False, set[int](), None
    probe.start(0)
    first_rounds = max(min(FIRST_STEPS, budget) // source.n_envs, 200)
    plain = itertools.islice(probe.random_actions(), first_rounds)
    played = probe.play(itertools.chain(plain, probe.random_actions(holds=True)), slice(width))
    deadline = time.monotonic() + MOST_SECONDS
    for rounds in itertools.count(20, 20):
        steps = joined(itertools.islice(played, 20))
        values = np.c_[np.r_[steps.obs, steps.next_obs], np.tile(steps.rewards, 2)]
        ages = np.r_[steps.ages, steps.ages + 1]
        outside = ~np.isclose(values, values.clip(lowest, highest), rtol=1e-6, atol=1e-6)
        outside[:, width if rounds <= first_rounds else slice(None)] = False  # Holds go far out.
        for code, wrong in ("outside-space", outside), ("huge-value", ~(abs(values) < HUGE)):
            if code not in found and wrong.any():
                row, k = np.argwhere(wrong)[0]
                where = f"At step {ages[row] + (k == width):,} of an episode"
                span = f" Its space is from {lowest[k]:g} to {highest[k]:g}." * (wrong is outside)
                found[code] = f"{where}, {_name('obs', leaves, k)} was {values[row, k]:g}.{span}"
        first = values[0] if first is None else first
        varied |= (values != first).any(axis=0)
        moved |= (steps.obs != steps.next_obs)[~steps.ended].any()
        lengths.update(steps.ages[steps.ended].tolist())

        missing, during = Messages(), f"In {probe.steps:,} random steps"
        for path, _, columns in leaves:
            few, constant = len(varied[columns]) <= FEW_FEATURES, np.flatnonzero(~varied[columns])
            if len(constant) and (few or not varied[columns].any()) and path != (KEY,):
                k = columns.start + constant[0]
                more = f" {len(constant) - 1:,} more beside it never changed." * (len(constant) > 1)
                seen = f"{_name('obs', leaves, k)} was always {first[k]:g}.{more}"
                missing["constant-observation"] = f"{during}, {seen}"
        if not moved and lengths != {0}:
            missing["constant-observation"] = f"{during}, no step changed the observation."
        # Where episodes differ in length, a constant reward other than 0 pays for time.
        if not varied[width] and (first[width] == 0 or len(lengths) < 2):
            missing["constant-reward"] = f"{during}, every reward was {first[width]:g}."
        if not (lengths or source.recipe.time_limited):
            missing["never-ends"] = f"{during}, no episode ended, and there is no time limit."
        spent = probe.steps >= budget and rounds >= min(budget, 1000)  # However many envs share it.
        if spent or time.monotonic() > deadline or (rounds >= first_rounds and not missing):
            break
    return found | missing


def _replay(probe: Probe) -> Messages:
    """Play again with one thing changed: nothing, a part of the action, or the seed."""
    source, found = probe.source, Messages()

    def outcomes(altered: Any = slice(0)) -> Iterator[int]:
        probe.start(0)
        for steps in probe.play(probe.random_actions(altered)):
            seen = steps.obs, steps.rewards, steps.ended
            yield hash(b"".join(one.tobytes() for one in seen))

    def first_change(altered: Any = slice(0)) -> int | None:
        pairs = enumerate(zip(usual, outcomes(altered), strict=False), 1)
        return next((step for step, (old, new) in pairs if old != new), None)

    usual = list(itertools.islice(outcomes(), REPLAY_STEPS))
    if step := first_change():
        found["ignores-seed"] = f"With the same seed and actions, two runs differed at step {step}."
    else:
        actions = source.actions
        parts: dict[str, Any] = {"the action": slice(None)}
        for k in np.flatnonzero(actions.low < actions.high)[: 4 * FEW_FEATURES]:
            parts[_name("action", actions.leaves, k)] = k
        if idle := next((name for name, part in parts.items() if not first_change(part)), None):
            seen = f"changed no observation or reward in {REPLAY_STEPS} steps"
            found["action-has-no-effect"] = f"With the same seed, other values of {idle} {seen}."
    # An agent does not generalise between the states of a table, so one start serves as well.
    if source.observations.space.shape != () or source.observations.layout.dense:
        start = probe.start(None).obs
        if all((probe.start(None).obs == start).all() for _ in range(29)):
            found["same-start"] = "30 resets in a row gave the same observation."
    return found


def _episodes(probe: Probe, actions: Iterator[np.ndarray]) -> tuple[Steps, np.ndarray]:
    """Steps, env by env, and the returns of the finished episodes. A very long one is split."""
    width, parts, finished = probe.source.observations.mask_columns.start, [], 0
    for steps in probe.play(actions, slice(width if width <= MOST_FEATURES else 0)):
        parts.append(steps._replace(ended=steps.ended | ((steps.ages + 1) % LONGEST_EPISODE == 0)))
        finished += parts[-1].ended.sum()
        n_envs = probe.source.n_envs
        if len(parts) * n_envs >= POLICY_STEPS and finished >= max(10, 2 * n_envs):
            break
    steps = joined(parts)
    order = np.argsort(steps.envs, kind="stable")
    steps = Steps(*(one[order] for one in steps))
    starts = np.flatnonzero(steps.ages % LONGEST_EPISODE == 0)
    whole = np.logical_or.reduceat(steps.ended, starts)
    return steps, np.add.reduceat(steps.rewards, starts)[whole]


def _check_agent(probe: Probe, agent: Any, notes: list[str]) -> Messages:
    source, found, draws = probe.source, Messages(), []

    def sampled(actor: Any) -> Iterator[np.ndarray]:
        """Two draws in each state show the noise of any kind of distribution."""
        act = compiled(actor.act)
        while True:
            for _ in range(2):
                act(source.n_envs, SAMPLE)
                draws.append(actor.buffer.env_actions.copy())
            yield draws[-1]

    with policy_of(agent, source, False, 0) as actor:
        if not isinstance(actor, Actor):
            notes.append("The agent has its own predict, so it was not checked.")
            return found
        probe.start(0, actor.buffer)
        played, returns = _episodes(probe, sampled(actor))
    probe.start(0)
    random, chance = _episodes(probe, probe.random_actions())
    error = np.sqrt(returns.var() / len(returns) + chance.var() / len(chance))
    beats_chance = returns.mean() - chance.mean() > 3 * error
    notes.append(
        f"The policy's mean return is {returns.mean():.4g} over {len(returns):,} episodes, and "
        f"that of random actions is {chance.mean():.4g} over {len(chance):,}."
    )
    if not beats_chance:
        found["no-better-than-chance"] = notes.pop()
    goal = None
    with contextlib.suppress(AttributeError, IndexError):
        goal = single_envs(source.env)[0].spec.reward_threshold  # type: ignore[union-attr]
    if goal is not None and returns.mean() >= goal:
        return found

    # A sure or extreme policy is no fault if it does well, and responds to what it sees.
    actions, (a, b) = source.actions, (np.concatenate(draws[k::2]) for k in (0, 1))
    unit, reals = 2 * actions.scaler(True).radius, actions.reals
    is_sound = beats_chance and goal is None
    responds = (abs(a - np.median(a, axis=0)) > 0.02 * unit).mean(axis=0) > 0.02
    at_bound = np.minimum(a - actions.low, actions.high - a)[:, :reals] < 0.01 * unit[:reals]
    for k in np.flatnonzero((at_bound.mean(axis=0) > 0.9) & (actions.low < actions.high)[:reals]):
        if not (is_sound and responds[k]):
            seen = f"was at a bound of its space in {at_bound[:, k].mean():.0%} of the steps"
            found["stuck-at-bounds"] = f"{_name('action', actions.leaves, k)} {seen}."
    differ = (abs(a - b) > 0.02 * unit).any(axis=1).mean()
    switches = responds.any() and 2 * at_bound.sum() >= at_bound.size  # Between choices or bounds.
    if differ < 0.02 and not (is_sound and switches):
        seen = f"were all but the same in {1 - differ:.1%} of the steps"
        found["stopped-exploring"] = f"Two actions drawn in the same state {seen}."
    if not source.observations.layout.memory and (past := telling_past(joined([played, random]))):
        name = _name("the change in obs", source.observations.leaves, past[1])
        found["needs-memory"] = f"Knowing {past[0]} halves the error in predicting {name}."
    return found
