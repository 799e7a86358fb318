"""Measuring agents: `evaluate`, `compare` and learning curves."""
