"""Policies: distributions over actions, computed from a network's outputs."""
