"""Measures speed and learning beside SB3 and the JAX libraries. See docs/benchmarks.md."""
