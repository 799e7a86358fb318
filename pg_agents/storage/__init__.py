"""Checkpoints, their migrations, and exports."""
