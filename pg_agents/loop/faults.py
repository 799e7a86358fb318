"""A kernel's faults as errors for users, which name the step, the env and the value."""

import numpy as np

from pg_agents import errors
from pg_agents.errors import LARGEST_INPUT, BadMask, BadObservation, BadReward, Fault
from pg_agents.loop.loop import Loop


def explain(fault: Fault, loop: Loop, advice: str = "") -> ValueError:
    buffer, step = loop.buffer, loop.counts.steps
    if not isinstance(fault, BadObservation | BadReward):
        return errors.DivergenceError(f"the agent's weights cannot be used: {fault}")
    if isinstance(fault, BadMask):
        cause, env = fault.args if len(fault.args) > 1 else (fault, _find_bad_input(fault, loop)[1])
        step += 1 + int(buffer.live[:env].sum())
        return ValueError(f"the action mask from env {env} at step {step} {cause}{advice}")
    name, env, value = _find_bad_input(fault, loop)
    where = f" from env {env}" if len(buffer.live) > 1 else ""
    step += 1 + int(buffer.live[:env].sum())
    return ValueError(f"the {name}{where} at step {step} {describe_refusal(fault, value)}{advice}")


def _find_bad_input(fault: Fault, loop: Loop) -> tuple[str, int, np.ndarray]:
    buffer = loop.buffer
    if isinstance(fault, BadReward):
        env = int(np.argmin(np.abs(buffer.rewards) <= LARGEST_INPUT))
        return "reward", env, buffer.rewards[env]
    # The second is empty before the first step.
    for rows, read in (buffer.obs, buffer.live), (buffer.next_obs, ~buffer.terminated):
        for env in np.flatnonzero(read).tolist():
            try:
                loop.checker.check(rows, env)
            except BadObservation as found:
                if found.args == fault.args:
                    return "observation", env, rows[env]
    raise AssertionError("a kernel refused input that is good")


def describe_refusal(fault: Exception, values: np.ndarray) -> str:
    """Why a kernel refused some numbers, and what they were."""
    too_large = np.isfinite(values).all() and np.abs(values).max() > LARGEST_INPUT
    cause = f"is too large (the limit is {LARGEST_INPUT:.2g})" if too_large else fault
    return f"{cause}: {np.array2string(np.asarray(values), threshold=20)}"
