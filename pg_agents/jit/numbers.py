"""Small functions of numbers, for kernels."""

from pg_agents.jit.compiler import kernel


@kernel
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value
