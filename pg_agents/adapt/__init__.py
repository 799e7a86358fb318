"""Scaling, and whatever else fits an agent to its task."""
